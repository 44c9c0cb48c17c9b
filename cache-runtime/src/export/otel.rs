//! OpenTelemetry.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, AsyncInstrumentBuilder, Meter};

use super::table::{Description, Kind, LOAD_DURATION, METRICS, Metric, NAMESPACE_LABEL, Unit};
use super::{LOAD_SECONDS_BUCKETS, Labels, Tap};
use crate::Cache;

/// Registers the instruments of `cache` with `meter`, with `labels` on every data point.
///
/// Call it once for each cache, and give two caches in one process different `labels`. The export
/// lasts as long as both the cache and the meter's provider.
pub fn to_opentelemetry(cache: &Cache, meter: &Meter, labels: &[(&'static str, &str)]) {
    let labels = Labels::new(labels);
    let histogram = meter
        .f64_histogram(LOAD_DURATION.name)
        .with_description(LOAD_DURATION.help)
        .with_unit(unit_of(&LOAD_DURATION))
        .with_boundaries(LOAD_SECONDS_BUCKETS.to_vec())
        .build();
    let common = labels.clone();
    let observer = move |namespace: &str, took: Duration| {
        let labels = common.with(&[(NAMESPACE_LABEL, namespace)], KeyValue::new);
        histogram.record(took.as_secs_f64(), &labels);
    };
    let tap = Arc::new(Tap::new(cache, Arc::new(observer)));

    for metric in METRICS {
        let (name, tap, labels) = (metric.description.name, Arc::clone(&tap), labels.clone());
        match metric.kind {
            Kind::Counter => {
                observe(meter.u64_observable_counter(name), metric, tap, labels).build();
            }
            Kind::Gauge => {
                observe(meter.u64_observable_gauge(name), metric, tap, labels).build();
            }
        }
    }
}

fn observe<'a, I>(
    instrument: AsyncInstrumentBuilder<'a, I, u64>,
    metric: &'static Metric,
    tap: Arc<Tap>,
    labels: Labels,
) -> AsyncInstrumentBuilder<'a, I, u64> {
    let callback = move |instrument: &dyn AsyncInstrument<u64>| {
        if let Some(stats) = tap.stats() {
            metric.read(&stats, |series, value| {
                instrument.observe(value, &labels.with(series, KeyValue::new));
            });
        }
    };
    instrument
        .with_description(metric.description.help)
        .with_unit(unit_of(&metric.description))
        .with_callback(callback)
}

fn unit_of(metric: &Description) -> &'static str {
    match metric.unit {
        Unit::Count => "",
        Unit::Bytes => "By",
        Unit::Seconds => "s",
    }
}
