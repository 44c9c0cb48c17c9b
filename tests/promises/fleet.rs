//! What instances do for each other: share values, and pass on invalidations.

use cache_tests::Server;

use crate::support::*;

#[tokio::test]
async fn a_value_goes_from_the_body_to_redis_to_the_memory_of_another_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    a.flush().await;
    assert_eq!([user(&b, 1).await, user(&b, 1).await], [row(1); 2]);
    let stats = b.stats("user");
    assert_eq!(
        (stats.redis_hits, stats.memory_hits, fleet.db.loads()),
        (1, 1, 1)
    );
}

#[tokio::test]
async fn a_write_reaches_the_memory_of_another_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &b] {
        user(app, 1).await.unwrap();
        user_in_memory(app, 1).await.unwrap();
    }
    assert_eq!(
        fleet.db.loads(),
        3,
        "the local tier loads once on each instance"
    );
    rename(&a, 1).await;
    b.hear_from(&a).await;
    assert_eq!(
        [user(&b, 1).await, user_in_memory(&b, 1).await],
        [row(2); 2]
    );
}

#[tokio::test]
async fn a_plain_load_evicts_nothing_elsewhere() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&b, 1).await.unwrap();
    b.flush().await;
    fleet.command::<()>("DEL", &fleet.value_key(), None::<u8>);
    assert!(fleet.db.is_asked_by(user(&a, 1)).await);
    a.flush().await;
    b.hear_from(&a).await;
    user(&b, 1).await.unwrap();
    assert_eq!(b.stats("user").memory_hits, 1);
}

/// `writer` and `bystander` are on one Redis, and must neither share nor disturb entries.
async fn assert_apart(writer: &App, bystander: &App, neighbour: &App) {
    user(writer, 1).await.unwrap();
    writer.flush().await;
    assert!(bystander.db.is_asked_by(user(bystander, 1)).await);
    bystander.flush().await;

    rename(writer, 1).await;
    bystander.hear_from(neighbour).await;
    user(bystander, 1).await.unwrap();
    user(neighbour, 1).await.unwrap();
    assert_eq!(bystander.stats("user").memory_hits, 1);
    assert_eq!(neighbour.stats("user").redis_hits, 1);
}

#[tokio::test]
async fn another_prefix_is_untouched() {
    let (fleet, bystander, neighbour) = Fleet::of_two().await;
    let writer = fleet
        .instance_with(|builder| builder.prefix(format!("{}:x", fleet.prefix)))
        .await;
    assert_apart(&writer, &bystander, &neighbour).await;
}

#[tokio::test]
async fn another_database_number_is_untouched() {
    let server = Server::start();
    let apps = [1, 2, 2].map(|number| {
        let builder = cache_runtime::Cache::builder().redis(format!("{}/{number}", server.url()));
        App::new(
            builder
                .timeout(MINUTE)
                .max_staleness(MINUTE)
                .build()
                .unwrap(),
        )
    });
    for app in &apps {
        app.until_ready().await;
    }
    assert_apart(&apps[0], &apps[1], &apps[2]).await;
}

#[tokio::test]
async fn a_lost_message_leaves_an_instance_stale_for_max_staleness_at_most() {
    for fault in [
        cache_tests::Relay::cut,
        cache_tests::Relay::swallow,
        cache_tests::Relay::stall,
    ] {
        let fleet = Fleet::new();
        let ((b, relay), a) = (fleet.watchful().await, fleet.instance().await);
        user(&b, 1).await.unwrap();
        user_in_memory(&b, 1).await.unwrap();

        fault(&relay, Links::Subscribers);
        rename(&a, 1).await;
        // Blocking, so that nothing on this runtime can have noticed.
        std::thread::sleep(SECOND);
        assert_eq!(
            [user(&b, 1).await, user_in_memory(&b, 1).await],
            [row(2); 2]
        );

        relay.heal();
        eventually(
            "memory is trusted for longer than max_staleness again",
            async || {
                user_in_memory(&b, 2).await.unwrap();
                tokio::time::sleep(1_100 * MILLISECOND).await;
                !fleet.db.is_asked_by(user_in_memory(&b, 2)).await
            },
        )
        .await;
    }
}

#[tokio::test]
async fn a_new_subscription_starts_with_empty_memory_and_hears_again() {
    let fleet = Fleet::new();
    let ((b, relay), a) = (fleet.relayed().await, fleet.instance().await);
    user_in_memory(&b, 1).await.unwrap();
    relay.cut(Links::Subscribers);
    rename(&a, 1).await;
    relay.heal();
    eventually("it subscribes again", async || {
        user_in_memory(&b, 1).await == row(2)
    })
    .await;

    rename(&a, 1).await;
    b.hear_from(&a).await;
    assert_eq!(user_in_memory(&b, 1).await, row(3));
}

#[tokio::test]
async fn an_instance_that_hears_nothing_does_not_join_a_load_older_than_max_staleness() {
    let fleet = Fleet::new();
    let ((b, relay), a) = (fleet.watchful().await, fleet.instance().await);
    let slow = b.park(first_user).await;
    relay.swallow(Links::Subscribers);
    rename(&a, 1).await;
    tokio::time::sleep(SECOND).await;
    assert_eq!(soon(user(&b, 1)).await, row(2));
    slow.finish().await.unwrap();
    assert_eq!(user(&b, 1).await, row(2));
}

#[tokio::test]
async fn every_key_in_redis_expires_and_no_stamp_before_its_value() {
    let (fleet, a, _) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    a.flush().await;
    let stamps = [fleet.keys("at"), fleet.keys("below")].concat();
    assert!(!stamps.is_empty());
    for stamp in stamps {
        assert!(
            fleet.time_left(&stamp) >= fleet.time_left(&fleet.value_key()),
            "{stamp}"
        );
    }

    a.park(|app| async move { user(&app, 2).await })
        .await
        .fail()
        .await
        .unwrap_err();
    rename(&a, 3).await;
    let _loading = a.park(|app| async move { user(&app, 4).await }).await;
    for key in fleet.redis.keys(&format!("{}*", fleet.prefix)) {
        assert_ne!(fleet.command::<i64>("PTTL", &key, None::<u8>), -1, "{key}");
    }
}

#[tokio::test]
async fn an_evicted_stamp_costs_a_miss_and_revives_nothing() {
    let (fleet, a, b) = Fleet::of_two().await;
    user_in_redis(&a, 1).await.unwrap();
    a.flush().await;
    assert_eq!(user_in_redis(&b, 1).await, row(1));
    rename(&a, 1).await;
    for stamp in [fleet.keys("at"), fleet.keys("below")].concat() {
        fleet.command::<()>("DEL", &stamp, None::<u8>);
    }
    // Another function at the same path creates the stamps anew.
    user(&b, 1).await.unwrap();
    assert_eq!(user_in_redis(&b, 1).await, row(2));
    let stats = b.stats("user");
    assert_eq!((stats.redis_hits, stats.loads), (1, 2));
}

#[tokio::test]
async fn concurrent_reads_of_different_keys_share_round_trips() {
    let (fleet, a, b) = Fleet::of_two().await;
    users(&a, &first_ids(100)).await.unwrap();
    a.flush().await;
    let before = b.round_trips();
    futures_util::future::try_join_all((0..100).map(|id| user(&b, id)))
        .await
        .unwrap();
    assert_eq!((fleet.db.loads(), b.stats("user").redis_hits), (1, 100));
    assert!(
        b.round_trips() - before <= 10,
        "{}",
        b.round_trips() - before
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_of_a_crowd_that_keeps_reading_gets_its_own_answers() {
    const CALLERS: u64 = 200;
    const CALLS_EACH: u64 = 20;
    let (fleet, a, b) = Fleet::of_two().await;
    for id in 0..CALLERS {
        (0..id).for_each(|_| _ = fleet.db.write(id));
        user_in_redis(&a, id).await.unwrap();
    }
    a.flush().await;
    let keep_reading = |first| {
        let app = b.clone();
        tokio::spawn(async move {
            for id in (first..first + CALLS_EACH).map(|id| id % CALLERS) {
                assert_eq!(user_in_redis(&app, id).await, row(id + 1));
            }
        })
    };
    let crowd = futures_util::future::try_join_all((0..CALLERS).map(keep_reading));
    soon(crowd).await.unwrap();
    let stats = b.stats("user");
    assert_eq!((stats.redis_hits, stats.loads), (CALLERS * CALLS_EACH, 0));
}

#[cached(ns = "greeting", ttl = "1h", tier = "redis", cache = &app.cache, skip(app))]
async fn greeting(app: &App, id: u64) -> Row {
    user_in_redis(app, id).await
}

#[tokio::test]
async fn the_redis_tier_asks_for_nothing_twice() {
    let (fleet, a, b) = Fleet::of_two().await;
    let trips = async |app: &App, call: &mut (dyn Future<Output = Row> + Unpin)| {
        let before = app.round_trips();
        assert_eq!(call.await, row(1));
        app.flush().await;
        app.round_trips() - before
    };
    let miss = trips(&a, &mut Box::pin(user_in_redis(&a, 1))).await;
    assert_eq!(miss, 3, "a read, a claim and a write-back");
    assert_eq!(trips(&b, &mut Box::pin(user_in_redis(&b, 1))).await, 1);

    greeting(&a, 1).await.unwrap();
    a.flush().await;
    let nested = trips(&b, &mut Box::pin(greeting(&b, 1))).await;
    assert_eq!(nested, 2, "the entry, and its inherited stamps");
    assert_eq!((fleet.db.loads(), b.stats("greeting").redis_hits), (1, 1));
    rename(&a, 1).await;
    assert_eq!(greeting(&b, 1).await, row(2));
}

#[tokio::test]
async fn a_load_is_stored_and_flushed_although_the_message_of_an_earlier_write_came_late() {
    let fleet = Fleet::new();
    let (writer, (app, relay)) = (fleet.instance().await, fleet.relayed().await);
    relay.stall(Links::Subscribers);
    rename(&writer, 1).await;
    let loader = app.park(first_user).await;
    relay.heal();
    app.hear_from(&writer).await;
    relay.delay(Links::All, 20 * MILLISECOND);
    assert_eq!(loader.finish().await, row(2));
    app.flush().await;
    assert_eq!(user(&writer, 1).await, row(2));
    assert_eq!(
        (
            writer.stats("user").redis_hits,
            writer.stats("user").shared_loads
        ),
        (1, 0)
    );
}
