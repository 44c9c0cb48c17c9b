//! The two attributes with no set-up at all, as a crate outside the workspace uses them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cache_runtime::{cached, invalidates};

static LOADS: AtomicU32 = AtomicU32::new(0);
static AGE: AtomicU32 = AtomicU32::new(36);

#[cached(ns = "user", ttl = "30s", jitter = "5s")]
async fn describe(id: u64) -> String {
    LOADS.fetch_add(1, Relaxed);
    format!("user {id} is {}", AGE.load(Relaxed))
}

#[invalidates(ns = "user")]
async fn celebrate() {
    AGE.fetch_add(1, Relaxed);
}

#[tokio::main]
async fn main() {
    assert_eq!([describe(1).await, describe(1).await], ["user 1 is 36"; 2]);
    assert_eq!(LOADS.load(Relaxed), 1);
    celebrate().await;
    assert_eq!(describe(1).await, "user 1 is 37");
    println!("cached, and fresh after a write");
}
