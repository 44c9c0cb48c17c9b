//! Different calls never share an entry, unless they are given one name.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::Serialize;

use crate::support::*;

#[cached(ns = "echo", ttl = "1h", cache = &app.cache, skip(app))]
async fn echo<A: Serialize + Debug, B: Serialize + Debug>(app: &App, a: A, b: B) -> String {
    format!("{a:?} {b:?}")
}

/// Each pair must get its own answer from the body, from memory and from Redis.
async fn assert_apart<A: Serialize + Debug, B: Serialize + Debug>(pairs: &[(A, B)]) {
    let (_fleet, first, second) = Fleet::of_two().await;
    for app in [&first, &first, &second] {
        for (a, b) in pairs {
            assert_eq!(echo(app, a, b).await, format!("{a:?} {b:?}"));
        }
        app.flush().await;
    }
    let count = pairs.len() as u64;
    assert_eq!(
        (
            first.stats("echo").memory_hits,
            second.stats("echo").redis_hits
        ),
        (count, count)
    );
}

#[tokio::test]
async fn arguments_that_run_together_are_apart() {
    assert_apart(&[(4, 56), (45, 6)]).await;
    assert_apart(&[
        ("a:b", "c"),
        ("a", "b:c"),
        ("a%3Ab", "c"),
        ("", "abc"),
        ("abc", ""),
    ])
    .await;
    assert_apart(&[
        (vec![1], vec![2, 3]),
        (vec![1, 2], vec![3]),
        (vec![], vec![1, 2, 3]),
    ])
    .await;
}

#[tokio::test]
async fn kinds_of_nothing_are_apart() {
    assert_apart(&[None, Some("None"), Some(""), Some("null")].map(|text| (text, ()))).await;
    assert_apart(&[None, Some(None), Some(Some(()))].map(|nested| (nested, ()))).await;
}

#[tokio::test]
async fn long_arguments_that_differ_in_the_last_byte_are_apart() {
    let long = |last| format!("{}{last}", "x".repeat(100_000));
    assert_apart(&[(long('a'), 0), (long('b'), 0)]).await;
}

#[derive(Debug, Serialize)]
enum Owner {
    User(u64),
    Team(u64),
}

#[tokio::test]
async fn variants_floats_and_maps_are_apart() {
    assert_apart(&[(Owner::User(1), ()), (Owner::Team(1), ())]).await;
    assert_apart(&[0.1, 0.100_000_000_000_000_02, f64::NAN, f64::INFINITY].map(|x| (x, ()))).await;
    assert_apart(&[[(1, 2), (3, 4)], [(1, 4), (3, 2)]].map(|map| (BTreeMap::from(map), ()))).await;
}

#[cached(ns = "generic", ttl = "1h", cache = &app.cache, skip(app))]
async fn size<T>(app: &App) -> usize {
    size_of::<T>()
}

#[tokio::test]
async fn instantiations_are_apart() {
    let (_fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &a, &b] {
        assert_eq!([size::<u8>(app).await, size::<u32>(app).await], [1, 4]);
        app.flush().await;
    }
    assert_eq!(
        (
            a.stats("generic").memory_hits,
            b.stats("generic").redis_hits
        ),
        (2, 2)
    );
}

#[cached(ns = "user", ttl = "1h", cache = &app.cache, skip(app))]
async fn profile(app: &App, id: u64) -> Row {
    Ok(app.db.read(id).await?.map(|version| version + 100))
}

#[tokio::test]
async fn two_functions_at_one_path_are_apart_and_one_write_drops_both() {
    let (fleet, a, b) = Fleet::of_two().await;
    for app in [&a, &b] {
        assert_eq!(
            [user(app, 1).await, profile(app, 1).await],
            [row(1), row(101)]
        );
        app.flush().await;
    }
    assert_eq!(fleet.db.loads(), 2);
    rename(&a, 1).await;
    assert_eq!(
        [user(&a, 1).await, profile(&a, 1).await],
        [row(2), row(102)]
    );
}

#[derive(Serialize)]
struct Tenant<'a> {
    number: u64,
    #[serde(skip)]
    app: &'a App,
}

impl Tenant<'_> {
    #[cached(ns = "tenant", ttl = "1h", cache = &self.app.cache)]
    async fn get(&self, id: u64) -> Row {
        self.app.db.read(self.number + id).await
    }
}

#[tokio::test]
async fn self_is_in_the_identity_and_not_in_the_path() {
    let app = &Fleet::new().instance().await;
    let tenants = [10, 20].map(|number| Tenant { number, app });
    for expected in [true, false] {
        for tenant in &tenants {
            assert_eq!(app.db.is_asked_by(tenant.get(1)).await, expected);
        }
    }
    app.cache.invalidate("tenant", 1).await.unwrap();
    for tenant in &tenants {
        assert!(app.db.is_asked_by(tenant.get(1)).await);
    }
}

#[cached(ns = "price", name = "price", ttl = "1h", cache = &app.cache, skip(app))]
async fn price(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "price", name = "price", ttl = "1h", cache = &app.cache, skip(app))]
async fn price_for_checkout(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "price", name = "price", version = "2", ttl = "1h", cache = &app.cache, skip(app))]
async fn next_price(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "price", name = "price", ttl = "1h", cache = &app.cache, skip(app))]
async fn price_as_text(app: &App, id: u64) -> String {
    format!("{:?}", app.db.read(id).await)
}

#[cached(ns = "cost", name = "price", ttl = "1h", cache = &app.cache, skip(app))]
async fn cost(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[tokio::test]
async fn functions_with_one_name_share_entries_in_memory_and_in_redis() {
    let (fleet, a, b) = Fleet::of_two().await;
    price(&a, 1).await.unwrap();
    a.flush().await;
    assert_eq!(
        [
            price_for_checkout(&a, 1).await,
            price_for_checkout(&b, 1).await
        ],
        [row(1); 2]
    );
    assert_eq!((a.stats("price").memory_hits, fleet.db.loads()), (1, 1));
}

#[tokio::test]
async fn namesakes_share_an_entry_only_at_one_path_however_it_is_said() {
    #[cached(ns = "seat", name = "seat", cache = &app.cache, skip(app))]
    async fn by_default(app: &App, row: u64, seat: u64) -> Row {
        app.db.read(row + seat).await
    }
    #[cached(ns = "seat", name = "seat", key = (row, seat), cache = &app.cache, skip(app))]
    async fn by_key(app: &App, row: u64, seat: u64) -> Row {
        app.db.read(row + seat).await
    }
    #[cached(ns = "seat", name = "seat", key = row, cache = &app.cache, skip(app))]
    async fn by_row(app: &App, row: u64, seat: u64) -> Row {
        app.db.read(row + seat).await
    }
    #[cached(ns = "seat", name = "seat", key = seat, cache = &app.cache, skip(app))]
    async fn by_seat(app: &App, row: u64, seat: u64) -> Row {
        app.db.read(row + seat).await
    }
    let app = App::without_redis();
    let handle = app.cache.handle::<(u64, u64), u64>("seat", "seat");
    let load = || app.db.read(3);
    assert!(app.db.is_asked_by(by_default(&app, 1, 2)).await);
    assert!(!app.db.is_asked_by(by_key(&app, 1, 2)).await);
    assert!(!app.db.is_asked_by(handle.get_or_load(&(1, 2), load)).await);
    assert!(app.db.is_asked_by(by_row(&app, 1, 2)).await);
    let handle = handle.path_parts(1);
    assert!(!app.db.is_asked_by(handle.get_or_load(&(1, 2), load)).await);
    assert!(app.db.is_asked_by(by_seat(&app, 1, 2)).await);
}

#[tokio::test]
async fn a_name_is_not_shared_across_namespaces_or_value_types() {
    let app = Fleet::new().instance().await;
    for _ in 0..2 {
        assert_eq!([price(&app, 1).await, cost(&app, 1).await], [row(1); 2]);
        assert_eq!(price_as_text(&app, 1).await, "Ok(Some(1))");
        app.flush().await;
    }
    assert_eq!(app.db.loads(), 3);
}

#[tokio::test]
async fn a_new_version_starts_cold_and_a_write_from_either_drops_both() {
    let (fleet, old, new) = Fleet::of_two().await;
    for (version, writer) in [(1, &old), (2, &new), (3, &old)] {
        assert_eq!(price(&old, 1).await, row(version));
        old.flush().await;
        assert_eq!(next_price(&new, 1).await, row(version));
        assert_eq!(fleet.db.loads() as u64, 2 * version);

        fleet.db.write(1);
        writer.cache.invalidate("price", 1).await.unwrap();
        old.hear_from(writer).await;
        new.hear_from(writer).await;
    }
}

struct Unwritable;

impl Serialize for Unwritable {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("cannot be written"))
    }
}

#[cached(ns = "user", ttl = "1h", cache = &app.cache, skip(app))]
async fn by_unwritable(app: &App, id: &Unwritable) -> Row {
    app.db.read(1).await
}

#[tokio::test]
async fn an_argument_that_cannot_be_serialized_is_never_cached_and_as_a_key_drops_everything() {
    let app = Fleet::new().instance().await;
    for _ in 0..2 {
        assert!(app.db.is_asked_by(by_unwritable(&app, &Unwritable)).await);
    }
    user(&app, 1).await.unwrap();
    app.cache.invalidate("user", Unwritable).await.unwrap();
    assert!(app.db.is_asked_by(user(&app, 1)).await);
}

#[tokio::test]
async fn a_function_whose_source_has_changed_starts_cold() {
    let (_fleet, old, new) = Fleet::of_two().await;
    // Functions in sibling blocks have one path, as one function has in two builds.
    {
        #[cached(ns = "release", cache = &app.cache, skip(app))]
        async fn query(app: &App) -> u64 {
            1
        }
        assert_eq!(query(&old).await, 1);
    }
    old.flush().await;
    {
        #[cached(ns = "release", cache = &app.cache, skip(app))]
        async fn query(app: &App) -> u64 {
            2
        }
        assert_eq!(query(&new).await, 2);
    }
}
