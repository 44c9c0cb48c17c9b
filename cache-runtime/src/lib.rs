//! Caching for async functions, in memory and Redis, that is never stale after a write.
//!
//! Put [`#[cached]`](macro@cached) on the functions that read, and
//! [`#[invalidates]`](macro@invalidates) on those that write.
//!
//! ```no_run
//! use cache_runtime::{Cache, cached, invalidates};
//! # struct Pool;
//!
//! #[cached(ns = "user", ttl = "30s", jitter = "5s", skip(db))]
//! async fn user_name(db: &Pool, id: i64) -> std::io::Result<Option<String>> {
//!     // The query.
//!     # Ok(None)
//! }
//!
//! #[invalidates(ns = "user", key = id)]
//! async fn rename_user(db: &Pool, id: i64, name: &str) -> std::io::Result<()> {
//!     // The update.
//!     # Ok(())
//! }
//!
//! // Without this line the cache lives in the process.
//! Cache::builder().redis("redis://127.0.0.1").build()?.install();
//! # Ok::<(), cache_runtime::Error>(())
//! ```
//!
//! [`Cache`] is the running instance, [`Handle`] the same cache without attributes, and
//! [`transaction`] defers to a commit. The manual is in the repository's `docs` folder.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `redis` (default) | One Redis server. Turn it off for a cache in memory alone. |
//! | `sentinel`, `cluster`, `tls` | Those kinds of Redis |
//! | `msgpack`, `compression` | A second [`Codec`], and LZ4 above a size |
//! | `metrics`, `opentelemetry` | The `export` module |
#![deny(missing_docs)]
// Without Redis the protocol is still compiled, though nothing can reach it.
#![cfg_attr(not(feature = "redis"), allow(unused))]

mod background;
mod builder;
mod cache;
mod check;
mod clock;
mod config;
mod error;
#[cfg(any(feature = "metrics", feature = "opentelemetry"))]
pub mod export;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handle;
mod instance;
mod invalidation;
#[doc(hidden)]
mod key;
#[doc(hidden)]
mod loading;
mod memory;
#[cfg(all(test, shuttle))]
mod models;
mod remote;
mod repeats;
mod scope;
#[doc(hidden)]
mod site;
mod stats;
mod support;
mod sync;
pub mod testing;
mod value;

pub use builder::Builder;
pub use cache::Cache;
pub use cache_macros::{cached, invalidates};
pub use check::{Problem, Report, check};
pub use config::{Config, NamespaceConfig};
pub use error::{Error, ErrorKind};
pub use handle::{Handle, Lookup};
pub use invalidation::transaction;
pub use scope::{bypass, refresh};
pub use site::Tier;
pub use stats::{Bucket, Histogram, NamespaceStats, RedisStats, Stats};
pub use support::Namespace;
pub use value::Codec;

/// What the attributes expand to. No part of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::invalidation::Write;
    pub use crate::key::KeyPart;
    pub use crate::loading::{
        Batch, BatchMap, Directory, ErrorSharing, Function, Hooks, Miss, Parts,
    };
    pub use crate::site::{Options, Reader, Site, Tier, Usage, Writer};
    pub use crate::support::expansion::*;
    pub use crate::value::Encoding;
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
