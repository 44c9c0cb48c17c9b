//! An invalidation survives whatever happens to the write and to the link.

use crate::support::*;

/// Commits, and then does something that the test can park, fail or make panic.
#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
async fn commit_then_audit(app: App, id: u64) -> Row {
    app.db.write(id);
    app.db.read(0).await
}

#[invalidates(ns = "user", key = id, on = "ok", again_after = "0s", cache = &app.cache)]
async fn commit_then_audit_on_ok(app: App, id: u64) -> Row {
    app.db.write(id);
    app.db.read(0).await
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
async fn audit_then_commit(app: App, id: u64, outcome: Row) -> Row {
    app.db.read(0).await?;
    app.db.write(id);
    outcome
}

/// Two instances that hold user 1 in every tier.
async fn warm() -> (Fleet, App, App) {
    let (fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &b] {
        assert_eq!(every_tier(app).await, [row(1); 3]);
        app.flush().await;
    }
    (fleet, a, b)
}

async fn every_tier(app: &App) -> [Row; 3] {
    [
        user(app, 1).await,
        user_in_memory(app, 1).await,
        user_in_redis(app, 1).await,
    ]
}

async fn assert_fresh(writer: &App, other: &App) {
    assert_eq!(every_tier(writer).await, [row(2); 3]);
    writer.flush().await;
    other.hear_from(writer).await;
    assert_eq!(every_tier(other).await, [row(2); 3]);
}

#[tokio::test]
async fn what_is_read_while_the_writer_runs_is_dropped_even_if_it_ends_in_an_error() {
    for outcome in [Ok(None), Err(Failure::Unavailable)] {
        let (_fleet, a, b) = Fleet::of_two().await;
        let writer = a.park(|app| audit_then_commit(app, 1, outcome)).await;
        assert_eq!(
            [every_tier(&a).await, every_tier(&b).await],
            [[row(1); 3]; 2]
        );
        assert_eq!(writer.finish().await, outcome);
        assert_fresh(&a, &b).await;
    }
}

#[tokio::test]
async fn a_writer_that_is_dropped_after_its_commit_invalidates() {
    let (_fleet, a, b) = warm().await;
    a.park(|app| commit_then_audit(app, 1)).await.cancel().await;
    assert_fresh(&a, &b).await;
}

#[tokio::test]
async fn so_does_one_that_invalidates_on_ok_only() {
    let (_fleet, a, b) = warm().await;
    a.park(|app| commit_then_audit_on_ok(app, 1))
        .await
        .cancel()
        .await;
    assert_fresh(&a, &b).await;
}

#[tokio::test]
async fn a_writer_that_panics_after_its_commit_invalidates() {
    let (_fleet, a, b) = warm().await;
    let writer = a.park(|app| commit_then_audit(app, 1)).await;
    writer.gate.panic();
    assert!(writer.task.await.unwrap_err().is_panic());
    assert_fresh(&a, &b).await;
}

#[tokio::test]
async fn a_writer_whose_runtime_ends_invalidates() {
    let (_fleet, a, b) = warm().await;
    let writer = a.clone();
    let thread = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let parked = runtime.block_on(writer.park(|app| commit_then_audit(app, 1)));
        drop(runtime);
        drop(parked);
    });
    thread.join().unwrap();
    assert_fresh(&a, &b).await;
}

#[tokio::test]
async fn a_writer_that_is_dropped_during_the_delete_invalidates() {
    let (fleet, _, b) = warm().await;
    let (a, relay) = fleet.relayed().await;
    assert_eq!(every_tier(&a).await, [row(1); 3]);
    relay.stall(Links::Commands);
    let mut write = Box::pin(rename(&a, 1));
    assert!(
        futures_util::future::poll_immediate(&mut write)
            .await
            .is_none()
    );
    drop(write);
    assert_eq!(user_in_memory(&a, 1).await, row(2));
    relay.heal();
    assert_fresh(&a, &b).await;
}

#[tokio::test]
async fn a_delete_that_fails_is_retried_and_meanwhile_the_old_value_is_not_read_back() {
    for fault in [cache_tests::Relay::cut, cache_tests::Relay::swallow] {
        let (fleet, _, b) = warm().await;
        let (a, relay) = fleet.watchful().await;
        assert_eq!(every_tier(&a).await, [row(1); 3]);

        fault(&relay, Links::Commands);
        assert_eq!(soon(rename(&a, 1)).await, 2);
        assert_eq!(a.stats("user").invalidations_pending, 1);
        assert!(a.cache.flush().await.is_err());
        assert_eq!(
            user_in_redis(&b, 1).await,
            row(1),
            "Redis still has the old value"
        );

        relay.heal();
        eventually("the delete lands", async || {
            assert_eq!(every_tier(&a).await, [row(2); 3]);
            a.stats("user").invalidations_pending == 0
        })
        .await;
        assert_eq!(user_in_redis(&b, 1).await, row(2));
        eventually("the message lands", async || {
            every_tier(&b).await == [row(2); 3]
        })
        .await;
    }
}

#[tokio::test]
async fn an_error_from_invalidate_means_queued() {
    let (fleet, _, b) = warm().await;
    let (a, relay) = fleet.watchful().await;
    relay.cut(Links::All);
    fleet.db.write(1);
    a.cache.invalidate("user", 1).await.unwrap_err();
    relay.heal();
    eventually("it is delivered", async || {
        every_tier(&b).await == [row(2); 3]
    })
    .await;
}

#[tokio::test]
async fn a_full_queue_collapses_and_loses_nothing() {
    const WRITES: u64 = 25_000;
    let fleet = Fleet::new();
    let ((a, relay), b) = (fleet.watchful().await, fleet.instance().await);
    let samples = [0, 9_999, 10_001, WRITES - 1];
    users(&b, &samples).await.unwrap();
    b.flush().await;

    relay.cut(Links::All);
    eventually("the breaker opens", async || {
        a.cache.stats().redis.unwrap().breaker_open
    })
    .await;
    for id in 0..WRITES {
        rename(&a, id).await;
    }
    assert!((1..=10_000).contains(&a.stats("user").invalidations_pending));
    relay.heal();
    let all_fresh = Ok(samples.map(|id| (id, 2)).into());
    eventually("all are delivered", async || {
        users(&b, &samples).await == all_fresh
    })
    .await;
}
