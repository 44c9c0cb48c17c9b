//! What an invalidation costs, and how soon another instance obeys it.

use std::time::{Duration, Instant};

use cache_runtime::{cached, invalidates};

use super::{Row, Section};
use crate::bench::Bench;
use crate::drivers::{Budget, block_on, fill, leak, on_tasks};
use crate::fleet::{Instance, Library, Source};
use crate::report::{Line, count, duration};
use crate::rounds::percentile;
use crate::workload::{FIRST_ID, loaded, loads};

const ORDERS_PER_USER: u64 = 10;
/// Of each kind. Each is aimed at entries that are still there.
const WRITES: u64 = 200;
const KEYS_PER_WRITE: u64 = 2;

pub fn cost_section() -> Section {
    let row = |entries| {
        Row::new(format!("invalidation/cost/{entries}"), move |bench| {
            vec![cost(bench, entries)]
        })
    };
    Section::new(
        "The time of an invalidation (median, p99), by the entries in memory and in Redis",
        &[
            "Entries",
            "One entry",
            "One entry, by handle",
            "A prefix",
            "Two prefixes",
            "The namespace (once)",
            "The next read",
        ],
        [10_000, 100_000, 1_000_000].map(row),
    )
}

pub fn reach_section() -> Section {
    let row = |library: Library| {
        Row::new(
            format!("invalidation/reach/{}", library.slug()),
            move |bench| vec![reach(bench, library)],
        )
    };
    Section::new(
        "From the start of an invalidation until another instance stops serving its memory copy",
        &["Cache", "Median", "p99"],
        [Library::Ours, Library::CachedClientSide, Library::MultiTier].map(row),
    )
}

#[cached(ns = "order", ttl = "10m", capacity = 1_000_000)]
async fn order(user: u64, number: u64) -> u64 {
    loaded(user + number)
}

#[invalidates(ns = "order", key = (user, number))]
async fn change_order(user: u64, number: u64) {}

#[invalidates(ns = "order", key = user)]
async fn change_user(user: u64) {}

#[invalidates(ns = "order", keys = users)]
async fn change_users(users: &[u64]) {}

#[invalidates(ns = "order")]
async fn change_all() {}

fn cost(bench: &Bench, entries: u64) -> Line {
    let cache = bench.install();
    fill(entries, |call| {
        order(call / ORDERS_PER_USER, call % ORDERS_PER_USER)
    });
    block_on(cache.flush()).unwrap();
    assert_eq!(cache.stats().namespace("order").entries, entries);
    assert!(bench.server().command::<u64>(&["DBSIZE"]) > entries);

    let handle = leak(cache.handle::<(u64, u64), u64>("order", "order"));
    let cells = [
        timed_writes(|call| change_order(call, 0)),
        timed_writes(move |call| async move { handle.invalidate(&(call, 1)).await.unwrap() }),
        timed_writes(|call| change_user(WRITES + call)),
        timed_writes(|call| async move {
            let first = 2 * WRITES + call * KEYS_PER_WRITE;
            change_users(&[first, first + 1]).await;
        }),
    ];
    let untouched = entries / ORDERS_PER_USER - 1;
    let reloads = |(user, number)| {
        let before = loads();
        block_on(order(user, number));
        loads() > before
    };
    assert_eq!(
        [(0, 0), (0, 1), (WRITES, 5), (2 * WRITES + 1, 5)].map(reloads),
        [true; 4]
    );
    assert_eq!([(0, 2), (untouched, 0)].map(reloads), [false; 2]);

    let started = Instant::now();
    block_on(change_all());
    let namespace = started.elapsed();
    assert!(reloads((untouched, 0)));
    let next_read = started.elapsed().saturating_sub(namespace);

    let mut line = Line::new([count(entries).as_str()]);
    line.cells.extend(cells);
    line.cells.extend([namespace, next_read].map(duration));
    line
}

fn timed_writes<F: Future + Send>(write: impl Fn(u64) -> F + Copy + Send + 'static) -> String {
    let latencies = on_tasks(1, Budget::Calls(WRITES), write).latencies;
    [50, 99]
        .map(|percent| duration(percentile(&latencies, percent)))
        .join(", ")
}

fn reach(bench: &Bench, library: Library) -> Line {
    const TRIALS: u64 = 500;
    let source = leak(Source::new(TRIALS, Duration::ZERO));
    let fleet = library.instances(2, &bench.url());
    let trial = |id| block_on(reach_once(&fleet[0], &fleet[1], source, id));
    let times: Vec<Duration> = (FIRST_ID..FIRST_ID + TRIALS).map(trial).collect();
    let [median, p99] = [50, 99].map(|percent| duration(percentile(&times, percent)));
    Line::new([library.name(), &median, &p99])
}

/// Until the start of the first read that gets the new row.
async fn reach_once(
    writer: &'static Instance,
    reader: &Instance,
    source: &'static Source,
    id: u64,
) -> Duration {
    let deadline = Instant::now() + cache_tests::PATIENCE;
    // Client-side caching remembers the first miss until Redis has told it of the new value.
    let mut hits = 0;
    while hits < 3 {
        let before = loads();
        reader.read(source, id).await.unwrap();
        hits = if loads() == before { hits + 1 } else { 0 };
        assert!(Instant::now() < deadline, "the row was not cached");
    }
    reader.flush().await;

    let write = tokio::spawn(async move {
        let started = Instant::now();
        writer.write(source, id).await;
        started
    });
    loop {
        let asked = Instant::now();
        if reader.read(source, id).await.unwrap().version > 0 {
            return asked.saturating_duration_since(write.await.unwrap());
        }
        assert!(asked < deadline, "the invalidation never arrived");
        std::thread::yield_now();
    }
}
