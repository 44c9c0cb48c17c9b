//! A `Config` alone is enough to reach each kind of Redis.

use cache_runtime::{Cache, Config};
use cache_tests::{Deployment, Scratch, Topology};
use serde_json::json;

#[tokio::test]
async fn urls_and_certificate_files_from_a_config_connect() {
    let (deployment, folder) = (Deployment::shared(), Scratch::create());
    let endpoint = deployment.endpoint();
    let urls = endpoint.urls().join(", ");
    let pem_file = |name: &str| {
        let (pem, file) = (
            &json!(endpoint)["credentials"][name],
            folder.path().join(name),
        );
        std::fs::write(&file, pem.as_str().unwrap()).unwrap();
        file
    };
    let mut settings = match deployment.topology() {
        Topology::Standalone => json!({ "redis_url": urls }),
        Topology::Cluster => json!({ "redis_cluster": urls }),
        Topology::Sentinel => json!({ "redis_sentinel": urls, "sentinel_primary": "main" }),
        Topology::Tls => json!({
            "redis_url": urls,
            "tls_ca_file": pem_file("authority"),
            "tls_cert_file": pem_file("certificate"),
            "tls_key_file": pem_file("key"),
        }),
    };
    settings["prefix"] = json!("configured");
    settings["timeout"] = json!("1 min");

    let config: Config = serde_json::from_value(settings).unwrap();
    let cache = Cache::builder().config(config).build().unwrap();
    cache.ready().await.unwrap();
    let names = cache.handle::<u64, String>("user", "name");
    names.set(&1, "Ada".to_owned()).await.unwrap();
    cache.flush().await.unwrap();
    assert_eq!(deployment.keys("configured:@value:user:1:*").len(), 1);
}
