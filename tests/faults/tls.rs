//! A server with a private CA that demands a client certificate.

use cache_runtime::Builder;
use cache_tests::{Deployment, Port, Topology};

use crate::support::{App, assert_caching, assert_fails_open, at};

/// The PEM texts of a deployment: its CA, and a client's certificate and key.
fn credentials(deployment: &Deployment) -> [Vec<u8>; 3] {
    let endpoint = serde_json::to_value(deployment.endpoint()).unwrap();
    ["authority", "certificate", "key"]
        .map(|name| endpoint["credentials"][name].as_str().unwrap().into())
}

/// The cache stays away from the server, and returns the reason that `ready` gives.
async fn refusal(deployment: &Deployment, builder: Builder) -> String {
    let app = App::new(builder);
    let error = app.cache.ready().await.unwrap_err();
    assert_fails_open(&app).await;
    assert_eq!(deployment.keys("*"), [""; 0]);
    error.to_string().to_lowercase()
}

#[tokio::test]
async fn a_private_ca_and_a_client_certificate_work_also_after_a_restart() {
    let deployment = Deployment::start(Topology::Tls);
    let (a, b) = App::pair(deployment.builder(), deployment.builder()).await;
    assert_caching(&a, &b).await;
    deployment.restart();
    assert_caching(&a, &b).await;
}

#[tokio::test]
async fn a_server_that_cannot_be_verified_is_not_used() {
    let deployment = Deployment::start(Topology::Tls);
    let url = deployment.endpoint().urls()[0].clone();
    let [authority, certificate, key] = credentials(&deployment);
    let [wrong_authority, ..] = credentials(&Deployment::start(Topology::Tls));
    let client = |url: &str| at(url).tls_identity(certificate.clone(), key.clone());

    let wrong_name = client(&url.replace("127.0.0.1", "localhost")).tls_ca(authority);
    for builder in [
        client(&url).tls_ca(wrong_authority),
        client(&url),
        wrong_name,
    ] {
        let reason = refusal(&deployment, builder).await;
        assert!(reason.contains("certificate"), "{reason}");
    }
}

#[tokio::test]
async fn a_missing_or_foreign_client_certificate_is_reported() {
    let deployment = Deployment::start(Topology::Tls);
    let [authority, ..] = credentials(&deployment);
    let [_, certificate, key] = credentials(&Deployment::start(Topology::Tls));
    let anonymous = || at(&deployment.endpoint().urls()[0]).tls_ca(authority.clone());
    for builder in [anonymous(), anonymous().tls_identity(certificate, key)] {
        refusal(&deployment, builder).await;
    }
}

#[test]
fn unusable_certificates_fail_the_build() {
    let junk = || b"not a certificate".to_vec();
    let port = Port::reserve();
    let secure = || at(&format!("rediss://127.0.0.1:{}", port.number()));
    for builder in [
        secure().tls_ca(junk()),
        secure().tls_identity(junk(), junk()),
    ] {
        assert_eq!(
            builder.build().unwrap_err().kind(),
            cache_runtime::ErrorKind::Config
        );
    }
}
