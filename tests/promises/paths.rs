//! A write drops every entry whose path overlaps its own, and no other.

use serde::Serialize;

use crate::support::*;

#[cached(ns = "order", ttl = "1h", cache = &app.cache, skip(app))]
async fn order_count(app: &App) -> Row {
    app.db.read(0).await
}

#[cached(ns = "order", ttl = "1h", cache = &app.cache, skip(app))]
async fn orders(app: &App, customer: u64) -> Row {
    app.db.read(customer).await
}

#[cached(ns = "order", ttl = "1h", cache = &app.cache, skip(app))]
async fn order_page(app: &App, customer: u64, page: u64) -> Row {
    app.db.read(customer + page).await
}

#[cached(ns = "order_item", ttl = "1h", cache = &app.cache, skip(app))]
async fn order_item(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

/// Reads one entry at each of several paths, and gives those that had to be loaded.
async fn loaded_paths(app: &App) -> Vec<&'static str> {
    let db = &app.db;
    let loaded = [
        ("order", db.is_asked_by(order_count(app)).await),
        ("order:7", db.is_asked_by(orders(app, 7)).await),
        ("order:70", db.is_asked_by(orders(app, 70)).await),
        ("order:7:2", db.is_asked_by(order_page(app, 7, 2)).await),
        ("order:7:3", db.is_asked_by(order_page(app, 7, 3)).await),
        ("order:8:2", db.is_asked_by(order_page(app, 8, 2)).await),
        ("order_item:7", db.is_asked_by(order_item(app, 7)).await),
    ];
    app.flush().await;
    loaded
        .into_iter()
        .filter_map(|(path, loaded)| loaded.then_some(path))
        .collect()
}

/// The paths that invalidating `key` drops, which must be the same with and without Redis, and on
/// the writing instance and another.
async fn dropped_by(key: impl Serialize + Copy) -> Vec<&'static str> {
    let (_fleet, a, b) = Fleet::of_two().await;
    let alone = App::without_redis();
    let mut dropped = Vec::new();
    for (writer, reader) in [(&alone, &alone), (&a, &a), (&a, &b)] {
        loaded_paths(reader).await;
        writer.cache.invalidate("order", key).await.unwrap();
        reader.hear_from(writer).await;
        dropped.push(loaded_paths(reader).await);
    }
    dropped.dedup();
    assert_eq!(dropped.len(), 1, "{dropped:?}");
    dropped.remove(0)
}

#[tokio::test]
async fn clearing_a_namespace_leaves_one_with_a_longer_name() {
    let all = [
        "order",
        "order:7",
        "order:70",
        "order:7:2",
        "order:7:3",
        "order:8:2",
    ];
    assert_eq!(dropped_by(()).await, all);
}

#[tokio::test]
async fn a_key_drops_what_is_below_and_above_it() {
    assert_eq!(
        dropped_by(7).await,
        ["order", "order:7", "order:7:2", "order:7:3"]
    );
    assert_eq!(dropped_by((7, 2)).await, ["order", "order:7", "order:7:2"]);
    assert_eq!(
        dropped_by((7, 2, 1, 1)).await,
        ["order", "order:7", "order:7:2"]
    );
}

#[derive(Clone, Copy, Serialize)]
struct CustomerId(u64);

#[tokio::test]
async fn a_part_is_the_same_in_every_type() {
    let expected = dropped_by(7_i32).await;
    assert_eq!(dropped_by(&7_u128).await, expected);
    assert_eq!(dropped_by(CustomerId(7)).await, expected);
    assert_eq!(dropped_by(Some(7)).await, expected);
    assert_eq!(dropped_by("7").await, expected);
}

#[tokio::test]
async fn a_part_that_is_no_scalar_ends_the_path() {
    assert_eq!(dropped_by((7, None::<u64>, 2)).await, dropped_by(7).await);
    assert_eq!(dropped_by(&[7, 2][..]).await, dropped_by(()).await);
}

#[tokio::test]
async fn no_key_can_reach_other_paths() {
    for key in [
        "7:2",
        "7 order:8",
        "7\norder:8",
        "=order",
        "",
        "*",
        "%37",
        "@at:order:7",
        "{7}",
    ] {
        assert_eq!(dropped_by(key).await, ["order"], "{key:?}");
    }
}

#[tokio::test]
async fn clearing_a_namespace_costs_the_same_whatever_it_holds() {
    let redis = cache_tests::Deployment::start(cache_tests::Topology::from_env());
    let app = App::new(
        redis
            .builder()
            .timeout(MINUTE)
            .max_staleness(HOUR)
            .build()
            .unwrap(),
    );
    app.until_ready().await;
    let ids: Vec<u64> = (0..1_000).collect();
    users(&app, &ids).await.unwrap();
    app.flush().await;

    let keys = || {
        redis
            .primaries()
            .iter()
            .map(|server| server.command::<u64>(&["DBSIZE"]))
            .sum::<u64>()
    };
    let before = keys();
    app.cache.invalidate("user", ()).await.unwrap();
    assert!(before > 1_000 && before - keys() <= 2);
    assert_eq!(redis.calls("keys") + redis.calls("scan"), 0);
    users(&app, &ids).await.unwrap();
    assert_eq!(app.db.queries(), [ids.clone(), ids]);
}

#[cached(ns = "note", ttl = "1h", cache = &app.cache, skip(app))]
async fn note(app: &App, title: &str) -> Row {
    app.db.read(title.len() as u64).await
}

#[tokio::test]
async fn long_and_odd_parts_are_dropped_one_by_one_on_another_instance() {
    let (fleet, a, b) = Fleet::of_two().await;
    let long = "x".repeat(10_000);
    let titles = [
        &format!("{long}a"),
        &format!("{long}b"),
        "",
        " ",
        "a b",
        "a:b",
        "{a}",
        "é\0\r\n",
    ];
    for title in titles {
        note(&b, title).await.unwrap();
    }
    for dropped in titles {
        a.cache.invalidate("note", dropped).await.unwrap();
        b.hear_from(&a).await;
        for title in titles {
            assert_eq!(
                fleet.db.is_asked_by(note(&b, title)).await,
                title == dropped
            );
        }
    }
    assert!(fleet.keys("*").iter().all(|key| key.len() < 200));
}

#[derive(Serialize)]
struct Member {
    id: u64,
    email: &'static str,
}

#[cached(ns = "member", ttl = "1h", cache = &app.cache, skip(app))]
async fn member(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "member", ttl = "1h", cache = &app.cache, skip(app))]
async fn member_by_email(app: &App, email: &str) -> Row {
    app.db.read(email.len() as u64).await
}

#[cached(ns = "member", ttl = "1h", cache = &app.cache, skip(app))]
async fn member_page(app: &App, page: u64) -> Row {
    app.db.read(page).await
}

#[cached(ns = "member", key = (), ttl = "1h", cache = &app.cache, skip(app))]
async fn members_like(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[cached(ns = "member", key = id, ttl = "1h", cache = &app.cache, skip(app))]
async fn member_in(app: &App, language: &str, id: u64) -> Row {
    app.db.read(id + language.len() as u64).await
}

#[invalidates(ns = "member", key = member.id, again_after = "0s", cache = &app.cache)]
async fn save(app: &App, member: &Member) {}

#[tokio::test]
async fn lists_and_lookups_by_another_column_are_dropped_by_every_write() {
    let app = Fleet::new().instance().await;
    let loaded = async || {
        [
            app.db.is_asked_by(member(&app, 1)).await,
            app.db.is_asked_by(member(&app, 2)).await,
            app.db
                .is_asked_by(member_by_email(&app, "a@example.com"))
                .await,
            app.db.is_asked_by(member_page(&app, 2)).await,
            app.db.is_asked_by(member_page(&app, 3)).await,
        ]
    };
    assert_eq!(loaded().await, [true; 5]);
    assert_eq!(loaded().await, [false; 5]);
    save(
        &app,
        &Member {
            id: 1,
            email: "b@example.com",
        },
    )
    .await;
    assert_eq!(loaded().await, [true, false, true, true, true]);

    let [line] = log::lines_with("member_by_email").try_into().unwrap();
    assert!(line.contains("key = "), "{line}");
}

#[tokio::test]
async fn key_replaces_the_path_and_never_the_identity() {
    let app = Fleet::new().instance().await;
    let loaded = async || {
        [
            app.db.is_asked_by(members_like(&app, 2)).await,
            app.db.is_asked_by(members_like(&app, 3)).await,
            app.db.is_asked_by(member_in(&app, "en", 1)).await,
            app.db.is_asked_by(member_in(&app, "fr", 1)).await,
            app.db.is_asked_by(member_in(&app, "fr", 2)).await,
        ]
    };
    assert_eq!(loaded().await, [true; 5]);
    assert_eq!(loaded().await, [false; 5]);
    save(&app, &Member { id: 1, email: "" }).await;
    assert_eq!(loaded().await, [true, true, true, true, false]);
}

#[cached(ns = "guest", ttl = "1h", cache = &app.cache, skip(app))]
async fn guest(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[invalidates(ns = "guest", key = id, again_after = "0s", cache = &app.cache)]
async fn save_whole(app: &App, id: &Member) {
    app.db.write(id.id);
}

#[cached(ns = "visitor", ttl = "1h", cache = &app.cache, skip(app))]
async fn visitor(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[invalidates(ns = "visitor", key = email, again_after = "0s", cache = &app.cache)]
async fn save_by_email(app: &App, email: &str) {
    app.db.write(2);
}

#[tokio::test]
async fn a_writer_keyed_by_a_whole_record_or_by_another_column_still_drops_the_entry() {
    let app = Fleet::new().instance().await;
    assert_eq!([guest(&app, 1).await, visitor(&app, 2).await], [row(1); 2]);
    save_whole(&app, &Member { id: 1, email: "" }).await;
    save_by_email(&app, "a@example.com").await;
    assert_eq!([guest(&app, 1).await, visitor(&app, 2).await], [row(2); 2]);
}

#[cached(ns = "shelf", ttl = "1h", cache = &app.cache, skip(app))]
async fn shelf(app: &App, id: u64) -> Row {
    app.db.read(id).await
}

#[invalidates(ns = "shelf", key = 7, again_after = "0s", cache = &app.cache)]
async fn restock_shelf_seven(app: &App) {}

#[tokio::test]
async fn a_literal_key_shortens_no_path() {
    let app = Fleet::new().instance().await;
    let loaded = async || {
        [
            app.db.is_asked_by(shelf(&app, 7)).await,
            app.db.is_asked_by(shelf(&app, 8)).await,
        ]
    };
    assert_eq!(loaded().await, [true, true]);
    restock_shelf_seven(&app).await;
    assert_eq!(loaded().await, [true, false]);
}

#[cached(ns = "inbox", key = member, ttl = "1h", cache = &app.cache, skip(app, member))]
async fn inbox(app: &App, member: &Member) -> Row {
    app.db.read(member.id).await
}

#[tokio::test]
async fn a_key_that_is_no_scalar_still_tells_entries_apart() {
    let app = Fleet::new().instance().await;
    for (id, is_loaded) in [(1, true), (2, true), (1, false)] {
        let member = Member {
            id,
            email: "a@example.com",
        };
        assert_eq!(app.db.is_asked_by(inbox(&app, &member)).await, is_loaded);
    }
}

#[cached(ns = "deep", ttl = "1h", cache = &app.cache, skip(app))]
async fn deep(app: &App, shop: u64, aisle: u64, shelf: u64, slot: u64) -> Row {
    app.db.read(shop + aisle + shelf + slot).await
}

#[tokio::test]
async fn the_third_part_ends_the_path() {
    let app = Fleet::new().instance().await;
    deep(&app, 1, 2, 3, 4).await.unwrap();
    for (key, drops) in [((1, 2, 9, 4), false), ((1, 2, 3, 9), true)] {
        app.cache.invalidate("deep", key).await.unwrap();
        assert_eq!(app.db.is_asked_by(deep(&app, 1, 2, 3, 4)).await, drops);
    }
}
