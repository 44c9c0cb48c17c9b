//! Both exporters, read back through their real SDKs.

mod facade;
mod otel;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, bypass, cached, invalidates};

const SLOW_LOAD: Duration = Duration::from_millis(30);

#[cached(ns = "user", ttl = "1h", cache = cache, skip(cache))]
async fn user(cache: &Cache, id: u32) -> Result<u32, String> {
    tokio::time::sleep(SLOW_LOAD).await;
    id.checked_sub(1).ok_or_else(|| "no such user".to_owned())
}

#[invalidates(ns = "user", key = id, again_after = "0s", cache = cache)]
async fn rename(cache: &Cache, id: u32) {}

#[cached(ns = "price", ttl = "1h", batch = ids, cache = cache, skip(cache))]
async fn prices(cache: &Cache, ids: &[u32]) -> BTreeMap<u32, u32> {
    ids.iter().map(|&id| (id, id)).collect()
}

#[cached(ns = "token", ttl = "1h", tier = "local", cache = cache, skip(cache, token))]
async fn keep(cache: &Cache, token: &Arc<()>) -> Arc<()> {
    Arc::clone(token)
}

/// In `user`: 4 memory hits, 3 misses of which one fails, 2 shared loads, 1 bypass and
/// 1 invalidation. In `price`: 5 misses in one load.
async fn make_calls(cache: &Cache) {
    let _ = tokio::join!(user(cache, 7), user(cache, 7), user(cache, 7));
    for _ in 0..4 {
        user(cache, 7).await.unwrap();
    }
    bypass(user(cache, 7)).await.unwrap();
    rename(cache, 7).await;
    user(cache, 7).await.unwrap();
    user(cache, 0).await.unwrap_err();
    prices(cache, &[1, 2, 3, 4, 5]).await;
}

/// Leaves a clone of the returned value in the cache's memory, to show when that is freed.
async fn plant(cache: &Cache) -> Arc<()> {
    let token = Arc::new(());
    keep(cache, &token).await;
    assert!(Arc::strong_count(&token) > 1);
    token
}
