//! Transactions, the bodies of writes, `bypass` and `refresh`.

use cache_runtime::{bypass, refresh, transaction};

use crate::support::*;

#[tokio::test]
async fn inside_a_transaction_calls_neither_read_nor_fill_the_cache() {
    let app = Fleet::new().instance().await;
    user(&app, 1).await.unwrap();
    transaction(async {
        app.db.write(1);
        assert_eq!(user(&app, 1).await, row(2));
        assert_eq!(users(&app, &[1, 2]).await, Ok([(1, 2), (2, 1)].into()));
        user(&app, 2).await.unwrap();
    })
    .await;
    assert_eq!(app.db.loads(), 4);
    assert_eq!(
        user(&app, 1).await,
        row(1),
        "the uncommitted row did not reach the cache"
    );
    assert!(app.db.is_asked_by(user(&app, 2)).await);
}

/// Reads in a task of its own, which is outside any scope.
async fn read_outside(app: &App, id: u64) -> Row {
    let app = app.clone();
    let read = tokio::spawn(async move {
        let read = user(&app, id).await;
        app.flush().await;
        read
    });
    read.await.unwrap()
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
async fn rename_uncommitted(app: &App, id: u64) {}

/// Writes user 1, lets a reader in, and commits.
async fn write_with_a_read_before_the_commit(app: &App) {
    rename_uncommitted(app, 1).await;
    assert_eq!(read_outside(app, 1).await, row(1));
    assert!(
        !app.db.is_asked_by(read_outside(app, 1)).await,
        "scopes do not cross spawn"
    );
    app.db.write(1);
}

#[tokio::test]
async fn a_transaction_invalidates_again_after_its_commit() {
    let (_fleet, a, b) = Fleet::of_two().await;
    transaction(write_with_a_read_before_the_commit(&a)).await;
    assert_eq!(user(&b, 1).await, row(2));
    assert_eq!(user(&a, 1).await, row(2));
}

#[tokio::test]
async fn it_is_the_outermost_scope_that_invalidates_again() {
    let app = Fleet::new().instance().await;
    transaction(async {
        transaction(rename_uncommitted(&app, 1)).await;
        bypass(rename_uncommitted(&app, 2)).await;
        refresh(rename_uncommitted(&app, 3)).await;
        app.cache.invalidate("user", 4).await.unwrap();
        for id in 1..=4 {
            assert_eq!(read_outside(&app, id).await, row(1));
            app.db.write(id);
        }
    })
    .await;
    assert_eq!(
        users(&app, &[1, 2, 3, 4]).await,
        Ok([(1, 2), (2, 2), (3, 2), (4, 2)].into())
    );
}

#[tokio::test]
async fn a_transaction_that_is_dropped_after_its_commit_invalidates_again() {
    let app = Fleet::new().instance().await;
    let (committed, moment) = tokio::sync::oneshot::channel();
    let checkout = transaction(async {
        write_with_a_read_before_the_commit(&app).await;
        committed.send(()).unwrap();
        std::future::pending::<()>().await;
    });
    drop_at(async { moment.await.unwrap() }, checkout).await;
    assert_eq!(user(&app, 1).await, row(2));
}

#[invalidates(ns = "basket", on = "ok", again_after = "0s", cache = &app.cache)]
async fn check_out(app: &App, outcome: Row) -> Row {
    write_with_a_read_before_the_commit(app).await;
    assert_eq!(user(app, 1).await, row(2), "a write sees its own rows");
    outcome
}

#[tokio::test]
async fn the_body_of_a_write_is_a_transaction_whatever_its_outcome() {
    for outcome in [Ok(None), Err(Failure::Unavailable)] {
        let app = Fleet::new().instance().await;
        assert_eq!(check_out(&app, outcome).await, outcome);
        assert_eq!(user(&app, 1).await, row(2));
    }
}

#[tokio::test]
async fn a_scope_does_not_leak_into_a_future_beside_it() {
    let app = Fleet::new().instance().await;
    let (finished, wait) = tokio::sync::oneshot::channel();
    let beside = async {
        user(&app, 1).await.unwrap();
        user(&app, 1).await.unwrap();
        finished.send(()).unwrap();
    };
    tokio::join!(transaction(wait), beside).0.unwrap();
    assert_eq!(app.db.loads(), 1);
}

#[tokio::test]
async fn a_call_in_a_transaction_does_not_share_a_load_with_one_outside() {
    let app = Fleet::new().instance().await;
    let inside = app
        .park(|app| transaction(async move { user(&app, 1).await }))
        .await;
    assert!(app.db.is_asked_by(user(&app, 1)).await);
    inside.finish().await.unwrap();

    let outside = app.park(|app| async move { user(&app, 2).await }).await;
    assert!(app.db.is_asked_by(transaction(user(&app, 2))).await);
    outside.finish().await.unwrap();
}

#[tokio::test]
async fn bypass_skips_the_cache_and_leaves_it_as_it_was() {
    let app = Fleet::new().instance().await;
    user(&app, 1).await.unwrap();
    app.db.write(1);
    assert_eq!(bypass(user(&app, 1)).await, row(2));
    assert_eq!(user(&app, 1).await, row(1));
    assert_eq!(app.stats("user").bypassed, 1);
}

#[tokio::test]
async fn bypass_never_stops_an_invalidation() {
    let app = Fleet::new().instance().await;
    user(&app, 1).await.unwrap();
    bypass(rename(&app, 1)).await;
    assert_eq!(user(&app, 1).await, row(2));
}

#[tokio::test]
async fn refresh_reloads_for_every_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &b] {
        users(app, &[1, 2, 3, 4]).await.unwrap();
        app.flush().await;
    }
    for id in 1..=4 {
        fleet.db.write(id);
    }
    assert_eq!(refresh(user(&a, 1)).await, row(2));
    assert_eq!(
        refresh(users(&a, &[2, 3])).await,
        Ok([(2, 2), (3, 2)].into())
    );
    a.flush().await;
    b.hear_from(&a).await;
    for app in [&a, &b] {
        assert_eq!(
            users(app, &[1, 2, 3, 4]).await,
            Ok([(1, 2), (2, 2), (3, 2), (4, 1)].into())
        );
    }
    assert_eq!(fleet.db.loads(), 3);
}

#[cached(ns = "banner", ttl = "1h", cache = &app.cache, skip(app))]
async fn banner(app: &App, id: u64) -> Row {
    user(app, id).await
}

#[tokio::test]
async fn refresh_reaches_inner_calls_and_its_result_is_kept() {
    let app = Fleet::new().instance().await;
    banner(&app, 1).await.unwrap();
    app.db.write(1);
    assert_eq!(refresh(banner(&app, 1)).await, row(2));
    assert_eq!(banner(&app, 1).await, row(2));
    assert_eq!(app.stats("banner").loads, 2);
}

#[tokio::test]
async fn refresh_inside_a_transaction_stores_nothing() {
    let app = Fleet::new().instance().await;
    transaction(refresh(user(&app, 1))).await.unwrap();
    assert!(app.db.is_asked_by(user(&app, 1)).await);
}
