//! Real sqlx transactions, with readers on other connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::testing::{self, TestCache};
use cache_runtime::{Cache, Config, transaction};
use cache_tests::{Server, eventually};
use serde_json::json;
use shop::checkout::{self, Purchase};
use shop::error::Error;
use shop::products::{self, PRODUCTS};
use shop::{account, users};
use sqlx::AnyPool;
use tokio::task::JoinSet;

use crate::support::{Postgres, Sqlite};

/// A private cache on `redis`, in which nothing expires while a test runs.
async fn isolate(redis: &Server, again_after: &str) -> TestCache {
    let overrides = json!({ "ttl": "1h", "again_after": again_after });
    let config: Config = serde_json::from_value(json!({
        "redis_url": redis.url(),
        "timeout": "10s",
        "max_staleness": "10m",
        "namespaces": {
            "user": overrides, "product": overrides, "order": overrides, "account": overrides,
        },
    }))
    .unwrap();
    let cache = Cache::builder().config(config).build().unwrap();
    cache.ready().await.unwrap();
    testing::isolate_with(cache)
}

/// Reads in a task of its own, as another request would: scopes do not cross `spawn`.
async fn stock_seen_by_others(db: &AnyPool, id: i64) -> i64 {
    let db = db.clone();
    let read = tokio::spawn(async move { products::find(&db, id).await });
    read.await.unwrap().unwrap().unwrap().stock
}

async fn a_read_before_the_commit_is_not_kept(db: &AnyPool, cache: &Cache) {
    transaction(async {
        let mut tx = db.begin().await.unwrap();
        products::take_stock(&mut tx, 1, 1).await.unwrap();
        let loads = cache.stats().namespace(PRODUCTS).loads;
        assert_eq!(stock_seen_by_others(db, 1).await, 1000);
        assert_eq!(stock_seen_by_others(db, 1).await, 1000);
        assert_eq!(
            cache.stats().namespace(PRODUCTS).loads,
            loads + 1,
            "the old row is cached"
        );
        cache.flush().await.unwrap();
        tx.commit().await.unwrap();
    })
    .await;
    assert_eq!(stock_seen_by_others(db, 1).await, 999);
}

#[cache_runtime::cached(ns = PRODUCTS, skip(db))]
async fn stock(db: &mut sqlx::AnyConnection, id: i64) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT stock FROM products WHERE id = $1");
    query.bind(id).fetch_one(db).await
}

async fn a_row_that_is_rolled_back_is_never_cached(db: &AnyPool) {
    let stock_outside = async || {
        let mut connection = db.acquire().await.unwrap();
        let read = tokio::spawn(async move { stock(&mut connection, 2).await });
        read.await.unwrap().unwrap()
    };
    transaction(async {
        let mut tx = db.begin().await.unwrap();
        products::take_stock(&mut tx, 2, 1).await.unwrap();
        assert_eq!(stock(&mut tx, 2).await.unwrap(), 999);
        assert_eq!(stock_outside().await, 1000);
        assert_eq!(
            stock(&mut tx, 2).await.unwrap(),
            999,
            "a write sees its own rows"
        );
        tx.rollback().await.unwrap();
    })
    .await;
    assert_eq!(stock_outside().await, 1000);
}

/// Checkouts of product 3 by user 3 commit and roll back in turn, while readers check each answer
/// against the commits that had returned before they asked, and those that had begun.
async fn readers_see_every_commit_and_no_rollback(db: &AnyPool, cache: &Cache) {
    const ROUNDS: i64 = 25;
    #[derive(Default)]
    struct Commits {
        begun: AtomicI64,
        returned: AtomicI64,
        over: AtomicBool,
    }
    let commits = Arc::new(Commits::default());
    let mut readers = JoinSet::new();
    for reader in 0..4 {
        let (db, commits) = (db.clone(), Arc::clone(&commits));
        readers.spawn(async move {
            while !commits.over.load(SeqCst) {
                let at_least = commits.returned.load(SeqCst);
                let seen = match reader {
                    0 => users::find(&db, 3).await.unwrap().unwrap().orders_placed - 50,
                    1 => 1000 - products::find(&db, 3).await.unwrap().unwrap().stock,
                    2 => 1000 - products::find_many(&db, &[3, 4]).await.unwrap()[&3].stock,
                    _ => {
                        account::page(&db, 3).await.unwrap().unwrap().recent[0]
                            .order
                            .number
                            - 50
                    }
                };
                let possible = at_least..=commits.begun.load(SeqCst);
                assert!(
                    possible.contains(&seen),
                    "reader {reader}: {seen} is not in {possible:?}"
                );
                tokio::task::yield_now().await;
            }
        });
    }

    let account_hits = || cache.stats().namespace(account::ACCOUNTS).memory_hits;
    let buy = async |quantity| {
        checkout::buy(
            db,
            3,
            Purchase {
                product_id: 3,
                quantity,
            },
        )
        .await
    };
    for round in 1..=ROUNDS {
        // This counts the order, finds too little stock, and rolls back.
        assert!(matches!(buy(5000).await, Err(Error::OutOfStock)));
        commits.begun.store(round, SeqCst);
        buy(1).await.unwrap();
        commits.returned.store(round, SeqCst);

        let hits = account_hits();
        eventually("the readers are served from the cache again", async || {
            account_hits() > hits + 1 || readers.try_join_next().map(Result::unwrap).is_some()
        })
        .await;
    }
    commits.over.store(true, SeqCst);
    readers.join_all().await;
}

async fn commits_and_rollbacks(database_url: &str) {
    let redis = Server::start();
    // Without the repeat, which would hide a missing invalidation.
    let guard = isolate(&redis, "0s").await;
    let db = shop::database::open(database_url).await.unwrap();
    a_read_before_the_commit_is_not_kept(&db, guard.cache()).await;
    a_row_that_is_rolled_back_is_never_cached(&db).await;
    readers_see_every_commit_and_no_rollback(&db, guard.cache()).await;
    assert_ne!(redis.keys("cache:@value:account:3:*"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_sqlite_a_commit_leaves_nothing_stale_and_a_rollback_nothing_cached() {
    let sqlite = Sqlite::create();
    commits_and_rollbacks(&sqlite.url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_postgresql_a_commit_leaves_nothing_stale_and_a_rollback_nothing_cached() {
    let postgres = Postgres::start().await;
    commits_and_rollbacks(&postgres.url()).await;
}

#[tokio::test]
async fn the_repeat_catches_a_commit_that_the_caller_makes_outside_any_scope() {
    let (redis, sqlite) = (Server::start(), Sqlite::create());
    // The test's clock brings the repeat, so that it cannot come before the commit.
    let guard = isolate(&redis, "5m").await;
    let db = shop::database::open(&sqlite.url()).await.unwrap();

    let mut tx = db.begin().await.unwrap();
    products::take_stock(&mut tx, 1, 1).await.unwrap();
    assert_eq!(stock_seen_by_others(&db, 1).await, 1000);
    tx.commit().await.unwrap();
    assert_eq!(
        stock_seen_by_others(&db, 1).await,
        1000,
        "the old row is cached"
    );

    guard.advance(Duration::from_secs(301));
    guard.cache().flush().await.unwrap();
    assert_eq!(stock_seen_by_others(&db, 1).await, 999);
}
