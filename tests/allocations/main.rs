//! A memory hit allocates nothing but the clone of its value.
//!
//! A binary of its own, because the counting allocator replaces the global one. It counts for the
//! calling thread alone, so neither the cache's background work nor other tests disturb it.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use allocation_counter::measure;
use cache_runtime::{Cache, Lookup, cached};
use cache_tests::{Server, wait_until};
use futures_util::FutureExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

const HITS: u64 = 200;

struct Installed {
    cache: Cache,
    runtime: Runtime,
    _server: Server,
}

static INSTALLED: LazyLock<Installed> = LazyLock::new(|| {
    let (server, runtime) = (Server::start(), Runtime::new().unwrap());
    // On a busy machine a late heartbeat would otherwise turn a hit into a read of Redis.
    let builder = Cache::builder().max_staleness(Duration::from_secs(600));
    let cache = builder.redis(server.url()).build().unwrap();
    wait_until("ready", || runtime.block_on(cache.ready()).is_ok());
    cache.install();
    Installed {
        cache,
        runtime,
        _server: server,
    }
});

/// Loads the entry, then checks that each hit allocates exactly what cloning its result does.
#[track_caller]
fn assert_allocates_only_the_clone<T: Clone>(namespace: &str, call: impl AsyncFn() -> T) {
    let Installed { cache, runtime, .. } = &*INSTALLED;
    let value = runtime.block_on(call());
    let _context = runtime.enter();
    let hit = || {
        black_box(call().now_or_never().expect("a memory hit does not wait"));
    };
    // A thread's first hit sets up its counters.
    hit();

    let before = cache.stats().namespace(namespace).memory_hits;
    let hits = measure(|| (0..HITS).for_each(|_| hit()));
    assert_eq!(
        cache.stats().namespace(namespace).memory_hits - before,
        HITS
    );
    let clones = measure(|| (0..HITS).for_each(|_| drop(black_box(value.clone()))));
    assert_eq!(
        (hits.count_total, hits.bytes_total),
        (clones.count_total, clones.bytes_total),
        "allocations and bytes of {HITS} hits, and of as many clones"
    );
}

#[track_caller]
fn assert_handle_allocates_only_the_clone<K, V>(namespace: &'static str, key: &K, value: &V)
where
    K: Serialize + Sync + ?Sized,
    V: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    let handle = INSTALLED.cache.handle::<K, V>(namespace, "value");
    assert_allocates_only_the_clone(namespace, async || {
        let load = || async { Ok::<_, Infallible>(Some(value.clone())) };
        handle.get_or_load(key, load).await
    });
    assert_allocates_only_the_clone(namespace, async || match handle.get(key).await {
        Lookup::Hit(value) => value,
        _ => panic!("the entry was loaded"),
    });
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct User {
    name: String,
    roles: Vec<String>,
}

fn user() -> User {
    User {
        name: "Ada".to_owned(),
        roles: vec!["author".to_owned(), "editor".to_owned()],
    }
}

#[test]
fn the_allocator_counts() {
    assert_eq!(measure(|| drop(black_box(user()))).count_total, 4);
}

#[test]
fn an_integer_key() {
    #[cached(ns = "integer")]
    async fn double(id: u64) -> u64 {
        2 * id
    }
    assert_allocates_only_the_clone("integer", async || double(u64::MAX / 2).await);
    assert_handle_allocates_only_the_clone("integer", &u64::MAX, &1);
}

#[test]
fn a_string_key() {
    #[cached(ns = "string")]
    async fn by_email(email: &str) -> Result<Option<User>, String> {
        Ok(email.contains('@').then(user))
    }
    assert_allocates_only_the_clone("string", async || by_email("ada@example.com").await);
    assert_allocates_only_the_clone("string", async || by_email("known to be absent").await);
    assert_handle_allocates_only_the_clone("string", "ada@example.com", &user());
}

#[test]
fn a_three_part_key() {
    #[cached(ns = "three")]
    async fn page(tenant: &str, id: i64, page: Option<u32>) -> Vec<String> {
        vec![format!("{tenant} {id} {page:?}")]
    }
    assert_allocates_only_the_clone("three", async || page("acme", -7, Some(2)).await);
    assert_handle_allocates_only_the_clone("three", &("acme", -7, 2), &user());
}

#[test]
fn a_long_key() {
    #[cached(ns = "long")]
    async fn search(query: &str) -> usize {
        query.len()
    }
    for length in [100, 1_000, 10_000] {
        let query = "q".repeat(length);
        assert_allocates_only_the_clone("long", async || search(&query).await);
        assert_handle_allocates_only_the_clone("long", query.as_str(), &length);
    }
}

#[test]
fn a_structured_key_and_a_shared_value() {
    #[cached(ns = "structured")]
    async fn shared(like: &User) -> Arc<User> {
        Arc::new(like.clone())
    }
    let like = user();
    assert_allocates_only_the_clone("structured", async || shared(&like).await);
}
