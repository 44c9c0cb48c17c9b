//! Two shop processes on one database and one Redis.

use std::time::Duration;

use cache_tests::{Links, Relay, Server, eventually};
use serde_json::json;

use crate::support::{Shop, Sqlite};

struct Fleet {
    writer: Shop,
    /// Reaches Redis through `relay`.
    reader: Shop,
    relay: Relay,
    redis: Server,
    _database: Sqlite,
}

impl Fleet {
    async fn start(max_staleness: &str) -> Self {
        let (redis, database) = (Server::start(), Sqlite::create());
        let relay = Relay::to(&redis);
        let shop = async |redis_url: String| {
            Shop::start(&[
                ("DATABASE_URL", &database.url()),
                ("REDIS_URL", &redis_url),
                ("CACHE_RUNTIME_MAX_STALENESS", max_staleness),
                // Neither expiry nor the repeat may do the work of an invalidation.
                ("CACHE_RUNTIME_NS_USER_TTL", "1h"),
                ("CACHE_RUNTIME_NS_ORDER_TTL", "1h"),
                ("CACHE_RUNTIME_NS_PRODUCT_TTL", "1h"),
                ("CACHE_RUNTIME_NS_ACCOUNT_TTL", "1h"),
                ("CACHE_RUNTIME_NS_USER_AGAIN_AFTER", "0s"),
                ("CACHE_RUNTIME_NS_PRODUCT_AGAIN_AFTER", "0s"),
            ])
            .await
        };
        let (writer, reader) = (shop(redis.url()).await, shop(relay.url()).await);
        Self {
            writer,
            reader,
            relay,
            redis,
            _database: database,
        }
    }

    /// Loads `path` in the writer, and waits until Redis has it.
    async fn share(&self, namespace: &str, path: &str) {
        self.writer.get(path).await;
        let pattern = format!("shop:@value:{namespace}:*");
        eventually("Redis has the entry", async || {
            !self.redis.keys(&pattern).is_empty()
        })
        .await;
    }

    async fn reader_remembers(&self, namespace: &str, path: &str) {
        let before = self.reader.count(namespace, "memory_hits").await;
        eventually("the reader serves from memory", async || {
            self.reader.get(path).await;
            self.reader.count(namespace, "memory_hits").await > before
        })
        .await;
    }

    async fn reader_sees(&self, path: &str, field: &str, expected: serde_json::Value) {
        eventually("the reader sees the update", async || {
            self.reader.get(path).await.pointer(field) == Some(&expected)
        })
        .await;
    }
}

#[tokio::test]
async fn an_update_through_one_shop_is_seen_through_the_other() {
    // So long that only the message can make the reader forget.
    let fleet = Fleet::start("10m").await;
    fleet.share("user", "/users/1").await;
    fleet.reader_remembers("user", "/users/1").await;
    assert_eq!(fleet.reader.count("user", "redis_hits").await, 1);
    assert_eq!(fleet.reader.count("user", "loads").await, 0);

    fleet.writer.http.put("/users/1/name", "Ada").await.unwrap();
    fleet.reader_sees("/users/1", "/name", json!("Ada")).await;
    assert_eq!(
        fleet.reader.count("user", "invalidations_received").await,
        1
    );
}

#[tokio::test]
async fn a_page_from_redis_goes_when_the_other_shop_changes_a_product_on_it() {
    let (fleet, path) = (Fleet::start("10m").await, "/users/1/account");
    fleet.share("account", path).await;
    fleet.reader_remembers("account", path).await;
    assert_eq!(fleet.reader.count("account", "loads").await, 0);

    let product = &fleet.reader.get(path).await["recent"][0]["product"]["id"];
    fleet
        .writer
        .http
        .put(&format!("/products/{product}/price"), 7)
        .await
        .unwrap();
    fleet
        .reader_sees(path, "/recent/0/product/price_cents", json!(7))
        .await;
}

async fn is_fresh_within_a_second_of_losing(links: Links) {
    // Blank, so the default of one second.
    let fleet = Fleet::start("").await;
    fleet.reader_remembers("user", "/users/1").await;

    fleet.relay.swallow(links);
    fleet.writer.http.put("/users/1/name", "Ada").await.unwrap();
    // The promise is about calls that start after the bound, however slow the machine is.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(fleet.reader.get("/users/1").await["name"], "Ada");
    assert_eq!(
        fleet.reader.count("user", "invalidations_received").await,
        0
    );

    fleet.relay.heal();
    eventually("the reader hears of updates again", async || {
        fleet
            .writer
            .http
            .put("/users/1/name", "Grace")
            .await
            .unwrap();
        fleet.reader.count("user", "invalidations_received").await > 0
    })
    .await;
    fleet.reader_sees("/users/1", "/name", json!("Grace")).await;
}

#[tokio::test]
async fn a_shop_whose_links_are_swallowed_is_fresh_within_a_second() {
    is_fresh_within_a_second_of_losing(Links::All).await;
}

#[tokio::test]
async fn a_shop_whose_subscription_alone_is_swallowed_is_fresh_within_a_second() {
    is_fresh_within_a_second_of_losing(Links::Subscribers).await;
}
