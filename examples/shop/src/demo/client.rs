//! A JSON client for the tour and the tests.

use std::net::SocketAddr;

use anyhow::ensure;
use axum::body::{Body, to_bytes};
use axum::http::{Method, Request, header};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

/// One HTTP/2 connection, which its clones share: many callers need few open files.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    http: legacy::Client<HttpConnector, Body>,
}

impl Client {
    #[must_use]
    pub fn new(address: SocketAddr) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let http = legacy::Client::builder(TokioExecutor::new())
            .http2_only(true)
            .build(connector);
        Self { address, http }
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.get_text(path).await?)?)
    }

    pub async fn get_text(&self, path: &str) -> anyhow::Result<String> {
        self.request(Method::GET, path, Body::empty()).await
    }

    pub async fn put(&self, path: &str, body: impl Into<Value>) -> anyhow::Result<String> {
        let body = body.into().to_string();
        self.request(Method::PUT, path, body.into()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> anyhow::Result<String> {
        self.request(Method::POST, path, body.to_string().into())
            .await
    }

    async fn request(&self, method: Method, path: &str, body: Body) -> anyhow::Result<String> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}{path}", self.address))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body)?;
        let (head, body) = self.http.request(request).await?.into_parts();
        let text = String::from_utf8(to_bytes(Body::new(body), usize::MAX).await?.into())?;
        ensure!(head.status.is_success(), "{path}: {}: {text}", head.status);
        Ok(text)
    }
}
