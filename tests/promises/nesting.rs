//! An entry goes with whatever it was built from.

use cache_runtime::{Cache, Lookup, bypass, testing, transaction};

use crate::support::*;

#[derive(Clone, Copy, Debug, serde::Serialize)]
enum Part {
    Both,
    Redis,
    Local,
    Batch,
    Handle,
    Page,
    Bypassed,
    InTransaction,
}

/// User 1, by way of another cached call.
#[cached(ns = "page", ttl = "2h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn page(app: &App, part: Part) -> Row {
    match part {
        Part::Both => user(app, 1).await,
        Part::Redis => user_in_redis(app, 1).await,
        Part::Local => user_in_memory(app, 1).await,
        Part::Batch => Ok(users(app, &[1, 2]).await?.remove(&1)),
        Part::Handle => {
            let handle = app.cache.handle::<u64, u64>("user", "part").ttl(HOUR);
            handle.get_or_load(&1, || app.db.read(1)).await
        }
        Part::Page => section(app).await,
        Part::Bypassed => bypass(user(app, 1)).await,
        Part::InTransaction => transaction(user(app, 1)).await,
    }
}

#[cached(ns = "section", ttl = "2h", cache = &app.cache, skip(app))]
async fn section(app: &App) -> Row {
    user(app, 1).await
}

const CACHED_PARTS: [Part; 6] = [
    Part::Both,
    Part::Redis,
    Part::Local,
    Part::Batch,
    Part::Handle,
    Part::Page,
];

#[tokio::test]
async fn an_outer_entry_is_dropped_with_the_inner_one_on_every_instance() {
    for part in CACHED_PARTS {
        let (_fleet, a, b) = Fleet::of_two().await;
        for version in 1..=3 {
            for app in [&a, &b, &a, &b] {
                assert_eq!(page(app, part).await, row(version), "{part:?}");
                app.flush().await;
            }
            rename(&a, 1).await;
            b.hear_from(&a).await;
        }
        let copies = if matches!(part, Part::Local) { 2 } else { 1 };
        assert_eq!(
            a.stats("page").loads + b.stats("page").loads,
            3 * copies,
            "{part:?}"
        );
    }
}

#[tokio::test]
async fn it_is_so_wherever_the_inner_value_came_from() {
    for source in ["memory", "redis", "shared load", "another instance's load"] {
        let (fleet, a, b) = Fleet::of_two().await;
        let first = if matches!(source, "memory" | "shared load") {
            &a
        } else {
            &b
        };
        let inner = first.park(first_user).await;
        if source.ends_with("load") {
            let outer = a
                .start(|app| async move { page(&app, Part::Both).await })
                .await;
            tokio::time::sleep(100 * MILLISECOND).await;
            inner.finish().await.unwrap();
            outer.await.unwrap().unwrap();
        } else {
            inner.finish().await.unwrap();
            first.flush().await;
            page(&a, Part::Both).await.unwrap();
        }
        a.flush().await;
        page(&b, Part::Both).await.unwrap();
        assert_eq!(
            (fleet.db.loads(), b.stats("page").redis_hits),
            (1, 1),
            "{source}"
        );

        rename(&b, 1).await;
        assert_eq!(page(&b, Part::Both).await, row(2), "{source}");
        a.hear_from(&b).await;
        assert_eq!(page(&a, Part::Both).await, row(2), "{source}");
    }
}

#[tokio::test]
async fn a_write_elsewhere_keeps_the_outer_entry_and_dropping_it_keeps_the_inner() {
    let app = Fleet::new().instance().await;
    page(&app, Part::Both).await.unwrap();
    rename(&app, 2).await;
    page(&app, Part::Both).await.unwrap();
    assert_eq!(app.stats("page").loads, 1);
    app.cache.invalidate("page", ()).await.unwrap();
    page(&app, Part::Both).await.unwrap();
    assert_eq!((app.stats("page").loads, app.db.loads()), (2, 1));
}

#[tokio::test]
async fn a_page_built_from_memory_that_had_not_yet_heard_reaches_nobody_else() {
    for part in CACHED_PARTS {
        let fleet = Fleet::new();
        let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
        page(&deaf, part).await.unwrap();
        deaf.cache.invalidate("page", ()).await.unwrap();
        relay.stall(Links::Subscribers);
        rename(&writer, 1).await;

        let unheard = if matches!(part, Part::Redis) { 2 } else { 1 };
        assert_eq!(page(&deaf, part).await, row(unheard), "{part:?}");
        deaf.flush().await;
        assert_eq!(page(&writer, part).await, row(2), "{part:?}");
        relay.heal();
        deaf.hear_from(&writer).await;
        assert_eq!(page(&deaf, part).await, row(2), "{part:?}");
    }
}

/// Reads user 1, and then row 0, where the test can park it.
#[cached(ns = "slow_page", ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn slow_page(app: App) -> Row {
    let user = user(&app, 1).await;
    app.db.read(0).await?;
    user
}

#[tokio::test]
async fn a_call_after_an_inner_write_does_not_get_the_running_outer_load() {
    for across_instances in [false, true] {
        let (_fleet, a, b) = Fleet::of_two().await;
        let writer = if across_instances { &b } else { &a };
        user(&a, 1).await.unwrap();
        let slow = a.park(slow_page).await;
        rename(writer, 1).await;
        let late = writer.start(slow_page).await;
        assert_eq!(slow.finish().await, row(1));
        assert_eq!(late.await.unwrap(), row(2));
        a.hear_from(writer).await;
        assert_eq!(slow_page(a).await, row(2));
    }
}

#[tokio::test]
async fn nor_when_the_inner_load_is_itself_still_running() {
    let app = Fleet::new().instance().await;
    let slow = app.park(slow_page).await;
    rename(&app, 1).await;
    let late = app.start(slow_page).await;
    assert_eq!(slow.finish().await, row(1));
    assert_eq!(late.await.unwrap(), row(2));
}

#[cached(ns = "slow_page", tier = "redis", ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
async fn slow_page_in_redis(app: App) -> Row {
    let user = user_in_redis(&app, 1).await;
    app.db.read(0).await?;
    user
}

#[tokio::test]
async fn nor_in_the_redis_tier_of_an_instance_that_hears_nothing() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    relay.stall(Links::Subscribers);
    user_in_redis(&deaf, 1).await.unwrap();
    let slow = deaf.park(slow_page_in_redis).await;
    rename(&writer, 1).await;
    let late = deaf.start(slow_page_in_redis).await;
    tokio::time::sleep(100 * MILLISECOND).await;
    assert_eq!(slow.finish().await, row(1));
    assert_eq!(late.await.unwrap(), row(2));
}

#[cached(ns = "two_reads", ttl = "1h", cache = &app.cache, skip(app))]
async fn before_and_after(app: App) -> Result<[Option<u64>; 2], Failure> {
    let before = user(&app, 1).await?;
    app.db.read(0).await?;
    Ok([before, user(&app, 1).await?])
}

#[tokio::test]
async fn an_outer_entry_that_saw_two_versions_of_one_row_is_not_kept() {
    let (_fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    let slow = a.park(before_and_after).await;
    rename(&a, 1).await;
    assert_eq!(slow.finish().await, Ok([Some(1), Some(2)]));
    a.flush().await;
    assert_eq!(before_and_after(b).await, Ok([Some(2); 2]));
    assert_eq!(before_and_after(a).await, Ok([Some(2); 2]));
}

#[tokio::test]
async fn a_page_built_from_an_uncached_call_does_not_go_stale() {
    for part in [Part::Bypassed, Part::InTransaction] {
        let app = Fleet::new().instance().await;
        assert_eq!(page(&app, part).await, row(1));
        rename(&app, 1).await;
        assert_eq!(page(&app, part).await, row(2), "{part:?}");
    }
}

#[cached(ns = "lenient", ttl = "1h", cache = &app.cache, skip(app, source))]
async fn lenient_page(app: &App, source: &App) -> Option<u64> {
    user(source, 1).await.unwrap_or(Some(0))
}

#[tokio::test]
async fn a_page_that_papers_over_an_inner_error_is_not_kept() {
    let app = Fleet::new().instance().await;
    app.db.set_failure(Some(Failure::Unavailable));
    assert_eq!(lenient_page(&app, &app).await, Some(0));
    app.db.set_failure(None);
    assert_eq!(lenient_page(&app, &app).await, Some(1));
}

#[tokio::test]
async fn a_page_built_from_another_cache_does_not_go_stale() {
    for source in [
        Fleet::new().instance().await,
        App::without_redis(),
        App::new(Cache::disabled()),
    ] {
        let app = Fleet::new().instance().await;
        assert_eq!(lenient_page(&app, &source).await, Some(1));
        app.flush().await;
        rename(&source, 1).await;
        assert_eq!(lenient_page(&app, &source).await, Some(2));
    }
}

#[tokio::test]
async fn an_outer_entry_lives_no_longer_than_the_inner_has_left() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    a.flush().await;
    fleet.command::<()>("EXPIRE", &fleet.value_key(), 600);
    page(&b, Part::Both).await.unwrap();
    b.flush().await;
    let keys = fleet.keys("value");
    assert_eq!(keys.len(), 2);
    assert!(keys.iter().all(|key| fleet.time_left(key) <= 10 * MINUTE));

    let clock = testing::isolate();
    let app = App::new(clock.cache().clone());
    user(&app, 1).await.unwrap();
    clock.advance(40 * MINUTE);
    page(&app, Part::Both).await.unwrap();
    clock.advance(10 * MINUTE);
    assert!(!app.db.is_asked_by(page(&app, Part::Both)).await);
    clock.advance(11 * MINUTE);
    assert!(app.db.is_asked_by(page(&app, Part::Both)).await);
}

#[cached(ns = "directory", ttl = "1h", cache = &app.cache, skip(app))]
async fn directory(app: &App, size: u64) -> Result<u64, Failure> {
    Ok(users(app, &first_ids(size)).await?.values().sum())
}

#[tokio::test]
async fn past_the_limit_of_dependencies_an_entry_is_not_stored() {
    for (size, loads) in [(1_000, 2), (1_100, 3)] {
        let app = Fleet::new().instance().await;
        assert_eq!(
            [directory(&app, size).await, directory(&app, size).await],
            [Ok(size); 2]
        );
        rename(&app, size - 1).await;
        assert_eq!(directory(&app, size).await, Ok(size + 1));
        assert_eq!(app.stats("directory").loads, loads);
    }
}

#[cached(ns = "invoice", depends_on(ns = "user", key = id), depends_on(ns = "tax"), ttl = "1h", cache = &app.cache, skip(app))]
async fn invoice(app: &App, number: u64, id: u64) -> Row {
    app.db.read(id).await
}

#[tokio::test]
async fn depends_on_adds_paths_that_drop_the_entry() {
    let (fleet, a, b) = Fleet::of_two().await;
    invoice(&b, 5, 1).await.unwrap();
    let writes = [
        ("user", Some(2), false),
        ("user", Some(5), false),
        ("user", Some(1), true),
        ("user", None, true),
        ("tax", Some(9), true),
        ("invoice", Some(5), true),
    ];
    for (namespace, key, drops) in writes {
        b.flush().await;
        a.cache.invalidate(namespace, key).await.unwrap();
        b.hear_from(&a).await;
        assert_eq!(
            fleet.db.is_asked_by(invoice(&b, 5, 1)).await,
            drops,
            "{namespace} {key:?}"
        );
    }
}

#[tokio::test]
async fn a_slow_load_does_not_outlive_a_write_to_what_it_depends_on() {
    let (_fleet, a, b) = Fleet::of_two().await;
    let slow = a.park(|app| async move { invoice(&app, 5, 1).await }).await;
    rename(&b, 1).await;
    slow.finish().await.unwrap();
    a.flush().await;
    assert_eq!(invoice(&b, 5, 1).await, row(2));
}

#[cached(ns = "badge", ttl = "1h", cache = &app.cache, skip(app))]
async fn is_online(app: &App) -> bool {
    app.cache
        .handle::<u64, u64>("session", "session")
        .get(&1)
        .await
        != Lookup::Miss
}

#[tokio::test]
async fn a_page_built_from_a_miss_does_not_outlive_a_write_to_that_key() {
    let app = Fleet::new().instance().await;
    assert!(!is_online(&app).await);
    app.cache
        .handle::<u64, u64>("session", "session")
        .set(&1, 7)
        .await
        .unwrap();
    assert!(is_online(&app).await);
}

#[cached(ns = "hasty", ttl = "1h", cache = &app.cache, skip(app))]
async fn hasty_page(app: &App) -> Row {
    futures_util::FutureExt::now_or_never(user(app, 1)).unwrap_or(row(0))
}

#[tokio::test]
async fn a_page_that_gave_up_on_an_inner_call_does_not_outlive_a_write_to_its_key() {
    let app = App::without_redis();
    let _slow = app.db.park();
    assert_eq!(hasty_page(&app).await, row(0));
    rename(&app, 1).await;
    assert_eq!(hasty_page(&app).await, row(2));
}

#[cached(ns = "strict_page", tier = "redis", ttl = "1h", cache = &app.cache, skip(app, entered))]
async fn strict_page(app: &App, entered: tokio::sync::oneshot::Sender<()>) -> Row {
    entered.send(()).unwrap();
    section(app).await
}

#[tokio::test]
async fn the_redis_tier_does_not_share_a_load_that_was_built_from_stale_memory() {
    let fleet = Fleet::new();
    let ((deaf, relay), writer) = (fleet.relayed().await, fleet.instance().await);
    user(&deaf, 1).await.unwrap();
    relay.stall(Links::Subscribers);
    rename(&writer, 1).await;
    // The plain call boards while the nested one is still reading Redis, and so leads.
    let (entered, has_entered) = tokio::sync::oneshot::channel();
    let plain = async {
        has_entered.await.unwrap();
        section(&deaf).await
    };
    assert_eq!(
        tokio::join!(strict_page(&deaf, entered), plain),
        (row(2), row(1))
    );
}
