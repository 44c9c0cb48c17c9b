//! Instances of a service in front of one source of versioned rows, on each of the caches.

use std::error::Error;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Cache, cached, invalidates};
use cached::{AsyncRedisCache, ConcurrentCachedAsync};
use tokio::sync::oneshot;

use crate::bench::connect;
use crate::drivers::block_on;
use crate::peers::{self, Moka, MultiTier, Quick};
use crate::rounds::OURS;
use crate::workload::{CAPACITY, FIRST_ID, Record};

pub struct Source {
    versions: Vec<AtomicU64>,
    delay: Duration,
    hold: Mutex<Option<(oneshot::Sender<()>, oneshot::Receiver<()>)>>,
}

impl Source {
    /// Its ids begin at [`FIRST_ID`]. Reads and writes each take `delay`.
    pub fn new(rows: u64, delay: Duration) -> Self {
        Self {
            versions: (0..rows).map(|_| AtomicU64::new(0)).collect(),
            delay,
            hold: Mutex::new(None),
        }
    }

    /// Stops the next load after it has read its row: it reports that on the first channel, and
    /// goes on when the second is dropped.
    pub fn hold_next_load(&self) -> (oneshot::Receiver<()>, oneshot::Sender<()>) {
        let ((report, has_read), (release, released)) = (oneshot::channel(), oneshot::channel());
        *self.hold.lock().unwrap() = Some((report, released));
        (has_read, release)
    }

    async fn load(&self, id: u64) -> Record {
        let mut record = Record::load(id);
        record.version = self.version(id).load(SeqCst);
        let hold = self.hold.lock().unwrap().take();
        if let Some((report, released)) = hold {
            report.send(()).unwrap();
            let _ = released.await;
        }
        self.wait().await;
        record
    }

    async fn update(&self, id: u64) -> u64 {
        self.wait().await;
        self.version(id).fetch_add(1, SeqCst) + 1
    }

    fn version(&self, id: u64) -> &AtomicU64 {
        &self.versions[(id - FIRST_ID) as usize]
    }

    async fn wait(&self) {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
    }
}

#[cached(ns = "row", ttl = "10m", cache = cache, skip(cache, source))]
async fn read_row(cache: &Cache, source: &Source, id: u64) -> Record {
    source.load(id).await
}

#[invalidates(ns = "row", key = id, cache = cache)]
async fn write_row(cache: &Cache, source: &Source, id: u64) -> u64 {
    source.update(id).await
}

#[derive(Clone, Copy, PartialEq)]
pub enum Library {
    Ours,
    Cached,
    CachedClientSide,
    MultiTier,
    Moka,
    Quick,
}

impl Library {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => OURS,
            Self::Cached => peers::CACHED_ON_REDIS,
            Self::CachedClientSide => "`cached` on Redis, client-side caching",
            Self::MultiTier => peers::MULTI_TIER,
            Self::Moka => peers::MOKA,
            Self::Quick => peers::QUICK,
        }
    }

    pub fn slug(self) -> &'static str {
        match self {
            Self::Ours => "ours",
            Self::Cached => "cached",
            Self::CachedClientSide => "cached-client-side",
            Self::MultiTier => "multi-tier-cache",
            Self::Moka => "moka",
            Self::Quick => "quick-cache",
        }
    }

    pub fn uses_redis(self) -> bool {
        !matches!(self, Self::Moka | Self::Quick)
    }

    /// Each instance has its own memory and connections.
    pub fn instances(self, count: u64, url: &str) -> &'static [Instance] {
        let on_redis = |client_side| {
            let builder = peers::cached_on_redis(url).client_side_caching(client_side);
            Instance::Cached(block_on(builder.build()).unwrap())
        };
        let instance = |_| match self {
            Self::Ours => Instance::Ours(connect(Cache::builder().redis(url))),
            Self::Cached => on_redis(false),
            Self::CachedClientSide => on_redis(true),
            Self::MultiTier => Instance::MultiTier(MultiTier::with_invalidation(url, CAPACITY)),
            Self::Moka => Instance::Moka(peers::moka(CAPACITY)),
            Self::Quick => Instance::Quick(Quick::new(CAPACITY)),
        };
        (0..count).map(instance).collect::<Vec<_>>().leak()
    }
}

pub enum Instance {
    Ours(Cache),
    Cached(AsyncRedisCache<u64, Record>),
    MultiTier(MultiTier),
    Moka(Moka<u64, Record>),
    Quick(Quick<u64, Record>),
}

impl Instance {
    pub async fn read(
        &self,
        source: &Source,
        id: u64,
    ) -> Result<Record, Box<dyn Error + Send + Sync>> {
        let load = || source.load(id);
        Ok(match self {
            Self::Ours(cache) => read_row(cache, source, id).await,
            Self::Cached(store) => peers::cached_get_with(store, id, load).await?,
            Self::MultiTier(cache) => cache.get_with(&id.to_string(), load).await?,
            Self::Moka(cache) => cache.get_with(id, load()).await,
            Self::Quick(cache) => cache.get_with(&id, load).await,
        })
    }

    /// Updates the row, then invalidates it. Returns its new version.
    pub async fn write(&self, source: &Source, id: u64) -> u64 {
        if let Self::Ours(cache) = self {
            return write_row(cache, source, id).await;
        }
        let version = source.update(id).await;
        match self {
            Self::Ours(_) => unreachable!(),
            Self::Cached(store) => drop(store.async_cache_delete(&id).await.unwrap()),
            Self::MultiTier(cache) => cache.0.invalidate(&id.to_string()).await.unwrap(),
            Self::Moka(cache) => cache.invalidate(&id).await,
            Self::Quick(cache) => drop(cache.0.remove(&id)),
        }
        version
    }

    /// Waits for write-backs that no caller waited for.
    pub async fn flush(&self) {
        if let Self::Ours(cache) = self {
            cache.flush().await.unwrap();
        }
    }
}
