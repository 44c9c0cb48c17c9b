//! Each peer in its fastest set-up that does the same job. `README.md` gives the reasons.

use std::fmt::Display;
use std::hash::Hash;
use std::ops::Add;
use std::sync::Arc;

use cached::{
    AsyncRedisCache, AsyncRedisCacheBuilder, ConcurrentCachedAsync, SerializeCachedAsync,
};
use multi_tier_cache::serialization::BincodeSerializer;
use multi_tier_cache::{
    CacheManager, CacheResult, CacheSerializer, CacheStrategy, InvalidationConfig, MokaCache,
    MokaCacheConfig, QuickCacheBackend, RedisCache,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::drivers::block_on;
use crate::workload::{CAPACITY, TTL};

pub const CACHED: &str = "`cached`";
pub const CACHED_ON_REDIS: &str = "`cached` on Redis";
pub const MOKA: &str = "`moka`";
pub const MULTI_TIER: &str = "`multi-tier-cache`";
pub const QUICK: &str = "`quick_cache`";

pub trait Key: Hash + Eq + Clone + Send + Sync + 'static {}
impl<T: Hash + Eq + Clone + Send + Sync + 'static> Key for T {}

pub trait Value: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + PartialEq + Clone + Send + Sync + 'static> Value for T {}

pub type Moka<K, V> = moka::future::Cache<K, V, foldhash::fast::RandomState>;

pub fn moka<K: Key, V: Value>(capacity: usize) -> Moka<K, V> {
    moka::future::Cache::builder()
        .max_capacity(capacity as u64)
        .time_to_live(TTL)
        .build_with_hasher(foldhash::fast::RandomState::default())
}

pub trait Clock: Copy + PartialOrd + Send + Sync + 'static {
    fn now() -> Self;
    fn expiry() -> Self;
}

impl Clock for std::time::Instant {
    #[inline]
    fn now() -> Self {
        Self::now()
    }

    fn expiry() -> Self {
        Self::now().add(TTL)
    }
}

impl Clock for coarsetime::Instant {
    #[inline]
    fn now() -> Self {
        Self::now_without_cache_update()
    }

    fn expiry() -> Self {
        <Self as Clock>::now().add(TTL.into())
    }
}

/// `quick_cache` has no lifetimes, so an expiry is kept beside each value.
pub struct Quick<K, V, C = std::time::Instant>(pub quick_cache::sync::Cache<K, (V, C)>);

impl<K: Key, V: Value, C: Clock> Quick<K, V, C> {
    pub fn new(capacity: usize) -> Self {
        Self(quick_cache::sync::Cache::new(capacity))
    }

    #[inline]
    pub async fn get_with<F: Future<Output = V>>(&self, key: &K, load: impl FnOnce() -> F) -> V {
        match self.0.get(key) {
            Some((value, expiry)) if C::now() < expiry => return value,
            Some(_) => drop(self.0.remove(key)),
            None => {}
        }
        match self.0.get_value_or_guard_async(key).await {
            Ok((value, _)) => value,
            Err(right_to_load) => {
                let value = load().await;
                // Refused if the key was removed meanwhile.
                let _ = right_to_load.insert((value.clone(), C::expiry()));
                value
            }
        }
    }
}

pub struct MultiTier(pub CacheManager);

impl MultiTier {
    /// The only constructor whose instances hear of each other's writes. It fixes `moka` as the
    /// memory tier.
    pub fn with_invalidation(url: &str, capacity: usize) -> Self {
        let config = MokaCacheConfig {
            max_capacity: capacity as u64,
            ..MokaCacheConfig::default()
        };
        let memory = Arc::new(MokaCache::new(config).unwrap());
        let invalidation = InvalidationConfig::default();
        let manager =
            CacheManager::new_with_invalidation(memory, Self::redis(url), url, invalidation);
        Self::with_bincode(block_on(manager))
    }

    pub fn on_quick_cache(url: &str) -> Self {
        let memory = Arc::new(QuickCacheBackend::new(CAPACITY as u64).unwrap());
        Self::with_bincode(CacheManager::new_with_backends(
            memory,
            Self::redis(url),
            None,
        ))
    }

    fn redis(url: &str) -> Arc<RedisCache> {
        Arc::new(block_on(RedisCache::with_url(url)).unwrap())
    }

    fn with_bincode(manager: CacheResult<CacheManager>) -> Self {
        let mut manager = manager.unwrap();
        manager.set_serializer(CacheSerializer::Bincode(BincodeSerializer));
        Self(manager)
    }

    /// `get_or_compute_typed` allocates on a hit, and this does not.
    #[inline]
    pub async fn get_with<V: Value, F: Future<Output = V> + Send>(
        &self,
        key: &str,
        load: impl FnOnce() -> F + Send,
    ) -> CacheResult<V> {
        let encoded =
            || async { CacheSerializer::Bincode(BincodeSerializer).serialize(&load().await) };
        let strategy = CacheStrategy::Custom(TTL);
        let bytes = self.0.get_or_compute_with(key, strategy, encoded).await?;
        CacheSerializer::Bincode(BincodeSerializer).deserialize(&bytes)
    }
}

pub fn cached_on_redis<K: Key + Display, V: Value>(url: &str) -> AsyncRedisCacheBuilder<K, V> {
    AsyncRedisCache::builder("bench")
        .ttl(TTL)
        .connection_string(url)
}

/// What `#[concurrent_cached]` expands to, for rows that need several stores or value types.
pub async fn cached_get_with<V: Value, F: Future<Output = V>>(
    store: &AsyncRedisCache<u64, V>,
    id: u64,
    load: impl FnOnce() -> F,
) -> Result<V, cached::RedisCacheError> {
    if let Some(value) = store.async_cache_get(&id).await? {
        return Ok(value);
    }
    let value = load().await;
    store.async_cache_set_ref(&id, &value).await?;
    Ok(value)
}
