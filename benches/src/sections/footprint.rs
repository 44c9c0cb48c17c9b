//! Bytes for each entry, in the process and in Redis.

use std::future::ready;
use std::time::Instant;

use cache_runtime::cached;
use cached::ShardedLruTtlCache;

use super::{Row, Section};
use crate::bench::Bench;
use crate::drivers::{block_on, fill, leak};
use crate::peers::{self, MultiTier, Quick, Value};
use crate::report::{Line, bytes};
use crate::rounds::OURS;
use crate::workload::{FIRST_ID, Record, TTL, loaded, loads};

const ENTRIES: u64 = 100_000;
/// With room for uneven shards.
const CAPACITY: usize = 110_000;

pub fn section() -> Section {
    let numbers = rows("number", "`u64`", loaded::<u64>);
    let records = rows("record", "200-byte record", Record::load);
    Section::new(
        "Bytes for each of 100,000 entries with a `u64` key",
        &["Value", "Cache", "In the process", "In Redis"],
        numbers.into_iter().chain(records),
    )
}

#[cached(ns = "footprint", ttl = "10m", capacity = 110_000, skip(load))]
async fn value<V: Value>(id: u64, load: fn(u64) -> V) -> Option<V> {
    Some(load(id))
}

type Measurement<V> = fn(&Bench, fn(u64) -> V) -> [String; 2];

fn rows<V: Value>(slug: &str, label: &'static str, load: fn(u64) -> V) -> Vec<Row> {
    let row = |cache: &str, name: &'static str, run: Measurement<V>| {
        Row::new(format!("footprint/{slug}/{cache}"), move |bench| {
            let [process, redis] = run(bench, load);
            vec![Line::new([label, name, &process, &redis])]
        })
    };
    vec![
        row("ours", OURS, |bench, load| {
            measure(bench, || bench.install(), move |_, id| value(id, load))
        }),
        row("cached", peers::CACHED, |bench, load| {
            let build = || ShardedLruTtlCache::new(CAPACITY, TTL);
            measure(bench, build, move |store, id| {
                ready(store.get_or_set_with(id, || load(id)))
            })
        }),
        row("cached-on-redis", peers::CACHED_ON_REDIS, |bench, load| {
            let build = || block_on(peers::cached_on_redis(&bench.url()).build()).unwrap();
            measure(bench, build, move |store, id| async move {
                peers::cached_get_with(store, id, || ready(load(id)))
                    .await
                    .unwrap()
            })
        }),
        row("quick-cache", peers::QUICK, |bench, load| {
            let build = || Quick::<u64, V, Instant>::new(CAPACITY);
            measure(bench, build, move |cache, id| async move {
                cache.get_with(&id, || ready(load(id))).await
            })
        }),
        row("moka", peers::MOKA, |bench, load| {
            let build = || peers::moka::<u64, V>(CAPACITY);
            measure(bench, build, move |cache, id| {
                cache.get_with(id, async move { load(id) })
            })
        }),
        row("multi-tier-cache", peers::MULTI_TIER, |bench, load| {
            let build = || MultiTier::with_invalidation(&bench.url(), CAPACITY);
            measure(bench, build, move |cache, id| async move {
                cache
                    .get_with(&id.to_string(), || ready(load(id)))
                    .await
                    .unwrap()
            })
        }),
    ]
}

/// The growth of the resident set and of Redis's `used_memory`, from before the cache was built.
fn measure<C: Sync + 'static, F: Future + Send>(
    bench: &Bench,
    build: impl Fn() -> C,
    read: impl Fn(&'static C, u64) -> F + Copy + Send + 'static,
) -> [String; 2] {
    let used = || {
        let redis: usize = bench.server().info("used_memory").unwrap().parse().unwrap();
        [memory_stats::memory_stats().unwrap().physical_mem, redis]
    };
    // A first cache brings the code and the threads' buffers into the baseline.
    let first = leak(build());
    fill(256, move |call| read(first, call));
    let (before, loads_before) = (used(), loads());
    let cache = leak(build());
    for _ in 0..2 {
        fill(ENTRIES, move |call| read(cache, FIRST_ID + call));
    }
    assert_eq!(loads() - loads_before, ENTRIES, "not every entry was kept");
    let after = used();
    let each =
        |place: usize| bytes(after[place].saturating_sub(before[place]) as f64 / ENTRIES as f64);
    let in_redis = bench.server().command::<u64>(&["DBSIZE"]) >= ENTRIES;
    [each(0), if in_redis { each(1) } else { String::new() }]
}
