//! The functions that most tests need. Nothing here expires or is invalidated again during a test,
//! since either would hide a stale entry.

use super::{App, Row, Rows, cached, invalidates};

#[cached(ns = "user", name = "user", ttl = "1h", negative_ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
pub async fn user(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "user", name = "user", batch = ids, ttl = "1h", negative_ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
pub async fn users(app: &App, ids: &[u64]) -> Rows {
    app.db.read_many(ids).await
}

#[cached(ns = "user", tier = "redis", ttl = "1h", negative_ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
pub async fn user_in_redis(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "user", tier = "local", ttl = "1h", negative_ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app))]
pub async fn user_in_memory(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

/// Gives the row's new version.
#[invalidates(ns = "user", key = id, again_after = "0s", cache = &app.cache)]
pub async fn rename(app: &App, id: u64) -> u64 {
    app.db.write(id)
}

/// Owns its instance, so that it can be spawned.
pub async fn first_user(app: App) -> Row {
    user(&app, 1).await
}
