//! Each option reaches the runtime. What the runtime makes of it is tested with the promises.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{Cache, cached, invalidates};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use ui_tests::{Db, assert_caches_until, dropped, set_up};

const MINUTE: Duration = Duration::from_secs(60);

#[invalidates(ns = "option")]
async fn write() {}

#[tokio::test]
async fn a_lifetime_is_a_literal_a_constant_or_a_closure() {
    macro_rules! check {
        ($($ttl:expr),*) => {$({
            #[cached(ns = "option", ttl = $ttl, jitter = MINUTE, skip(db))]
            async fn read(db: &Db) -> u64 {
                db.load()
            }

            let (cache, db) = set_up();
            for (wait, load) in [(0, 1), (88, 1), (3, 2)] {
                cache.advance(wait * MINUTE);
                assert_eq!(read(&db).await, load);
            }
        })*};
    }
    check!(
        "1h30m",
        "1h 30m",
        "5400 s",
        MINUTE.saturating_mul(90),
        |_| 90 * MINUTE
    );
}

#[tokio::test]
async fn an_absence_is_not_stored_when_its_lifetime_is_zero() {
    #[cached(ns = "option", negative_ttl = "0s", skip(db))]
    async fn read(db: &Db) -> Option<u64> {
        Some(db.load()).filter(|load| *load > 2)
    }

    let (_cache, db) = set_up();
    for expected in [None, None, Some(3), Some(3)] {
        assert_eq!(read(&db).await, expected);
    }
}

#[tokio::test]
async fn store_if_takes_a_function_or_a_closure_that_reuses_an_arguments_name() {
    fn is_settled(loads: &[u64; 2]) -> bool {
        loads[0] > 1
    }

    #[cached(ns = "option", store_if = |loads| loads.iter().all(|id| *id > 1), skip(db))]
    async fn by_closure(db: &Db, id: u64) -> io::Result<[u64; 1]> {
        Ok([db.load()])
    }

    #[cached(ns = "option", store_if = is_settled, skip(db))]
    async fn by_function(db: &Db) -> [u64; 2] {
        [db.load(); 2]
    }

    let ((_cache, db), other) = (set_up(), Db::default());
    for expected in [[1], [2], [2]] {
        assert_eq!(by_closure(&db, 0).await.unwrap(), expected);
        assert_eq!(by_function(&other).await[..1], expected);
    }
}

#[tokio::test]
async fn only_the_chosen_errors_give_the_old_value() {
    #[cached(ns = "option", stale_if_error = "1h", stale_when = |code| *code >= 500, skip(outcome))]
    async fn read(outcome: Result<u8, u16>) -> Result<u8, u16> {
        outcome
    }

    let (cache, _db) = set_up();
    assert_eq!(read(Ok(1)).await, Ok(1));
    cache.advance(2 * MINUTE);
    assert_eq!(
        (read(Err(503)).await, read(Err(404)).await),
        (Ok(1), Err(404))
    );
}

#[tokio::test]
async fn callers_do_not_wait_for_a_parked_load_when_the_options_say_so() {
    async fn load(db: &Db, gate: &Notify) -> u64 {
        let load = db.load();
        if load == 2 {
            gate.notified().await;
        }
        load
    }

    #[cached(
        ns = "option",
        stale_while_loading = "1h",
        max_wait = "1h",
        skip(db, gate)
    )]
    async fn stale(db: &Db, gate: &Notify) -> u64 {
        load(db, gate).await
    }

    #[cached(ns = "option", max_wait = "1ms", skip(db, gate))]
    async fn impatient(db: &Db, gate: &Notify) -> u64 {
        load(db, gate).await
    }

    macro_rules! beside_a_parked_load {
        ($read:ident) => {{
            let ((cache, db), gate) = (set_up(), Notify::new());
            $read(&db, &gate).await;
            cache.advance(2 * MINUTE);
            // Shorter than the default `max_wait`.
            let second = tokio::time::timeout(Duration::from_secs(4), $read(&db, &gate));
            tokio::select! {
                biased;
                _ = $read(&db, &gate) => unreachable!("the gate is shut"),
                load = second => load.unwrap(),
            }
        }};
    }
    assert_eq!(beside_a_parked_load!(stale), 1);
    assert_eq!(beside_a_parked_load!(impatient), 3);
}

#[tokio::test]
async fn the_tier_and_verify_decide_what_a_value_needs() {
    #[derive(Clone)]
    struct Unencodable(u64);

    #[derive(Clone, Serialize, Deserialize)]
    struct Incomparable(u64);

    #[cached(ns = "option", tier = "local", skip(db))]
    async fn local(db: &Db) -> Unencodable {
        Unencodable(db.load())
    }

    #[cached(ns = "option", verify = false, skip(db))]
    async fn unverified(db: &Db) -> Incomparable {
        Incomparable(db.load())
    }

    #[cached(ns = "option", tier = "redis", skip(db))]
    async fn in_redis_alone(db: &Db) -> u64 {
        db.load()
    }

    let (_cache, db) = set_up();
    assert_caches_until!(local(&db).await.0, write().await);
    assert_caches_until!(unverified(&db).await.0, write().await);
    assert_ne!(
        in_redis_alone(&db).await,
        in_redis_alone(&db).await,
        "there is no Redis"
    );
}

#[tokio::test]
async fn memory_is_limited_by_entries_or_by_bytes() {
    macro_rules! entries_kept {
        ($limit:ident = $value:expr) => {{
            #[cached(ns = "limit", $limit = $value)]
            async fn read(id: u64) -> String {
                "x".repeat(10_000)
            }

            let (cache, _db) = set_up();
            for id in 0..100 {
                read(id).await;
            }
            cache.cache().stats().namespace("limit").entries
        }};
    }
    const KIB: usize = 1024;

    assert_eq!(entries_kept!(max_bytes = "64MiB"), 100);
    let limited = [
        entries_kept!(capacity = 20),
        entries_kept!(max_bytes = "200 kB"),
        entries_kept!(max_bytes = 200_000),
        entries_kept!(max_bytes = 200 * KIB),
    ];
    assert!(
        limited.iter().all(|entries| (10..=20).contains(entries)),
        "{limited:?}"
    );
}

#[tokio::test]
async fn namesakes_share_entries_within_one_version() {
    macro_rules! read {
        ($db:expr, $name:literal, $version:literal) => {{
            #[cached(ns = "option", name = $name, version = $version, skip(db))]
            async fn read(db: &Db) -> u64 {
                db.load()
            }
            read($db).await
        }};
    }

    let (_cache, db) = set_up();
    let loads = [
        read!(&db, "a", 2),
        read!(&db, "a", "2"),
        read!(&db, "a", 3),
        read!(&db, "b", 2),
    ];
    assert_eq!(loads, [1, 1, 2, 3]);
}

#[tokio::test]
async fn a_key_replaces_the_path_and_depends_on_adds_paths() {
    #[cached(
        ns = "join", key = (), skip(db),
        depends_on(ns = "left", key = id), depends_on(ns = "right"),
    )]
    async fn join(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "join", key = id)]
    async fn own(id: u64) {}

    #[invalidates(ns = "left", key = id)]
    async fn left(id: u64) {}

    #[invalidates(ns = "right", key = id)]
    async fn right(id: u64) {}

    let (_cache, db) = set_up();
    assert_eq!((join(&db, 1).await, join(&db, 2).await), (1, 2));
    assert_eq!(
        dropped!([join(&db, 1), join(&db, 2)], left(1)),
        [true, false]
    );
    assert_eq!(
        dropped!([join(&db, 1), join(&db, 2)], right(9)),
        [true, true]
    );
    assert_eq!(dropped!([join(&db, 1), join(&db, 2)], own(9)), [true, true]);
}

#[tokio::test]
async fn a_cache_may_come_from_self_or_from_an_argument() {
    struct Service {
        cache: Cache,
        db: Db,
    }

    impl Service {
        #[cached(ns = "own", cache = self.cache, skip(self))]
        async fn read(&self) -> u64 {
            self.db.load()
        }

        #[invalidates(ns = "own", cache = &self.cache)]
        async fn save(&mut self) {}
    }

    #[invalidates(ns = "own", cache = cache)]
    async fn clear(cache: Arc<Cache>) {
        drop(cache);
    }

    let (installed, db) = set_up();
    let mut service = Service {
        cache: Cache::builder().build().unwrap(),
        db,
    };
    assert_caches_until!(service.read().await, service.save().await);
    assert_caches_until!(
        service.read().await,
        clear(Arc::new(service.cache.clone())).await
    );
    assert_eq!(installed.cache().stats().namespace("own").misses, 0);
}

#[tokio::test]
async fn the_repeat_comes_after_again_after() {
    #[cached(ns = "repeat", ttl = "1d", skip(db))]
    async fn read(db: &Db) -> u64 {
        db.load()
    }

    #[invalidates(ns = "repeat", again_after = MINUTE)]
    async fn repeated() {}

    #[invalidates(ns = "repeat", again_after = "0s")]
    async fn once() {}

    let (cache, db) = set_up();
    repeated().await;
    assert_caches_until!(read(&db).await, {
        cache.advance(MINUTE / 2);
        assert_eq!(read(&db).await, 1);
        cache.advance(MINUTE);
    });
    once().await;
    assert_eq!(
        dropped!([read(&db)], async { cache.advance(2 * MINUTE) }),
        [false]
    );
}
