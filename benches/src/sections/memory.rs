//! Memory hits.

use std::future::ready;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, cached, export};
use cached::{ShardedLruTtlCache, concurrent_cached};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::{Row, Section};
use crate::bench::Bench;
use crate::drivers::{block_on, leak};
use crate::peers::{self, Clock, Key, MultiTier, Quick, Value};
use crate::report::{COMPARISON_COLUMNS, Line, several};
use crate::rounds::{OURS, Served, Side};
use crate::workload::{CAPACITY, FIRST_ID, Record, Sequence, TTL, loaded};

const NAMESPACE: &str = "memory";

#[cached(ns = "memory", ttl = "10m")]
async fn number(id: u64) -> u64 {
    loaded(id)
}

#[concurrent_cached(max_size = 10_000, ttl_secs = 600)]
pub async fn number_on_cached(id: u64) -> u64 {
    loaded(id)
}

#[cached(ns = "memory", ttl = "10m")]
async fn by_email<V: From<Record> + Value>(email: &str) -> Option<V> {
    Some(Record::load(id_in(email)).into())
}

#[cached(ns = "memory", ttl = "10m")]
async fn by_three_parts<V: From<Record> + Value>(tenant: &str, id: u64, page: u32) -> Option<V> {
    let _ = (tenant, page);
    Some(Record::load(id).into())
}

fn email(id: u64) -> String {
    format!("{id}@customers.example.com")
}

fn id_in(email: &str) -> u64 {
    email.split('@').next().unwrap().parse().unwrap()
}

pub fn rows() -> Vec<Row> {
    let mut rows = number_rows("memory", |bench, threads, keys| {
        bench.compare(&number_work(threads, keys), numbers(bench, threads, keys))
    });
    rows.extend([
        Row::new("memory/string/record", |bench| {
            string_key::<Record>(bench, "record")
        }),
        Row::new("memory/string/arc", |bench| {
            string_key::<Arc<Record>>(bench, "`Arc<record>`")
        }),
        Row::new("memory/three-part/record", |bench| {
            three_part_key::<Record>(bench, "record")
        }),
        Row::new("memory/three-part/arc", |bench| {
            three_part_key::<Arc<Record>>(bench, "`Arc<record>`")
        }),
    ]);
    rows
}

pub fn exporter_section() -> Section {
    let rows = number_rows("exporter", |bench, threads, keys| {
        let mut sides = numbers(bench, threads, keys);
        sides.truncate(3);
        let prometheus = PrometheusBuilder::new().install_recorder().unwrap();
        let publisher = export::to_metrics(&Cache::current(), &[]);
        let scrape = move || {
            publisher.publish();
            prometheus.render()
        };
        let scraper = scrape.clone();
        std::thread::spawn(move || {
            loop {
                black_box(scraper());
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let mut lines = bench.compare(&number_work(threads, keys), sides);
        let hits = Cache::current().stats().namespace(NAMESPACE).memory_hits;
        assert!(
            scrape().contains(&format!("}} {hits}\n")),
            "the hits were not exported"
        );
        for line in &mut lines {
            line.bar = None;
        }
        lines
    });
    Section::new(
        "Memory hits with a Prometheus exporter on",
        COMPARISON_COLUMNS,
        rows,
    )
}

#[derive(Clone, Copy)]
enum Keys {
    Hot,
    Zipf,
}

fn number_rows(prefix: &str, run: fn(&Bench, u64, Keys) -> Vec<Line>) -> Vec<Row> {
    let mut rows = Vec::new();
    for threads in [1, 2] {
        for (name, keys) in [("hot", Keys::Hot), ("zipf", Keys::Zipf)] {
            let id = format!("{prefix}/{name}/{threads}");
            rows.push(Row::new(id, move |bench| run(bench, threads, keys)));
        }
    }
    rows
}

fn number_work(threads: u64, keys: Keys) -> String {
    let keys = match keys {
        Keys::Hot => "hot key",
        Keys::Zipf => "Zipf",
    };
    format!("Memory hit, `u64`, {keys}, {}", several(threads, "thread"))
}

fn numbers(bench: &Bench, threads: u64, keys: Keys) -> Vec<Side> {
    let sequence = match keys {
        Keys::Hot => Sequence::hot(),
        Keys::Zipf => Sequence::zipf(),
    };
    let hits = Hits::new(threads, sequence, |id| id, |id| id);
    let (to_cached, to_quick) = if threads == 1 {
        (2.0, 1.25)
    } else {
        (5.0, 2.5)
    };
    let mut sides = vec![
        hits.ours(&bench.install(), |rank| number(FIRST_ID + rank)),
        hits.side(peers::CACHED, |rank| number_on_cached(FIRST_ID + rank))
            .goal(to_cached),
        hits.quick::<std::time::Instant>(peers::QUICK)
            .goal(to_quick),
        hits.quick::<coarsetime::Instant>("`quick_cache`, coarse clock"),
    ];
    if threads == 1 {
        let alone = MultiTier::on_quick_cache(&bench.url());
        sides.extend([
            hits.moka().goal(5.0),
            hits.multi_tier_with_invalidation(bench).goal(10.0),
            hits.multi_tier("`multi-tier-cache`, no invalidation", alone),
        ]);
    }
    sides
}

fn string_key<V: From<Record> + Value>(bench: &Bench, value: &str) -> Vec<Line> {
    let hits = Hits::<_, Option<V>>::of_records(email);
    let ours = hits.ours(&bench.install(), move |rank| by_email(hits.key(rank)));
    hits.beside_the_fastest(bench, &format!("Memory hit, string key, {value}"), ours)
}

fn three_part_key<V: From<Record> + Value>(bench: &Bench, value: &str) -> Vec<Line> {
    let hits =
        Hits::<_, Option<V>>::of_records(|id| (format!("tenant-{}", id % 50), id, (id % 3) as u32));
    let ours = hits.ours(&bench.install(), move |rank| {
        let (tenant, id, page) = hits.key(rank);
        by_three_parts(tenant, *id, *page)
    });
    hits.beside_the_fastest(bench, &format!("Memory hit, three-part key, {value}"), ours)
}

/// Builds the sides of a row. Keys are made ahead of time and lent, so that no peer pays for an
/// owned or a formatted key.
struct Hits<K: 'static, V> {
    threads: u64,
    sequence: Sequence,
    keys: &'static [K],
    value: fn(u64) -> V,
}

impl<K, V> Copy for Hits<K, V> {}

impl<K, V> Clone for Hits<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Key + std::fmt::Debug, V: From<Record> + Value> Hits<K, Option<V>> {
    fn of_records(key: fn(u64) -> K) -> Self {
        Self::new(1, Sequence::zipf(), key, |id| Some(Record::new(id).into()))
    }
}

impl<K: Key + std::fmt::Debug, V: Value> Hits<K, V> {
    fn new(threads: u64, sequence: Sequence, key: fn(u64) -> K, value: fn(u64) -> V) -> Self {
        let keys: Vec<K> = (FIRST_ID..FIRST_ID + Sequence::KEYS).map(key).collect();
        Self {
            threads,
            sequence,
            keys: keys.leak(),
            value,
        }
    }

    #[inline]
    fn key(self, rank: u64) -> &'static K {
        &self.keys[rank as usize]
    }

    fn load(self, rank: u64) -> V {
        loaded((self.value)(FIRST_ID + rank))
    }

    /// Loads every key, checks that it then reads back, and lets no round load again.
    fn side<F: Future<Output = V>>(
        self,
        name: &str,
        read: impl Fn(u64) -> F + Sync + 'static,
    ) -> Side {
        block_on(async {
            for rank in (0..Sequence::KEYS).chain(0..Sequence::KEYS) {
                let expected = (self.value)(FIRST_ID + rank);
                assert!(read(rank).await == expected, "{name}: wrong value");
            }
        });
        let sequence = self.sequence;
        Side::on_threads(name, self.threads, move |call| read(sequence.rank(call)))
            .loads_per_call(0)
    }

    fn ours<F: Future<Output = V>>(
        self,
        cache: &Cache,
        read: impl Fn(u64) -> F + Sync + 'static,
    ) -> Side {
        self.side(OURS, read)
            .served(cache, NAMESPACE, Served::Memory, 1)
    }

    /// The store behind `#[concurrent_cached]`, because the attribute would clone the key.
    fn cached_store(self) -> Side {
        let store = leak(ShardedLruTtlCache::new(CAPACITY, TTL));
        self.side(peers::CACHED, move |rank| async move {
            store.get(self.key(rank)).unwrap_or_else(|| {
                let value = self.load(rank);
                store.set(self.key(rank).clone(), value.clone());
                value
            })
        })
    }

    fn quick<C: Clock>(self, name: &str) -> Side {
        let cache = leak(Quick::<K, V, C>::new(CAPACITY));
        self.side(name, move |rank| {
            cache.get_with(self.key(rank), move || ready(self.load(rank)))
        })
    }

    fn moka(self) -> Side {
        let cache = leak(peers::moka::<K, V>(CAPACITY));
        self.side(peers::MOKA, move |rank| {
            cache.get_with_by_ref(self.key(rank), async move { self.load(rank) })
        })
    }

    fn multi_tier_with_invalidation(self, bench: &Bench) -> Side {
        self.multi_tier(
            peers::MULTI_TIER,
            MultiTier::with_invalidation(&bench.url(), CAPACITY),
        )
    }

    fn multi_tier(self, name: &str, cache: MultiTier) -> Side {
        let cache = leak(cache);
        let keys: Vec<String> = self.keys.iter().map(|key| format!("{key:?}")).collect();
        let keys: &[String] = keys.leak();
        let side = self.side(name, move |rank| async move {
            let load = move || ready(self.load(rank));
            cache.get_with(&keys[rank as usize], load).await.unwrap()
        });
        side.counting("Redis hits", 0, move || cache.0.get_stats().l2_hits)
    }

    /// The other two peers take several times as long as these for a hit.
    fn beside_the_fastest(self, bench: &Bench, work: &str, ours: Side) -> Vec<Line> {
        let sides = vec![
            ours,
            self.cached_store().goal(1.0),
            self.quick::<std::time::Instant>(peers::QUICK).goal(1.0),
        ];
        bench.compare(work, sides)
    }
}
