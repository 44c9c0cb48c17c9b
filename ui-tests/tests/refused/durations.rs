#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "user", ttl = "30")]
async fn no_unit() {}

#[cached(ns = "user", ttl = 30)]
async fn bare_number() {}

#[cached(ns = "user", ttl = 30s)]
async fn no_quotes() {}

#[invalidates(ns = "user", again_after = "soon")]
async fn not_a_duration() {}

#[cached(ns = "user", ttl = "0s")]
async fn no_lifetime() {}

#[cached(ns = "user", ttl = "30s", jitter = "30s")]
async fn long_jitter() {}

#[cached(ns = "user", jitter = |_| 5)]
async fn closure() {}

#[cached(ns = "user", ttl = lifetime)]
async fn argument(lifetime: std::time::Duration) {}

struct Users;

impl Users {
    #[cached(ns = "user", ttl = Self::TTL)]
    async fn associated() {}
}

const SECONDS: u64 = 30;

#[cached(ns = "user", ttl = SECONDS)]
async fn wrong_type() {}

fn main() {}
