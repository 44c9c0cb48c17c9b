//! `stats()` counts each call once.

use cache_runtime::{Cache, NamespaceStats, bypass};

use crate::support::*;

/// Memory hits, Redis hits, stale hits, shared loads, misses and bypassed calls.
fn outcomes(stats: &NamespaceStats) -> [u64; 6] {
    [
        stats.memory_hits,
        stats.redis_hits,
        stats.stale_hits,
        stats.shared_loads,
        stats.misses,
        stats.bypassed,
    ]
}

#[tokio::test]
async fn three_calls_are_one_miss_and_two_hits() {
    let app = Fleet::new().instance().await;
    for _ in 0..3 {
        user(&app, 1).await.unwrap();
    }
    let stats = app.stats("user");
    assert_eq!(outcomes(&stats), [2, 0, 0, 0, 1, 0]);
    assert_eq!((stats.loads, stats.entries), (1, 1));
}

#[tokio::test]
async fn each_call_and_each_id_of_a_batch_has_one_outcome() {
    let (_fleet, a, b) = Fleet::of_two().await;
    user(&b, 1).await.unwrap();
    b.flush().await;
    user(&a, 2).await.unwrap();
    let loader = a.park(|app| async move { user(&app, 3).await }).await;
    let batch = a
        .start(|app| async move { users(&app, &[1, 2, 3, 4, 5]).await })
        .await;
    loader.finish().await.unwrap();
    batch.await.unwrap().unwrap();
    bypass(users(&a, &[1, 2])).await.unwrap();
    a.db.set_failure(Some(Failure::Unavailable));
    user(&a, 6).await.unwrap_err();

    let stats = a.stats("user");
    assert_eq!(outcomes(&stats), [1, 1, 0, 1, 5, 2]);
    assert_eq!((stats.loads, stats.load_errors), (4, 1));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_call_is_lost_or_counted_twice_under_contention() {
    let app = Fleet::new().instance().await;
    let tasks = (0..8).map(|_| {
        let app = app.clone();
        tokio::spawn(async move {
            for call in 0..500 {
                user(&app, call % 3).await.unwrap();
                if call % 50 == 0 {
                    rename(&app, call % 3).await;
                }
            }
        })
    });
    futures_util::future::try_join_all(tasks).await.unwrap();
    let stats = app.stats("user");
    assert_eq!(outcomes(&stats).iter().sum::<u64>(), 4_000);
    assert_eq!(
        (stats.loads, stats.invalidations_sent),
        (app.db.loads() as u64, 80)
    );
}

#[tokio::test]
async fn load_time_is_measured() {
    let app = App::without_redis();
    app.db.set_latency(50 * MILLISECOND);
    let ((), elapsed) = timed(async { drop(users(&app, &[1, 2]).await) }).await;
    let time = app.stats("user").load_time;
    assert!(
        (0.04..elapsed.as_secs_f64() + 0.01).contains(&time.sum_seconds),
        "{time:?}"
    );
    assert_eq!(
        (time.buckets[0].count, time.buckets.last().unwrap().count),
        (0, 1)
    );
}

#[tokio::test]
async fn invalidations_are_counted_where_they_are_sent_and_where_they_arrive() {
    let (_fleet, a, b) = Fleet::of_two().await;
    user(&b, 1).await.unwrap();
    rename(&a, 1).await;
    rename(&a, 2).await;
    b.hear_from(&a).await;
    a.hear_from(&b).await;
    let counts = |stats: NamespaceStats| {
        [
            stats.invalidations_sent,
            stats.invalidations_received,
            stats.invalidations_pending,
        ]
    };
    assert_eq!(
        [counts(a.stats("user")), counts(b.stats("user"))],
        [[2, 0, 0], [0, 2, 0]]
    );
}

#[tokio::test]
async fn a_snapshot_serializes_and_holds_no_key() {
    let app = Fleet::new().instance().await;
    user(&app, 987_654_321_012).await.unwrap();
    rename(&app, 987_654_321_012).await;
    let json = serde_json::to_value(app.cache.stats()).unwrap();
    assert_eq!(json["namespaces"]["user"]["misses"], 1);
    assert!(!json.to_string().contains("987654321012"), "{json}");
}

#[tokio::test]
async fn a_disabled_cache_runs_every_body() {
    let app = App::new(Cache::disabled());
    assert_eq!([user(&app, 1).await, user(&app, 1).await], [row(1); 2]);
    assert_eq!(rename(&app, 1).await, 2);
    assert_eq!(users(&app, &[1]).await, Ok([(1, 2)].into()));
    assert_eq!(app.db.loads(), 3);
    app.cache.ready().await.unwrap();
}
