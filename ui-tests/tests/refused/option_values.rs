#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "")]
async fn empty_namespace() {}

#[cached(ns = 7)]
async fn numeric_namespace() {}

#[cached(ns = format!("user"))]
async fn computed_namespace() {}

#[cached(ns = "user", tier = "memory")]
async fn unknown_tier() {}

#[cached(ns = "user", capacity = 0)]
async fn no_room() {}

#[cached(ns = "user", capacity = "many")]
async fn not_a_count() {}

#[cached(ns = "user", max_bytes = "64 megs")]
async fn not_a_size() {}

#[cached(ns = "user", version = 1.5)]
async fn not_a_version() {}

#[cached(ns = "user", verify = "no")]
async fn not_a_flag() {}

#[cached(ns = "user", crate = "cache_runtime")]
async fn quoted_path() {}

#[cached(ns = "user", crate = ::missing)]
async fn missing_crate(id: u8) {}

#[cached(ns = "user", cache = name)]
async fn not_a_cache(name: &str) {}

#[invalidates(ns = "user", on = "success")]
async fn unknown_moment() {}

fn main() {}
