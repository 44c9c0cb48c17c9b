//! Fixtures, and a crate whose declared namespace the tests use from outside.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cache_runtime::testing::{TestCache, isolate};
use cache_runtime::{cached, namespace};
use serde::{Deserialize, Serialize};

/// Stands in for a pool, so it is not `Serialize`. Each load gives the next number, which shows
/// whether a call ran its body.
#[derive(Debug, Default)]
pub struct Db {
    loads: AtomicU64,
    batches: Mutex<Vec<Vec<u64>>>,
}

impl Db {
    /// 1, then 2, and so on.
    pub fn load(&self) -> u64 {
        self.loads.fetch_add(1, SeqCst) + 1
    }

    /// How many there have been.
    pub fn loads(&self) -> u64 {
        self.loads.load(SeqCst)
    }

    /// One load, with a row for each id but 0.
    #[allow(clippy::missing_panics_doc)]
    pub fn load_many<M: FromIterator<(u64, u64)>>(&self, ids: &[u64]) -> M {
        let load = self.load();
        self.batches.lock().unwrap().push(ids.to_vec());
        ids.iter()
            .filter(|id| **id != 0)
            .map(|id| (*id, load))
            .collect()
    }

    /// The ids of each `load_many`.
    #[allow(clippy::missing_panics_doc)]
    pub fn batches(&self) -> Vec<Vec<u64>> {
        self.batches.lock().unwrap().clone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UserId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OrderId(pub u64);

namespace!(
    /// Read here, and written by the tests.
    pub ORDERS = "order", key(user_id: UserId, order_id: OrderId)
);

#[cached(ns = ORDERS, skip(db))]
pub async fn order(db: &Db, user_id: UserId, order_id: OrderId) -> u64 {
    db.load()
}

/// A private cache, and a source whose loads are counted.
pub fn set_up() -> (TestCache, Db) {
    (isolate(), Db::default())
}

/// Compiles only for a future that is `Send`.
pub fn send<F: Future + Send>(future: F) -> F {
    future
}

/// The read is served from the cache until the write has run.
#[macro_export]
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

/// For each read, whether the write made it load again.
#[macro_export]
macro_rules! dropped {
    ([$($read:expr),*], $write:expr) => {{
        let before = [$($read.await),*];
        let _ = $crate::send($write).await;
        let mut before = before.into_iter();
        [$(before.next() != Some($read.await)),*]
    }};
}
