use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::io;
use std::time::Duration;

use cache_runtime::{cached, invalidates};
use ui_tests::{Db, assert_caches_until, send, set_up};

#[cached(ns = "product", name = "product", batch = ids, skip(db))]
async fn products(db: &Db, ids: &[u64]) -> io::Result<HashMap<u64, u64>> {
    Ok(db.load_many(ids))
}

#[cached(ns = "product", name = "product", skip(db))]
async fn product(db: &Db, id: u64) -> io::Result<Option<u64>> {
    Ok(Some(db.load()))
}

#[invalidates(ns = "product", key = id)]
async fn reprice(id: u64) {}

#[tokio::test]
async fn the_body_gets_only_the_missing_ids_and_shares_entries_with_its_namesake() {
    let (_cache, db) = set_up();
    assert_eq!(product(&db, 2).await.unwrap(), Some(1));
    let found = send(products(&db, &[1, 2, 3, 3, 0])).await.unwrap();
    assert_eq!(found, [(1, 2), (2, 1), (3, 2)].into());
    assert_eq!(product(&db, 3).await.unwrap(), Some(2));
    assert_eq!(product(&db, 0).await.unwrap(), None);

    reprice(3).await;
    products(&db, &[0, 1, 2, 3]).await.unwrap();
    assert_eq!(db.batches(), [vec![1, 3, 0], vec![3]]);
}

#[tokio::test]
async fn ids_may_be_an_owned_mutable_vec_and_the_result_a_bare_btree_map() {
    #[cached(ns = "product", batch = ids, skip(db))]
    async fn sorted(db: &Db, mut ids: Vec<u64>) -> BTreeMap<u64, u64> {
        ids.sort_unstable();
        db.load_many(&ids)
    }

    let (_cache, db) = set_up();
    assert_caches_until!(send(sorted(&db, vec![2, 1])).await, reprice(1).await);
    assert_eq!(db.batches(), [vec![1, 2], vec![1]]);
}

#[tokio::test]
async fn ids_may_have_a_named_lifetime_beside_an_error_that_is_not_send() {
    #[cached(ns = "product", batch = ids, skip(db))]
    async fn named<'a>(
        db: &'a Db,
        ids: &'a [u64],
        currency: &'a str,
    ) -> Result<HashMap<u64, u64>, Box<dyn Error>> {
        currency.parse::<char>()?;
        Ok(db.load_many(ids))
    }

    let (_cache, db) = set_up();
    assert_caches_until!(send(named(&db, &[1], "$")).await.unwrap(), reprice(1).await);
    assert_eq!(named(&db, &[1], "€").await.unwrap()[&1], 3);
    assert!(named(&db, &[1], "EUR").await.is_err());
}

#[tokio::test]
async fn in_a_key_the_list_stands_for_one_id() {
    #[cached(ns = "stock", batch = ids, key = (shop, ids), depends_on(ns = "product", key = ids), skip(db))]
    async fn stock(db: &Db, ids: &[u64], shop: u8) -> HashMap<u64, u64> {
        db.load_many(ids)
    }

    #[invalidates(ns = "stock", key = (shop, id))]
    async fn sell(shop: u8, id: u64) {}

    let (_cache, db) = set_up();
    stock(&db, &[1, 2, 3], 7).await;
    sell(7, 1).await;
    sell(8, 2).await;
    reprice(3).await;
    stock(&db, &[1, 2, 3], 7).await;
    assert_eq!(db.batches(), [vec![1, 2, 3], vec![1, 3]]);
}

#[tokio::test]
async fn closures_see_the_value_of_one_id() {
    #[cached(
        ns = "product", batch = ids, skip(db), jitter = "0s",
        store_if = |load| *load > 1,
        ttl = |load| Duration::from_secs(*load * 100),
    )]
    async fn choosy(db: &Db, ids: &[u64]) -> HashMap<u64, u64> {
        db.load_many(ids)
    }

    let (cache, db) = set_up();
    assert_eq!(choosy(&db, &[1]).await[&1], 1);
    assert_eq!(choosy(&db, &[1]).await[&1], 2);
    cache.advance(Duration::from_secs(150));
    assert_eq!(choosy(&db, &[1]).await[&1], 2);
    cache.advance(Duration::from_secs(60));
    assert_eq!(choosy(&db, &[1]).await[&1], 3);
}
