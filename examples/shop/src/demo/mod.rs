//! The tour that `cargo run -p shop` gives. Nothing here is needed to use the cache.

mod client;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use cache_runtime::Cache;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub use self::client::Client;
use crate::{orders::ORDERS, products::PRODUCTS, users::USERS};

/// Drives the shop at `address`, and prints after each step how `/stats` has changed.
pub async fn run(address: SocketAddr) -> Result<()> {
    let cache = Cache::current();
    match start_cold(&cache).await {
        Err(error) => println!("Going on without Redis: {error}"),
        Ok(()) if cache.stats().redis.is_some() => println!("Caching in memory and in Redis."),
        Ok(()) => println!("Caching in memory. Set REDIS_URL to add Redis."),
    }
    let shop = Client::new(address);
    let mut tour = Tour {
        stats: shop.get("/stats").await?,
        shop: shop.clone(),
    };

    println!("\nA miss, then a hit");
    tour.read("/users/1", "/name").await?;
    tour.read("/users/1", "/name").await?;

    println!("\n1,000 callers at once, one query");
    stampede(address, "/bestsellers").await?;
    tour.report("GET /bestsellers, 1,000 times").await?;

    println!("\nA batch loads only what is missing");
    tour.read("/products/2", "/name").await?;
    tour.read("/products?ids=1,2,3", "/2/name").await?;

    println!("\nAn update, then a fresh read");
    shop.put("/users/1/name", "Ada").await?;
    tour.report("PUT /users/1/name \"Ada\"").await?;
    tour.read("/users/1", "/name").await?;

    println!("\nA page built from other cached calls goes when they do");
    for _ in 0..2 {
        tour.read("/users/2/account", "/user/orders_placed").await?;
    }
    let purchase = json!({ "product_id": 3, "quantity": 1 });
    shop.post("/users/2/checkout", purchase).await?;
    tour.report("POST /users/2/checkout").await?;
    tour.read("/users/2/account", "/user/orders_placed").await?;

    let build = if cfg!(debug_assertions) {
        "debug"
    } else {
        "release"
    };
    println!("\nMedian time of a request, HTTP included ({build} build)");
    for path in ["/users/3/account", "/bestsellers"] {
        Cache::disabled().install();
        let without = median_time(&shop, path).await?;
        cache.install();
        let with = median_time(&shop, path).await?;
        println!("  GET {path:<34} {without:.1?} without the cache, {with:.1?} with it");
    }
    Ok(())
}

/// Drops what an earlier tour may have left in Redis.
async fn start_cold(cache: &Cache) -> Result<(), cache_runtime::Error> {
    cache.ready().await?;
    cache.invalidate(USERS, ()).await?;
    cache.invalidate(PRODUCTS, ()).await?;
    cache.invalidate(ORDERS, ()).await
}

/// Ten connections carry a hundred requests each, all at the same time.
async fn stampede(address: SocketAddr, path: &'static str) -> Result<()> {
    let mut callers = JoinSet::new();
    for _ in 0..10 {
        for shop in std::iter::repeat_n(Client::new(address), 100) {
            callers.spawn(async move { shop.get(path).await });
        }
    }
    let mut answers = callers.join_all().await.into_iter();
    answers.try_for_each(|answer| answer.map(drop))
}

async fn median_time(shop: &Client, path: &str) -> Result<Duration> {
    let mut times = [Duration::ZERO; 11];
    for time in &mut times {
        let start = Instant::now();
        shop.get(path).await?;
        *time = start.elapsed();
    }
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

struct Tour {
    shop: Client,
    /// `/stats` as it was after the last step.
    stats: Value,
}

impl Tour {
    /// Gets `path`, and shows the part of the answer that the JSON pointer `field` names.
    async fn read(&mut self, path: &str, field: &str) -> Result<()> {
        let answer = self.shop.get(path).await?;
        let shown = answer.pointer(field).unwrap_or(&Value::Null);
        self.report(&format!("GET {path} -> {shown}")).await
    }

    async fn report(&mut self, step: &str) -> Result<()> {
        let stats = self.shop.get("/stats").await?;
        let counters = [
            "memory_hits",
            "redis_hits",
            "shared_loads",
            "misses",
            "loads",
            "invalidations_sent",
        ];
        let changes: Vec<_> = counters
            .into_iter()
            .map(|name| (name, total(&stats, name) - total(&self.stats, name)))
            .filter(|(_, change)| *change > 0)
            .map(|(name, change)| format!("{name} +{change}"))
            .collect();
        println!("  {step:<38} {}", changes.join(", "));
        self.stats = stats;
        Ok(())
    }
}

/// A counter's sum over all namespaces.
fn total(stats: &Value, counter: &str) -> u64 {
    let namespaces = stats["namespaces"].as_object().into_iter().flatten();
    namespaces.filter_map(|(_, of)| of[counter].as_u64()).sum()
}
