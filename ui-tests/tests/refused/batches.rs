#![allow(unused)]

use std::collections::{HashMap, HashSet};

use cache_runtime::cached;

#[cached(ns = "user", batch = id)]
async fn misspelt(ids: &[u64]) {}

#[cached(ns = "user", batch = true)]
async fn not_a_name(ids: &[u64]) {}

#[cached(ns = "user", batch = ids, skip(ids))]
async fn skipped(ids: &[u64]) {}

#[cached(ns = "user", batch = ids)]
async fn in_a_pattern((ids, page): (Vec<u64>, u8)) {}

#[cached(ns = "user", batch = ids)]
async fn not_a_map(ids: &[u64]) -> Result<Vec<String>, ()> {
    Err(())
}

#[cached(ns = "user", batch = ids)]
async fn not_a_list(ids: HashSet<u64>) -> HashMap<u64, String> {
    HashMap::new()
}

#[cached(ns = "user", batch = ids)]
async fn other_ids(ids: &[u32]) -> HashMap<u64, String> {
    HashMap::new()
}

#[derive(PartialEq)]
struct Row;

#[cached(ns = "user", batch = ids)]
async fn value_without_derives(ids: &[u64]) -> HashMap<u64, Row> {
    HashMap::new()
}

fn main() {}
