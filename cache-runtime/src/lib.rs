//! Caching for async functions, in memory and Redis, that is never stale after a write.
#![deny(missing_docs)]
// Without Redis the protocol is still compiled, though nothing can reach it.
#![cfg_attr(
    not(feature = "redis"),
    allow(dead_code, unreachable_code, unused_variables)
)]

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
        Batch, BatchMap, Directory, ErrorSharing, Function, Hooks, Miss, Parts, lookup,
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
