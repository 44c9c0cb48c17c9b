//! The `metrics` facade, and through it Prometheus and `StatsD`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use metrics::Label;

use super::table::{Description, Kind, LOAD_DURATION, METRICS, NAMESPACE_LABEL, Unit};
use super::{Labels, Tap};
use crate::Cache;

/// Connects `cache` to the recorder of the `metrics` facade, with `labels` on every series.
///
/// Load times are recorded as loads end. The facade cannot ask for the other figures, so call
/// [`Publisher::publish`] before each scrape, or spawn [`Publisher::publish_every`]. Two caches in
/// one process need different `labels`.
pub fn to_metrics(cache: &Cache, labels: &[(&'static str, &str)]) -> Publisher {
    let labels = Labels::new(labels);
    let (name, common) = (name_of(&LOAD_DURATION), labels.clone());
    let observer = move |namespace: &str, took: Duration| {
        let labels = common.with(&[(NAMESPACE_LABEL, namespace)], Label::new);
        metrics::histogram!(name.clone(), labels).record(took);
    };
    let tap = Arc::new(Tap::new(cache, Arc::new(observer)));
    Publisher { tap, labels }
}

/// Copies a cache's figures to the `metrics` recorder. See [`to_metrics`].
#[derive(Clone)]
#[must_use = "nothing is exported once the publisher is dropped"]
pub struct Publisher {
    tap: Arc<Tap>,
    labels: Labels,
}

impl Publisher {
    /// Gives the recorder the present figures. Does nothing once the cache has been dropped.
    pub fn publish(&self) {
        self.try_publish();
    }

    /// Publishes at once and then after every `period`, until the cache is dropped.
    pub async fn publish_every(self, period: Duration) {
        while self.try_publish().is_some() {
            tokio::time::sleep(period).await;
        }
    }

    fn try_publish(&self) -> Option<()> {
        let stats = self.tap.stats()?;
        // Described every time, since the recorder may be installed after this was made.
        let load = &LOAD_DURATION;
        metrics::describe_histogram!(name_of(load), unit_of(load), load.help);
        for metric in METRICS {
            let about = &metric.description;
            match metric.kind {
                Kind::Counter => {
                    let name = name_of(about) + "_total";
                    metrics::describe_counter!(name.clone(), unit_of(about), about.help);
                    metric.read(&stats, |series, value| {
                        let labels = self.labels.with(series, Label::new);
                        metrics::counter!(name.clone(), labels).absolute(value);
                    });
                }
                Kind::Gauge => {
                    let name = name_of(about);
                    metrics::describe_gauge!(name.clone(), unit_of(about), about.help);
                    metric.read(&stats, |series, value| {
                        let labels = self.labels.with(series, Label::new);
                        #[allow(clippy::cast_precision_loss, reason = "exact below 2^53")]
                        metrics::gauge!(name.clone(), labels).set(value as f64);
                    });
                }
            }
        }
        Some(())
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut publisher = f.debug_struct("Publisher");
        publisher
            .field("labels", &self.labels)
            .finish_non_exhaustive()
    }
}

/// The name that an OpenTelemetry collector gives the metric in Prometheus, so that one dashboard
/// serves both exporters.
fn name_of(metric: &Description) -> String {
    let suffix = match metric.unit {
        Unit::Count => "",
        Unit::Bytes => "_bytes",
        Unit::Seconds => "_seconds",
    };
    metric.name.replace('.', "_") + suffix
}

fn unit_of(metric: &Description) -> metrics::Unit {
    match metric.unit {
        Unit::Count => metrics::Unit::Count,
        Unit::Bytes => metrics::Unit::Bytes,
        Unit::Seconds => metrics::Unit::Seconds,
    }
}
