#![allow(unused)]

use cache_runtime::cached;

#[cached(ns = "user", store_if = |count| *count >= minimum)]
async fn captures(minimum: u8) {}

#[cached(ns = "user", store_if = false)]
async fn not_a_closure() {}

#[cached(ns = "user", ttl = |seconds| *seconds)]
async fn wrong_type() -> u64 {
    30
}

fn main() {}
