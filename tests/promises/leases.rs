//! One instance loads for the whole fleet.

use std::time::Instant;

use crate::shared_loads::impatient;
use crate::support::*;

/// Starts a call on `app`, and waits until it has found another instance's lease and looked again.
async fn wait_on_lease<F>(app: &App, call: impl FnOnce(App) -> F) -> tokio::task::JoinHandle<Row>
where
    F: Future<Output = Row> + Send + 'static,
{
    let before = app.round_trips();
    let waiter = app.start(call).await;
    eventually("it polls", async || app.round_trips() > before + 3).await;
    waiter
}

#[tokio::test]
async fn an_instance_waits_for_the_load_of_another() {
    let (fleet, a, b) = Fleet::of_two().await;
    let loader = a.park(first_user).await;
    let waiter = wait_on_lease(&b, first_user).await;
    loader.finish().await.unwrap();
    assert_eq!(waiter.await.unwrap(), row(1));
    assert_eq!(fleet.db.loads(), 1);
    assert_eq!(fleet.keys("value").len(), 1);
    eventually("the lease ends", async || fleet.keys("lease").is_empty()).await;
}

#[tokio::test]
async fn a_lease_is_released_on_an_error_a_drop_and_a_panic() {
    let (fleet, a, b) = Fleet::of_two().await;
    for id in 0..3 {
        let loader = a.park(|app| async move { user(&app, id).await }).await;
        let waiter = wait_on_lease(&b, |app| async move { user(&app, id).await }).await;
        // A lease that is merely left to expire would now outlast the test.
        for lease in fleet.keys("lease") {
            fleet.command::<()>("PEXPIRE", &lease, 3_600_000);
        }
        match id {
            0 => loader.gate.fail(),
            1 => loader.gate.panic(),
            _ => loader.cancel().await,
        }
        assert_eq!(waiter.await.unwrap(), row(1));
        b.flush().await;
    }
    assert_eq!(fleet.db.loads(), 6);
}

#[tokio::test]
async fn a_lease_is_void_after_an_invalidation() {
    let (fleet, a, b) = Fleet::of_two().await;
    let loader = a.park(first_user).await;
    let waiter = wait_on_lease(&b, first_user).await;
    rename(&fleet.instance().await, 1).await;
    assert_eq!(waiter.await.unwrap(), row(2));
    assert_eq!(loader.finish().await, row(1));
}

#[tokio::test]
async fn a_lease_is_waited_for_until_max_wait() {
    let (fleet, a, b) = Fleet::of_two().await;
    let _stuck = a.park(impatient).await;
    let start = Instant::now();
    assert_eq!(
        b.start_many(10, impatient).await.results().await,
        [row(1); 10]
    );
    assert!(start.elapsed() >= 500 * MILLISECOND);
    assert_eq!(fleet.db.loads(), 2);
}

#[tokio::test]
async fn a_waiter_that_is_dropped_at_any_await_leaves_the_lease_to_its_holder() {
    let (fleet, a, b) = Fleet::of_two().await;
    let loader = a.park(first_user).await;
    for polls in 1..8 {
        drop_after_polls(polls, user(&b, 1)).await;
        b.flush().await;
        assert_eq!(fleet.keys("lease").len(), 1, "after {polls} polls");
    }
    loader.finish().await.unwrap();
    assert_eq!(fleet.db.loads(), 1);
}

#[tokio::test]
async fn when_the_holder_fails_one_of_the_waiting_instances_takes_over() {
    let fleet = Fleet::new();
    let in_redis = |app| async move { user_in_redis(&app, 1).await };
    let holder = fleet.instance().await.park(in_redis).await;
    let mut waiters = Vec::new();
    for _ in 0..4 {
        waiters.push(wait_on_lease(&fleet.instance().await, in_redis).await);
    }
    fleet.db.set_latency(100 * MILLISECOND);
    holder.fail().await.unwrap_err();
    for waiter in waiters {
        assert_eq!(waiter.await.unwrap(), row(1));
    }
    assert_eq!(fleet.db.loads(), 2);
}

#[tokio::test]
async fn the_stamps_of_a_running_load_are_renewed() {
    let (fleet, app, _) = Fleet::of_two().await;
    let _loading = app.park(first_user).await;
    let stamp = fleet.keys("at").remove(0);
    fleet.command::<()>("EXPIRE", &stamp, 30);
    eventually("it is renewed", async || {
        fleet.time_left(&stamp) > 30 * SECOND
    })
    .await;
}
