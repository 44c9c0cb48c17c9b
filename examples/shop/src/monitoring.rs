//! `/stats` for people and `/metrics` for Prometheus.

use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use cache_runtime::{Cache, export};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};

/// Installs the process's metrics recorder, so this can be called once.
pub fn routes(cache: &Cache) -> Result<Router, BuildError> {
    // Without buckets the recorder makes summaries, which cannot be added up across instances.
    let prometheus = PrometheusBuilder::new()
        .set_buckets(export::LOAD_SECONDS_BUCKETS)?
        .install_recorder()?;
    let publisher = export::to_metrics(cache, &[]);

    // The recorder keeps every sample until a scrape or this call.
    let recorder = prometheus.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            recorder.run_upkeep();
        }
    });

    let metrics = async move || {
        publisher.publish();
        prometheus.render()
    };
    Ok(Router::new()
        .route("/stats", get(async || Json(Cache::current().stats())))
        .route("/metrics", get(metrics)))
}
