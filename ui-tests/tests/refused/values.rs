#![allow(unused)]

use axum::Json;
use axum::response::{IntoResponse, Response};
use cache_runtime::cached;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Incomparable;

#[cached(ns = "user")]
async fn no_partial_eq() -> std::io::Result<Option<Incomparable>> {
    Ok(None)
}

#[derive(Clone, PartialEq, Serialize)]
struct WriteOnly;

#[cached(ns = "user")]
async fn no_deserialize() -> Vec<WriteOnly> {
    Vec::new()
}

struct Bare;

#[cached(ns = "user", tier = "local")]
async fn no_clone() -> Bare {
    Bare
}

#[cached(ns = "user")]
async fn not_thread_safe() -> std::rc::Rc<u8> {
    1.into()
}

#[cached(ns = "user")]
async fn json_response() -> Result<Json<u8>, ()> {
    Ok(Json(1))
}

#[cached(ns = "user")]
async fn response() -> Response {
    ().into_response()
}

#[cached(ns = "user")]
async fn opaque_response() -> Result<impl IntoResponse, ()> {
    Ok(())
}

#[cached(ns = "user")]
async fn opaque() -> impl Iterator<Item = u8> {
    0..1
}

#[cached(ns = "user")]
async fn borrowed(name: &str) -> Option<&str> {
    Some(name)
}

#[cached(ns = "user")]
async fn parameter<T: Default>() -> T {
    T::default()
}

#[cached(ns = "user", skip(load))]
async fn projection<F: Future>(load: F) -> F::Output {
    load.await
}

fn main() {}
