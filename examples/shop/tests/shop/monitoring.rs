//! `/metrics`, as a Prometheus parser reads it.

use cache_tests::{Server, eventually};
use prometheus_parse::{Sample, Scrape, Value};

use crate::support::Shop;

struct Metrics(Vec<Sample>);

impl Metrics {
    async fn scrape(shop: &Shop) -> Self {
        let text = shop.http.get_text("/metrics").await.unwrap();
        let scrape = Scrape::parse(text.lines().map(|line| Ok(line.to_owned()))).unwrap();
        assert!(scrape.docs.contains_key("cache_calls_total"), "{text}");
        Self(scrape.samples)
    }

    fn get(&self, name: &str, labels: &[(&str, &str)]) -> &Value {
        let has = |sample: &Sample, (label, value)| sample.labels.get(label) == Some(value);
        let mut found = self.0.iter().filter(|sample| {
            sample.metric == name && labels.iter().all(|label| has(sample, *label))
        });
        match (found.next(), found.next()) {
            (Some(sample), None) => &sample.value,
            _ => panic!("not exactly one {name} {labels:?} in {:#?}", self.0),
        }
    }
}

#[tokio::test]
async fn prometheus_finds_the_exact_counts_of_the_requests() {
    let redis = Server::start();
    let shop = Shop::start(&[
        ("REDIS_URL", &redis.url()),
        // Counts must not depend on how long the test takes.
        ("CACHE_RUNTIME_MAX_STALENESS", "10m"),
        ("CACHE_RUNTIME_NS_USER_TTL", "1h"),
        ("CACHE_RUNTIME_NS_USER_AGAIN_AFTER", "0s"),
    ])
    .await;
    for path in ["/users/737", "/users/737", "/users/737", "/users/738"] {
        shop.get(path).await;
    }
    shop.http.put("/users/737/name", "Ada").await.unwrap();
    for path in ["/users/737", "/products/2", "/products?ids=1,2,3,4"] {
        shop.get(path).await;
    }
    eventually("Redis has the invalidation", async || {
        shop.count("user", "invalidations_pending").await == 0
    })
    .await;

    // A scrape must not change what the next one finds.
    Metrics::scrape(&shop).await;
    let metrics = Metrics::scrape(&shop).await;
    for (ns, tier, outcome, count) in [
        ("user", "memory", "hit", 2.0),
        ("user", "redis", "hit", 0.0),
        ("user", "none", "miss", 3.0),
        ("user", "none", "bypass", 1.0),
        ("user", "none", "shared", 0.0),
        ("product", "memory", "hit", 1.0),
        ("product", "none", "miss", 4.0),
    ] {
        let labels = [("ns", ns), ("tier", tier), ("outcome", outcome)];
        assert_eq!(
            metrics.get("cache_calls_total", &labels),
            &Value::Counter(count),
            "{labels:?}"
        );
    }
    let (user, product) = (&[("ns", "user")][..], &[("ns", "product")][..]);
    for (name, labels, value) in [
        ("cache_loads_total", user, Value::Counter(3.0)),
        ("cache_loads_total", product, Value::Counter(2.0)),
        ("cache_invalidations_sent_total", user, Value::Counter(1.0)),
        ("cache_invalidations_pending", user, Value::Gauge(0.0)),
        ("cache_memory_entries", product, Value::Gauge(4.0)),
        ("cache_redis_errors_total", &[], Value::Counter(0.0)),
        ("cache_redis_subscribed", &[], Value::Gauge(1.0)),
        ("cache_redis_breaker_open", &[], Value::Gauge(0.0)),
    ] {
        assert_eq!(metrics.get(name, labels), &value, "{name}");
    }

    // `histogram_quantile` needs buckets up to infinity. The batch is one of the two loads.
    let Value::Histogram(buckets) = metrics.get("cache_load_duration_seconds", product) else {
        panic!("load time is not a histogram");
    };
    let last = buckets.last().unwrap();
    assert_eq!(
        (buckets.len(), last.less_than, last.count),
        (15, f64::INFINITY, 2.0)
    );

    let labels = metrics.0.iter().map(|sample| sample.labels.to_string());
    assert_eq!(labels.filter(|labels| labels.contains("737")).count(), 0);
}
