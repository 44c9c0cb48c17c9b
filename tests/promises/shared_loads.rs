//! Concurrent misses on one instance run the body once, whatever becomes of the caller that runs it.

use std::sync::Arc;

use tokio::sync::Barrier;
use tracing::Instrument;

use crate::support::*;

#[tokio::test]
async fn a_parked_load_does_not_hold_up_another_key() {
    let app = Fleet::new().instance().await;
    let parked = app.park(first_user).await;
    assert_eq!(soon(user(&app, 2)).await, row(1));
    assert_eq!(parked.finish().await, row(1));
}

#[tokio::test]
async fn a_hundred_callers_cost_one_load_and_no_more_of_redis_than_one_caller() {
    let fleet = Fleet::new();
    let mut round_trips = Vec::new();
    for (id, callers) in [(1, 1), (2, 100)] {
        let app = fleet.instance().await;
        let (before, mut gate) = (app.round_trips(), app.db.park());
        let crowd = app
            .start_many(callers, |app| async move { user(&app, id).await })
            .await;
        gate.reached().await;
        round_trips.push(app.round_trips() - before);
        gate.release();
        assert_eq!(crowd.results().await, vec![row(1); callers]);
        let stats = app.stats("user");
        assert_eq!((stats.misses, stats.shared_loads + 1), (1, callers as u64));
    }
    assert_eq!(fleet.db.loads(), 2);
    assert_eq!(round_trips[0], round_trips[1]);
}

#[tokio::test]
async fn a_hundred_callers_of_a_value_in_redis_cost_one_read() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    a.flush().await;
    let before = b.round_trips();
    assert_eq!(
        b.start_many(100, first_user).await.results().await,
        [row(1); 100]
    );
    assert_eq!(fleet.db.loads(), 1);
    assert_eq!(b.round_trips(), before + 1);
}

#[tokio::test]
async fn every_tier_shares_its_loads() {
    let app = Fleet::new().instance().await;
    app.db.set_latency(50 * MILLISECOND);
    let in_redis = app
        .start_many(100, |app| async move { user_in_redis(&app, 1).await })
        .await;
    let in_memory = app
        .start_many(100, |app| async move { user_in_memory(&app, 2).await })
        .await;
    assert_eq!(in_redis.results().await, [row(1); 100]);
    assert_eq!(in_memory.results().await, [row(1); 100]);
    assert_eq!(app.db.loads(), 2);
}

#[tokio::test]
async fn one_waiter_takes_over_from_a_loader_that_is_dropped() {
    let app = Fleet::new().instance().await;
    let loader = app.park(first_user).await;
    let waiters = app.start_many(10, first_user).await;
    loader.cancel().await;
    assert_eq!(waiters.results().await, [row(1); 10]);
    assert_eq!(app.db.loads(), 2);
}

#[tokio::test]
async fn a_thousand_dropped_loaders_leave_nothing_behind() {
    let fleet = Fleet::new();
    let app = fleet.instance().await;
    for _ in 0..1_000 {
        app.park(first_user).await.cancel().await;
    }
    assert_eq!(app.stats("user").entries, 0);
    eventually("no lease is left", async || fleet.keys("lease").is_empty()).await;
    assert_eq!(soon(user(&app, 1)).await, row(1));
    assert_eq!(app.db.loads(), 1_001);
}

#[tokio::test]
async fn a_caller_dropped_at_any_await_does_not_block_the_next() {
    let (_fleet, app, other) = Fleet::of_two().await;
    for polls in 1..8 {
        drop_after_polls(polls, user(&app, polls)).await;
        assert_eq!(soon(user(&other, polls)).await, row(1));
        assert_eq!(soon(user(&app, polls)).await, row(1));
    }
}

#[tokio::test]
async fn dropping_a_waiter_starts_no_load() {
    let app = Fleet::new().instance().await;
    let loader = app.park(first_user).await;
    let (leaving, staying) = (app.start(first_user).await, app.start(first_user).await);
    leaving.abort();
    leaving.await.unwrap_err();
    assert_eq!(loader.finish().await, row(1));
    assert_eq!(staying.await.unwrap(), row(1));
    assert_eq!(app.db.loads(), 1);
}

#[tokio::test]
async fn a_panic_reaches_its_caller_alone() {
    let app = Fleet::new().instance().await;
    let loader = app.park(first_user).await;
    let waiters = app.start_many(10, first_user).await;
    loader.gate.panic();
    assert!(loader.task.await.unwrap_err().is_panic());
    assert_eq!(waiters.results().await, [row(1); 10]);
    assert_eq!(app.db.loads(), 2);
}

#[tokio::test]
async fn the_call_after_a_panic_loads() {
    let app = Fleet::new().instance().await;
    let loader = app.park(first_user).await;
    loader.gate.panic();
    assert!(loader.task.await.unwrap_err().is_panic());
    assert_eq!(soon(user(&app, 1)).await, row(1));
    assert_eq!(app.db.loads(), 2);
}

#[tokio::test]
async fn an_error_that_is_clone_is_shared_and_never_stored() {
    let app = Fleet::new().instance().await;
    let loader = app.park(first_user).await;
    let waiters = app.start_many(100, first_user).await;
    assert_eq!(loader.fail().await, Err(Failure::Unavailable));
    assert_eq!(waiters.results().await, [Err(Failure::Unavailable); 100]);
    assert_eq!(app.db.loads(), 1);
    assert_eq!(user(&app, 1).await, row(1));
}

#[derive(Debug, PartialEq)]
struct Unique;

#[cached(ns = "unique", ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn with_unique_error(app: App) -> Result<Option<u64>, Unique> {
    app.db.read(1).await.map_err(|_| Unique)
}

#[tokio::test]
async fn after_an_error_that_is_not_clone_one_waiter_tries_for_all() {
    let app = Fleet::new().instance().await;
    let loader = app.park(with_unique_error).await;
    let waiters = app.start_many(100, with_unique_error).await;
    assert_eq!(loader.fail().await, Err(Unique));
    assert!(
        waiters
            .results()
            .await
            .iter()
            .all(|result| *result == Ok(Some(1)))
    );
    assert_eq!(app.db.loads(), 2);
}

#[tokio::test]
async fn after_two_failures_the_rest_run_together_and_nobody_queues() {
    let app = Fleet::new().instance().await;
    let loader = app.park(with_unique_error).await;
    let waiters = app.start_many(100, with_unique_error).await;
    let mut retry = app.db.park();
    let mut rest: Vec<_> = (0..99).map(|_| app.db.park()).collect();
    loader.fail().await.unwrap_err();
    retry.reached().await;
    assert_eq!(app.db.loads(), 2);
    retry.fail();
    for gate in &mut rest {
        gate.reached().await;
    }
    for gate in rest {
        gate.fail();
    }
    assert!(waiters.results().await.iter().all(Result::is_err));
}

#[cached(ns = "impatient", ttl = "1h", max_wait = "1s", cache = &app.cache, skip(app))]
pub async fn impatient(app: App) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn one_waiter_takes_over_from_a_load_past_max_wait() {
    let app = Fleet::new().instance().await;
    let stuck = app.park(impatient).await;
    let (results, waited) =
        timed(async { app.start_many(10, impatient).await.results().await }).await;
    assert_eq!(results, [row(1); 10]);
    assert!(waited >= 500 * MILLISECOND, "{waited:?}");
    assert_eq!(app.db.loads(), 2);
    assert_eq!(stuck.finish().await, row(1));
}

#[tokio::test]
async fn two_loads_that_never_end_do_not_block_the_entry_for_ever() {
    let app = Fleet::new().instance().await;
    let _stuck = (app.park(impatient).await, app.park(impatient).await);
    assert_eq!(soon(impatient(app.clone())).await, row(1));
}

#[cached(ns = "touchy", ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn invalidates_itself(app: &App, id: u64) -> Row {
    let read = app.db.read(id).await;
    app.db.write(id);
    app.cache.invalidate("touchy", id).await.unwrap();
    read
}

#[tokio::test]
async fn a_body_that_invalidates_its_own_key_finishes_and_is_not_kept() {
    let app = Fleet::new().instance().await;
    assert_eq!(soon(invalidates_itself(&app, 1)).await, row(1));
    assert_eq!(soon(invalidates_itself(&app, 1)).await, row(2));
}

/// With `meeting`, waits for the other side to be loading and then asks for it.
#[cached(ns = "cycle", ttl = "1h", max_wait = "200ms", cache = &app.cache, skip(app, meeting))]
async fn side(app: &App, left: bool, meeting: Option<Arc<Barrier>>) -> u64 {
    let Some(meeting) = meeting else { return 1 };
    meeting.wait().await;
    Box::pin(side(app, !left, None)).await + 1
}

#[tokio::test]
async fn two_loads_that_wait_for_each_other_both_finish() {
    for across_instances in [false, true] {
        let (_fleet, a, b) = Fleet::of_two().await;
        let other = if across_instances { &b } else { &a };
        let meeting = Some(Arc::new(Barrier::new(2)));
        let both = async {
            tokio::join!(
                side(&a, true, meeting.clone()),
                side(other, false, meeting.clone())
            )
        };
        let (left, right) = soon(both).await;
        assert!(left >= 2 && right >= 2);
    }
}

tokio::task_local!(static REQUEST: u64);

#[cached(ns = "context", cache = &app.cache, skip(app))]
async fn context(app: &App) -> (u64, Vec<String>) {
    use tracing_subscriber::registry::{LookupSpan, Registry};
    tokio::task::yield_now().await;
    let spans = tracing::Span::current().with_subscriber(|(id, dispatch)| {
        let span = dispatch
            .downcast_ref::<Registry>()
            .unwrap()
            .span(id)
            .unwrap();
        span.scope().map(|span| span.name().to_owned()).collect()
    });
    (REQUEST.get(), spans.unwrap_or_default())
}

#[tokio::test]
async fn a_body_has_the_task_locals_and_the_span_of_its_caller() {
    let app = Fleet::new().instance().await;
    let call = context(&app).instrument(tracing::info_span!("request"));
    assert_eq!(
        REQUEST.scope(7, call).await,
        (7, vec!["request".to_owned()])
    );
}
