//! The plain case: one cached query, and the writes that drop it.

use axum::Json;
use axum::extract::{Path, State};
use cache_runtime::{cached, invalidates, namespace};
use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AnyPool, FromRow};

use crate::error::{Error, Result};

// Declared once, so that a misspelt namespace or a key of the wrong type does not compile.
namespace!(pub USERS = "user", key(id: i64));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromRow)]
pub struct User {
    pub id: i64,
    pub name: String,
    pub orders_placed: i64,
}

#[cached(ns = USERS, ttl = "30s", jitter = "5s", skip(db))]
pub async fn find(db: &AnyPool, id: i64) -> sqlx::Result<Option<User>> {
    sqlx::query_as("SELECT * FROM users WHERE id = $1")
        .bind(id)
        .fetch_optional(db)
        .await
}

/// Counts one more order, and returns its number.
#[invalidates(ns = USERS, key = id)]
pub async fn count_order(db: &mut AnyConnection, id: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar(
        "UPDATE users SET orders_placed = orders_placed + 1 WHERE id = $1 RETURNING orders_placed",
    )
    .bind(id)
    .fetch_one(db)
    .await
}

/// `GET /users/{id}`
pub async fn show(State(db): State<AnyPool>, Path(id): Path<i64>) -> Result<Json<User>> {
    find(&db, id).await?.map(Json).ok_or(Error::NotFound)
}

/// `PUT /users/{id}/name`
#[invalidates(ns = USERS, key = id)]
pub async fn rename(
    State(db): State<AnyPool>,
    Path(id): Path<i64>,
    Json(name): Json<String>,
) -> Result<Json<User>> {
    sqlx::query("UPDATE users SET name = $1 WHERE id = $2")
        .bind(name)
        .bind(id)
        .execute(&db)
        .await?;
    // Inside a write, a cached function runs its query: this is the new row.
    find(&db, id).await?.map(Json).ok_or(Error::NotFound)
}
