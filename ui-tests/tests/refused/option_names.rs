#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "user", tll = "30s")]
async fn misspelt() {}

#[cached(ns = "user", time = 30)]
async fn from_another_library() {}

#[cached(ns = "user", compress = true)]
async fn unknown() {}

#[cached(ns = "user", ttl = "30s", ttl = "1m")]
async fn twice() {}

#[cached]
async fn no_namespace() {}

#[cached("user")]
async fn no_name() {}

#[cached(ns = "user", ttl)]
async fn no_value() {}

#[cached(ns = "user", skip = db)]
async fn no_list(db: u8) {}

#[cached(ns = "user" ttl = "30s")]
async fn no_comma() {}

#[cached(ns = "user", depends_on(key = id))]
async fn dependency_without_namespace(id: u8) {}

#[cached(ns = "user", depends_on(ns = "team", kye = id))]
async fn misspelt_in_dependency(id: u8) {}

#[invalidates(ns = "user", ttl = "30s")]
async fn from_the_other_attribute() {}

#[invalidates(ns = "user")]
#[invalidates(key = id)]
async fn stacked_without_namespace(id: u8) {}

async fn callers_get_no_errors() {
    misspelt().await;
    stacked_without_namespace(1).await;
}

fn main() {}
