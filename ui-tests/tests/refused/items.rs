#![allow(unused)]

use cache_runtime::{cached, invalidates};

#[cached(ns = "user")]
struct NotAFunction;

#[cached(ns = "user")]
fn not_async() -> u8 {
    1
}

#[invalidates(ns = "user")]
fn more_than_a_block() -> impl Future<Output = ()> {
    println!("before");
    async {}
}

trait Users {
    #[cached(ns = "user")]
    async fn no_body(&self) -> u8;
}

fn callers_get_no_errors(users: impl Users) -> (NotAFunction, u8) {
    drop((users.no_body(), more_than_a_block()));
    (NotAFunction, not_async())
}

fn main() {}
