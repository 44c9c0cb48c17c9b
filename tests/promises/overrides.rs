//! Settings given at start-up win over the attributes.

use cache_runtime::{Config, testing};
use serde_json::{Value, json};

use crate::support::*;

async fn configured(fleet: &Fleet, namespaces: Value) -> App {
    let config: Config = serde_json::from_value(json!({ "namespaces": namespaces })).unwrap();
    fleet.instance_with(|builder| builder.config(config)).await
}

#[tokio::test]
async fn lifetimes_are_overridden() {
    let fleet = Fleet::new();
    let app = configured(
        &fleet,
        json!({ "user": { "ttl": "5h", "jitter": "0s", "negative_ttl": "2h" } }),
    )
    .await;
    fleet.db.delete(2);
    users(&app, &[1, 2]).await.unwrap();
    app.flush().await;
    let mut minutes: Vec<_> = fleet
        .keys("value")
        .iter()
        .map(|key| fleet.time_left(key).as_secs().div_ceil(60))
        .collect();
    minutes.sort_unstable();
    assert_eq!(minutes, [120, 300]);
}

#[cached(ns = "ticket", ttl = |_| HOUR, jitter = "30m", cache = &app.cache, skip(app))]
async fn ticket(app: &App) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn a_ttl_wins_over_a_closure_and_halves_a_jitter_that_is_now_too_large() {
    let fleet = Fleet::new();
    let app = configured(&fleet, json!({ "ticket": { "ttl": "10m" } })).await;
    ticket(&app).await.unwrap();
    app.flush().await;
    assert!((4 * MINUTE..=10 * MINUTE).contains(&fleet.time_left(&fleet.value_key())));
}

#[cached(ns = "card", ttl = "1h", cache = &app.cache, skip(app))]
async fn card(app: &App, id: u64) -> Row {
    user(app, id).await
}

#[tokio::test]
async fn a_disabled_namespace_runs_its_bodies_and_still_invalidates() {
    let fleet = Fleet::new();
    let off = configured(&fleet, json!({ "user": { "enabled": false } })).await;
    let on = fleet.instance().await;
    user_in_redis(&on, 1).await.unwrap();
    on.flush().await;
    for _ in 0..2 {
        assert!(fleet.db.is_asked_by(user_in_redis(&off, 1)).await);
        assert!(fleet.db.is_asked_by(user(&off, 1)).await);
    }
    ticket(&off).await.unwrap();
    assert!(
        !fleet.db.is_asked_by(ticket(&off)).await,
        "other namespaces are cached"
    );

    assert_eq!(card(&off, 1).await, row(1));
    rename(&off, 1).await;
    assert_eq!(
        [user_in_redis(&on, 1).await, card(&off, 1).await],
        [row(2); 2]
    );
}

#[tokio::test]
async fn the_repeat_is_overridden() {
    let app = configured(&Fleet::new(), json!({ "user": { "again_after": "10m" } })).await;
    let clock = testing::isolate_with(app.cache.clone());
    rename(&app, 1).await;
    for (advance, loads) in [(0, true), (9, false), (2, true)] {
        clock.advance(advance * MINUTE);
        app.flush().await;
        assert_eq!(app.db.is_asked_by(user(&app, 1)).await, loads);
    }
}

#[tokio::test]
async fn an_override_for_a_namespace_that_nothing_uses_is_reported() {
    let overrides = json!({ "ticket": { "ttl": "1m" }, "tikcet": { "ttl": "1m" } });
    assert_eq!(
        configured(&Fleet::new(), overrides)
            .await
            .cache
            .unused_overrides(),
        ["tikcet"]
    );
}
