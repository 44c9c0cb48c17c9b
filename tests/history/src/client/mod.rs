//! A client process: one cache instance, several readers and a writer, until its input closes.

mod calls;

use std::fs::File;
use std::io::{self, Write as _};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cache_runtime::Cache;
use cache_tests::Endpoint;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::clock;
use crate::record::{Event, Read, Served, Shape, Write};
use crate::source::{GROUPS, ITEMS, RowId, Source};

const READERS: usize = 12;
const READS_PER_BURST: usize = 16;
/// The first groups take most writes, so that loads race them. The others are written seconds
/// apart, so that the next write does not hide a lost one.
const HOT_GROUPS: u8 = 2;

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub endpoint: Endpoint,
    pub source: PathBuf,
    pub log: PathBuf,
    pub seed: u64,
}

struct Client {
    cache: Cache,
    source: Source,
    reads: File,
    events: File,
    stopping: AtomicBool,
}

pub fn run(orders: &Orders) -> anyhow::Result<()> {
    let log = |kind| {
        File::options()
            .append(true)
            .open(orders.log.with_extension(kind))
    };
    let client = Arc::new(Client {
        cache: orders.endpoint.builder().build()?,
        source: Source::open(&orders.source)?,
        reads: log("reads")?,
        events: log("events")?,
        stopping: AtomicBool::new(false),
    });
    client.cache.install();

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let mut seeds = StdRng::seed_from_u64(orders.seed);
    let mut tasks = JoinSet::new();
    let _context = runtime.enter();
    for _ in 0..READERS {
        tasks.spawn(Arc::clone(&client).keep_reading(StdRng::from_rng(&mut seeds)));
    }
    tasks.spawn(Arc::clone(&client).keep_writing(StdRng::from_rng(&mut seeds)));

    io::copy(&mut io::stdin(), &mut io::sink())?;
    client.stopping.store(true, Ordering::Relaxed);
    runtime.block_on(tasks.join_all()).into_iter().collect()
}

impl Client {
    async fn keep_reading(self: Arc<Self>, mut rng: StdRng) -> anyhow::Result<()> {
        let mut records = Vec::new();
        while !self.stopping.load(Ordering::Relaxed) {
            for _ in 0..READS_PER_BURST {
                // A trip to Redis costs what dozens of memory hits do.
                let weight = |shape: &Shape| if shape.is_redis_only() { 1 } else { 6 };
                let shape = *Shape::ALL.choose_weighted(&mut rng, weight)?;
                let id = pick_row(&mut rng, 0.08);
                self.read(shape, id, &mut records).await?;
            }
            (&self.reads).write_all(&records)?;
            records.clear();
            sleep(Duration::from_millis(4)).await;
        }
        Ok(())
    }

    async fn read(&self, shape: Shape, id: RowId, records: &mut Vec<u8>) -> anyhow::Result<()> {
        let started = clock::now();
        let Ok(rows) = calls::read(&self.source, shape, id).await else {
            return Ok(());
        };
        anyhow::ensure!(
            rows.iter().map(|row| row.id).eq(calls::rows_of(shape, id)),
            "{shape:?} of {id:?} returned other rows: {rows:?}"
        );
        for (index, row) in rows.into_iter().enumerate() {
            Read {
                shape,
                first_of_call: index == 0,
                started,
                row,
            }
            .append_to(records);
        }
        Ok(())
    }

    async fn keep_writing(self: Arc<Self>, mut rng: StdRng) -> anyhow::Result<()> {
        let mut queued = false;
        while !self.stopping.load(Ordering::Relaxed) {
            queued |= self.write(&mut rng).await?;
            for _ in 0..rng.random_range(1..12) {
                if queued && !self.has_queue() {
                    queued = false;
                    self.record(Event::Delivered(clock::now()))?;
                }
                sleep(Duration::from_millis(10)).await;
            }
            self.record(Event::Served(self.served()))?;
        }
        Ok(())
    }

    /// Returns whether the write left an invalidation queued.
    async fn write(&self, rng: &mut StdRng) -> io::Result<bool> {
        let RowId { group, item } = pick_row(rng, 0.8);
        let started = clock::now();
        let versions = match rng.random_range(0..1000) {
            0 => calls::write_all(&self.source).await,
            1..40 => calls::write_group(&self.source, group).await,
            _ => calls::write_row(&self.source, group, item).await,
        };
        let returned = clock::now();
        let queued = self.has_queue();
        for (id, version) in versions {
            self.record(Event::Wrote(Write {
                id,
                version,
                started,
                returned,
                queued,
            }))?;
        }
        Ok(queued)
    }

    fn has_queue(&self) -> bool {
        self.cache
            .stats()
            .redis
            .is_some_and(|redis| redis.invalidations_pending > 0)
    }

    fn served(&self) -> Served {
        let mut total = Served::default();
        for calls in self.cache.stats().namespaces.values() {
            total += Served {
                memory: calls.memory_hits,
                redis: calls.redis_hits,
                stale: calls.stale_hits,
                shared: calls.shared_loads,
                loaded: calls.misses + calls.bypassed,
            };
        }
        total
    }

    fn record(&self, event: Event) -> io::Result<()> {
        (&self.events).write_all((serde_json::to_string(&event)? + "\n").as_bytes())
    }
}

fn pick_row(rng: &mut StdRng, hot_share: f64) -> RowId {
    let groups = if rng.random_bool(hot_share) {
        0..HOT_GROUPS
    } else {
        HOT_GROUPS..GROUPS
    };
    RowId {
        group: rng.random_range(groups),
        item: rng.random_range(0..ITEMS),
    }
}
