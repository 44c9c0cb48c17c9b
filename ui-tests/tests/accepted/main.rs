//! Code that the attributes must accept. All of it is run, and shown to cache and to invalidate.
#![forbid(unsafe_code)]
#![deny(warnings)]

mod batches;
mod writes;

use cache_runtime::testing::{TestCache, isolate};
use ui_tests::Db;

/// A private cache, and a source whose loads are counted.
fn set_up() -> (TestCache, Db) {
    (isolate(), Db::default())
}

/// The read is served from the cache until the write has run.
macro_rules! assert_caches_until {
    ($read:expr, $write:expr) => {{
        let first = $read;
        assert_eq!($read, first, "the second call ran the body");
        $write;
        let reloaded = $read;
        assert_ne!(reloaded, first, "the write left the entry");
        assert_eq!($read, reloaded, "the reloaded value was not stored");
    }};
}
use assert_caches_until;

fn send<F: Future + Send>(future: F) -> F {
    future
}
