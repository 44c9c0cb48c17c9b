//! Lists and a join: entries that one write drops together.

use axum::Json;
use axum::extract::{Path, Query, State};
use cache_runtime::{cached, invalidates, namespace};
use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AnyPool, FromRow};

use crate::error::Result;
use crate::products::PRODUCTS;

namespace!(pub ORDERS = "order", key(user_id: i64));

const PAGE_SIZE: i64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromRow)]
pub struct Order {
    pub number: i64,
    pub product_id: i64,
    pub quantity: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromRow)]
pub struct Bestseller {
    pub name: String,
    pub sold: i64,
}

/// A user's orders, newest first. Each page is an entry under `order:<user_id>`.
#[cached(ns = ORDERS, skip(db))]
pub async fn page(db: &AnyPool, user_id: i64, page: u32) -> sqlx::Result<Vec<Order>> {
    sqlx::query_as(
        "SELECT * FROM orders WHERE user_id = $1 ORDER BY number DESC LIMIT $2 OFFSET $3",
    )
    .bind(user_id)
    .bind(PAGE_SIZE)
    .bind(PAGE_SIZE * i64::from(page))
    .fetch_all(db)
    .await
}

/// With no key, any order drops this. The join also reads products, which `depends_on` declares.
#[cached(ns = ORDERS, depends_on(ns = PRODUCTS), skip(db))]
pub async fn bestsellers(db: &AnyPool) -> sqlx::Result<Vec<Bestseller>> {
    sqlx::query_as(
        "SELECT name, CAST(SUM(quantity) AS BIGINT) AS sold
         FROM orders JOIN products ON products.id = product_id
         GROUP BY name ORDER BY sold DESC, name LIMIT 5",
    )
    .fetch_all(db)
    .await
}

/// Drops every page of this user and the bestsellers, and keeps the pages of other users.
#[invalidates(ns = ORDERS, key = user_id)]
pub async fn insert(db: &mut AnyConnection, user_id: i64, order: &Order) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO orders VALUES ($1, $2, $3, $4)")
        .bind(user_id)
        .bind(order.number)
        .bind(order.product_id)
        .bind(order.quantity)
        .execute(db)
        .await?;
    Ok(())
}

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    page: u32,
}

/// `GET /users/{id}/orders?page=0`
pub async fn list(
    State(db): State<AnyPool>,
    Path(user_id): Path<i64>,
    Query(paging): Query<Paging>,
) -> Result<Json<Vec<Order>>> {
    Ok(Json(page(&db, user_id, paging.page).await?))
}

/// `GET /bestsellers`
pub async fn show_bestsellers(State(db): State<AnyPool>) -> Result<Json<Vec<Bestseller>>> {
    Ok(Json(bestsellers(&db).await?))
}
