//! `ORDERS` and its reader are in another crate.
#![allow(unused)]

use cache_runtime::{cached, invalidates};
use ui_tests::{ORDERS, OrderId, UserId};

#[invalidates(ns = ORDRES, key = user_id)]
async fn misspelt(user_id: UserId) {}

#[cached(ns = ui_tests::ORDER)]
async fn misspelt_reader(user_id: UserId, page: u8) {}

#[invalidates(ns = ORDERS, key = order_id)]
async fn wrong_first_part(order_id: OrderId) {}

#[invalidates(ns = ORDERS, key = (user_id, number))]
async fn wrong_second_part(user_id: UserId, number: &u64) {}

#[invalidates(ns = ORDERS, key = |created| created)]
async fn wrong_part_from_the_result() -> Result<OrderId, ()> {
    Err(())
}

#[invalidates(ns = ORDERS, key = (user_id, order_id, line))]
async fn too_many_parts(user_id: UserId, order_id: OrderId, line: u8) {}

#[invalidates(ns = ORDERS, keys = order_ids)]
async fn wrong_items(order_ids: &[OrderId]) {}

#[cached(ns = ORDERS)]
async fn wrong_argument(user_id: u64, page: u8) {}

#[cached(ns = "invoice", depends_on(ns = ORDERS, key = order_id))]
async fn wrong_dependency(order_id: OrderId) {}

const USERS: &str = "user";

#[cached(ns = USERS)]
async fn not_declared(id: u64) {}

fn main() {}
