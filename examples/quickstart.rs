//! A read that is cached, and a write that drops it. With no set-up the cache is in the process.

use std::sync::Mutex;

use cache_runtime::{Cache, cached, invalidates};

type Db = Mutex<Vec<String>>;

#[cached(ns = "user", ttl = "30s", jitter = "5s", skip(db))]
async fn user_name(db: &Db, id: usize) -> Option<String> {
    println!("  (query for user {id})");
    db.lock().unwrap().get(id).cloned()
}

#[invalidates(ns = "user", key = id)]
async fn rename_user(db: &Db, id: usize, name: &str) {
    name.clone_into(&mut db.lock().unwrap()[id]);
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let db = Mutex::new(vec!["Ada".to_owned()]);
    println!("{:?}", user_name(&db, 0).await);
    println!("{:?}", user_name(&db, 0).await);

    rename_user(&db, 0, "Grace").await;
    println!("{:?}", user_name(&db, 0).await);

    let stats = Cache::current().stats().namespace("user");
    assert_eq!((stats.loads, stats.memory_hits), (2, 1));
}

#[test]
fn runs() {
    main();
}
