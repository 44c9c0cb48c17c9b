//! Redis hits, misses and batches.

use std::collections::HashMap;
use std::sync::OnceLock;

use cache_runtime::cached;
use cached::{AsyncRedisCache, RedisCacheError, concurrent_cached};

use super::Row;
use crate::bench::Bench;
use crate::drivers::{block_on, fill, keep_the_runtime_busy};
use crate::peers::{self, CACHED_ON_REDIS};
use crate::report::{Line, several};
use crate::rounds::{OURS, Served, Side};
use crate::workload::{FIRST_ID, Record, fresh_ids};

const NAMESPACE: &str = "redis";
/// A multiple of each number of callers, so that no two callers ever ask for the same key and we
/// gain nothing from sharing a read.
const KEYS: u64 = 10_240;
const BATCH: u64 = 100;

static URL: OnceLock<String> = OnceLock::new();

#[cached(ns = "redis", ttl = "10m", tier = "redis")]
async fn from_redis(id: u64) -> Record {
    Record::load(id)
}

/// With room for one, every call goes to Redis and no key is worth a copy.
#[cached(ns = "redis", ttl = "10m", capacity = 1)]
async fn past_a_full_memory(id: u64) -> Record {
    Record::load(id)
}

/// A stale window makes every call keep a copy, which evicts the last.
#[cached(ns = "redis", ttl = "10m", capacity = 1, stale_while_loading = "1s")]
async fn copied_from_redis(id: u64) -> Record {
    Record::load(id)
}

#[cached(ns = "redis", ttl = "10m")]
async fn from_both_tiers(id: u64) -> Record {
    Record::load(id)
}

#[cached(ns = "redis", ttl = "10m", tier = "redis", batch = ids)]
async fn batch_from_redis(ids: &[u64]) -> HashMap<u64, Record> {
    ids.iter().map(|&id| (id, Record::load(id))).collect()
}

#[concurrent_cached(
    ty = "AsyncRedisCache<u64, Record>",
    create = { peers::cached_on_redis(URL.get().unwrap()).build().await.unwrap() }
)]
async fn on_cached(id: u64) -> Result<Record, RedisCacheError> {
    Ok(Record::load(id))
}

async fn from_cached(id: u64) -> Record {
    on_cached(id).await.unwrap()
}

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (callers, goal) in [(1, 0.9), (16, 1.0), (256, 2.0)] {
        rows.push(Row::new(format!("redis/hit/{callers}"), move |bench| {
            hit(bench, "Redis hit", callers, Some(goal), from_redis)
        }));
    }
    rows.push(Row::new("redis/hit-when-full/256", |bench| {
        hit(
            bench,
            "Redis hit past a full memory",
            256,
            None,
            past_a_full_memory,
        )
    }));
    for callers in [16, 256] {
        rows.push(Row::new(
            format!("redis/hit-when-busy/{callers}"),
            move |bench| {
                keep_the_runtime_busy();
                hit(
                    bench,
                    "Redis hit on a busy runtime",
                    callers,
                    None,
                    from_redis,
                )
            },
        ));
    }
    for callers in [1, 256] {
        rows.push(Row::new(
            format!("redis/hit-with-copy/{callers}"),
            move |bench| {
                hit(
                    bench,
                    "Redis hit with a memory copy",
                    callers,
                    None,
                    copied_from_redis,
                )
            },
        ));
    }
    for (callers, goal) in [(1, 0.8), (256, 1.0)] {
        rows.push(Row::new(format!("redis/miss/{callers}"), move |bench| {
            miss(bench, callers, goal)
        }));
    }
    rows.push(Row::new("redis/batch", batch));
    rows
}

fn install(bench: &Bench) -> cache_runtime::Cache {
    let encoded = serde_json::to_vec(&Record::new(FIRST_ID)).unwrap();
    assert_eq!(encoded.len(), 200, "the stated size of a record");
    URL.get_or_init(|| bench.url());
    bench.install()
}

fn id(call: u64) -> u64 {
    FIRST_ID + call % KEYS
}

/// Stores every key and checks that it reads back.
fn warm<F: Future<Output = Record> + Send>(read: impl Fn(u64) -> F + Copy + Send + 'static) {
    fill(2 * KEYS, move |call| async move {
        let record = read(id(call));
        assert_eq!(record.await, Record::new(id(call)));
    });
}

fn hit<F: Future<Output = Record> + Send>(
    bench: &Bench,
    work: &str,
    callers: u64,
    goal: Option<f64>,
    read: impl Fn(u64) -> F + Copy + Send + 'static,
) -> Vec<Line> {
    let cache = install(bench);
    warm(read);
    warm(from_cached);
    let ours = Side::on_tasks(OURS, callers, move |call| read(id(call)));
    let peer = Side::on_tasks(CACHED_ON_REDIS, callers, |call| from_cached(id(call)));
    let sides = vec![
        ours.served(&cache, NAMESPACE, Served::Redis, 1),
        peer.loads_per_call(0).goal(goal),
    ];
    bench.compare(&format!("{work}, {}", several(callers, "caller")), sides)
}

fn miss(bench: &Bench, callers: u64, goal: f64) -> Vec<Line> {
    let cache = install(bench);
    let ours = Side::on_tasks(OURS, callers, |_| from_both_tiers(fresh_ids(1)));
    let peer = Side::on_tasks(CACHED_ON_REDIS, callers, |_| from_cached(fresh_ids(1)));
    let sides = vec![
        ours.served(&cache, NAMESPACE, Served::Source, 1),
        peer.loads_per_call(1).goal(goal),
    ];
    let lines = bench.compare(
        &format!("Miss with write-back, {}", several(callers, "caller")),
        sides,
    );
    let stored = bench.server().keys("*:@value:*").len() as u64;
    assert_eq!(
        stored,
        cache.stats().namespace(NAMESPACE).loads,
        "values in Redis"
    );
    lines
}

fn batch(bench: &Bench) -> Vec<Line> {
    let cache = install(bench);
    let ids = |call: u64| (call * BATCH..(call + 1) * BATCH).map(id);
    warm(|id| async move { batch_from_redis(&[id]).await.remove(&id).unwrap() });
    warm(from_cached);
    block_on(cache.flush()).unwrap();
    let ours = Side::on_tasks(OURS, 1, move |call| async move {
        let records = batch_from_redis(&ids(call).collect::<Vec<_>>()).await;
        assert_eq!(records.len() as u64, BATCH);
        records
    });
    let peer = Side::on_tasks(
        "`cached` on Redis, 100 calls in turn",
        1,
        move |call| async move {
            let mut records = Vec::with_capacity(BATCH as usize);
            for id in ids(call) {
                records.push(from_cached(id).await);
            }
            records
        },
    );
    let sides = vec![
        ours.served(&cache, NAMESPACE, Served::Redis, BATCH),
        peer.loads_per_call(0).goal(10.0),
    ];
    bench.compare("Batch of 100 from Redis", sides)
}
