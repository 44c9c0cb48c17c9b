//! Alternating rounds, and the checks that a round measured what it claims to.

use std::time::{Duration, Instant};

use cache_runtime::{Cache, NamespaceStats};

use crate::drivers::{self, Budget, Sample, block_on};
use crate::settings::Settings;
use crate::workload::loads;

pub const OURS: &str = "ours";

/// How our cache must have served a round, by its own counters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Served {
    Memory,
    Redis,
    Source,
}

impl Served {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Redis, Self::Source];

    pub fn slug(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Redis => "redis",
            Self::Source => "miss",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "Memory hit",
            Self::Redis => "Redis hit",
            Self::Source => "Miss",
        }
    }

    fn count(self, stats: &NamespaceStats) -> u64 {
        match self {
            Self::Memory => stats.memory_hits,
            Self::Redis => stats.redis_hits,
            Self::Source => stats.misses,
        }
    }
}

/// One contender in a row.
pub struct Side {
    name: String,
    goal: Option<f64>,
    run: Box<dyn FnMut(Budget) -> Sample>,
}

impl Side {
    pub fn new(name: &str, run: impl FnMut(Budget) -> Sample + 'static) -> Self {
        Self {
            name: name.to_owned(),
            goal: None,
            run: Box::new(run),
        }
    }

    pub fn on_threads<F: Future>(
        name: &str,
        threads: u64,
        call: impl Fn(u64) -> F + Sync + 'static,
    ) -> Self {
        Self::new(name, move |budget| {
            drivers::on_threads(threads, budget, &call)
        })
    }

    pub fn on_tasks<F: Future + Send>(
        name: &str,
        callers: u64,
        call: impl Fn(u64) -> F + Copy + Send + 'static,
    ) -> Self {
        Self::new(name, move |budget| drivers::on_tasks(callers, budget, call))
    }

    /// How many times as fast as this peer we mean to be.
    pub fn goal(mut self, ratio: impl Into<Option<f64>>) -> Self {
        self.goal = ratio.into();
        self
    }

    /// Fails a round in which `counter` did not grow by exactly this much for each call.
    pub fn counting(
        mut self,
        what: &'static str,
        per_call: u64,
        counter: impl Fn() -> u64 + 'static,
    ) -> Self {
        let (name, mut run) = (self.name.clone(), self.run);
        self.run = Box::new(move |budget| {
            let before = counter();
            let sample = run(budget);
            assert_eq!(
                counter() - before,
                sample.calls * per_call,
                "{name}: {what}"
            );
            sample
        });
        self
    }

    pub fn loads_per_call(self, expected: u64) -> Self {
        self.counting("loads", expected, loads)
    }

    /// Fails a round unless the counters show `items` for each call, served as stated. Write-backs
    /// that callers did not wait for are charged to the round.
    pub fn served(mut self, cache: &Cache, ns: &'static str, served: Served, items: u64) -> Self {
        let (name, mut run, cache) = (self.name.clone(), self.run, cache.clone());
        self.run = Box::new(move |budget| {
            let before = cache.stats().namespace(ns);
            let mut sample = run(budget);
            if served == Served::Source {
                let flushing = Instant::now();
                block_on(cache.flush()).expect("write-backs reach Redis");
                sample.elapsed += flushing.elapsed();
            }
            let after = cache.stats().namespace(ns);
            let counted = served.count(&after) - served.count(&before);
            let expected = sample.calls * items;
            assert_eq!(
                after.redis_errors, before.redis_errors,
                "{name}: Redis errors"
            );
            assert_eq!(
                after.unshared, before.unshared,
                "{name}: values kept from Redis"
            );
            assert!(
                counted.abs_diff(expected) * 100 <= expected,
                "{name}: {counted} of {expected} served by {served:?}"
            );
            sample
        });
        self.loads_per_call(if served == Served::Source { items } else { 0 })
    }
}

/// All the rounds of one side.
pub struct Timing {
    pub name: String,
    pub goal: Option<f64>,
    rates: Vec<f64>,
    latencies: Vec<Duration>,
}

impl Timing {
    pub fn rate(&self) -> Spread {
        Spread::of(self.rates.iter().copied())
    }

    /// Compares round with round, so that what slowed both sides for a while cancels out.
    pub fn ratio_to(&self, other: &Self) -> Spread {
        Spread::of(self.rates.iter().zip(&other.rates).map(|(a, b)| a / b))
    }

    pub fn latency(&self, percent: usize) -> Duration {
        percentile(&self.latencies, percent)
    }
}

pub fn percentile(latencies: &[Duration], percent: usize) -> Duration {
    let rank = (latencies.len() * percent).div_ceil(100) - 1;
    *latencies.to_vec().select_nth_unstable(rank).1
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            low: values[0],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            high: values[last],
        }
    }
}

/// Runs the sides in turn, forwards and then backwards, so that none always goes first.
pub fn alternate(settings: &Settings, mut sides: Vec<Side>) -> Vec<Timing> {
    sides.retain(|side| settings.times_side(&side.name));
    let mut timings = Vec::new();
    for side in &mut sides {
        if matches!(settings.budget, Budget::Time(_)) {
            (side.run)(Budget::Time(Duration::from_millis(20)));
        }
        timings.push(Timing {
            name: side.name.clone(),
            goal: side.goal,
            rates: Vec::new(),
            latencies: Vec::new(),
        });
    }
    let mut order: Vec<usize> = (0..sides.len()).collect();
    for _ in 0..settings.rounds {
        for &index in &order {
            let sample = (sides[index].run)(settings.budget);
            timings[index].rates.push(sample.rate());
            timings[index].latencies.extend(sample.latencies);
        }
        order.reverse();
    }
    timings
}
