#![allow(unused)]

use cache_runtime::cached;

#[cached(ns = "user")]
async fn unfinished(id: u8) -> u8 {
    let next = id + ;
    next
}

async fn callers_get_no_errors() -> u8 {
    unfinished(1).await
}

fn main() {}
