#![allow(unused)]

use cache_runtime::invalidates;

#[invalidates(ns = "user", key = user_id)]
async fn no_such_argument(users_id: u64) {}

fn main() {}
