#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "user")]
async fn wrong_value(id: u8) -> u8 {
    id > 0
}

#[invalidates(ns = "user")]
async fn wrong_early_return(id: u8) -> u8 {
    if id == 0 {
        return "none";
    }
    id
}

#[cached(ns = "user", tll = "30s")]
async fn wrong_value_beside_a_bad_option(id: u8) -> u8 {
    id > 0
}

fn main() {}
