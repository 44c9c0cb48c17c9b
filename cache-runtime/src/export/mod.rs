//! Exports [`Cache::stats`] through the `metrics` facade or OpenTelemetry.
//!
//! Counts are copied when they are read, so an exporter costs a hit nothing. No exporter keeps its
//! cache alive, and no label holds a key.

#[cfg(feature = "metrics")]
mod facade;
#[cfg(feature = "opentelemetry")]
mod otel;
mod table;

use std::sync::{Arc, Weak};

#[cfg(feature = "metrics")]
pub use self::facade::{Publisher, to_metrics};
#[cfg(feature = "opentelemetry")]
pub use self::otel::to_opentelemetry;
use crate::instance::Instance;
use crate::stats::{LOAD_TIME_BOUNDS, LoadObserver};
use crate::{Cache, Stats};

/// Histogram bounds that suit load times, from half a millisecond to ten seconds.
pub const LOAD_SECONDS_BUCKETS: &[f64] = &LOAD_TIME_BOUNDS;

/// An exporter's hold on a cache. The cache reports its loads for as long as this lives.
struct Tap {
    instance: Weak<Instance>,
    _observer: Arc<LoadObserver>,
}

impl Tap {
    fn new(cache: &Cache, observer: Arc<LoadObserver>) -> Self {
        cache.instance().ledger.observe_loads(&observer);
        Self {
            instance: Arc::downgrade(cache.instance()),
            _observer: observer,
        }
    }

    /// `None` once the cache has been dropped.
    fn stats(&self) -> Option<Stats> {
        let instance = self.instance.upgrade()?;
        (!instance.is_closed()).then(|| instance.stats())
    }
}

/// The labels that the user puts on every series.
#[derive(Clone, Debug)]
struct Labels(Arc<[(&'static str, String)]>);

impl Labels {
    fn new(labels: &[(&'static str, &str)]) -> Self {
        Self(
            labels
                .iter()
                .map(|&(name, value)| (name, value.to_owned()))
                .collect(),
        )
    }

    /// These and those of one series, in the exporter's own type.
    fn with<L>(
        &self,
        series: &[(&'static str, &str)],
        label: fn(&'static str, String) -> L,
    ) -> Vec<L> {
        let common = self.0.iter().map(|(name, value)| (*name, value.as_str()));
        let all = common.chain(series.iter().copied());
        all.map(|(name, value)| label(name, value.to_owned()))
            .collect()
    }
}
