//! The memory tier is bounded, and keeps what is used.

use std::sync::Arc;

use crate::support::*;

#[cached(ns = "few", capacity = 100, ttl = "1h", cache = &app.cache, skip(app))]
async fn few(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[tokio::test]
async fn capacity_bounds_the_entries_and_a_scan_does_not_evict_what_is_used() {
    let app = App::without_redis();
    let hot = async || {
        for id in 0..50 {
            few(&app, id).await.unwrap();
        }
    };
    for _ in 0..5 {
        hot().await;
    }
    for id in 1_000..3_000 {
        few(&app, id).await.unwrap();
        assert!(app.stats("few").entries <= 100);
    }
    assert!(app.stats("few").evictions >= 1_950);
    let before = app.db.loads();
    hot().await;
    assert!(
        app.db.loads() - before <= 5,
        "{} were evicted",
        app.db.loads() - before
    );
}

/// An instance whose memory for `few` is full, and the ids that only Redis has.
async fn full_beside_redis(fleet: &Fleet) -> (App, std::ops::Range<u64>) {
    let (filler, app) = (fleet.instance().await, fleet.instance().await);
    for id in 0..600 {
        few(&filler, id).await.unwrap();
    }
    filler.flush().await;
    for id in 0..100 {
        few(&app, id).await.unwrap();
    }
    assert_eq!(app.stats("few").entries, 100);
    (app, 100..600)
}

#[tokio::test]
async fn a_full_memory_copies_little_of_a_scan_of_redis() {
    let fleet = Fleet::new();
    let (app, ids) = full_beside_redis(&fleet).await;
    for id in ids {
        assert_eq!(few(&app, id).await, row(1));
    }
    let stats = app.stats("few");
    assert_eq!((stats.redis_hits, fleet.db.loads()), (600, 600));
    assert!(stats.evictions < 100, "{stats:?}");
}

#[tokio::test]
async fn a_full_memory_copies_what_is_asked_for_again() {
    let fleet = Fleet::new();
    let (app, ids) = full_beside_redis(&fleet).await;
    for id in ids.take(50) {
        few(&app, id).await.unwrap();
        few(&app, id).await.unwrap();
        let before = app.stats("few").memory_hits;
        assert_eq!(few(&app, id).await, row(1));
        assert_eq!(app.stats("few").memory_hits, before + 1);
    }
}

#[tokio::test]
async fn a_full_memory_still_shares_loads_keeps_them_and_obeys_writes() {
    let fleet = Fleet::new();
    let (app, ids) = full_beside_redis(&fleet).await;
    for id in ids.take(10) {
        fleet.db.write(id);
        app.cache.invalidate("few", id).await.unwrap();
        let call = |app| async move { few(&app, id).await };
        let (loads, trips) = (fleet.db.loads(), app.round_trips());
        let loader = app.park(call).await;
        assert_eq!(app.round_trips(), trips + 2, "a read and a claim");
        let waiters = app.start_many(5, call).await;
        assert_eq!(loader.finish().await, row(2));
        assert_eq!(waiters.results().await, [row(2); 5]);
        let before = app.stats("few").memory_hits;
        assert_eq!(few(&app, id).await, row(2));
        assert_eq!(app.stats("few").memory_hits, before + 1);
        assert_eq!(fleet.db.loads(), loads + 1);
        app.flush().await;
    }
}

#[cached(ns = "heavy", max_bytes = 100_000, ttl = "1h", cache = &app.cache, skip(app))]
async fn heavy(app: &App, length: usize) -> String {
    "x".repeat(length)
}

#[tokio::test]
async fn max_bytes_bounds_the_encoded_size() {
    for app in [Fleet::new().instance().await, App::without_redis()] {
        for length in (10_000..10_050).chain([200_000]) {
            assert_eq!(heavy(&app, length).await.len(), length);
            let stats = app.stats("heavy");
            assert!(
                stats.entries < 10 && (10_000..=100_000).contains(&stats.bytes),
                "{stats:?}"
            );
        }
    }
}

/// Has no serde and no `PartialEq`.
#[derive(Clone)]
struct Compiled(Arc<()>);

#[cached(ns = "compiled", tier = "local", ttl = "1h", cache = &app.cache, skip(app))]
async fn compiled(app: &App) -> Compiled {
    Compiled(Arc::default())
}

#[tokio::test]
async fn the_local_tier_takes_any_value_and_leaves_redis_alone() {
    let (fleet, app, _) = Fleet::of_two().await;
    let before = app.round_trips();
    assert!(Arc::ptr_eq(
        &compiled(&app).await.0,
        &compiled(&app).await.0
    ));
    assert_eq!(app.round_trips(), before);
    app.flush().await;
    assert_eq!(fleet.keys("value"), [""; 0]);
}

#[tokio::test]
async fn dropping_the_cache_frees_its_values() {
    let app = Fleet::new().instance().await;
    let value = Arc::downgrade(&compiled(&app).await.0);
    assert_eq!(value.strong_count(), 1);
    drop(app);
    eventually("the value is freed", async || value.strong_count() == 0).await;
}

/// What a thread remembers of a cache is then the last of it, and is freed among the destructors
/// of thread-locals, where a panic aborts the process.
#[test]
fn a_thread_may_end_after_its_cache_is_gone() {
    let work = |entries| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let app = App::without_redis();
        runtime.block_on(async {
            for id in 0..entries {
                few(&app, id).await.unwrap();
            }
        });
        drop(app);
        // Time for the cache's own tasks to let go.
        std::thread::sleep(SECOND);
    };
    // It matters how far the map has got with a resize, hence the many sizes.
    let sizes = (100..700).step_by(5);
    let threads: Vec<_> = sizes
        .map(|entries| std::thread::spawn(move || work(entries)))
        .collect();
    for thread in threads {
        thread.join().unwrap();
    }
}
