//! Memory and Redis keys stay bounded. The ignored tests are the same at full size:
//! `cargo test --release -p cache-tests --test faults full_size -- --ignored --nocapture`

use std::convert::Infallible;
use std::time::Duration;

use cache_runtime::{Cache, cached, invalidates};
use cache_tests::{Links, Relay, Server, eventually};

use crate::support::{App, Growth, MIB, alone, at, ids};

/// For a function with the default capacity of 10,000 entries, and for a full queue of
/// invalidations with a full schedule of repeats.
const MEMORY_BOUND: usize = 32 * MIB;

#[cached(ns = "number", ttl = "1h", cache = cache, skip(cache))]
async fn square(cache: &Cache, number: u64) -> u64 {
    number * number
}

#[invalidates(ns = "row", key = id, cache = cache)]
async fn write_and_repeat(cache: &Cache, id: u64) {}

fn assert_bounded(what: &str, growth: &Growth) {
    println!(
        "{what}: the heap grew by at most {} KiB",
        growth.peak() / 1024
    );
    assert!(growth.peak() < MEMORY_BOUND);
}

async fn read_distinct_keys(count: u64) {
    const CALLERS: u64 = 100;
    let args = [
        "--maxmemory",
        "200mb",
        "--maxmemory-policy",
        "allkeys-random",
    ];
    let server = Server::builder().args(args).start();
    let app = App::new(at(&server.url()));
    app.until_ready().await;

    let growth = Growth::from_now();
    let mut callers = tokio::task::JoinSet::new();
    for caller in 0..CALLERS {
        let cache = app.cache.clone();
        callers.spawn(async move {
            for number in (0..count / CALLERS).map(|turn| turn * CALLERS + caller) {
                assert_eq!(square(&cache, number).await, number * number);
            }
        });
    }
    callers.join_all().await;

    assert_bounded(&format!("{count} distinct keys"), &growth);
    let stats = app.cache.stats().namespace("number");
    assert_eq!(stats.loads, count);
    assert!(
        (5_000..=10_000).contains(&stats.entries),
        "{} entries",
        stats.entries
    );
    assert!(server.calls("set") > count, "Redis was not used");
}

#[tokio::test]
async fn distinct_keys_do_not_grow_memory() {
    alone(read_distinct_keys(60_000)).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn distinct_keys_at_full_size() {
    alone(read_distinct_keys(10_000_000)).await;
}

async fn invalidate_in_an_outage(count: u64) {
    let server = Server::start();
    let relay = Relay::to(&server);
    let (a, b) = App::pair(at(&relay.url()), at(&server.url())).await;
    let watched = [0, 9_999, 10_000, 10_001, count / 2, count - 1].map(|id| id.to_string());
    for id in &watched {
        b.hold(id).await;
        a.commit(id);
    }
    square(&b.cache, 7).await;

    relay.cut(Links::All);
    let growth = Growth::from_now();
    for id in 0..count {
        write_and_repeat(&a.cache, id).await;
    }
    assert_bounded(&format!("{count} invalidations"), &growth);
    assert!((1..=10_001).contains(&a.redis_stats().invalidations_pending));
    assert_eq!(b.read_redis("0").await, 0, "there was no outage");

    relay.heal();
    a.until_flushed().await;
    tokio::time::sleep(crate::support::BOUND).await;
    for id in &watched {
        b.assert_reads(id, 1).await;
    }
    square(&b.cache, 7).await;
    assert_eq!(
        b.cache.stats().namespace("number").loads,
        1,
        "another namespace was dropped"
    );
}

#[tokio::test]
async fn invalidations_in_an_outage_are_bounded_and_none_is_lost() {
    alone(invalidate_in_an_outage(200_000)).await;
}

#[tokio::test]
#[ignore = "slow in a debug build"]
async fn invalidations_at_full_size() {
    alone(invalidate_in_an_outage(1_000_000)).await;
}

#[cached(ns = "blob", ttl = "5s", tier = "local", cache = cache, skip(cache))]
async fn short_lived(cache: &Cache, id: u32) -> Vec<u8> {
    vec![1; MIB / 10]
}

#[tokio::test]
async fn expired_entries_that_nobody_reads_are_freed() {
    alone(async {
        let cache = Cache::builder().build().unwrap();
        let growth = Growth::from_now();
        for id in 0..200 {
            short_lived(&cache, id).await;
        }
        assert!(growth.now() > 19 * MIB);
        let entries = || cache.stats().namespace("blob").entries;
        eventually("the memory is freed", async || {
            entries() == 0 && growth.now() < MIB
        })
        .await;
    })
    .await;
}

#[cached(ns = "page", ttl = "1m", stale_if_error = "1m", depends_on(ns = "tag"), cache = &app.cache, skip(app))]
async fn page(app: &App, id: u32, fails: bool) -> Result<Option<u64>, ()> {
    let version = app.read(&id.to_string()).await;
    if fails {
        Err(())
    } else {
        Ok((id > 0).then_some(version))
    }
}

#[cached(ns = "slow", cache = cache, skip(cache))]
async fn never_loads(cache: &Cache, id: u32) -> u32 {
    std::future::pending().await
}

#[tokio::test]
async fn every_redis_key_expires() {
    let server = Server::start();
    let (a, b) = App::pair_on(&server).await;
    a.hold("1").await;
    let Ok::<_, Infallible>(_) = a.read_many(&ids(10)).await;
    for (id, fails) in [(0, false), (1, false), (2, true)] {
        assert_eq!(page(&a, id, fails).await.is_err(), fails);
    }
    a.cache
        .handle::<u32, u32>("set", "set")
        .set(&1, 1)
        .await
        .unwrap();
    b.write("1").await;
    a.read("1").await;

    // Looked at while a lease is held and has been renewed.
    let mut load = std::pin::pin!(never_loads(&a.cache, 1));
    tokio::time::timeout(Duration::from_secs(1), &mut load)
        .await
        .unwrap_err();
    let keys = server.keys("*");
    for kind in ["@at", "@below", "@value", "@lease"] {
        assert!(
            keys.iter().any(|key| key.contains(kind)),
            "no {kind} in {keys:?}"
        );
    }
    for key in keys {
        assert_ne!(
            server.command::<i64>(&["PTTL", &key]),
            -1,
            "{key} never expires"
        );
    }
}
