use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, export};
use cache_tests::{PATIENCE, eventually};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

use crate::{make_calls, plant, user};

fn recorder() -> PrometheusRecorder {
    let builder = PrometheusBuilder::new().set_buckets(export::LOAD_SECONDS_BUCKETS);
    builder.unwrap().build_recorder()
}

fn has(recorder: &PrometheusRecorder, line: &str) -> bool {
    recorder
        .handle()
        .render()
        .lines()
        .any(|found| found == line)
}

#[tokio::test]
async fn two_caches_are_told_apart_by_their_labels() {
    let recorder = recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let [busy, quiet] = [(); 2].map(|()| Cache::builder().build().unwrap());
    let publishers = [
        export::to_metrics(&busy, &[("cache", "busy")]),
        export::to_metrics(&quiet, &[("cache", "quiet")]),
    ];
    make_calls(&busy).await;
    user(&quiet, 7).await.unwrap();
    publishers.iter().for_each(export::Publisher::publish);

    for line in [
        r#"cache_calls_total{cache="busy",ns="user",tier="none",outcome="shared"} 2"#,
        r#"cache_calls_total{cache="quiet",ns="user",tier="none",outcome="shared"} 0"#,
        r#"cache_load_errors_total{cache="busy",ns="user"} 1"#,
        r#"cache_load_duration_seconds_count{cache="busy",ns="user"} 3"#,
        r#"cache_load_duration_seconds_bucket{cache="busy",ns="user",le="0.025"} 0"#,
        r#"cache_load_duration_seconds_count{cache="quiet",ns="user"} 1"#,
        "# TYPE cache_memory_size_bytes gauge",
    ] {
        assert!(
            has(&recorder, line),
            "no {line} in\n{}",
            recorder.handle().render()
        );
    }
}

#[tokio::test]
async fn a_dropped_publisher_records_no_more_loads() {
    let recorder = recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let cache = Cache::builder().build().unwrap();
    drop(export::to_metrics(&cache, &[]));
    let _second = export::to_metrics(&cache, &[]);

    user(&cache, 7).await.unwrap();
    assert!(has(
        &recorder,
        r#"cache_load_duration_seconds_count{ns="user"} 1"#
    ));
}

#[tokio::test]
async fn periodic_publishing_follows_the_cache_and_ends_with_it() {
    let recorder = recorder();
    let _local = metrics::set_default_local_recorder(&recorder);
    let cache = Cache::builder().build().unwrap();
    let publisher = export::to_metrics(&cache, &[]);
    let task = tokio::spawn(publisher.publish_every(Duration::from_millis(5)));
    for id in 1..=2 {
        user(&cache, id).await.unwrap();
        let line = format!(r#"cache_loads_total{{ns="user"}} {id}"#);
        eventually(&line, async || has(&recorder, &line)).await;
    }

    let token = plant(&cache).await;
    drop(cache);
    tokio::time::timeout(PATIENCE, task).await.unwrap().unwrap();
    eventually("the cache is freed", async || {
        Arc::strong_count(&token) == 1
    })
    .await;
}
