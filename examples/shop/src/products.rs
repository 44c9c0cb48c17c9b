//! A batch query that shares its entries with the query for one product.

use std::collections::HashMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use cache_runtime::{cached, invalidates, namespace};
use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, FromRow};

use crate::error::{Error, Result};

namespace!(pub PRODUCTS = "product", key(id: i64));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromRow)]
pub struct Product {
    pub id: i64,
    pub name: String,
    pub price_cents: i64,
    pub stock: i64,
}

#[cached(ns = PRODUCTS, name = "product", ttl = "5m", skip(db))]
pub async fn find(db: &AnyPool, id: i64) -> sqlx::Result<Option<Product>> {
    sqlx::query_as("SELECT * FROM products WHERE id = $1")
        .bind(id)
        .fetch_optional(db)
        .await
}

/// The body gets only the ids that are not cached, and does not run when there is none.
#[cached(ns = PRODUCTS, name = "product", ttl = "5m", batch = ids, skip(db))]
pub async fn find_many(db: &AnyPool, ids: &[i64]) -> sqlx::Result<HashMap<i64, Product>> {
    let slots: Vec<_> = (1..=ids.len()).map(|slot| format!("${slot}")).collect();
    let sql = format!("SELECT * FROM products WHERE id IN ({})", slots.join(", "));
    let mut query = sqlx::query_as(AssertSqlSafe(sql));
    for id in ids {
        query = query.bind(id);
    }
    let rows: Vec<Product> = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(|row| (row.id, row)).collect())
}

#[invalidates(ns = PRODUCTS, key = id)]
pub async fn take_stock(db: &mut AnyConnection, id: i64, quantity: i64) -> Result<()> {
    let update =
        sqlx::query("UPDATE products SET stock = stock - $1 WHERE id = $2 AND stock >= $1")
            .bind(quantity)
            .bind(id)
            .execute(db)
            .await?;
    if update.rows_affected() == 0 {
        return Err(Error::OutOfStock);
    }
    Ok(())
}

/// `GET /products/{id}`
pub async fn show(State(db): State<AnyPool>, Path(id): Path<i64>) -> Result<Json<Product>> {
    find(&db, id).await?.map(Json).ok_or(Error::NotFound)
}

#[derive(Deserialize)]
pub struct Selection {
    ids: String,
}

/// `GET /products?ids=3,1,2`, in that order and without the ids that do not exist.
pub async fn list(
    State(db): State<AnyPool>,
    Query(selection): Query<Selection>,
) -> Result<Json<Vec<Product>>> {
    let ids = selection.ids.split(',').map(|id| id.trim().parse().ok());
    let ids = ids
        .collect::<Option<Vec<i64>>>()
        .filter(|ids| ids.len() <= 100)
        .ok_or(Error::Invalid("`ids` takes 1 to 100 numbers, as in 3,1,2"))?;
    let mut found = find_many(&db, &ids).await?;
    Ok(Json(ids.iter().filter_map(|id| found.remove(id)).collect()))
}

/// `PUT /products/{id}/price`
#[invalidates(ns = PRODUCTS, key = id)]
pub async fn set_price(
    State(db): State<AnyPool>,
    Path(id): Path<i64>,
    Json(cents): Json<u32>,
) -> Result<Json<Product>> {
    sqlx::query("UPDATE products SET price_cents = $1 WHERE id = $2")
        .bind(i64::from(cents))
        .bind(id)
        .execute(&db)
        .await?;
    find(&db, id).await?.map(Json).ok_or(Error::NotFound)
}
