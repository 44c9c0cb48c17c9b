#![allow(unused)]

use std::time::Duration;

use cache_runtime::cached;

const SHORT: Duration = Duration::from_secs(5);

#[cached(ns = "user", ttl = SHORT, jitter = "10s")]
async fn long_jitter() {}

#[cached(ns = "user", jitter = "2m")]
async fn long_jitter_for_the_default() {}

#[cached(ns = "user", ttl = Duration::ZERO)]
async fn no_lifetime() {}

fn main() {}
