//! Redis frozen, killed or not there yet never fails a call, and costs one timeout at most.

use std::time::Duration;

use cache_runtime::Builder;
use cache_tests::{Deployment, Topology};

use crate::support::worker::{Order, Report, Workers};
use crate::support::*;

const TIMEOUT: Duration = Duration::from_secs(2);
/// Leaves a busy machine some room, and is less than two timeouts.
const ONE_TIMEOUT: Duration = Duration::from_millis(3_500);

fn instance(builder: Builder) -> App {
    App::new(builder.timeout(TIMEOUT).build().unwrap())
}

#[cached(ns = "outage_page", ttl = "1h", cache = &app.cache, skip(app))]
async fn page(app: &App, id: u64) -> Row {
    user(app, id).await
}

/// Makes every kind of call together on cold ids from `first` on, and gives the time they took.
async fn every_call(app: &App, first: u64) -> Duration {
    let ids = [first + 3, first + 4];
    let calls = async {
        tokio::join!(
            user(app, first),
            user_in_redis(app, first + 1),
            page(app, first + 2),
            users(app, &ids),
            rename(app, first + 5)
        )
    };
    let (results, took) = timed(soon(Box::pin(calls))).await;
    assert_eq!(
        results,
        (row(1), row(1), row(1), Ok(ids.map(|id| (id, 1)).into()), 2)
    );
    took
}

async fn assert_fails_open(app: &App) {
    let mut first = 100;
    while first == 100 || !app.cache.stats().redis.unwrap().breaker_open {
        let took = every_call(app, first).await;
        assert!(took < ONE_TIMEOUT, "{took:?}");
        first += 10;
        assert!(first < 200, "the breaker stays closed");
    }
    for first in (200..400).step_by(10) {
        let took = every_call(app, first).await;
        assert!(took < TIMEOUT / 2, "{took:?} with the breaker open");
    }
    assert!(app.cache.ready().await.is_err());

    let before = app.db.loads();
    let mut gate = app.db.park();
    let crowd = app.start_many(100, first_user).await;
    gate.reached().await;
    gate.release();
    assert_eq!(crowd.results().await, [row(1); 100]);
    assert_eq!(app.db.loads(), before + 1, "loads are still shared");
    let hits = app.stats("user").memory_hits;
    eventually("memory shields the database", async || {
        user(app, 1).await.unwrap();
        app.stats("user").memory_hits > hits
    })
    .await;
}

/// Without `ready()` being asked, `app` comes to write to Redis, read from it and hear messages.
async fn assert_recovers(app: &App, redis: &Deployment) {
    let other = App {
        db: app.db.clone(),
        ..instance(redis.builder())
    };
    other.until_ready().await;
    let mut id = 1_000;
    for (loader, reader) in [(app, &other), (&other, app)] {
        eventually("a value crosses Redis", async || {
            id += 1;
            user(loader, id).await.unwrap();
            !app.db.is_asked_by(user(reader, id)).await
        })
        .await;
    }
    eventually("a message arrives", async || {
        rename(&other, id).await;
        app.stats("user").invalidations_received > 0
    })
    .await;
}

#[tokio::test]
async fn a_frozen_redis_fails_no_call_and_is_used_again_when_it_thaws() {
    let redis = Deployment::start(Topology::from_env());
    let app = instance(redis.builder());
    app.until_ready().await;
    every_call(&app, 10).await;
    redis.freeze();
    assert_fails_open(&app).await;
    redis.thaw();
    assert_recovers(&app, &redis).await;
}

#[tokio::test]
async fn callers_that_wait_for_a_frozen_redis_together_share_one_load() {
    let redis = Deployment::start(Topology::from_env());
    let app = instance(redis.builder());
    app.until_ready().await;
    redis.freeze();
    let (before, mut gate) = (app.db.loads(), app.db.park());
    let read = |app: App| async move { user_in_redis(&app, 1).await };
    let crowd = app.start_many(20, read).await;
    gate.reached().await;
    eventually("all have given up on Redis", async || {
        app.stats("user").redis_errors == 20
    })
    .await;
    gate.release();
    assert_eq!(crowd.results().await, [row(1); 20]);
    assert_eq!(app.db.loads(), before + 1);
}

#[tokio::test]
async fn a_killed_redis_fails_no_call_and_is_used_again_when_it_is_back() {
    let redis = Deployment::start(Topology::from_env());
    let app = instance(redis.builder());
    app.until_ready().await;
    every_call(&app, 10).await;
    redis.kill();
    assert_fails_open(&app).await;
    redis.restart();
    assert_recovers(&app, &redis).await;
}

#[tokio::test]
async fn a_redis_that_is_down_at_start_up_is_used_when_it_comes() {
    let redis = Deployment::start(Topology::from_env());
    redis.kill();
    let app = instance(redis.builder());
    assert_fails_open(&app).await;
    redis.restart();
    assert_recovers(&app, &redis).await;
}

#[tokio::test]
async fn so_is_one_that_accepts_connections_and_never_answers() {
    let fleet = Fleet::new();
    let relay = fleet.redis.relay();
    relay.swallow(Links::All);
    let app = instance(
        fleet
            .redis
            .builder_via(&relay)
            .prefix(fleet.prefix.as_str()),
    );
    assert_fails_open(&app).await;
    relay.heal();
    app.until_ready().await;
    eventually("a value comes from Redis", async || {
        user_in_redis(&app, 1_000).await.unwrap();
        app.stats("user").redis_hits > 0
    })
    .await;
}

async fn assert_one_timeout_for_a_slow_miss(read: impl AsyncFn(&App, u64) -> Row) {
    let fleet = Fleet::new();
    let (app, relay) = fleet.relayed_with(|builder| builder.timeout(TIMEOUT)).await;
    every_call(&app, 10).await;
    app.flush().await;
    let (delay, loads) = (TIMEOUT * 9 / 20, app.db.loads());
    relay.delay(Links::Commands, delay);
    let (result, took) = timed(read(&app, 1)).await;
    assert_eq!((result, app.db.loads()), (row(1), loads + 1));
    assert!(took >= delay, "Redis was not asked: {took:?}");
    assert!(took < ONE_TIMEOUT, "{took:?}");
}

#[tokio::test]
async fn a_slow_redis_costs_one_timeout_over_all_round_trips() {
    tokio::join!(
        assert_one_timeout_for_a_slow_miss(user),
        assert_one_timeout_for_a_slow_miss(user_in_redis),
    );
}

#[tokio::test]
async fn a_load_longer_than_the_timeout_is_still_stored() {
    let fleet = Fleet::new();
    let app = fleet
        .instance_with(|builder| builder.timeout(TIMEOUT))
        .await;
    fleet.db.set_latency(TIMEOUT + 100 * MILLISECOND);
    user(&app, 1).await.unwrap();
    app.flush().await;
    assert_eq!(fleet.keys("value").len(), 1);
}

#[test]
fn a_long_outage_floods_neither_the_network_nor_the_log() {
    let fleet = Fleet::new();
    let relay = fleet.redis.relay();
    relay.cut(Links::All);
    let mut workers = Workers::start(1, &fleet.redis.endpoint_via(&relay), &fleet.prefix);
    for _ in 0..40 {
        assert_eq!(workers.ask(0, &Order::Read(10)), Report::Loading);
        assert_eq!(workers.ask(0, &Order::Answer(Some(1))).results(), [Some(1)]);
        workers.ask(0, &Order::Invalidate);
        std::thread::sleep(100 * MILLISECOND);
    }
    let Report::Log(log) = workers.ask(0, &Order::ShowLog) else {
        panic!("no log")
    };
    assert!((1..10).contains(&log.len()), "{log:#?}");
    let seeds = fleet.redis.endpoint().urls().len();
    assert!(
        relay.accepted() < 60 * seeds,
        "{} connections",
        relay.accepted()
    );

    relay.heal();
    assert_eq!(workers.ask(0, &Order::AwaitReady), Report::Ready);
}
