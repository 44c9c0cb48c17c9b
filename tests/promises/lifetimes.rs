//! How long entries live, and which are kept at all.

use std::time::Duration;

use cache_runtime::testing;

use crate::support::*;

/// Asserts that a key has `expected` left, give or take the time that a busy machine loses.
#[track_caller]
fn assert_about(left: Duration, expected: Duration) {
    assert!(
        left <= expected && left + 20 * SECOND > expected,
        "{left:?}, not {expected:?}"
    );
}

/// How long Redis is told to keep what `call` loads.
async fn lifetime_of(call: impl AsyncFnOnce(&App) -> Row) -> Option<Duration> {
    let fleet = Fleet::new();
    let app = fleet.instance().await;
    fleet.db.delete(0);
    call(&app).await.unwrap();
    app.flush().await;
    fleet.keys("value").pop().map(|key| fleet.time_left(&key))
}

#[cached(ns = "brief", ttl = "500ms", cache = &app.cache, skip(app))]
async fn brief(app: &App) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn nothing_outlives_its_ttl_in_any_tier() {
    let (fleet, a, b) = Fleet::of_two().await;
    brief(&a).await.unwrap();
    a.flush().await;
    brief(&b).await.unwrap();
    b.flush().await;
    fleet.db.write(1);
    tokio::time::sleep(520 * MILLISECOND).await;
    assert_eq!([brief(&b).await, brief(&a).await], [row(2); 2]);
}

#[tokio::test]
async fn a_memory_copy_lives_half_of_what_the_entry_really_has_left() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    a.flush().await;
    // As if fifty minutes of the hour had passed in Redis.
    fleet.command::<()>("EXPIRE", &fleet.value_key(), 600);

    let clock = testing::isolate_with(b.cache.clone());
    for (advance, hits) in [(0, (0, 1)), (4, (1, 1)), (1, (1, 2))] {
        clock.advance(advance * 61 * SECOND);
        user(&b, 1).await.unwrap();
        assert_eq!(
            (b.stats("user").memory_hits, b.stats("user").redis_hits),
            hits
        );
    }
}

#[tokio::test]
async fn without_redis_an_entry_lives_its_whole_lifetime_and_the_redis_tier_nothing() {
    let clock = testing::isolate();
    let app = App::new(clock.cache().clone());
    for (advance, loads) in [(0, true), (53, false), (8, true)] {
        clock.advance(advance * MINUTE);
        assert_eq!(app.db.is_asked_by(user(&app, 1)).await, loads);
        assert!(app.db.is_asked_by(user_in_redis(&app, 1)).await);
    }
}

#[cached(ns = "plain", cache = &app.cache, skip(app))]
async fn with_defaults(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[tokio::test]
async fn by_default_a_value_lives_a_minute_and_an_absence_ten_seconds() {
    let clock = testing::isolate();
    let app = App::new(clock.cache().clone());
    app.db.delete(0);
    for (advance, value, absence) in [
        (0, true, true),
        (5, false, false),
        (6, false, true),
        (35, false, true),
        (15, true, true),
    ] {
        clock.advance(advance * SECOND);
        assert_eq!(app.db.is_asked_by(with_defaults(&app, 1)).await, value);
        assert_eq!(app.db.is_asked_by(with_defaults(&app, 0)).await, absence);
    }
}

#[cached(ns = "jittered", batch = ids, ttl = "1h", jitter = "10m", negative_ttl = "2m", cache = &app.cache, skip(app))]
async fn jittered(app: &App, ids: &[u64]) -> Rows {
    app.db.read_many(ids).await
}

#[tokio::test]
async fn jitter_is_subtracted_for_each_entry_of_a_batch() {
    let (fleet, app, _) = Fleet::of_two().await;
    jittered(&app, &first_ids(100)).await.unwrap();
    app.flush().await;
    let mut left: Vec<_> = fleet
        .keys("value")
        .iter()
        .map(|key| fleet.time_left(key))
        .collect();
    left.sort();
    assert!((49 * MINUTE..53 * MINUTE).contains(&left[0]), "{left:?}");
    assert!((57 * MINUTE..=HOUR).contains(&left[99]), "{left:?}");
}

#[tokio::test]
async fn a_large_jitter_does_not_eat_a_short_negative_ttl() {
    let (fleet, app, _) = Fleet::of_two().await;
    (0..30).for_each(|id| fleet.db.delete(id));
    jittered(&app, &first_ids(30)).await.unwrap();
    app.flush().await;
    let left: Vec<_> = fleet
        .keys("value")
        .iter()
        .map(|key| fleet.time_left(key))
        .collect();
    assert_eq!(left.len(), 30);
    assert!(
        left.iter()
            .all(|left| (80 * SECOND..=2 * MINUTE).contains(left)),
        "{left:?}"
    );
}

#[cached(ns = "absence", ttl = "1h", negative_ttl = "0s", cache = &app.cache, skip(app))]
async fn absence_not_kept(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "absence", ttl = "3s", cache = &app.cache, skip(app))]
async fn absence_capped(app: &App, id: u64) -> Option<u64> {
    app.db.read(id).await.unwrap()
}

#[tokio::test]
async fn an_absence_can_be_left_uncached_and_never_outlives_the_ttl() {
    assert_eq!(
        lifetime_of(async |app| absence_not_kept(app, 0).await).await,
        None
    );
    let clock = testing::isolate();
    let app = App::new(clock.cache().clone());
    app.db.delete(0);
    for (advance, loads) in [(0, true), (0, false), (3, true)] {
        clock.advance(advance * 1_010 * MILLISECOND);
        assert_eq!(app.db.is_asked_by(absence_capped(&app, 0)).await, loads);
        assert!(app.db.is_asked_by(absence_not_kept(&app, 0)).await);
    }
}

/// Lives for as many seconds as its value says.
#[cached(ns = "token", ttl = |seconds| Duration::from_secs(seconds.unwrap()), jitter = "0s", cache = &app.cache, skip(app))]
async fn token(app: &App, seconds: u64) -> Row {
    app.db.read(1).await.map(|_| Some(seconds))
}

#[tokio::test]
async fn the_ttl_can_come_from_the_value() {
    assert_about(
        lifetime_of(async |app| token(app, 600).await)
            .await
            .unwrap(),
        10 * MINUTE,
    );
    assert_about(
        lifetime_of(async |app| token(app, 7_200).await)
            .await
            .unwrap(),
        2 * HOUR,
    );
}

#[tokio::test]
async fn a_value_with_no_time_left_is_not_served_and_one_with_all_the_time_is() {
    let (fleet, a, b) = Fleet::of_two().await;
    for (app, first) in [(&a, true), (&a, false), (&b, false)] {
        assert!(fleet.db.is_asked_by(token(app, 0)).await);
        assert_eq!(fleet.db.is_asked_by(token(app, u64::MAX)).await, first);
        app.flush().await;
        tokio::time::sleep(20 * MILLISECOND).await;
    }
}

#[cached(ns = "token", batch = ids, ttl = |_| 10 * MINUTE, jitter = "1h", cache = &app.cache, skip(app))]
async fn overjittered(app: &App, ids: &[u64]) -> Rows {
    app.db.read_many(ids).await
}

#[tokio::test]
async fn a_jitter_that_turns_out_too_large_becomes_half_the_ttl() {
    let (fleet, app, _) = Fleet::of_two().await;
    overjittered(&app, &first_ids(50)).await.unwrap();
    app.flush().await;
    let left: Vec<_> = fleet
        .keys("value")
        .iter()
        .map(|key| fleet.time_left(key))
        .collect();
    assert_eq!(left.len(), 50);
    assert!(
        (4 * MINUTE + 30 * SECOND..7 * MINUTE).contains(left.iter().min().unwrap()),
        "{left:?}"
    );
}

#[cached(ns = "draft", ttl = "1h", store_if = |version| *version != Some(1), max_wait = "1h", cache = &app.cache, skip(app))]
async fn final_only(app: App) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn store_if_decides_which_values_are_kept() {
    let (fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &a, &b] {
        assert!(fleet.db.is_asked_by(final_only(app.clone())).await);
    }
    fleet.db.write(1);
    for app in [&a, &a, &b] {
        assert_eq!(soon(final_only(app.clone())).await, row(2));
        app.flush().await;
    }
    assert_eq!(fleet.db.loads(), 4);
}

#[tokio::test]
async fn a_value_that_is_not_kept_still_reaches_the_waiters() {
    let app = Fleet::new().instance().await;
    let loader = app.park(final_only).await;
    let waiters = app.start_many(10, final_only).await;
    loader.finish().await.unwrap();
    assert_eq!(waiters.results().await, [row(1); 10]);
    assert_eq!(app.db.loads(), 1);
}
