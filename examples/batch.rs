//! A batch loads only the ids that are missing, and shares entries with the single form.

use std::collections::BTreeMap;

use cache_runtime::{Cache, cached};

fn query(id: u32) -> Option<u32> {
    (id < 100).then(|| id * 250)
}

#[cached(ns = "price", name = "price")]
async fn price(id: u32) -> Option<u32> {
    println!("  (query for {id})");
    query(id)
}

#[cached(ns = "price", name = "price", batch = ids)]
async fn prices(ids: &[u32]) -> BTreeMap<u32, u32> {
    println!("  (query for {ids:?})");
    ids.iter()
        .filter_map(|&id| Some((id, query(id)?)))
        .collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("{:?}", price(2).await);
    println!("{:?}", prices(&[1, 2, 3, 404]).await);

    // Both are known by now: one as present, the other as absent.
    println!("{:?} {:?}", price(3).await, price(404).await);
    assert_eq!(Cache::current().stats().namespace("price").loads, 2);
}

#[test]
fn runs() {
    main();
}
