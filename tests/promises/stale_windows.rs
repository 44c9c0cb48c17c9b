//! An expired value may be served for a while. An invalidated one never is.

use std::time::Duration;

use cache_runtime::{Lookup, Tier, testing};

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(200);

/// Version 1 expires during the test, and later ones do not.
fn lifetime(version: Option<u64>) -> Duration {
    if version == Some(1) { BRIEF } else { HOUR }
}

#[cached(ns = "user", ttl = |row| lifetime(*row), stale_while_loading = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn while_loading(app: App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "user", ttl = |row| lifetime(*row), stale_if_error = "1h", stale_when = |error| *error == Failure::Unavailable, cache = &app.cache, skip(app))]
async fn if_error(app: App, id: u64) -> Row {
    app.db.read(id).await
}

/// Caches version 1 of user 1 on `app` and waits until it has expired.
async fn expire<F: Future<Output = Row>>(app: &App, function: impl Fn(App, u64) -> F) {
    assert_eq!(function(app.clone(), 1).await, row(1));
    app.flush().await;
    tokio::time::sleep(BRIEF + 50 * MILLISECOND).await;
}

#[tokio::test]
async fn while_one_caller_reloads_the_others_get_the_old_value_on_every_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    expire(&a, while_loading).await;
    fleet.db.write(1);
    let reload = a.park(|app| while_loading(app, 1)).await;
    for app in [&a, &b] {
        assert_eq!(soon(while_loading(app.clone(), 1)).await, row(1));
        assert_eq!(app.stats("user").stale_hits, 1);
    }
    assert_eq!(reload.finish().await, row(2));
    a.flush().await;
    assert_eq!(
        [while_loading(a, 1).await, while_loading(b, 1).await],
        [row(2); 2]
    );
    assert_eq!(fleet.db.loads(), 2);
}

#[tokio::test]
async fn an_invalidated_value_is_not_served_while_loading() {
    for write_during_reload in [false, true] {
        let (_fleet, a, b) = Fleet::of_two().await;
        expire(&a, while_loading).await;
        if !write_during_reload {
            rename(&b, 1).await;
        }
        let reload = a.park(|app| while_loading(app, 1)).await;
        if write_during_reload {
            rename(&b, 1).await;
        }
        a.hear_from(&b).await;
        let here = a.start(|app| while_loading(app, 1)).await;
        let there = b.start(|app| while_loading(app, 1)).await;
        tokio::time::sleep(100 * MILLISECOND).await;
        reload.finish().await.unwrap();
        assert_eq!([here.await.unwrap(), there.await.unwrap()], [row(2); 2]);
    }
}

#[tokio::test]
async fn a_chosen_error_gives_the_old_value_on_every_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    expire(&a, if_error).await;
    for app in [&a, &b] {
        fleet.db.set_failure(Some(Failure::Unavailable));
        assert_eq!(if_error(app.clone(), 1).await, row(1));
        fleet.db.set_failure(Some(Failure::Forbidden));
        assert_eq!(if_error(app.clone(), 1).await, Err(Failure::Forbidden));
        assert_eq!(app.stats("user").stale_hits, 1);
    }
    fleet.db.set_failure(None);
    fleet.db.write(1);
    assert_eq!(if_error(a, 1).await, row(2));
    assert_eq!(fleet.db.loads(), 6);
}

#[tokio::test]
async fn the_waiters_of_a_failed_reload_get_the_old_value_too() {
    let app = Fleet::new().instance().await;
    expire(&app, if_error).await;
    app.db.write(1);
    let reload = app.park(|app| if_error(app, 1)).await;
    app.db.set_failure(Some(Failure::Unavailable));
    let waiters = app.start_many(10, |app| if_error(app, 1)).await;
    assert_eq!(reload.fail().await, row(1));
    assert_eq!(waiters.results().await, [row(1); 10]);
}

#[tokio::test]
async fn an_invalidated_value_is_not_served_on_an_error() {
    let (fleet, a, b) = Fleet::of_two().await;
    expire(&a, if_error).await;
    let reload = a.park(|app| if_error(app, 1)).await;
    rename(&a, 1).await;
    assert_eq!(reload.fail().await, Err(Failure::Unavailable));
    fleet.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(
        [if_error(a, 1).await, if_error(b, 1).await],
        [Err(Failure::Unavailable); 2]
    );
}

#[tokio::test]
async fn nor_is_it_by_an_instance_that_has_heard_nothing_for_max_staleness() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.watchful().await, fleet.instance().await);
    expire(&deaf, if_error).await;
    relay.swallow(Links::All);
    rename(&writer, 1).await;
    tokio::time::sleep(SECOND).await;
    fleet.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(if_error(deaf, 1).await, Err(Failure::Unavailable));
}

#[cached(ns = "windows", ttl = "1h", stale_while_loading = "1h", stale_if_error = "3h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn with_both(app: App) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn each_window_ends_when_it_says() {
    let clock = testing::isolate();
    let app = App::new(clock.cache().clone());
    with_both(app.clone()).await.unwrap();
    app.db.write(1);

    for (advance, at_once, on_error) in [
        (90, true, row(1)),
        (60, false, row(1)),
        (120, false, Err(Failure::Unavailable)),
    ] {
        clock.advance(advance * MINUTE);
        let reload = app.park(with_both).await;
        let other = futures_util::FutureExt::now_or_never(with_both(app.clone()));
        assert_eq!(other, at_once.then_some(row(1)));
        assert_eq!(reload.fail().await, on_error);
    }
}

#[tokio::test]
async fn stamps_outlast_the_windows() {
    let (fleet, app, _) = Fleet::of_two().await;
    with_both(app.clone()).await.unwrap();
    app.flush().await;
    for key in [fleet.keys("at"), vec![fleet.value_key()]].concat() {
        assert!(fleet.time_left(&key) > 3 * HOUR + 50 * MINUTE, "{key}");
    }
}

#[cached(ns = "stale_page", ttl = "1h", cache = &app.cache, skip(app))]
async fn page(app: &App) -> Row {
    if_error(app.clone(), 1).await
}

#[tokio::test]
async fn a_page_built_from_an_expired_value_is_not_kept() {
    let app = Fleet::new().instance().await;
    expire(&app, if_error).await;
    app.db.write(1);
    app.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(page(&app).await, row(1));
    app.db.set_failure(None);
    assert_eq!(page(&app).await, row(2));
}

#[cached(ns = "user", batch = ids, ttl = "200ms", stale_if_error = "1h", cache = &app.cache, skip(app))]
async fn many_if_error(app: &App, ids: &[u64]) -> Rows {
    app.db.read_many(ids).await
}

#[tokio::test]
async fn a_failed_batch_gives_old_values_only_if_it_has_them_all() {
    let app = Fleet::new().instance().await;
    let old = many_if_error(&app, &[1, 2]).await;
    tokio::time::sleep(BRIEF + 50 * MILLISECOND).await;
    app.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(many_if_error(&app, &[1, 2]).await, old);
    assert_eq!(app.db.loads(), 2);
    assert_eq!(
        many_if_error(&app, &[1, 3]).await,
        Err(Failure::Unavailable)
    );
    rename(&app, 2).await;
    assert_eq!(
        many_if_error(&app, &[1, 2]).await,
        Err(Failure::Unavailable)
    );
}

#[cached(ns = "stale_page", ttl = "200ms", stale_if_error = "1h", cache = &app.cache, skip(app))]
async fn page_if_error(app: App, id: u64) -> Row {
    app.db.read(0).await?;
    user(&app, id).await
}

#[tokio::test]
async fn an_expired_page_is_not_served_once_a_part_of_it_is_invalidated() {
    let (fleet, a, b) = Fleet::of_two().await;
    expire(&a, page_if_error).await;
    fleet.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(page_if_error(b.clone(), 1).await, row(1));
    rename(&b, 1).await;
    a.hear_from(&b).await;
    for app in [a, b, fleet.instance().await] {
        assert_eq!(page_if_error(app, 1).await, Err(Failure::Unavailable));
    }
}

#[cached(ns = "user", tier = "redis", ttl = |row| lifetime(*row), stale_while_loading = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn while_loading_in_redis(app: App, id: u64) -> Row {
    app.db.read(id).await
}

#[tokio::test]
async fn the_redis_tier_stops_serving_an_old_value_at_once_though_it_hears_nothing() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    expire(&deaf, while_loading_in_redis).await;
    let _reload = deaf.park(|app| while_loading_in_redis(app, 1)).await;
    assert_eq!(soon(while_loading_in_redis(deaf.clone(), 1)).await, row(1));
    rename(&writer, 1).await;
    assert_eq!(soon(while_loading_in_redis(deaf, 1)).await, row(2));
}

#[cached(ns = "user", batch = ids, ttl = |row| lifetime(Some(*row)), stale_while_loading = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn many_while_loading(app: &App, ids: &[u64]) -> Rows {
    app.db.read_many(ids).await
}

#[tokio::test]
async fn a_batch_takes_old_values_of_ids_that_are_being_loaded_unless_they_are_invalidated() {
    let (_fleet, a, b) = Fleet::of_two().await;
    many_while_loading(&a, &[1, 2]).await.unwrap();
    a.flush().await;
    tokio::time::sleep(BRIEF + 50 * MILLISECOND).await;
    let _reload = a
        .park(|app| async move { many_while_loading(&app, &[1, 2]).await })
        .await;
    rename(&a, 2).await;
    for app in [&a, &b] {
        assert_eq!(
            soon(many_while_loading(app, &[1, 2])).await,
            Ok([(1, 1), (2, 2)].into())
        );
        assert_eq!(app.stats("user").stale_hits, 1);
    }
}

#[tokio::test]
async fn a_reader_without_a_window_takes_an_entry_with_one_only_while_it_is_fresh() {
    let (fleet, a, b) = Fleet::of_two().await;
    let handle = |app: &App| {
        app.cache
            .handle::<u64, u64>("user", "shared")
            .tier(Tier::Redis)
    };
    let (writer, reader) = (handle(&a).ttl(HOUR).stale_if_error(HOUR), handle(&b));
    writer.get_or_load(&1, || fleet.db.read(1)).await.unwrap();
    a.flush().await;
    fleet.db.write(1);
    assert_eq!(reader.get_or_load(&1, || fleet.db.read(1)).await, row(1));
    assert_eq!(reader.get(&1).await, Lookup::Hit(1));
    let many = reader.get_or_load_many(&[1], 0, async |ids| fleet.db.read_many(&ids).await);
    assert_eq!(many.await, Ok([(1, 1)].into()));
    fleet.command::<()>("EXPIRE", &fleet.value_key(), 3_000);
    assert_eq!(reader.get(&1).await, Lookup::Miss);
    assert_eq!(reader.get_or_load(&1, || fleet.db.read(1)).await, row(2));
    let stats = b.stats("user");
    assert_eq!(
        (stats.redis_hits, stats.misses, stats.undecodable),
        (3, 2, 0)
    );
}
