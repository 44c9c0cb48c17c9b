//! Our calls at any size, through the attribute and through the typed handle.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::ready;

use cache_runtime::{Cache, Handle, Tier, cached};

use crate::drivers::{block_on, fill, leak};
use crate::peers::Value;
use crate::rounds::{Served, Side};
use crate::workload::{FIRST_ID, Record, TTL, fresh_ids, loaded};

pub const NAMESPACE: &str = "wide";
pub const ATTRIBUTE: &str = "attribute";
pub const HANDLE: &str = "handle";

pub fn load_text(size: usize) -> String {
    loaded("x".repeat(size))
}

#[cached(ns = "wide", ttl = "10m")]
async fn text(id: u64, size: usize) -> Option<String> {
    let _ = id;
    Some(load_text(size))
}

#[cached(ns = "wide", ttl = "10m", tier = "redis")]
async fn text_in_redis(id: u64, size: usize) -> Option<String> {
    let _ = id;
    Some(load_text(size))
}

fn load_records(ids: &[u64]) -> HashMap<u64, Record> {
    ids.iter().map(|&id| (id, Record::load(id))).collect()
}

#[cached(ns = "wide", ttl = "10m", batch = ids, capacity = 20_000)]
async fn records(ids: &[u64]) -> HashMap<u64, Record> {
    load_records(ids)
}

#[cached(ns = "wide", ttl = "10m", batch = ids, tier = "redis")]
async fn records_in_redis(ids: &[u64]) -> HashMap<u64, Record> {
    load_records(ids)
}

#[cached(ns = "wide", ttl = "10m")]
async fn nested(id: u64, parts: u64) -> u64 {
    let _ = id;
    sum_of_parts(parts).await
}

#[cached(ns = "wide", ttl = "10m", tier = "redis")]
async fn nested_in_redis(id: u64, parts: u64) -> u64 {
    let _ = id;
    sum_of_parts(parts).await
}

/// Not counted as a load: these are the hits inside the load that is measured.
#[cached(ns = "part", ttl = "10m")]
async fn part(id: u64) -> u64 {
    id
}

async fn sum_of_parts(parts: u64) -> u64 {
    let mut sum = 0;
    for id in FIRST_ID..FIRST_ID + parts {
        sum += part(id).await;
    }
    loaded(sum)
}

/// Calls that are all served one way.
#[derive(Clone, Copy)]
pub struct Calls {
    pub cache: &'static Cache,
    pub served: Served,
    pub callers: u64,
}

impl Calls {
    pub fn new(cache: Cache, served: Served, callers: u64) -> Self {
        Self {
            cache: leak(cache),
            served,
            callers,
        }
    }

    /// Few enough that values of 1 MB fit in memory, and none shared between callers.
    pub fn keys(self) -> u64 {
        16 * self.callers
    }

    pub fn id(self, call: u64) -> u64 {
        match self.served {
            Served::Source => fresh_ids(1),
            _ => FIRST_ID + call % self.keys(),
        }
    }

    pub fn side<F: Future + Send>(
        self,
        name: &str,
        read: impl Fn(u64) -> F + Copy + Send + Sync + 'static,
    ) -> Side {
        let call = move |call| read(self.id(call));
        fill(self.keys(), call);
        block_on(self.cache.flush()).unwrap();
        let side = match self.served {
            Served::Memory => Side::on_threads(name, self.callers, call),
            _ => Side::on_tasks(name, self.callers, call),
        };
        side.served(self.cache, NAMESPACE, self.served, 1)
    }

    pub fn handle<V: Value>(self, name: &str) -> &'static Handle<u64, V> {
        let tier = if self.served == Served::Redis {
            Tier::Redis
        } else {
            Tier::Both
        };
        leak(
            self.cache
                .handle(NAMESPACE, name)
                .ttl(TTL)
                .tier(tier)
                .capacity(20_000),
        )
    }

    pub fn text_by_attribute(self, size: usize) -> Side {
        match self.served {
            Served::Redis => self.side(ATTRIBUTE, move |id| text_in_redis(id, size)),
            _ => self.side(ATTRIBUTE, move |id| text(id, size)),
        }
    }

    pub fn text_by_handle(self, size: usize) -> Side {
        let handle = self.handle("text");
        self.side(HANDLE, move |id| async move {
            let load = || ready(Ok::<_, Infallible>(Some(load_text(size))));
            handle.get_or_load(&id, load).await
        })
    }

    /// A function whose body makes `parts` cached calls.
    pub fn nested(self, parts: u64) -> Side {
        match self.served {
            Served::Redis => self.side(ATTRIBUTE, move |id| nested_in_redis(id, parts)),
            _ => self.side(ATTRIBUTE, move |id| nested(id, parts)),
        }
    }

    pub fn batch_by_attribute(self, size: u64) -> Side {
        self.batch(ATTRIBUTE, size, move |ids| async move {
            match self.served {
                Served::Redis => records_in_redis(&ids).await,
                _ => records(&ids).await,
            }
        })
    }

    pub fn batch_by_handle(self, size: u64) -> Side {
        let handle = self.handle("records");
        self.batch(HANDLE, size, move |ids| async move {
            let load = |missing: Vec<u64>| ready(Ok::<_, Infallible>(load_records(&missing)));
            handle
                .get_or_load_many(&ids, ids.len(), load)
                .await
                .unwrap()
        })
    }

    fn batch<F: Future<Output = HashMap<u64, Record>> + Send>(
        self,
        name: &str,
        size: u64,
        read: impl Fn(Vec<u64>) -> F + Copy + Send + 'static,
    ) -> Side {
        let call = move |_| async move {
            let first = if self.served == Served::Source {
                fresh_ids(size)
            } else {
                FIRST_ID
            };
            let found = read((first..first + size).collect());
            let found = found.await;
            assert_eq!(found.len() as u64, size);
            found
        };
        fill(1, call);
        block_on(self.cache.flush()).unwrap();
        Side::on_tasks(name, 1, call).served(self.cache, NAMESPACE, self.served, size)
    }
}
