//! The same machinery without attributes.

use cache_runtime::{Handle, Lookup, Tier, transaction};

use crate::support::*;

/// Shares its entries with `user` and `users`.
fn handle(app: &App) -> Handle<u64, u64> {
    app.cache
        .handle("user", "user")
        .ttl(HOUR)
        .negative_ttl(HOUR)
        .max_wait(HOUR)
}

#[tokio::test]
async fn get_tells_a_hit_an_absence_and_a_miss_apart() {
    let (fleet, a, b) = Fleet::of_two().await;
    fleet.db.delete(2);
    for id in [1, 2] {
        handle(&a).get_or_load(&id, || a.db.read(id)).await.unwrap();
    }
    a.flush().await;
    for handle in [handle(&a), handle(&b)] {
        assert_eq!(handle.get(&1).await, Lookup::Hit(1));
        assert_eq!(handle.get(&2).await, Lookup::Absent);
        assert_eq!(handle.get(&3).await, Lookup::Miss);
    }
    assert_eq!(fleet.keys("lease"), [""; 0]);
}

#[tokio::test]
async fn a_handle_shares_entries_loads_and_invalidations_with_the_attributes() {
    let (fleet, a, b) = Fleet::of_two().await;
    let loader = a.park(first_user).await;
    let waiter = a
        .start(|app| async move { handle(&app).get_or_load(&1, || app.db.read(1)).await })
        .await;
    loader.finish().await.unwrap();
    assert_eq!(waiter.await.unwrap(), row(1));
    a.flush().await;
    assert_eq!(handle(&b).get(&1).await, Lookup::Hit(1));
    assert_eq!(fleet.db.loads(), 1);

    rename(&b, 1).await;
    assert_eq!(handle(&b).get(&1).await, Lookup::Miss);
    assert_eq!(user(&b, 1).await, row(2));
    handle(&b).invalidate(&1).await.unwrap();
    assert!(fleet.db.is_asked_by(user(&b, 1)).await);
}

#[tokio::test]
async fn set_invalidates_and_then_stores() {
    let (fleet, a, b) = Fleet::of_two().await;
    user(&b, 1).await.unwrap();
    user_in_memory(&b, 1).await.unwrap();
    handle(&a).set(&1, fleet.db.write(1)).await.unwrap();
    a.flush().await;
    b.hear_from(&a).await;
    assert_eq!([user(&a, 1).await, user(&b, 1).await], [row(2); 2]);
    assert_eq!(fleet.db.loads(), 2);
    assert_eq!(user_in_memory(&b, 1).await, row(2));
}

#[tokio::test]
async fn a_slow_load_does_not_overwrite_what_was_set() {
    let (_fleet, a, b) = Fleet::of_two().await;
    let slow = a.park(first_user).await;
    soon(handle(&a).set(&1, 7)).await.unwrap();
    slow.finish().await.unwrap();
    a.flush().await;
    assert_eq!([user(&a, 1).await, user(&b, 1).await], [row(7); 2]);
}

#[tokio::test]
async fn a_value_set_in_a_transaction_is_seen_by_nobody() {
    let (_fleet, a, b) = Fleet::of_two().await;
    user(&a, 1).await.unwrap();
    transaction(async {
        assert_eq!(handle(&a).get(&1).await, Lookup::Miss);
        handle(&a).set(&1, 7).await.unwrap();
        a.flush().await;
        let outside = tokio::spawn(async move { handle(&b).get(&1).await });
        assert_eq!(outside.await.unwrap(), Lookup::Miss);
    })
    .await;
    assert_eq!(user(&a, 1).await, row(1));
}

#[tokio::test]
async fn many_are_loaded_in_chunks_of_what_is_missing() {
    let app = Fleet::new().instance().await;
    user(&app, 2).await.unwrap();
    app.db.delete(4);
    let db = &app.db;
    let load = |ids: Vec<u64>| async move { db.read_many(&ids).await };
    for _ in 0..2 {
        let rows = handle(&app)
            .get_or_load_many(&[1, 2, 3, 4, 5, 6, 1], 2, load)
            .await;
        assert_eq!(rows, Ok([1, 2, 3, 5, 6].map(|id| (id, 1)).into()));
    }
    assert_eq!(db.queries(), [vec![2], vec![1, 3], vec![4, 5], vec![6]]);
}

#[tokio::test]
async fn an_error_is_returned_and_not_stored() {
    let app = Fleet::new().instance().await;
    let failed = handle(&app).get_or_load(&1, || async { Err("down") }).await;
    assert_eq!(failed, Err("down"));
    assert_eq!(handle(&app).get(&1).await, Lookup::Miss);
}

#[tokio::test]
async fn a_tuple_is_several_parts_of_which_path_parts_keeps_some() {
    let app = Fleet::new().instance().await;
    let whole = app
        .cache
        .handle::<(u64, u64), u64>("cell", "whole")
        .ttl(HOUR);
    let by_row = app
        .cache
        .handle::<(u64, u64), u64>("cell", "by_row")
        .ttl(HOUR)
        .path_parts(1);
    for handle in [&whole, &by_row] {
        for key in [(1, 1), (1, 2), (2, 1)] {
            handle
                .get_or_load(&key, || async { row(key.1) })
                .await
                .unwrap();
        }
    }
    app.cache.invalidate("cell", (1, 1)).await.unwrap();
    for (handle, beside) in [(&whole, Lookup::Hit(2)), (&by_row, Lookup::Miss)] {
        assert_eq!(handle.get(&(1, 1)).await, Lookup::Miss);
        assert_eq!(handle.get(&(1, 2)).await, beside);
        assert_eq!(handle.get(&(2, 1)).await, Lookup::Hit(1));
    }
}

#[tokio::test]
async fn a_handle_has_the_options_of_the_attribute() {
    let (fleet, app, _) = Fleet::of_two().await;
    let texts = || {
        app.cache
            .handle::<str, u64>("text", "text")
            .ttl(2 * HOUR)
            .jitter(SECOND)
    };
    texts().tier(Tier::Redis).set("key", 7).await.unwrap();
    app.flush().await;
    assert!(fleet.time_left(&fleet.value_key()) > 119 * MINUTE);
    assert_eq!(texts().tier(Tier::Redis).get("key").await, Lookup::Hit(7));
    assert_eq!(app.stats("text").entries, 0);
    assert_eq!(texts().version("2").get("key").await, Lookup::Miss);
}
