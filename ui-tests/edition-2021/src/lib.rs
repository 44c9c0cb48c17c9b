//! Has no serde, tokio or redis, and has its own idea of the usual names.
#![forbid(unsafe_code)]
#![deny(
    warnings,
    missing_docs,
    unused_qualifications,
    unused_results,
    unreachable_pub
)]

/// A library that wraps the cache for its users.
pub mod facade {
    pub use memo as cache;
}

/// Not the standard one.
pub struct Result;
/// Not the standard one.
pub struct Option;
/// Not the standard one.
pub struct Some;
/// Not the standard one.
pub struct None;
/// Not the standard one.
pub struct Ok;
/// Not the standard one.
pub struct Err;
/// Hides the crate.
pub mod core {}
/// Hides the crate.
pub mod std {}

memo::namespace!(
    /// Documented.
    pub COUNTERS = "counter", key(id: u64)
);

/// Gives `value`, unless an older one is cached. Were these docs lost, `missing_docs` would say so.
#[memo::cached(ns = COUNTERS, crate = memo, skip(value), jitter = "1s", store_if = |_| true)]
pub async fn read(id: u64, time: ::core::time::Duration, value: u64) -> u64 {
    value
}

/// Drops what `read` has cached.
#[facade::cache::invalidates(ns = COUNTERS, key = |written| (*written,), crate = crate::facade::cache)]
#[facade::cache::invalidates(ns = "other", key = |written| (id, written))]
#[facade::cache::invalidates(ns = "another", keys = 0..id)]
pub async fn write(id: u64) -> u64 {
    id
}
