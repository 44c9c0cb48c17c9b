//! What comes back from Redis is what was loaded, or is not used.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::*;

trait Value: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Value
    for T
{
}

#[cached(ns = "value", ttl = "1h", max_wait = "1h", cache = &app.cache, skip(app, value))]
async fn stored<T: Value>(app: App, value: T) -> Result<T, Failure> {
    app.db.read(1).await.map(|_| value)
}

/// Whether `value` gets to another instance through Redis. Every caller must get it unchanged,
/// and if it is kept from Redis that must be counted.
async fn is_shared<T: Value>(value: T) -> bool {
    let fleet = Fleet::new();
    let limited = |builder: cache_runtime::Builder| builder.max_value_bytes(10_000);
    let (a, b) = (
        fleet.instance_with(limited).await,
        fleet.instance_with(limited).await,
    );
    let call = |app| stored(app, value.clone());
    let loader = a.park(call).await;
    let waiters = a.start_many(3, call).await;
    let mut results = vec![loader.finish().await];
    results.extend(waiters.results().await);
    assert_eq!(fleet.db.loads(), 1);
    a.flush().await;
    results.push(soon(call(b.clone())).await);

    for result in results {
        // By `Debug`, because NaN does not equal itself.
        assert_eq!(format!("{:?}", result.unwrap()), format!("{value:?}"));
    }
    let hits = b.stats("value").redis_hits;
    assert_eq!(hits + a.stats("value").unshared, 1, "{value:?}");
    hits == 1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    #[serde(skip)]
    secret: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    nickname: Option<String>,
    #[serde(flatten)]
    rest: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Amount {
    Small(u32),
    Large(u64),
}

#[tokio::test]
async fn values_that_survive_encoding_are_shared() {
    assert!(
        is_shared(Account {
            rest: [("a".into(), 1)].into(),
            ..Account::default()
        })
        .await
    );
    assert!(is_shared(Amount::Large(u64::MAX)).await);
    assert!(is_shared(BTreeMap::from([(1, 2)])).await);
    assert!(is_shared((u128::MAX, i128::MIN)).await);
    assert!(
        is_shared([
            0.1 + 0.2,
            f64::MIN_POSITIVE,
            1.234_567_890_123_456_7e300,
            -0.0
        ])
        .await
    );
    assert!(is_shared(String::from("\0\r\n\"é")).await);
    assert!(is_shared(()).await);
}

#[tokio::test]
async fn values_that_would_come_back_changed_are_not() {
    assert!(
        !is_shared(Account {
            secret: 7,
            ..Account::default()
        })
        .await
    );
    assert!(!is_shared(Amount::Large(1)).await);
    assert!(!is_shared(f64::NAN).await);
    assert!(!is_shared(Some(f64::INFINITY)).await);
    assert!(!is_shared(Some(None::<u64>)).await);
}

#[tokio::test]
async fn values_that_cannot_be_encoded_or_are_too_large_reach_their_callers_only() {
    assert!(!is_shared(BTreeMap::from([((1, 2), 3)])).await);
    assert!(!is_shared("x".repeat(10_001)).await);
}

#[tokio::test]
async fn a_hash_map_is_shared_although_its_order_changes() {
    let (fleet, a, b) = Fleet::of_two().await;
    let map: std::collections::HashMap<u64, u64> = (0..100).map(|n| (n, n)).collect();
    for app in [a, b] {
        assert_eq!(stored(app.clone(), map.clone()).await.unwrap(), map);
        app.flush().await;
    }
    assert_eq!(fleet.db.loads(), 1);
}

#[cached(ns = "unfaithful", ttl = "1h", cache = &app.cache, skip(app))]
async fn account_with_a_secret(app: &App, secret: u64) -> Account {
    Account {
        secret,
        ..Account::default()
    }
}

#[tokio::test]
async fn one_warning_names_a_function_whose_values_are_not_shared() {
    let app = Fleet::new().instance().await;
    for secret in 1..20 {
        account_with_a_secret(&app, secret).await;
    }
    let [warning] = log::lines_with("account_with_a_secret").try_into().unwrap();
    assert!(warning.contains("WARN"), "{warning}");
}

#[derive(Clone, Serialize, Deserialize)]
struct Incomparable(u64);

#[cached(ns = "unverified", verify = false, ttl = "1h", cache = &app.cache, skip(app))]
async fn unverified(app: &App) -> Incomparable {
    Incomparable(7)
}

#[tokio::test]
async fn without_verify_a_value_needs_no_partial_eq() {
    let (_fleet, a, b) = Fleet::of_two().await;
    unverified(&a).await;
    a.flush().await;
    assert_eq!(unverified(&b).await.0, 7);
    assert_eq!(b.stats("unverified").redis_hits, 1);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Product {
    price: u64,
    label: Option<String>,
}

const PRODUCT: Product = Product {
    price: 5,
    label: None,
};

/// Damages the stored product. The next call must load it, and the one after find it in Redis.
/// Gives how many undecodable entries were counted.
async fn repairs(damage: impl FnOnce(&Fleet, &str, Vec<u8>)) -> u64 {
    let (fleet, a, b) = Fleet::of_two().await;
    stored(a.clone(), PRODUCT).await.unwrap();
    a.flush().await;
    let key = fleet.value_key();
    damage(&fleet, &key, fleet.command("GET", &key, None::<u8>));

    assert_eq!(soon(stored(b.clone(), PRODUCT)).await, Ok(PRODUCT));
    b.flush().await;
    let stats = b.stats("value");
    assert_eq!((stats.misses, stats.redis_errors), (1, 0));
    assert_eq!(stored(fleet.instance().await, PRODUCT).await, Ok(PRODUCT));
    assert_eq!(fleet.db.loads(), 2);
    stats.undecodable
}

#[tokio::test]
async fn truncated_bytes_are_a_counted_miss_and_get_repaired() {
    for kept in [0, 1, 10, usize::MAX] {
        let undecodable = repairs(|fleet, key, bytes| {
            fleet.command::<()>("SET", key, (&bytes[..kept.min(bytes.len() - 1)], "KEEPTTL"));
        });
        assert_eq!(undecodable.await, 1, "{kept}");
    }
}

#[cached(ns = "value", ttl = "1h", tier = "redis", cache = &app.cache, skip(app, value))]
async fn stored_in_redis<T: Value>(app: &App, value: T) -> Option<T> {
    Some(value)
}

#[tokio::test]
async fn so_is_a_value_that_another_build_wrote_with_other_fields() {
    let fleet = Fleet::new();
    // Types in sibling blocks have one name, as one type has in two builds.
    macro_rules! redis_hits_and_undecodable {
        ($($field:ident: $ty:ty = $value:expr),*) => {{
            #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
            #[serde(default)]
            struct Order { $($field: $ty),* }
            let (app, order) = (fleet.instance().await, Order { $($field: $value),* });
            assert_eq!(stored(app.clone(), order.clone()).await, Ok(order.clone()));
            assert_eq!(stored_in_redis(&app, order.clone()).await, Some(order));
            app.flush().await;
            (app.stats("value").redis_hits, app.stats("value").undecodable)
        }};
    }
    assert_eq!(redis_hits_and_undecodable!(price: u8 = 5), (0, 0));
    assert_eq!(redis_hits_and_undecodable!(price: u64 = 5), (2, 0));
    let added = redis_hits_and_undecodable!(price: u64 = 5, net: u8 = 4);
    let renamed = redis_hits_and_undecodable!(price: u64 = 5, tax: u8 = 1);
    let removed = redis_hits_and_undecodable!(price: u64 = 5);
    let retyped = redis_hits_and_undecodable!(price: String = "5".into());
    assert_eq!([added, renamed, removed, retyped], [(0, 2); 4]);
}

fn replace_by_a_list(fleet: &Fleet, key: &str) {
    fleet.command::<()>("DEL", key, None::<u8>);
    fleet.command::<()>("RPUSH", key, "garbage");
}

#[tokio::test]
async fn a_key_of_another_type_is_a_miss_and_gets_repaired() {
    let undecodable = repairs(|fleet, key, _| replace_by_a_list(fleet, key)).await;
    assert_eq!(undecodable, 1);
}

#[tokio::test]
async fn so_is_a_stamp_of_another_type_or_with_garbage() {
    repairs(|fleet, _, _| replace_by_a_list(fleet, &fleet.keys("at")[0])).await;
    repairs(|fleet, _, _| fleet.command("SET", &fleet.keys("at")[0], "garbage")).await;
}

#[tokio::test]
async fn garbage_in_a_lease_does_not_hold_up_a_load() {
    for command in ["SET", "RPUSH"] {
        let (fleet, a, b) = Fleet::of_two().await;
        let holder = a.park(|app| stored(app, PRODUCT)).await;
        let lease = fleet.keys("lease").remove(0);
        holder.cancel().await;
        a.flush().await;
        fleet.command::<()>(command, &lease, "garbage");
        assert_eq!(soon(stored(b, PRODUCT)).await, Ok(PRODUCT));
    }
}
