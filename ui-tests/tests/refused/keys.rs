#![allow(unused)]

use cache_runtime::{cached, invalidates};

struct User {
    id: u64,
}

#[invalidates(ns = "user", key = (user.id, user))]
async fn not_serializable(user: User) {}

#[invalidates(ns = "user", keys = users)]
async fn items_not_serializable(users: &[User]) {}

#[invalidates(ns = "user", keys = id)]
async fn not_a_collection(id: u64) {}

#[invalidates(ns = "user", key = |created| created.number)]
async fn no_such_field() -> Result<User, ()> {
    Err(())
}

#[invalidates(ns = "user", key = |team, created| (team, created.id))]
async fn two_parameters(team: u64) {}

#[invalidates(ns = "user", key = text.parse::<u64>()?)]
async fn early_exit(text: &str) {}

#[cached(ns = "user", key = |user| user.id)]
async fn reader_with_closure() {}

#[cached(ns = "user", key = "id")]
async fn quoted_argument(id: u64) {}

#[invalidates(ns = "user", key = (team, "id"))]
async fn quoted_part(team: u64, id: u64) {}

fn main() {}
