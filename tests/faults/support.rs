//! A small service on a table of versions, and the checks that most tests end with.

use std::collections::HashMap;
use std::convert::Infallible;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_runtime::{
    Builder, Cache, Error, ErrorKind, NamespaceStats, RedisStats, cached, invalidates,
};
use cache_tests::{Server, eventually};

/// The default of `max_staleness`.
pub const BOUND: Duration = Duration::from_secs(1);
/// Longer than the default, so that a busy machine is not taken for an outage.
pub const TIMEOUT: Duration = Duration::from_secs(2);

/// One instance of the service. Its twins share its table.
#[derive(Clone)]
pub struct App {
    pub cache: Cache,
    table: Arc<Mutex<HashMap<String, u64>>>,
    loads: Arc<AtomicU64>,
}

impl App {
    /// An instance that may not have connected yet.
    pub fn new(builder: Builder) -> Self {
        Self {
            cache: builder.timeout(TIMEOUT).build().unwrap(),
            table: Arc::default(),
            loads: Arc::default(),
        }
    }

    pub fn twin(&self, builder: Builder) -> Self {
        Self {
            table: self.table.clone(),
            ..Self::new(builder)
        }
    }

    /// Two instances, both ready.
    pub async fn pair(first: Builder, second: Builder) -> (Self, Self) {
        let a = Self::new(first);
        let b = a.twin(second);
        a.until_ready().await;
        b.until_ready().await;
        (a, b)
    }

    pub async fn pair_on(server: &Server) -> (Self, Self) {
        Self::pair(at(&server.url()), at(&server.url())).await
    }

    #[cached(ns = "row", ttl = "1h", cache = &self.cache, skip(self))]
    pub async fn read(&self, id: &str) -> u64 {
        self.load(id)
    }

    #[cached(ns = "row", ttl = "1h", tier = "redis", cache = &self.cache, skip(self))]
    pub async fn read_redis(&self, id: &str) -> u64 {
        self.load(id)
    }

    #[cached(ns = "row", ttl = "1h", batch = ids, cache = &self.cache, skip(self))]
    pub async fn read_many(&self, ids: &[String]) -> Result<HashMap<String, u64>, Infallible> {
        Ok(ids.iter().map(|id| (id.clone(), self.load(id))).collect())
    }

    #[invalidates(ns = "row", key = id, again_after = "0s", cache = &self.cache)]
    pub async fn write(&self, id: &str) -> u64 {
        self.commit(id)
    }

    #[invalidates(ns = "row", keys = ids, again_after = "0s", cache = &self.cache)]
    pub async fn write_many(&self, ids: &[String]) {
        for id in ids {
            self.commit(id);
        }
    }

    /// Changes a row and tells no cache.
    pub fn commit(&self, id: &str) -> u64 {
        let mut table = self.table.lock().unwrap();
        let version = table.entry(id.to_owned()).or_default();
        *version += 1;
        *version
    }

    fn load(&self, id: &str) -> u64 {
        self.loads.fetch_add(1, SeqCst);
        self.table.lock().unwrap().get(id).copied().unwrap_or(0)
    }

    /// How many rows this instance has read from the table.
    pub fn loads(&self) -> u64 {
        self.loads.load(SeqCst)
    }

    pub fn stats(&self) -> NamespaceStats {
        self.cache.stats().namespace("row")
    }

    pub fn redis_stats(&self) -> RedisStats {
        self.cache.stats().redis.unwrap()
    }

    pub async fn until_ready(&self) {
        eventually("the cache is ready", async || {
            self.cache.ready().await.is_ok()
        })
        .await;
    }

    pub async fn until_flushed(&self) {
        eventually("the cache is flushed", async || {
            self.cache.flush().await.is_ok()
        })
        .await;
    }

    /// Waits until `ready` gives this cause.
    pub async fn until_failing(&self, kind: ErrorKind) -> Error {
        let mut last = Ok(());
        eventually(&format!("ready() reports {kind:?}"), async || {
            let now = self.cache.ready().await;
            if format!("{now:?}") != format!("{last:?}") {
                println!("ready() reports {now:?}");
            }
            last = now;
            last.as_ref().is_err_and(|error| error.kind() == kind)
        })
        .await;
        last.unwrap_err()
    }

    /// Leaves the row in Redis and in this instance's memory, and sees it served from both.
    pub async fn hold(&self, id: &str) {
        eventually("both tiers hold the row", async || {
            let before = self.stats();
            self.read_redis(id).await;
            self.read(id).await;
            let after = self.stats();
            after.redis_hits > before.redis_hits && after.memory_hits > before.memory_hits
        })
        .await;
    }

    /// Both tiers give this version now.
    pub async fn assert_reads(&self, id: &str, version: u64) {
        assert_eq!(self.read_redis(id).await, version, "tier = \"redis\"");
        assert_eq!(self.read(id).await, version, "tier = \"both\"");
    }

    /// The promise Bounded, for a write that has just returned.
    pub async fn assert_reads_within_bound(&self, id: &str, version: u64) {
        tokio::time::sleep(BOUND).await;
        self.assert_reads(id, version).await;
    }
}

pub fn at(url: &str) -> Builder {
    Cache::builder().redis(url)
}

pub fn new_id() -> String {
    format!("id{}", rand::random::<u64>())
}

pub fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("id{number}")).collect()
}

/// Waits until everything works: `b` gets from Redis what `a` loaded, and hears of `a`'s write.
/// Values alone would not show it, as a cache that is down returns the right ones too.
pub async fn assert_caching(a: &App, b: &App) {
    eventually("the instances share entries and messages", async || {
        let id = &new_id();
        a.read(id).await;
        let flushed = a.cache.flush().await.is_ok();
        let before = b.stats();
        b.read(id).await;
        b.read(id).await;
        let after = b.stats();
        let hits = (
            after.redis_hits - before.redis_hits,
            after.memory_hits - before.memory_hits,
        );
        if !flushed || hits != (1, 1) {
            return false;
        }
        let version = a.write(id).await;
        a.assert_reads(id, version).await;
        eventually("the write is seen", async || b.read(id).await == version).await;
        b.stats().invalidations_received > after.invalidations_received
    })
    .await;
}

/// With Redis unusable, calls still succeed, and an instance still sees its own writes.
pub async fn assert_fails_open(app: &App) {
    let id = &new_id();
    assert_eq!(app.read(id).await, 0);
    let version = app.write(id).await;
    app.assert_reads(id, version).await;
}

const CHILD: &str = "CACHE_TEST_CHILD";

/// A command that runs the current test again, alone in a process, where [`child_input`] is `input`.
pub fn this_test_again(input: &str) -> Command {
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread has the test's name");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        test,
        "--nocapture",
        "--include-ignored",
        "--quiet",
    ]);
    command.env(CHILD, input);
    command
}

pub fn child_input() -> Option<String> {
    std::env::var(CHILD).ok()
}

/// For tests of what belongs to the whole process, such as its memory and its log.
pub async fn alone(test: impl Future<Output = ()>) {
    if child_input().is_some() {
        return test.await;
    }
    let output = this_test_again("").output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{stdout}{stderr}");
    assert!(
        stdout.contains("ok. 1 passed"),
        "the test failed in its own process"
    );
    assert!(!stderr.contains("panicked"), "a background task panicked");
}

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

pub const MIB: usize = 1 << 20;

/// How far the heap has grown since a starting point. Meaningful only in a test run [`alone`].
pub struct Growth(usize);

impl Growth {
    pub fn from_now() -> Self {
        HEAP.reset_peak_usage();
        Self(HEAP.current_usage())
    }

    pub fn now(&self) -> usize {
        HEAP.current_usage().saturating_sub(self.0)
    }

    pub fn peak(&self) -> usize {
        HEAP.peak_usage().saturating_sub(self.0)
    }
}
