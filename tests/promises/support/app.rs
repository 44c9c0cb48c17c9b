use cache_runtime::{Cache, NamespaceStats, cached};
use tokio::task::JoinHandle;

use super::database::Gate;
use super::{Database, eventually, soon};

/// One instance of the service.
#[derive(Clone)]
pub struct App {
    pub cache: Cache,
    pub db: Database,
}

impl App {
    /// An instance with a database of its own.
    pub fn new(cache: Cache) -> Self {
        Self {
            cache,
            db: Database::default(),
        }
    }

    pub fn without_redis() -> Self {
        Self::new(Cache::builder().build().unwrap())
    }

    pub fn stats(&self, namespace: &str) -> NamespaceStats {
        self.cache.stats().namespace(namespace)
    }

    pub fn round_trips(&self) -> u64 {
        self.cache.stats().redis.unwrap().round_trips
    }

    pub async fn flush(&self) {
        soon(self.cache.flush()).await.unwrap();
    }

    pub async fn until_ready(&self) {
        eventually("the cache is ready", async || {
            self.cache.ready().await.is_ok()
        })
        .await;
    }

    /// Polls a call once, so that it has begun, and leaves the rest to a task.
    pub async fn start<F>(&self, call: impl FnOnce(Self) -> F) -> JoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut call = Box::pin(tokio::task::unconstrained(call(self.clone())));
        match futures_util::future::poll_immediate(&mut call).await {
            Some(output) => tokio::spawn(async { output }),
            None => tokio::spawn(soon(call)),
        }
    }

    pub async fn start_many<F>(&self, count: usize, call: impl Fn(Self) -> F) -> Crowd<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut tasks = Vec::new();
        for _ in 0..count {
            tasks.push(self.start(&call).await);
        }
        Crowd(tasks)
    }

    /// Starts a call and waits until its load has read the database and is parked.
    pub async fn park<F>(&self, call: impl FnOnce(Self) -> F) -> Parked<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let mut gate = self.db.park();
        let task = self.start(call).await;
        gate.reached().await;
        Parked { gate, task }
    }

    /// Waits until every message that `other` has sent so far has arrived here.
    pub async fn hear_from(&self, other: &Self) {
        let before = marker(&self.cache).await;
        other.cache.invalidate("marker", ()).await.unwrap();
        eventually("the message arrives", async || {
            marker(&self.cache).await != before
        })
        .await;
    }
}

#[cached(ns = "marker", ttl = "1h", tier = "local", cache = cache, skip(cache))]
async fn marker(cache: &Cache) -> u64 {
    rand::random()
}

/// A call whose load is parked.
pub struct Parked<T> {
    pub gate: Gate,
    pub task: JoinHandle<T>,
}

impl<T> Parked<T> {
    pub async fn finish(self) -> T {
        self.gate.release();
        self.task.await.unwrap()
    }

    pub async fn fail(self) -> T {
        self.gate.fail();
        self.task.await.unwrap()
    }

    pub async fn cancel(self) {
        self.task.abort();
        assert!(self.task.await.is_err_and(|error| error.is_cancelled()));
    }
}

/// Calls that run together.
pub struct Crowd<T>(Vec<JoinHandle<T>>);

impl<T> Crowd<T> {
    pub async fn results(self) -> Vec<T> {
        futures_util::future::try_join_all(self.0).await.unwrap()
    }
}
