//! What is exported: the one table behind both exporters.

use crate::{NamespaceStats, RedisStats, Stats};

/// Not `namespace`, which Kubernetes service discovery puts on every series.
pub(super) const NAMESPACE_LABEL: &str = "ns";

/// A metric under its OpenTelemetry name.
pub(super) struct Description {
    pub name: &'static str,
    pub unit: Unit,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Count,
    Bytes,
    Seconds,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Counter,
    Gauge,
}

/// A metric that is read from a snapshot.
pub(super) struct Metric {
    pub description: Description,
    pub kind: Kind,
    source: Source,
}

enum Source {
    Calls,
    Namespace(fn(&NamespaceStats) -> u64),
    Redis(fn(&RedisStats) -> u64),
}

impl Metric {
    /// Gives `emit` the labels and the value of each series.
    pub(super) fn read(&self, stats: &Stats, mut emit: impl FnMut(&[(&'static str, &str)], u64)) {
        match self.source {
            Source::Calls => {
                for (name, of) in &stats.namespaces {
                    for (tier, outcome, count) in calls(of) {
                        let namespace = (NAMESPACE_LABEL, name.as_str());
                        emit(&[namespace, ("tier", tier), ("outcome", outcome)], count);
                    }
                }
            }
            Source::Namespace(read) => {
                for (name, of) in &stats.namespaces {
                    emit(&[(NAMESPACE_LABEL, name)], read(of));
                }
            }
            Source::Redis(read) => {
                if let Some(redis) = &stats.redis {
                    emit(&[], read(redis));
                }
            }
        }
    }
}

/// Every call counts in exactly one of these.
fn calls(stats: &NamespaceStats) -> [(&'static str, &'static str, u64); 6] {
    [
        ("memory", "hit", stats.memory_hits),
        ("redis", "hit", stats.redis_hits),
        ("none", "stale", stats.stale_hits),
        ("none", "shared", stats.shared_loads),
        ("none", "miss", stats.misses),
        ("none", "bypass", stats.bypassed),
    ]
}

const fn metric(kind: Kind, name: &'static str, help: &'static str, source: Source) -> Metric {
    let unit = Unit::Count;
    let description = Description { name, unit, help };
    Metric {
        description,
        kind,
        source,
    }
}

/// Recorded as each load ends, since neither API can take a histogram from a snapshot.
pub(super) const LOAD_DURATION: Description = Description {
    name: "cache.load.duration",
    unit: Unit::Seconds,
    help: "How long the bodies of cached functions ran. A batch is one load.",
};

pub(super) const METRICS: &[Metric] = {
    use Kind::{Counter, Gauge};
    use Source::{Calls, Namespace, Redis};
    &[
        metric(
            Counter,
            "cache.calls",
            "Calls of cached functions. Each id of a batch is a call.",
            Calls,
        ),
        metric(
            Counter,
            "cache.loads",
            "Bodies run to fill the cache.",
            Namespace(|of| of.loads),
        ),
        metric(
            Counter,
            "cache.load.errors",
            "Loads that returned an error.",
            Namespace(|of| of.load_errors),
        ),
        metric(
            Counter,
            "cache.values.undecodable",
            "Entries in Redis that could not be read.",
            Namespace(|of| of.undecodable),
        ),
        metric(
            Counter,
            "cache.values.unshared",
            "Values kept from Redis: too large, or changed by encoding.",
            Namespace(|of| of.unshared),
        ),
        metric(
            Counter,
            "cache.call.redis_errors",
            "Calls that went on without Redis.",
            Namespace(|of| of.redis_errors),
        ),
        metric(
            Counter,
            "cache.invalidations.sent",
            "Invalidations made by this instance.",
            Namespace(|of| of.invalidations_sent),
        ),
        metric(
            Counter,
            "cache.invalidations.received",
            "Invalidations heard from other instances.",
            Namespace(|of| of.invalidations_received),
        ),
        metric(
            Gauge,
            "cache.invalidations.pending",
            "Invalidations that Redis does not have yet.",
            Namespace(|of| of.invalidations_pending),
        ),
        metric(
            Gauge,
            "cache.memory.entries",
            "Entries in memory.",
            Namespace(|of| of.entries),
        ),
        Metric {
            description: Description {
                name: "cache.memory.size",
                unit: Unit::Bytes,
                help: "Encoded size of the entries in memory.",
            },
            kind: Gauge,
            source: Namespace(|of| of.bytes),
        },
        metric(
            Counter,
            "cache.memory.evictions",
            "Entries dropped from memory to make room.",
            Namespace(|of| of.evictions),
        ),
        metric(
            Counter,
            "cache.redis.errors",
            "Failed connections and requests.",
            Redis(|of| of.errors),
        ),
        metric(
            Counter,
            "cache.redis.round_trips",
            "Round trips for reads, claims and write-backs.",
            Redis(|of| of.round_trips),
        ),
        metric(
            Gauge,
            "cache.redis.breaker_open",
            "1 while calls leave Redis alone.",
            Redis(|of| of.breaker_open.into()),
        ),
        metric(
            Gauge,
            "cache.redis.subscribed",
            "1 while other instances' invalidations arrive.",
            Redis(|of| of.subscribed.into()),
        ),
    ]
};
