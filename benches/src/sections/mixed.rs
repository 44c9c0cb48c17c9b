//! A fleet under reads and writes.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::__private::Writer;

use super::{Row, Section};
use crate::bench::Bench;
use crate::drivers::{Budget, fill, leak, on_tasks};
use crate::fleet::{Instance, Library, Source};
use crate::report::{Line, duration, figure, rate};
use crate::rounds::{Side, Timing, alternate};
use crate::settings::Settings;
use crate::workload::{FIRST_ID, SKEW, loads, zipf};

const INSTANCES: u64 = 4;
const CALLERS: u64 = 64 * INSTANCES;
const KEYS: u64 = 100_000;
const CALLS_PER_WRITE: u64 = 100;
const GOAL: f64 = 5.0;

pub fn section() -> Section {
    Section::new(
        "4 instances of 64 callers, Zipf over 100,000 keys, 1% writes, a 1 ms source",
        &[
            "Cache",
            "Calls",
            "p99",
            "Loads in 1,000 calls",
            "Stale reads in 1,000 calls",
            "Our ratio",
            "Range",
            "Goal",
            "Met",
        ],
        [Row::new("mixed", run)],
    )
}

struct Fleet {
    instances: &'static [Instance],
    source: Source,
    /// The last version of each row whose write has returned. A later call that gets an older one
    /// is stale, however briefly.
    acknowledged: Vec<AtomicU64>,
    ranks: &'static [u64],
    next_rank: AtomicU64,
    stale_reads: AtomicU64,
}

#[derive(Default)]
struct Totals {
    calls: AtomicU64,
    loads: AtomicU64,
    stale_reads: AtomicU64,
}

impl Fleet {
    fn warmed(library: Library, url: &str, ranks: &'static [u64]) -> &'static Self {
        let fleet = leak(Self {
            instances: library.instances(INSTANCES, url),
            source: Source::new(KEYS, Duration::from_millis(1)),
            acknowledged: (0..KEYS).map(|_| AtomicU64::new(0)).collect(),
            ranks,
            next_rank: AtomicU64::new(0),
            stale_reads: AtomicU64::new(0),
        });
        fill(KEYS, move |call| fleet.read(call, KEYS - 1 - call));
        fleet
    }

    fn instance(&self, call: u64) -> &Instance {
        &self.instances[(call % INSTANCES) as usize]
    }

    async fn call(&self, call: u64) {
        let turn = self.next_rank.fetch_add(1, Relaxed);
        let rank = self.ranks[turn as usize % self.ranks.len()];
        if !turn.is_multiple_of(CALLS_PER_WRITE) {
            return self.read(call, rank).await;
        }
        let version = self
            .instance(call)
            .write(&self.source, FIRST_ID + rank)
            .await;
        self.acknowledged[rank as usize].fetch_max(version, SeqCst);
    }

    async fn read(&self, call: u64, rank: u64) {
        let oldest_fresh = self.acknowledged[rank as usize].load(SeqCst);
        let record = self
            .instance(call)
            .read(&self.source, FIRST_ID + rank)
            .await
            .unwrap();
        assert_eq!(record.id, FIRST_ID + rank);
        if record.version < oldest_fresh {
            self.stale_reads.fetch_add(1, Relaxed);
        }
    }

    /// We repeat each invalidation a while later. A lead-in of that length brings the repeats into
    /// our timed round, and a pause keeps them out of the next side's.
    fn side(&'static self, library: Library, totals: &'static Totals) -> Side {
        let run = move |budget| on_tasks(CALLERS, budget, move |call| self.call(call));
        Side::new(library.name(), move |budget| {
            let repeats = library == Library::Ours && matches!(budget, Budget::Time(_));
            if repeats {
                run(Budget::Time(Writer::DEFAULT_AGAIN_AFTER));
            }
            let (loads_before, stale_before) = (loads(), self.stale_reads.load(Relaxed));
            let sample = run(budget);
            totals.calls.fetch_add(sample.calls, Relaxed);
            totals.loads.fetch_add(loads() - loads_before, Relaxed);
            totals
                .stale_reads
                .fetch_add(self.stale_reads.load(Relaxed) - stale_before, Relaxed);
            if repeats {
                std::thread::sleep(Writer::DEFAULT_AGAIN_AFTER + Duration::from_millis(200));
            }
            sample
        })
    }
}

fn run(bench: &Bench) -> Vec<Line> {
    // A prime number of them, so that it is not always the same keys that are written.
    let ranks: &[u64] = zipf(KEYS, SKEW, 2)
        .take(2_000_003)
        .collect::<Vec<_>>()
        .leak();
    let libraries = [
        Library::Ours,
        Library::Cached,
        Library::CachedClientSide,
        Library::MultiTier,
    ];
    let (mut sides, mut totals, mut servers) = (Vec::new(), Vec::new(), Vec::new());
    for library in libraries {
        if bench.settings.times_side(library.name()) {
            let (server, total) = (cache_tests::Server::start(), leak(Totals::default()));
            let side = Fleet::warmed(library, &server.url(), ranks).side(library, total);
            sides.push(side.goal((library == Library::Cached).then_some(GOAL)));
            totals.push(total);
            servers.push(server);
        }
    }
    let timings = alternate(&fewer_and_longer_rounds(&bench.settings), sides);
    let line = |(index, (timing, totals)): (usize, (&Timing, &Totals))| {
        let calls = totals.calls.load(Relaxed) as f64;
        let share = |count: &AtomicU64| figure(count.load(Relaxed) as f64 * 1000.0 / calls);
        let mut line = Line::new([
            timing.name.as_str(),
            &rate(timing.rate().median),
            &duration(timing.latency(99)),
            &share(&totals.loads),
            &share(&totals.stale_reads),
        ]);
        assert!(
            totals.loads.load(Relaxed) * 2 < calls as u64,
            "{}: mostly misses",
            timing.name
        );
        if index > 0 {
            line.add_ratio("4 instances, Zipf, 1% writes", &timings[0], timing);
        }
        line
    };
    timings.iter().zip(totals).enumerate().map(line).collect()
}

fn fewer_and_longer_rounds(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    settings.rounds = settings.rounds.min(5);
    if let Budget::Time(time) = &mut settings.budget {
        *time *= 5;
    }
    settings
}
