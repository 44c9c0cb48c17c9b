//! The answers of a running shop.

use serde_json::{Value, json};

use crate::support::Shop;

fn column(rows: &Value, name: &str) -> Vec<i64> {
    let rows = rows.as_array().unwrap().iter();
    rows.map(|row| row[name].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn a_checkout_drops_every_page_of_its_user_and_no_other() {
    let shop = Shop::start(&[("CACHE_RUNTIME_NS_ORDER_AGAIN_AFTER", "0s")]).await;
    let first_orders = async || {
        let mut numbers = Vec::new();
        for path in [
            "/users/1/orders",
            "/users/1/orders?page=1",
            "/users/2/orders",
        ] {
            numbers.push(column(&shop.get(path).await, "number")[0]);
        }
        numbers
    };
    assert_eq!(first_orders().await, [50, 40, 50]);

    let purchase = json!({ "product_id": 1, "quantity": 2 });
    shop.http.post("/users/1/checkout", purchase).await.unwrap();
    assert_eq!(first_orders().await, [51, 41, 50]);
    assert_eq!(shop.count("order", "loads").await, 5);
    assert_eq!(shop.get("/products/1").await["stock"], 998);
}

#[tokio::test]
async fn a_list_keeps_its_order_and_shares_entries_with_single_reads() {
    let shop = Shop::start(&[]).await;
    let listed = shop.get("/products?ids=3,999,1,3").await;
    assert_eq!(column(&listed, "id"), [3, 1]);
    assert_eq!(shop.get("/products/3").await, listed[0]);
    assert_eq!(shop.count("product", "loads").await, 1);

    shop.http.put("/products/3/price", 5).await.unwrap();
    assert_eq!(
        column(&shop.get("/products?ids=1,3").await, "price_cents"),
        [100, 5]
    );
}

#[tokio::test]
async fn bad_requests_get_their_status() {
    let Shop { http, .. } = &Shop::start(&[]).await;
    let buy = async |user: i64, quantity: u32| {
        let purchase = json!({ "product_id": 1, "quantity": quantity });
        http.post(&format!("/users/{user}/checkout"), purchase)
            .await
    };
    for (answer, status) in [
        (http.get_text("/users/0").await, "404"),
        (http.get_text("/users/0/account").await, "404"),
        (http.put("/users/0/name", "Ada").await, "404"),
        (http.get_text("/products?ids=1,x").await, "400"),
        (buy(0, 1).await, "404"),
        (buy(1, 0).await, "400"),
        (buy(1, 1001).await, "409"),
    ] {
        let error = answer.unwrap_err().to_string();
        assert!(error.contains(status), "{error} is not {status}");
    }
}

#[tokio::test]
async fn a_namespace_is_turned_off_without_recompiling() {
    let shop = Shop::start(&[("CACHE_RUNTIME_NS_USER_ENABLED", "false")]).await;
    for path in ["/users/1", "/users/1", "/products/1", "/products/1"] {
        shop.get(path).await;
    }
    assert_eq!(shop.count("user", "bypassed").await, 2);
    assert_eq!(shop.count("product", "memory_hits").await, 1);
}
