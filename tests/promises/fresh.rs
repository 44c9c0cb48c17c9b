//! No call that starts after a write gets what was loaded before it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::support::*;

const RACES: u64 = 1_000;

#[tokio::test]
async fn a_slow_read_never_outlives_a_write_on_one_instance() {
    for app in [Fleet::new().instance().await, App::without_redis()] {
        for id in 0..RACES {
            let slow = app.park(|app| async move { user(&app, id).await }).await;
            rename(&app, id).await;
            assert_eq!(slow.finish().await, row(1));
            assert_eq!(user(&app, id).await, row(2));
            assert_eq!(user(&app, id).await, row(2));
        }
        let stats = app.stats("user");
        assert_eq!((stats.loads, stats.memory_hits), (2 * RACES, RACES));
    }
}

#[tokio::test]
async fn a_slow_read_never_outlives_a_write_on_another_instance() {
    let (_fleet, reader, writer) = Fleet::of_two().await;
    for id in 0..RACES {
        let slow = reader.park(|app| async move { user(&app, id).await }).await;
        rename(&writer, id).await;
        assert_eq!(slow.finish().await, row(1));
        reader.flush().await;
        assert_eq!(user(&writer, id).await, row(2));
    }
    writer.flush().await;
    reader.hear_from(&writer).await;
    for id in 0..RACES {
        assert_eq!(user(&reader, id).await, row(2));
    }
    assert_eq!(reader.stats("user").redis_hits, RACES);
}

#[tokio::test]
async fn a_reader_that_has_not_heard_of_the_write_cannot_put_its_value_back() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    let slow = deaf.park(first_user).await;
    rename(&writer, 1).await;
    assert_eq!(soon(user(&writer, 1)).await, row(2));
    writer.flush().await;
    slow.finish().await.unwrap();
    deaf.flush().await;
    assert_eq!(user(&fleet.instance().await, 1).await, row(2));
}

#[tokio::test]
async fn a_slow_absence_does_not_outlive_the_insert() {
    let (fleet, reader, writer) = Fleet::of_two().await;
    fleet.db.delete(1);
    let slow = reader.park(first_user).await;
    rename(&writer, 1).await;
    assert_eq!(slow.finish().await, Ok(None));
    reader.flush().await;
    reader.hear_from(&writer).await;
    assert_eq!(user(&writer, 1).await, row(1));
    assert_eq!(user(&reader, 1).await, row(1));
}

#[tokio::test]
async fn a_call_after_a_write_neither_joins_nor_waits_for_the_older_load() {
    let app = Fleet::new().instance().await;
    let slow = app.park(first_user).await;
    rename(&app, 1).await;
    assert_eq!(soon(user(&app, 1)).await, row(2));
    slow.finish().await.unwrap();
    assert_eq!(user(&app, 1).await, row(2));
    assert_eq!(app.db.loads(), 2, "the older load replaced the newer value");
}

#[tokio::test]
async fn the_redis_tier_is_fresh_at_once_on_an_instance_that_hears_nothing() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    for version in 1..=50 {
        assert_eq!(user_in_redis(&deaf, 1).await, row(version));
        assert_eq!(user_in_redis(&deaf, 1).await, row(version));
        rename(&writer, 1).await;
    }
    assert_eq!(fleet.db.loads(), 50);
    assert_eq!(deaf.stats("user").memory_hits, 0);
}

#[tokio::test]
async fn the_redis_tier_does_not_join_a_load_from_before_a_write_that_it_has_not_heard_of() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    let slow = deaf
        .park(|app| async move { user_in_redis(&app, 1).await })
        .await;
    rename(&writer, 1).await;
    assert_eq!(soon(user_in_redis(&deaf, 1)).await, row(2));
    assert_eq!(slow.finish().await, row(1));
    assert_eq!(user_in_redis(&deaf, 1).await, row(2));
}

#[tokio::test]
async fn a_redis_reply_that_was_on_its_way_during_a_write_is_not_kept() {
    let fleet = Fleet::new();
    let ((app, relay), other) = (fleet.relayed().await, fleet.instance().await);
    relay.delay(Links::Commands, 10 * MILLISECOND);
    for id in 0..20 {
        user(&other, id).await.unwrap();
        other.flush().await;
        let early = app.start(|app| async move { user(&app, id).await }).await;
        let write = app.start(|app| async move { rename(&app, id).await }).await;
        let during = app.start(|app| async move { user(&app, id).await }).await;
        write.await.unwrap();
        assert_eq!(user(&app, id).await, row(2));
        early.await.unwrap().unwrap();
        during.await.unwrap().unwrap();
        assert_eq!(user(&app, id).await, row(2));
    }
}

#[tokio::test]
async fn a_third_load_waits_for_a_place_and_is_shared() {
    let app = Fleet::new().instance().await;
    let first = app.park(first_user).await;
    rename(&app, 1).await;
    let second = app.park(first_user).await;
    rename(&app, 1).await;
    let some = app.start_many(10, first_user).await;
    tokio::time::sleep(100 * MILLISECOND).await;
    assert_eq!(app.db.loads(), 2);
    rename(&app, 1).await;
    let more = app.start_many(10, first_user).await;

    first.finish().await.unwrap();
    assert_eq!(some.results().await, [row(4); 10]);
    assert_eq!(more.results().await, [row(4); 10]);
    second.finish().await.unwrap();
    assert_eq!((app.db.loads(), app.db.most_loads_at_once()), (3, 2));
}

/// Writes 1,000 times at 500 a second, starting a read after each, against a load of 200 ms.
async fn storm<F>(writer: &App, reader: &App, read: impl Fn(App) -> F)
where
    F: Future<Output = Row> + Send + 'static,
{
    reader.db.set_latency(200 * MILLISECOND);
    let mut pace = tokio::time::interval(2 * MILLISECOND);
    let mut reads = Vec::new();
    for _ in 0..1_000 {
        pace.tick().await;
        reads.push((rename(writer, 1).await, tokio::spawn(read(reader.clone()))));
    }
    for (written, read) in reads {
        let seen = soon(read).await.unwrap().unwrap().unwrap();
        assert!(seen >= written, "read {seen} after {written} was written");
    }
    assert_eq!(reader.db.most_loads_at_once(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_storm_of_writes_means_two_loads_at_a_time_and_no_stale_value() {
    let app = Fleet::new().instance().await;
    storm(&app, &app, first_user).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn so_does_a_storm_from_another_instance_against_the_redis_tier() {
    let (_fleet, writer, reader) = Fleet::of_two().await;
    storm(&writer, &reader, |app| async move {
        user_in_redis(&app, 1).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn so_does_a_storm_against_batches() {
    let app = Fleet::new().instance().await;
    storm(&app, &app, |app| async move {
        Ok(users(&app, &[1]).await?.remove(&1))
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn readers_on_other_threads_never_fall_behind_a_finished_write() {
    let app = Fleet::new().instance().await;
    let written = Arc::new(AtomicU64::new(1));
    let read = |tier: usize| {
        let (app, written) = (app.clone(), written.clone());
        tokio::spawn(async move {
            while let at_least @ ..300 = written.load(SeqCst) {
                let seen = match tier {
                    0 => user(&app, 1).await,
                    1 => user_in_redis(&app, 1).await,
                    2 => user_in_memory(&app, 1).await,
                    _ => users(&app, &[1, 2]).await.map(|mut rows| rows.remove(&1)),
                };
                assert!(
                    seen.unwrap().unwrap() >= at_least,
                    "{seen:?} after {at_least} ({tier})"
                );
                tokio::task::yield_now().await;
            }
        })
    };
    let readers: Vec<_> = (0..8).map(|reader| read(reader % 4)).collect();
    while written.load(SeqCst) < 300 {
        written.store(rename(&app, 1).await, SeqCst);
    }
    soon(futures_util::future::try_join_all(readers))
        .await
        .unwrap();
    assert!(app.stats("user").memory_hits > 0);
}

#[tokio::test]
async fn a_call_after_a_write_does_not_get_the_error_of_an_older_load() {
    let app = Fleet::new().instance().await;
    let first = app.park(first_user).await;
    rename(&app, 1).await;
    let second = app.park(first_user).await;
    let waiter = app.start(first_user).await;
    first.fail().await.unwrap_err();
    second.finish().await.unwrap();
    assert_eq!(waiter.await.unwrap(), row(2));
}
