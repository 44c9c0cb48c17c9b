//! A private cache for each test, and a clock to advance.
//!
//! Tests that run in parallel on databases of their own would otherwise share `user:1`.
//!
//! ```
//! # use std::time::Duration;
//! # use cache_runtime::{Cache, Lookup, testing};
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let test = testing::isolate();
//! let names = Cache::current().handle::<u64, String>("user", "name").ttl(Duration::from_secs(30));
//! names.set(&1, "Ada".into()).await.unwrap();
//! test.advance(Duration::from_secs(30));
//! assert_eq!(names.get(&1).await, Lookup::Miss);
//! # }
//! ```

use std::time::Duration;

use tokio::runtime::{Handle, Id};

use crate::Cache;
use crate::instance::Settings;

/// While this lives, [`Cache::current`] is its cache for every task of one tokio runtime.
#[derive(Debug)]
#[must_use = "the cache is private only while the guard lives"]
pub struct TestCache {
    cache: Cache,
    runtime: Id,
}

/// Gives the current tokio runtime an empty cache without Redis.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn isolate() -> TestCache {
    isolate_with(Cache::start(Settings::default(), None))
}

/// Gives the current tokio runtime this cache.
///
/// # Panics
///
/// Outside a tokio runtime.
pub fn isolate_with(cache: Cache) -> TestCache {
    let runtime = Handle::current().id();
    cache.attach_to(runtime);
    TestCache { cache, runtime }
}

impl TestCache {
    /// The private cache.
    #[must_use]
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Moves the cache's clock on: entries in memory age, and repeats that fall due are made.
    /// Redis keeps its own time.
    pub fn advance(&self, by: Duration) {
        self.cache.instance().skip_time(by);
    }
}

impl Drop for TestCache {
    fn drop(&mut self) {
        self.cache.detach_from(self.runtime);
    }
}
