//! Counters that cost a hit one store, and the snapshot that is made of them when somebody asks.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::RwLock;
use serde::Serialize;
use thread_local::ThreadLocal;

use crate::key::Path;

/// Namespaces past this many are counted together, in case their names come from data.
const MAX_NAMESPACES: usize = 10_000;
const OTHER_NAMESPACES: &str = "(other)";

/// The upper bounds of the load time histogram, in seconds.
pub(crate) const LOAD_TIME_BOUNDS: [f64; 14] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];

/// What a cache has done since it was built.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Every namespace that this instance has read or written.
    pub namespaces: BTreeMap<String, NamespaceStats>,
    /// `None` for a cache without Redis.
    pub redis: Option<RedisStats>,
}

impl Stats {
    /// One namespace, with zeros if it has not been used.
    #[must_use]
    pub fn namespace(&self, name: impl AsRef<str>) -> NamespaceStats {
        self.namespaces
            .get(name.as_ref())
            .cloned()
            .unwrap_or_default()
    }
}

/// The figures of one namespace.
///
/// Each call, and each id of a batch, counts in exactly one of the first six.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NamespaceStats {
    /// Calls served from memory.
    pub memory_hits: u64,
    /// Calls served from Redis.
    pub redis_hits: u64,
    /// Calls given an expired value within a stale window.
    pub stale_hits: u64,
    /// Calls that waited for another's load, on this instance or another, and got its result.
    pub shared_loads: u64,
    /// Calls that found nothing.
    pub misses: u64,
    /// Calls that did not look: in a write, under `bypass`, or with caching turned off.
    pub bypassed: u64,
    /// Bodies that ran to their end after a miss. A batch counts once.
    pub loads: u64,
    /// Those of them that returned `Err`.
    pub load_errors: u64,
    /// How long they took.
    pub load_time: Histogram,
    /// Entries in Redis that could not be read, and were loaded again.
    pub undecodable: u64,
    /// Values kept from Redis because they were too large or would not have come back equal.
    pub unshared: u64,
    /// Calls that went on without Redis because it failed or the breaker was open.
    pub redis_errors: u64,
    /// Paths that this instance has invalidated, repeats included.
    pub invalidations_sent: u64,
    /// Paths that others have told it to drop.
    pub invalidations_received: u64,
    /// Paths that Redis does not have yet.
    pub invalidations_pending: u64,
    /// Entries in memory.
    pub entries: u64,
    /// Their encoded size, where they have an encoding.
    pub bytes: u64,
    /// Entries that made room for others.
    pub evictions: u64,
}

/// A distribution of durations.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Histogram {
    /// The sum of all durations.
    pub sum_seconds: f64,
    /// In rising order. Each includes the ones before it.
    pub buckets: Vec<Bucket>,
}

/// One step of a [`Histogram`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bucket {
    /// The upper bound.
    pub up_to_seconds: f64,
    /// How many durations were no longer than that.
    pub count: u64,
}

/// The state of the link to Redis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RedisStats {
    /// Failed connections and requests.
    pub errors: u64,
    /// Requests sent for reads, claims and write-backs. One can serve many calls.
    pub round_trips: u64,
    /// Whether calls are going on without Redis.
    pub breaker_open: bool,
    /// Whether other instances' invalidations are known to arrive.
    pub subscribed: bool,
    /// Paths that Redis does not have yet.
    pub invalidations_pending: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    MemoryHit,
    RedisHit,
    StaleHit,
    SharedLoad,
    Miss,
    Bypassed,
    LoadError,
    Undecodable,
    Unshared,
    RedisError,
    InvalidationSent,
    InvalidationReceived,
}

/// One thread's counts. Only that thread writes them, so they need no locked instruction.
#[derive(Default)]
#[repr(align(128))]
struct Tally {
    events: [AtomicU64; Event::InvalidationReceived as usize + 1],
    load_micros: AtomicU64,
    loads_by_time: [AtomicU64; LOAD_TIME_BOUNDS.len() + 1],
}

#[inline]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// Hears the namespace and the duration of each load.
pub(crate) type LoadObserver = dyn Fn(&str, Duration) + Send + Sync;

/// Each belongs to an exporter, and ends with it.
type LoadObservers = Arc<RwLock<Vec<Weak<LoadObserver>>>>;

pub(crate) struct Counters {
    pub(crate) namespace: Box<str>,
    tallies: ThreadLocal<Tally>,
    observers: LoadObservers,
}

impl Counters {
    #[inline(always)]
    pub(crate) fn count(&self, event: Event) {
        add(&self.tally().events[event as usize], 1);
    }

    #[inline(always)]
    fn tally(&self) -> &Tally {
        self.tallies.get().unwrap_or_else(|| self.first_tally())
    }

    /// Apart, so that a hit's stack frame has no room for one.
    #[cold]
    #[inline(never)]
    fn first_tally(&self) -> &Tally {
        self.tallies.get_or_default()
    }

    pub(crate) fn record_load(&self, took: Duration) {
        let tally = self.tally();
        let bucket = LOAD_TIME_BOUNDS.partition_point(|bound| *bound < took.as_secs_f64());
        add(&tally.loads_by_time[bucket], 1);
        add(
            &tally.load_micros,
            u64::try_from(took.as_micros()).unwrap_or(u64::MAX),
        );
        for observer in self.observers.read().iter().filter_map(Weak::upgrade) {
            observer(&self.namespace, took);
        }
    }

    fn sum(&self, counter: impl Fn(&Tally) -> &AtomicU64) -> u64 {
        self.tallies
            .iter()
            .map(|tally| counter(tally).load(Relaxed))
            .sum()
    }

    fn snapshot(&self) -> NamespaceStats {
        let total = |event: Event| self.sum(|tally| &tally.events[event as usize]);
        let mut loads = 0;
        let mut loads_through = |bucket: usize| {
            loads += self.sum(|tally| &tally.loads_by_time[bucket]);
            loads
        };
        let buckets = (LOAD_TIME_BOUNDS.into_iter().enumerate())
            .map(|(bucket, up_to_seconds)| Bucket {
                up_to_seconds,
                count: loads_through(bucket),
            })
            .collect();
        let sum_seconds = Duration::from_micros(self.sum(|tally| &tally.load_micros)).as_secs_f64();
        NamespaceStats {
            memory_hits: total(Event::MemoryHit),
            redis_hits: total(Event::RedisHit),
            stale_hits: total(Event::StaleHit),
            shared_loads: total(Event::SharedLoad),
            misses: total(Event::Miss),
            bypassed: total(Event::Bypassed),
            loads: loads_through(LOAD_TIME_BOUNDS.len()),
            load_errors: total(Event::LoadError),
            load_time: Histogram {
                sum_seconds,
                buckets,
            },
            undecodable: total(Event::Undecodable),
            unshared: total(Event::Unshared),
            redis_errors: total(Event::RedisError),
            invalidations_sent: total(Event::InvalidationSent),
            invalidations_received: total(Event::InvalidationReceived),
            ..NamespaceStats::default()
        }
    }
}

/// The counters of an instance, by escaped namespace.
#[derive(Default)]
pub(crate) struct Ledger {
    counters: RwLock<foldhash::HashMap<Box<str>, Arc<Counters>>>,
    observers: LoadObservers,
}

impl Ledger {
    /// The counters of the namespace that `path` lies in, if it has been used here.
    pub(crate) fn find(&self, path: &Path) -> Option<Arc<Counters>> {
        self.counters.read().get(path.namespace()).cloned()
    }

    pub(crate) fn open(&self, path: &Path) -> Arc<Counters> {
        self.find(path).unwrap_or_else(|| {
            let mut all = self.counters.write();
            let (key, namespace) = if all.len() < MAX_NAMESPACES {
                (path.namespace(), path.namespace_as_typed().into())
            } else {
                (OTHER_NAMESPACES, OTHER_NAMESPACES.into())
            };
            let new = || {
                Arc::new(Counters {
                    namespace,
                    tallies: ThreadLocal::new(),
                    observers: Arc::clone(&self.observers),
                })
            };
            Arc::clone(all.entry(key.into()).or_insert_with(new))
        })
    }

    #[cfg(any(feature = "metrics", feature = "opentelemetry"))]
    pub(crate) fn observe_loads(&self, observer: &Arc<LoadObserver>) {
        let mut observers = self.observers.write();
        observers.retain(|observer| observer.strong_count() > 0);
        observers.push(Arc::downgrade(observer));
    }

    pub(crate) fn namespaces(&self) -> Vec<Path> {
        self.counters
            .read()
            .keys()
            .filter_map(|namespace| Path::parse(namespace))
            .collect()
    }

    pub(crate) fn snapshot(&self) -> BTreeMap<String, NamespaceStats> {
        let all = self.counters.read();
        all.values()
            .map(|counters| (counters.namespace.to_string(), counters.snapshot()))
            .collect()
    }
}
