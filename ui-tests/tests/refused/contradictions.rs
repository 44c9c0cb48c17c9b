#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "user", tier = "redis", capacity = 100)]
async fn limit_without_memory() {}

#[cached(ns = "user", tier = "local", max_bytes = "1MiB")]
async fn bytes_without_encoding() {}

#[cached(ns = "user", tier = "local", verify = true)]
async fn verify_without_encoding() {}

#[cached(ns = "user", stale_when = |_| true)]
async fn errors_without_window() {}

#[cached(ns = "user", stale_if_error = "5m")]
async fn window_without_errors() -> Option<u8> {
    None
}

#[invalidates(ns = "user", on = "ok")]
async fn ok_without_errors() -> bool {
    true
}

#[invalidates(ns = "user", key = id, keys = ids)]
async fn key_and_keys(id: u8, ids: &[u8]) {}

#[cached(ns = "user")]
#[invalidates(ns = "user")]
async fn read_and_write() {}

#[invalidates(ns = "user")]
#[cached(ns = "user")]
async fn write_and_read() {}

#[cached(ns = "user")]
#[cached(ns = "team")]
async fn cached_twice() {}

fn main() {}
