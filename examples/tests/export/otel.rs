use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, export};
use cache_tests::{Server, eventually};
use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};

use crate::{SLOW_LOAD, make_calls, plant, user};

/// The SDK's periodic reader, over one cache.
struct Reader {
    provider: SdkMeterProvider,
    exporter: InMemoryMetricExporter,
}

impl Reader {
    fn of(cache: &Cache) -> Self {
        let exporter = InMemoryMetricExporter::default();
        let provider = SdkMeterProvider::builder()
            .with_periodic_exporter(exporter.clone())
            .build();
        export::to_opentelemetry(cache, &provider.meter("test"), &[]);
        Self { provider, exporter }
    }

    fn collect(&self) -> Collection {
        self.exporter.reset();
        self.provider.force_flush().unwrap();
        Collection(
            self.exporter
                .get_finished_metrics()
                .unwrap()
                .pop()
                .unwrap_or_default(),
        )
    }
}

struct Collection(ResourceMetrics);

impl Collection {
    fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.0
            .scope_metrics()
            .flat_map(|scope| scope.metrics().collect::<Vec<_>>())
    }

    /// Every counter and gauge, by `<kind> <name> <label>=<value>…`.
    fn series(&self) -> BTreeMap<String, u64> {
        let mut series = BTreeMap::new();
        for metric in self.metrics() {
            let mut add = |kind, labels: String, value| {
                series.insert(format!("{kind} {}{labels}", metric.name()), value);
            };
            match metric.data() {
                AggregatedMetrics::U64(MetricData::Sum(sum)) if sum.is_monotonic() => sum
                    .data_points()
                    .for_each(|point| add("counter", sorted(point.attributes()), point.value())),
                AggregatedMetrics::U64(MetricData::Gauge(gauge)) => gauge
                    .data_points()
                    .for_each(|point| add("gauge", sorted(point.attributes()), point.value())),
                _ => {}
            }
        }
        series
    }
}

fn sorted<'a>(labels: impl Iterator<Item = &'a KeyValue>) -> String {
    let labels = labels.map(|label| format!(" {}={}", label.key, label.value));
    labels.collect::<BTreeSet<_>>().into_iter().collect()
}

async fn connect(redis: &Server) -> Cache {
    let patient = Duration::from_secs(600);
    let builder = Cache::builder()
        .redis(redis.url())
        .timeout(patient)
        .max_staleness(patient);
    let cache = builder.build().unwrap();
    cache.ready().await.unwrap();
    cache
}

#[tokio::test]
async fn the_reader_finds_the_exact_counts_of_the_calls() {
    let redis = Server::start();
    let (cache, other) = (connect(&redis).await, connect(&redis).await);
    let reader = Reader::of(&cache);
    make_calls(&cache).await;
    user(&other, 8).await.unwrap();
    other.invalidate("price", 404).await.unwrap();
    other.flush().await.unwrap();
    user(&cache, 8).await.unwrap();
    eventually("the invalidation arrives", async || {
        cache.stats().namespace("price").invalidations_received > 0
    })
    .await;

    // A collection must not change what the next one finds.
    reader.collect();
    let series = reader.collect().series();
    for (name, value) in [
        ("counter cache.calls ns=user outcome=hit tier=memory", 4),
        ("counter cache.calls ns=user outcome=hit tier=redis", 1),
        ("counter cache.calls ns=user outcome=miss tier=none", 3),
        ("counter cache.calls ns=user outcome=shared tier=none", 2),
        ("counter cache.calls ns=user outcome=bypass tier=none", 1),
        ("counter cache.calls ns=user outcome=stale tier=none", 0),
        ("counter cache.calls ns=price outcome=miss tier=none", 5),
        ("counter cache.loads ns=user", 3),
        ("counter cache.loads ns=price", 1),
        ("counter cache.load.errors ns=user", 1),
        ("counter cache.invalidations.sent ns=user", 1),
        ("counter cache.invalidations.received ns=price", 1),
        ("counter cache.redis.errors", 0),
        ("gauge cache.memory.entries ns=price", 5),
        (
            "gauge cache.memory.size ns=price",
            cache.stats().namespace("price").bytes,
        ),
        ("gauge cache.redis.subscribed", 1),
        ("gauge cache.redis.breaker_open", 0),
    ] {
        assert_eq!(series.get(name), Some(&value), "{name} in {series:#?}");
    }
}

#[tokio::test]
async fn an_outage_shows_in_the_gauges() {
    let redis = Server::start();
    let cache = Cache::builder().redis(redis.url()).build().unwrap();
    let reader = Reader::of(&cache);
    eventually("the gauges show a healthy link", async || {
        let series = reader.collect().series();
        series["gauge cache.redis.breaker_open"] == 0 && series["gauge cache.redis.subscribed"] == 1
    })
    .await;

    redis.kill();
    cache.invalidate("user", 7).await.unwrap_err();
    eventually("the gauges show the outage", async || {
        let series = reader.collect().series();
        series["gauge cache.redis.breaker_open"] == 1
            && series["gauge cache.redis.subscribed"] == 0
            && series["gauge cache.invalidations.pending ns=user"] == 1
            && series["counter cache.redis.errors"] > 0
    })
    .await;
}

#[tokio::test]
async fn load_time_is_a_histogram_of_every_load() {
    let cache = Cache::builder().build().unwrap();
    let reader = Reader::of(&cache);
    make_calls(&cache).await;

    let collection = reader.collect();
    let metric = collection
        .metrics()
        .find(|metric| metric.name() == "cache.load.duration");
    let metric = metric.unwrap();
    let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data() else {
        panic!("not a histogram: {metric:?}");
    };
    let of = |labels| {
        histogram
            .data_points()
            .find(|point| sorted(point.attributes()) == labels)
    };
    let (users, prices) = (of(" ns=user").unwrap(), of(" ns=price").unwrap());
    assert_eq!((metric.unit(), users.count(), prices.count()), ("s", 3, 1));
    assert_eq!(
        users.bounds().collect::<Vec<_>>(),
        export::LOAD_SECONDS_BUCKETS
    );
    assert!(users.min().unwrap() >= SLOW_LOAD.as_secs_f64());
    let own_sum = cache.stats().namespace("user").load_time.sum_seconds;
    assert!(
        (users.sum() - own_sum).abs() < 1e-5,
        "{} is not {own_sum}",
        users.sum()
    );
}

#[tokio::test]
async fn a_dropped_cache_is_freed_and_no_longer_observed() {
    let cache = Cache::builder().build().unwrap();
    let reader = Reader::of(&cache);
    let token = plant(&cache).await;
    assert_eq!(
        reader.collect().series()["gauge cache.memory.entries ns=token"],
        1
    );

    drop(cache);
    eventually("the cache is freed", async || {
        Arc::strong_count(&token) == 1
    })
    .await;
    assert_eq!(reader.collect().series(), BTreeMap::new());
}

#[tokio::test]
async fn the_manual_lists_exactly_the_metrics_that_are_exported() {
    let redis = Server::start();
    let cache = connect(&redis).await;
    let reader = Reader::of(&cache);
    user(&cache, 7).await.unwrap();

    let rows = include_str!("../../../docs/observability.md").lines();
    let cells = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let listed: BTreeSet<_> = cells.filter(|cell| cell.starts_with("cache.")).collect();
    assert_eq!(
        reader
            .collect()
            .metrics()
            .map(Metric::name)
            .collect::<BTreeSet<_>>(),
        listed
    );
}
