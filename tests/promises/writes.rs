//! The options of `#[invalidates]`.

use std::collections::BTreeSet;

use cache_runtime::testing;

use crate::support::*;

/// Caches users 1 to 4 and their count, runs `write`, and gives those that both the writing
/// instance and Redis have lost. The count is 0.
async fn dropped_by<T>(write: impl AsyncFnOnce(&App) -> T) -> Vec<u64> {
    let fleet = Fleet::new();
    let app = fleet.instance().await;
    let read = async |app: &App, id| match id {
        0 => user_count(app).await,
        _ => user(app, id).await,
    };
    for id in 0..=4 {
        read(&app, id).await.unwrap();
    }
    app.flush().await;
    write(&app).await;
    let mut dropped = Vec::new();
    for id in 0..=4 {
        if fleet.db.is_asked_by(read(&app, id)).await {
            dropped.push(id);
        }
    }
    dropped
}

#[cached(ns = "user", ttl = "1h", cache = &app.cache, skip(app))]
async fn user_count(app: &App) -> Row {
    app.db.read(0).await
}

#[invalidates(ns = "user", again_after = "0s", cache = &app.cache)]
async fn import(app: &App) {}

#[tokio::test]
async fn a_write_without_a_key_drops_the_namespace() {
    assert_eq!(dropped_by(import).await, [0, 1, 2, 3, 4]);
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
async fn consume(app: &App, mut id: u64) -> u64 {
    id += 1;
    id
}

#[tokio::test]
async fn a_key_is_evaluated_before_the_body() {
    assert_eq!(dropped_by(async |app| consume(app, 2).await).await, [0, 2]);
}

#[invalidates(ns = "user", keys = ids, again_after = "0s", cache = &app.cache)]
async fn rename_all(app: &App, ids: Vec<u64>) {
    drop(ids);
}

#[tokio::test]
async fn keys_drop_each_of_a_collection() {
    assert_eq!(
        dropped_by(async |app| rename_all(app, vec![1, 3, 1]).await).await,
        [0, 1, 3]
    );
    assert_eq!(
        dropped_by(async |app| rename_all(app, vec![]).await).await,
        [0; 0]
    );
}

struct Account {
    id: u64,
}

#[invalidates(ns = "user", key = |created| created.id, again_after = "0s", cache = &app.cache)]
async fn create(app: &App, outcome: Result<u64, Failure>) -> Result<Account, Failure> {
    outcome.map(|id| Account { id })
}

#[invalidates(ns = "user", keys = |ids| ids, again_after = "0s", cache = &app.cache)]
async fn create_two(app: &App) -> Result<BTreeSet<u64>, Failure> {
    Ok([2, 4].into())
}

#[tokio::test]
async fn keys_come_from_the_result() {
    assert_eq!(
        dropped_by(async |app| create(app, Ok(3)).await).await,
        [0, 3]
    );
    assert_eq!(dropped_by(create_two).await, [0, 2, 4]);
}

#[tokio::test]
async fn with_no_result_to_take_a_key_from_only_the_bare_namespace_is_dropped() {
    assert_eq!(
        dropped_by(async |app| create(app, Err(Failure::Forbidden)).await).await,
        [0]
    );
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
async fn try_always(app: &App, id: u64, outcome: Result<(), Failure>) -> Result<(), Failure> {
    outcome
}

#[invalidates(ns = "user", key = id, on = "ok", again_after = "0s", cache = &app.cache)]
async fn try_on_ok(app: &App, id: u64, outcome: Result<(), Failure>) -> Result<(), Failure> {
    outcome
}

#[tokio::test]
async fn an_error_invalidates_unless_the_attribute_says_on_ok() {
    let failed = Err(Failure::Unavailable);
    assert_eq!(
        dropped_by(async |app| try_always(app, 1, failed).await).await,
        [0, 1]
    );
    assert_eq!(
        dropped_by(async |app| try_on_ok(app, 1, failed).await).await,
        [0; 0]
    );
    assert_eq!(
        dropped_by(async |app| try_on_ok(app, 1, Ok(())).await).await,
        [0, 1]
    );
}

#[cached(ns = "ledger", ttl = "1h", cache = &app.cache, skip(app))]
async fn ledger(app: &App) -> Row {
    app.db.read(9).await
}

#[invalidates(ns = "user", key = from.id, again_after = "0s", cache = &app.cache)]
#[invalidates(ns = "ledger", again_after = "0s", cache = &app.cache)]
#[invalidates(ns = "user", key = to.id, again_after = "0s", cache = &app.cache)]
async fn transfer(app: &App, from: Account, to: Account) {
    app.db.write(9);
}

#[tokio::test]
async fn stacked_attributes_all_invalidate() {
    let dropped = dropped_by(async |app| {
        ledger(app).await.unwrap();
        transfer(app, Account { id: 1 }, Account { id: 4 }).await;
        assert_eq!(ledger(app).await, row(2));
    });
    assert_eq!(dropped.await, [0, 1, 4]);
}

#[tokio::test]
async fn stacked_attributes_go_to_redis_together() {
    let server = cache_tests::Server::start();
    let builder = cache_runtime::Cache::builder().redis(server.url());
    let app = App::new(builder.timeout(MINUTE).build().unwrap());
    app.until_ready().await;
    let mut connection = server.connection().unwrap();
    let mut listener = connection.as_pubsub();
    listener.subscribe("cache:@invalidate:0").unwrap();

    transfer(&app, Account { id: 1 }, Account { id: 4 }).await;
    let message: String = listener.get_message().unwrap().get_payload().unwrap();
    let paths: BTreeSet<_> = message.split(' ').skip(2).collect();
    assert_eq!(paths, ["ledger", "user:1", "user:4"].into());
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = &old.cache)]
#[invalidates(ns = "user", key = id, again_after = "0s", cache = &new.cache)]
async fn rename_in_both(old: &App, new: &App, id: u64) {
    old.db.write(id);
    new.db.write(id);
}

#[tokio::test]
async fn stacked_attributes_may_name_different_caches() {
    let (old, new) = (Fleet::new().instance().await, Fleet::new().instance().await);
    assert_eq!([user(&old, 1).await, user(&new, 1).await], [row(1); 2]);
    rename_in_both(&old, &new, 1).await;
    assert_eq!([user(&old, 1).await, user(&new, 1).await], [row(2); 2]);
}

/// As if it had been handed a transaction: the row changes only when the caller says so.
#[invalidates(ns = "user", key = id, cache = &app.cache)]
async fn rename_uncommitted(app: &App, id: u64) {}

#[tokio::test]
async fn by_default_a_write_is_invalidated_again_on_every_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    rename_uncommitted(&a, 1).await;
    b.hear_from(&a).await;
    let stale = [user(&a, 1).await, user(&b, 1).await];
    fleet.db.write(1);
    assert_eq!(stale, [row(1); 2]);
    for app in [&a, &b] {
        eventually("the repeat drops it", async || user(app, 1).await == row(2)).await;
    }
}

#[invalidates(ns = "user", key = id, again_after = "1h", cache = &app.cache)]
async fn rename_slowly_replicated(app: &App, id: u64) {}

#[tokio::test]
async fn repeats_of_one_path_are_merged_and_the_last_is_never_early() {
    let app = Fleet::new().instance().await;
    let clock = testing::isolate_with(app.cache.clone());
    let advance = async |time| {
        clock.advance(time);
        app.flush().await;
    };
    for _ in 0..100 {
        rename_slowly_replicated(&app, 1).await;
    }
    advance(30 * MINUTE).await;
    rename_slowly_replicated(&app, 1).await;
    assert_eq!(app.stats("user").invalidations_sent, 101);

    advance(50 * MINUTE).await;
    user_in_redis(&app, 1).await.unwrap();
    app.flush().await;
    app.db.write(1);
    advance(11 * MINUTE).await;
    assert_eq!(user_in_redis(&app, 1).await, row(2));
    assert!(app.stats("user").invalidations_sent <= 103);
}

#[tokio::test]
async fn zero_turns_the_repeat_off() {
    let app = Fleet::new().instance().await;
    let clock = testing::isolate_with(app.cache.clone());
    rename(&app, 1).await;
    user(&app, 1).await.unwrap();
    clock.advance(MINUTE);
    app.flush().await;
    assert!(!app.db.is_asked_by(user(&app, 1)).await);
    assert_eq!(app.stats("user").invalidations_sent, 1);
}
