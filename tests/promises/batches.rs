//! Each id of a batch is an entry of its own.

use std::collections::{BTreeMap, HashMap};

use crate::support::*;

#[allow(clippy::unnecessary_wraps)]
fn rows<const N: usize>(rows: [(u64, u64); N]) -> Rows {
    Ok(rows.into())
}

#[tokio::test]
async fn the_body_gets_only_the_missing_ids_and_entries_are_shared_with_the_single_form() {
    let app = Fleet::new().instance().await;
    user(&app, 2).await.unwrap();
    assert_eq!(
        users(&app, &[1, 2, 3]).await,
        rows([(1, 1), (2, 1), (3, 1)])
    );
    assert_eq!(user(&app, 1).await, row(1));

    rename(&app, 3).await;
    assert_eq!(
        users(&app, &[1, 2, 3]).await,
        rows([(1, 1), (2, 1), (3, 2)])
    );
    rename(&app, 3).await;
    assert_eq!(user(&app, 3).await, row(3));
    assert_eq!(app.db.queries(), [vec![2], vec![1, 3], vec![3], vec![3]]);
}

#[tokio::test]
async fn ids_are_deduplicated_and_an_empty_batch_runs_no_body() {
    let app = Fleet::new().instance().await;
    assert_eq!(users(&app, &[]).await, rows([]));
    assert_eq!(
        soon(users(&app, &[1, 2, 1, 1])).await,
        rows([(1, 1), (2, 1)])
    );
    assert_eq!(app.db.queries(), [[1, 2]]);
}

#[tokio::test]
async fn ids_that_the_body_leaves_out_are_cached_as_absent() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.db.delete(2);
    for app in [&a, &a, &b] {
        assert_eq!(users(app, &[1, 2]).await, rows([(1, 1)]));
        assert_eq!(user(app, 2).await, Ok(None));
        app.flush().await;
    }
    assert_eq!(fleet.db.loads(), 1);
}

#[cached(ns = "stock", batch = skus, ttl = "1h", cache = &app.cache, skip(app))]
async fn stock(app: &App, shop: u64, skus: Vec<String>) -> BTreeMap<String, u64> {
    app.db.read_many(&vec![shop; skus.len()]).await.unwrap();
    skus.into_iter()
        .chain(["unasked".to_owned()])
        .map(|sku| (sku, shop))
        .collect()
}

#[tokio::test]
async fn ids_that_nobody_asked_for_are_ignored_and_other_arguments_count() {
    let app = Fleet::new().instance().await;
    for (shop, sku) in [(1, "{a}"), (2, "{a}"), (1, "unasked")] {
        for _ in 0..2 {
            assert_eq!(
                stock(&app, shop, vec![sku.into()]).await,
                [(sku.into(), shop)].into()
            );
        }
    }
    assert_eq!(app.db.loads(), 3);
    app.cache.invalidate("stock", (2, "{a}")).await.unwrap();
    assert!(!app.db.is_asked_by(stock(&app, 1, vec!["{a}".into()])).await);
    assert!(app.db.is_asked_by(stock(&app, 2, vec!["{a}".into()])).await);
}

#[tokio::test]
async fn an_error_fails_the_batch_and_stores_nothing() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    let failing = a
        .park(|app| async move { users(&app, &[1, 2]).await })
        .await;
    assert_eq!(failing.fail().await, Err(Failure::Unavailable));
    assert_eq!(soon(users(&b, &[1, 2])).await, rows([(1, 1), (2, 1)]));
    assert_eq!(fleet.db.queries(), [[1], [2], [2]]);
}

#[tokio::test]
async fn a_half_cached_batch_makes_one_load_and_as_many_round_trips_whatever_its_size() {
    let mut round_trips = Vec::new();
    for size in [100, 1_000] {
        let (fleet, a, b) = Fleet::of_two().await;
        let ids: Vec<u64> = (0..size).collect();
        let (even, odd): (Vec<u64>, Vec<u64>) = ids.iter().partition(|id| *id % 2 == 0);
        users(&a, &even).await.unwrap();
        a.flush().await;

        let before = b.round_trips();
        assert_eq!(
            users(&b, &ids).await,
            Ok(ids.iter().map(|&id| (id, 1)).collect())
        );
        b.flush().await;
        assert_eq!(fleet.db.queries(), [even, odd]);
        assert_eq!(b.stats("user").redis_hits, size / 2);
        assert_eq!(fleet.keys("value").len(), ids.len());
        round_trips.push(b.round_trips() - before);
    }
    println!("round trips for 100 and 1,000 ids: {round_trips:?}");
    assert_eq!(round_trips[0], round_trips[1]);
}

#[tokio::test]
async fn a_batch_waits_for_ids_that_are_being_loaded_before_it_claims_the_rest() {
    for across_instances in [false, true] {
        let (fleet, a, b) = Fleet::of_two().await;
        let other = if across_instances { &b } else { &a };
        let single = a.park(first_user).await;
        let batch = other
            .start(|app| async move { users(&app, &[1, 2, 3]).await })
            .await;
        tokio::time::sleep(100 * MILLISECOND).await;
        assert_eq!(
            soon(user(other, 2)).await,
            row(1),
            "the waiting batch holds no claim"
        );

        single.finish().await.unwrap();
        assert_eq!(batch.await.unwrap(), rows([(1, 1), (2, 1), (3, 1)]));
        assert_eq!(fleet.db.queries(), [[1], [2], [3]]);
    }
}

#[tokio::test]
async fn single_calls_and_other_batches_share_the_load_of_a_batch() {
    let (fleet, a, b) = Fleet::of_two().await;
    let first = a
        .park(|app| async move { users(&app, &[1, 2, 3]).await })
        .await;
    let mut waiters = Vec::new();
    for app in [&a, &b] {
        let single = app.start(first_user).await;
        waiters.push((
            single,
            app.start(|app| async move { users(&app, &[2, 3]).await })
                .await,
        ));
    }
    tokio::time::sleep(100 * MILLISECOND).await;
    first.finish().await.unwrap();
    for (single, batch) in waiters {
        assert_eq!(single.await.unwrap(), row(1));
        assert_eq!(batch.await.unwrap(), rows([(2, 1), (3, 1)]));
    }
    assert_eq!(fleet.db.loads(), 1);
}

#[tokio::test]
async fn a_dropped_batch_hands_its_ids_over() {
    let (_fleet, a, b) = Fleet::of_two().await;
    let first = a
        .park(|app| async move { users(&app, &[1, 2]).await })
        .await;
    let here = a.start(first_user).await;
    let there = b
        .start(|app| async move { users(&app, &[2, 3]).await })
        .await;
    first.cancel().await;
    assert_eq!(here.await.unwrap(), row(1));
    assert_eq!(there.await.unwrap(), rows([(2, 1), (3, 1)]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn crossing_batches_never_deadlock() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.db.set_latency(2 * MILLISECOND);
    for round in 0..100 {
        let forwards: Vec<u64> = (round * 20..round * 20 + 20).collect();
        let backwards: Vec<u64> = forwards.iter().rev().copied().collect();
        let calls = [
            (&a, &forwards[..]),
            (&b, &backwards[..]),
            (&a, &backwards[..15]),
            (&b, &forwards[..15]),
        ];
        let tasks = calls.map(|(app, ids)| {
            let (app, ids) = (app.clone(), ids.to_vec());
            tokio::spawn(
                async move { assert_eq!(users(&app, &ids).await.unwrap().len(), ids.len()) },
            )
        });
        soon(futures_util::future::try_join_all(tasks))
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_write_during_a_batch_drops_that_id_alone() {
    let fleet = Fleet::new();
    let ((reader, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    let slow = reader
        .park(|app| async move { users(&app, &[1, 2, 3]).await })
        .await;
    rename(&writer, 2).await;
    rename(&reader, 3).await;
    slow.finish().await.unwrap();
    reader.flush().await;

    assert_eq!(user(&reader, 3).await, row(2));
    assert_eq!(
        users(&writer, &[1, 2, 3]).await,
        rows([(1, 1), (2, 2), (3, 2)])
    );
    assert_eq!(fleet.db.queries(), [vec![1, 2, 3], vec![3], vec![2]]);
    relay.heal();
    reader.hear_from(&writer).await;
    assert_eq!(users(&reader, &[1, 2]).await, rows([(1, 1), (2, 2)]));
}

#[cached(ns = "tiny", batch = ids, capacity = 10, ttl = "1h", cache = &app.cache, skip(app))]
async fn with_tiny_memory(app: &App, ids: &[u64]) -> Result<HashMap<u64, u64>, Failure> {
    app.db.read_many(ids).await
}

#[tokio::test]
async fn no_id_is_dropped_from_a_batch_larger_than_memory() {
    for app in [Fleet::new().instance().await, App::without_redis()] {
        let ids: Vec<u64> = (0..3_000).collect();
        for _ in 0..2 {
            assert_eq!(with_tiny_memory(&app, &ids).await.unwrap().len(), ids.len());
        }
    }
}
