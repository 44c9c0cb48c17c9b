//! Runs the production load path under `shuttle`, which picks a different interleaving of its locks
//! and atomics each time. `tests/run` has the command.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use shuttle::future::{block_on, yield_now};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread;

use crate::{Cache, Handle};

const SCHEDULES: usize = 3_000;

/// The counters are plain atomics: a switch of threads inside a body would take its scope along.
struct World {
    cache: Cache,
    rows: Handle<u64, u64>,
    version: AtomicU64,
    /// The newest version whose invalidation has returned.
    floor: AtomicU64,
    loads: AtomicU64,
    running: AtomicU64,
}

impl World {
    async fn query(&self) -> u64 {
        self.loads.fetch_add(1, SeqCst);
        self.running.fetch_add(1, SeqCst);
        let version = self.version.load(SeqCst);
        yield_now().await;
        self.running.fetch_sub(1, SeqCst);
        version
    }

    async fn row(&self, id: u64) -> u64 {
        let load = || async { Ok::<_, Infallible>(Some(self.query().await)) };
        self.rows.get_or_load(&id, load).await.unwrap().unwrap()
    }

    async fn rows(&self, ids: &[u64]) -> HashMap<u64, u64> {
        let load = |missing: Vec<u64>| async move {
            let version = self.query().await;
            Ok::<_, Infallible>(missing.into_iter().map(|id| (id, version)).collect())
        };
        self.rows.get_or_load_many(ids, 0, load).await.unwrap()
    }

    fn write(&self, key: impl serde::Serialize) {
        let version = self.version.fetch_add(1, SeqCst) + 1;
        block_on(self.cache.invalidate("row", key)).unwrap();
        self.floor.fetch_max(version, SeqCst);
    }

    fn assert_fresh(&self, read: impl Future<Output = u64>) {
        let floor = self.floor.load(SeqCst);
        let version = block_on(read);
        assert!(
            version >= floor,
            "read version {version} after {floor} was written"
        );
    }
}

/// Runs each of `threads` on a thread of its own, and then `afterwards`.
fn explore(capacity: usize, threads: &'static [fn(&World)], afterwards: fn(&World)) {
    let model = move || {
        let cache = Cache::builder().build().unwrap();
        let world = Arc::new(World {
            rows: cache.handle("row", "row").capacity(capacity),
            cache,
            version: 0.into(),
            floor: 0.into(),
            loads: 0.into(),
            running: 0.into(),
        });
        let spawn = |work: &'static fn(&World)| {
            let world = Arc::clone(&world);
            thread::spawn(move || work(&world))
        };
        for thread in threads.iter().map(spawn).collect::<Vec<_>>() {
            thread.join().unwrap();
        }
        afterwards(&world);
    };
    let config = || {
        let mut config = shuttle::Config::new();
        config.stack_size = 1 << 20;
        config.failure_persistence = shuttle::FailurePersistence::Print;
        config
    };
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config()).run(model);
    shuttle::Runner::new(PctScheduler::new_from_seed(1, 4, SCHEDULES), config()).run(model);
}

fn read(world: &World) {
    world.assert_fresh(world.row(1));
}

#[test]
fn concurrent_misses_load_once() {
    explore(10, &[read, read, read], |world| {
        let stats = world.cache.stats().namespace("row");
        assert_eq!((world.loads.load(SeqCst), stats.misses), (1, 1));
        assert_eq!(stats.memory_hits + stats.shared_loads, 2);
    });
}

#[test]
fn no_read_is_older_than_a_finished_write() {
    fn read_twice(world: &World) {
        read(world);
        read(world);
    }
    explore(
        10,
        &[
            read_twice,
            read_twice,
            |world| world.write(1),
            |world| world.write(()),
        ],
        read,
    );
}

#[test]
fn at_most_two_loads_of_an_entry_run() {
    fn write_and_read(world: &World) {
        world.write(1);
        let load = || async {
            assert!(world.running.load(SeqCst) < 2, "a third load started");
            Ok::<_, Infallible>(Some(world.query().await))
        };
        world.assert_fresh(
            world
                .rows
                .get_or_load(&1, load)
                .map(|row| row.unwrap().unwrap()),
        );
    }
    explore(
        10,
        &[
            write_and_read,
            write_and_read,
            write_and_read,
            write_and_read,
        ],
        read,
    );
}

#[test]
fn a_dropped_caller_hands_over() {
    fn give_up(world: &World) {
        let _unfinished = world.row(1).now_or_never();
    }
    explore(10, &[give_up, give_up, read, read], |world| {
        assert!(world.loads.load(SeqCst) <= 3);
        let loads = world.loads.load(SeqCst);
        read(world);
        assert_eq!(world.loads.load(SeqCst), loads);
    });
}

#[test]
fn crossing_batches_finish_and_are_fresh() {
    fn batch(world: &World, ids: &[u64]) {
        world.assert_fresh(
            world
                .rows(ids)
                .map(|rows| ids.iter().map(|id| rows[id]).min().unwrap()),
        );
    }
    explore(
        10,
        &[
            |world| batch(world, &[1, 2]),
            |world| batch(world, &[2, 1, 3]),
            read,
            |world| world.write(()),
        ],
        |world| batch(world, &[1, 2, 3]),
    );
}

#[test]
fn eviction_keeps_its_books() {
    fn churn(world: &World, ids: [u64; 4]) {
        for id in ids {
            block_on(world.row(id));
        }
    }
    explore(
        2,
        &[
            |world| churn(world, [1, 2, 3, 1]),
            |world| churn(world, [3, 1, 4, 1]),
            |world| {
                churn(world, [1, 1, 1, 1]);
                world.write(1);
                read(world);
                world.write(3);
                world
                    .cache
                    .instance()
                    .sweep_now(world.cache.instance().freshness.now());
            },
        ],
        |world| {
            let instance = world.cache.instance();
            let counted = world.cache.stats().namespace("row");
            let resident = instance.sweep_now(crate::clock::Tick::NEVER);
            assert!(resident <= 2);
            assert_eq!(
                (counted.entries, counted.bytes),
                (resident as u64, resident as u64)
            );
            let emptied = world.cache.stats().namespace("row");
            assert_eq!((emptied.entries, emptied.bytes), (0, 0));
        },
    );
}
