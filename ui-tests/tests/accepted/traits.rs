#![allow(
    unused_variables,
    reason = "`#[async_trait]` binds each argument again for the body"
)]

use std::collections::HashMap;
use std::future::Future;
use std::io;
use std::pin::Pin;

use async_trait::async_trait;
use cache_runtime::{cached, invalidates};
use tokio::sync::Notify;
use tracing::instrument;
use ui_tests::{Db, assert_caches_until, send, set_up};

/// Not `Serialize`.
struct Wrapped(u64);

#[async_trait]
trait Boxed: Sync {
    fn db(&self) -> &Db;
    async fn get(&self, id: u64) -> io::Result<u64>;
    async fn by_pattern(&self, id: Wrapped, unused: Wrapped) -> u64;
    async fn get_many(&self, ids: &[u64]) -> io::Result<HashMap<u64, u64>>;
    async fn put(&self, id: u64, gate: Option<&Notify>);

    #[cached(ns = "boxed", skip(self))]
    async fn provided(&self, id: u64) -> u64 {
        self.db().load()
    }
}

#[async_trait]
impl Boxed for Db {
    fn db(&self) -> &Db {
        self
    }

    #[instrument(skip(self))]
    #[cached(ns = "boxed", skip(self))]
    async fn get(&self, id: u64) -> io::Result<u64> {
        Ok(self.load())
    }

    #[cached(ns = "boxed", skip(self))]
    #[instrument(skip_all)]
    async fn by_pattern(&self, Wrapped(id): Wrapped, _: Wrapped) -> u64 {
        self.load()
    }

    #[cached(ns = "boxed", batch = ids, skip(self))]
    async fn get_many(&self, ids: &[u64]) -> io::Result<HashMap<u64, u64>> {
        Ok(self.load_many(ids))
    }

    #[invalidates(ns = "boxed", key = id)]
    async fn put(&self, id: u64, gate: Option<&Notify>) {
        if let Some(gate) = gate {
            gate.notified().await;
        }
    }
}

#[tokio::test]
async fn async_trait_methods_cache_and_invalidate() {
    let (_cache, db) = set_up();
    let db: &dyn Boxed = &db;
    assert_eq!(db.by_pattern(Wrapped(2), Wrapped(0)).await, 1);
    assert_caches_until!(db.get(1).await.unwrap(), db.put(1, None).await);
    assert_caches_until!(db.provided(1).await, db.put(1, None).await);
    assert_caches_until!(db.get_many(&[1, 2]).await.unwrap(), db.put(1, None).await);
    assert_caches_until!(
        db.by_pattern(Wrapped(1), Wrapped(0)).await,
        db.put(1, None).await
    );
    assert_eq!(db.by_pattern(Wrapped(2), Wrapped(9)).await, 1);
}

#[tokio::test]
async fn a_boxed_write_invalidates_when_its_future_finishes() {
    let ((_cache, db), gate) = (set_up(), Notify::new());
    let mut write = db.put(1, Some(&gate));
    tokio::select! {
        biased;
        () = &mut write => unreachable!("the gate is shut"),
        () = async {} => {}
    }
    assert_caches_until!(db.get(1).await.unwrap(), {
        gate.notify_one();
        write.await;
    });
}

trait Native {
    type Error;

    fn db(&self) -> &Db;
    fn get(&self, id: u64) -> impl Future<Output = Result<u64, Self::Error>> + Send;
    fn put(&self, id: u64) -> impl Future<Output = ()> + Send;

    #[cached(ns = "native", skip(self))]
    async fn provided(&self, id: u64) -> Result<u64, Self::Error> {
        Ok(self.db().load())
    }
}

struct Written(Db);

impl Native for Written {
    type Error = io::Error;

    fn db(&self) -> &Db {
        &self.0
    }

    #[cached(ns = "native", skip(self))]
    async fn get(&self, id: u64) -> Result<u64, Self::Error> {
        Ok(self.0.load())
    }

    #[invalidates(ns = "native", key = id)]
    async fn put(&self, id: u64) {}
}

struct Desugared<'a>(&'a Db);

#[allow(clippy::manual_async_fn)]
impl Native for Desugared<'_> {
    type Error = String;

    fn db(&self) -> &Db {
        self.0
    }

    #[cached(ns = "native", skip(self))]
    fn get(&self, id: u64) -> impl Future<Output = Result<u64, String>> + Send {
        async { Ok(self.0.load()) }
    }

    #[invalidates(ns = "native", key = id)]
    fn put(&self, id: u64) -> impl Future<Output = ()> + Send {
        async {}
    }
}

#[tokio::test]
async fn native_async_traits_cache_for_each_implementation() {
    let (_cache, db) = set_up();
    let written = Written(db);
    let desugared = Desugared(&written.0);
    assert_eq!(
        (
            written.provided(1).await.unwrap(),
            desugared.provided(1).await.unwrap()
        ),
        (1, 2)
    );
    assert_caches_until!(written.provided(1).await.unwrap(), written.put(1).await);
    assert_caches_until!(written.get(1).await.unwrap(), written.put(1).await);
    assert_caches_until!(desugared.get(1).await.unwrap(), desugared.put(1).await);
}

#[tokio::test]
async fn instrument_may_be_above_or_below() {
    #[instrument(skip(db), err)]
    #[cached(ns = "traced", skip(db))]
    async fn above(db: &Db, id: u64) -> io::Result<u64> {
        Ok(db.load())
    }

    #[cached(ns = "traced", skip(db))]
    #[instrument(skip(db), ret)]
    async fn below(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[instrument]
    #[invalidates(ns = "traced", key = id)]
    async fn save_above(id: u64) {}

    #[invalidates(ns = "traced", key = id)]
    #[instrument]
    async fn save_below(id: u64) {}

    let (_cache, db) = set_up();
    assert_caches_until!(
        send(above(&db, 1)).await.unwrap(),
        send(save_above(1)).await
    );
    assert_caches_until!(send(below(&db, 1)).await, send(save_below(1)).await);
}

#[tokio::test]
async fn a_function_may_return_an_aliased_boxed_future() {
    type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    #[cached(ns = "traced", skip(db))]
    fn read(db: &Db, id: u64) -> BoxFuture<'_, u64> {
        Box::pin(async move { db.load() })
    }

    let (cache, db) = set_up();
    assert_caches_until!(
        read(&db, 1).await,
        cache.cache().invalidate("traced", 1).await.unwrap()
    );
}
