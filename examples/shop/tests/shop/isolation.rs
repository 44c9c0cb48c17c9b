//! Parallel `#[sqlx::test]`s: each has its own database, and so needs its own cache.

use cache_runtime::testing;
use shop::users::{self, USERS};
use sqlx::{ConnectOptions, SqlitePool};

/// Every test has another user 1. With one cache between them, all but the first would get the
/// wrong one.
async fn sees_its_own_user(pool: SqlitePool, name: &str) -> sqlx::Result<()> {
    let guard = testing::isolate();
    let db = shop::database::open(pool.connect_options().to_url_lossy().as_str()).await?;
    let rename = sqlx::query("UPDATE users SET name = $1 WHERE id = 1");
    rename.bind(name).execute(&db).await?;

    for _ in 0..100 {
        assert_eq!(users::find(&db, 1).await?.unwrap().name, name);
        tokio::task::yield_now().await;
    }
    let stats = guard.cache().stats().namespace(USERS);
    assert_eq!((stats.loads, stats.memory_hits), (1, 99));
    db.close().await;
    Ok(())
}

#[sqlx::test]
async fn one_test_sees_its_own_user(pool: SqlitePool) -> sqlx::Result<()> {
    sees_its_own_user(pool, "Ada").await
}

#[sqlx::test]
async fn another_test_sees_its_own_user(pool: SqlitePool) -> sqlx::Result<()> {
    sees_its_own_user(pool, "Grace").await
}

#[sqlx::test]
async fn a_third_test_sees_its_own_user(pool: SqlitePool) -> sqlx::Result<()> {
    sees_its_own_user(pool, "Edsger").await
}
