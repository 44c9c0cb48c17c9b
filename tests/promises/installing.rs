//! The default cache, and the private ones of tests.

use cache_runtime::{Cache, testing, transaction};

use crate::support::*;

#[cached(ns = "setting", ttl = "1h", skip(db))]
async fn setting(db: &Database) -> Row {
    db.read(1).await
}

#[invalidates(ns = "setting", again_after = "0s")]
async fn change_setting(app: App) {
    app.db.read(0).await.unwrap();
    app.db.write(1);
}

/// One test, because a process has one default cache.
#[tokio::test]
async fn the_default_cache_works_with_no_set_up_and_can_be_replaced_during_a_write() {
    let (fleet, first, second) = Fleet::of_two().await;
    let db = &fleet.db;
    assert_eq!([setting(db).await, setting(db).await], [row(1); 2]);
    assert_eq!(Cache::current().stats().namespace("setting").memory_hits, 1);
    assert_eq!(
        log::lines_with("no cache is installed").len(),
        1,
        "it says once that it is local"
    );

    let write = first.park(change_setting).await;
    first.cache.install();
    assert!(db.is_asked_by(setting(db)).await);
    first.flush().await;
    write.finish().await;
    assert_eq!(setting(db).await, row(2));
    first.flush().await;

    second.cache.install();
    assert_eq!(setting(db).await, row(2));
    assert_eq!(second.stats("setting").redis_hits, 1);

    let elsewhere = Fleet::new().instance().await;
    let write = second.park(change_setting).await;
    elsewhere.cache.install();
    setting(db).await.unwrap();
    write.cancel().await;
    assert!(db.is_asked_by(setting(db)).await);

    // A transaction is a write that is under way, also after the last attribute in it has ended.
    let last = Fleet::new().instance().await;
    let (commit, committed) = tokio::sync::oneshot::channel();
    let (written, has_written) = tokio::sync::oneshot::channel();
    let checkout = tokio::spawn(transaction(async move {
        change_setting(first).await;
        written.send(()).unwrap();
        committed.await.unwrap();
    }));
    has_written.await.unwrap();
    last.cache.install();
    setting(db).await.unwrap();
    commit.send(()).unwrap();
    checkout.await.unwrap();
    assert!(
        db.is_asked_by(setting(db)).await,
        "the transaction missed the new cache"
    );

    Cache::disabled().install();
    assert!(db.is_asked_by(setting(db)).await);
}

#[test]
fn tests_that_run_together_have_private_caches_on_all_their_threads() {
    let meeting = std::sync::Barrier::new(2);
    let test = async |writes: u64| {
        let guard = testing::isolate();
        let db = Database::default();
        for _ in 0..writes {
            db.write(1);
        }
        for _ in 0..2 {
            meeting.wait();
            let db = db.clone();
            assert_eq!(
                tokio::spawn(async move { setting(&db).await })
                    .await
                    .unwrap(),
                row(1 + writes)
            );
        }
        assert_eq!(
            (
                db.loads(),
                guard.cache().stats().namespace("setting").memory_hits
            ),
            (1, 1)
        );
    };
    std::thread::scope(|scope| {
        for writes in [0, 5] {
            let test = &test;
            scope.spawn(move || {
                tokio::runtime::Runtime::new()
                    .unwrap()
                    .block_on(test(writes));
            });
        }
    });
}

#[tokio::test]
async fn a_guard_takes_its_cache_with_it() {
    let db = Database::default();
    for _ in 0..2 {
        let _guard = testing::isolate();
        assert!(db.is_asked_by(setting(&db)).await);
        assert!(!db.is_asked_by(setting(&db)).await);
    }
}

#[tokio::test]
async fn the_clock_of_a_test_moves_its_own_cache_alone() {
    let (guard, other) = (testing::isolate(), App::without_redis());
    let db = Database::default();
    setting(&db).await.unwrap();
    user(&other, 1).await.unwrap();
    guard.advance(2 * HOUR);
    assert!(db.is_asked_by(setting(&db)).await);
    assert!(!other.db.is_asked_by(user(&other, 1)).await);
}
