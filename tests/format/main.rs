//! What the cache keeps in Redis, as `docs/redis-format.md` specifies it.

mod codecs;
mod envelope;
mod names;
mod recipe;

use std::convert::Infallible;
use std::future::ready;

use cache_runtime::{Builder, Cache, Handle};
use cache_tests::{PATIENCE, Server};
use serde::Serialize;

fn builder(server: &Server) -> Builder {
    Cache::builder().redis(server.url()).timeout(PATIENCE)
}

async fn connect(builder: Builder) -> Cache {
    let cache = builder.build().unwrap();
    cache.ready().await.unwrap();
    cache
}

/// The cached text, or else `source`.
async fn read<K: Serialize + ?Sized>(handle: &Handle<K, String>, key: &K, source: &str) -> String {
    let load = || ready(Ok::<_, Infallible>(Some(source.to_owned())));
    handle.get_or_load(key, load).await.unwrap().unwrap()
}

fn only_value_key(server: &Server) -> String {
    let [key] = <[String; 1]>::try_from(server.keys("*:@value:*")).unwrap();
    key
}
