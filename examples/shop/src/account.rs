//! A page that is built from other cached calls.

use axum::Json;
use axum::extract::{Path, State};
use cache_runtime::{cached, namespace};
use serde::{Deserialize, Serialize};
use sqlx::AnyPool;

use crate::error::{Error, Result};
use crate::orders::{self, Order};
use crate::products::{self, Product};
use crate::users::{self, User};

namespace!(pub ACCOUNTS = "account", key(user_id: i64));

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub user: User,
    pub recent: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub order: Order,
    pub product: Option<Product>,
}

/// No write names this namespace. The page goes when its user, its orders or one of its products
/// does, on every instance, because it inherits the dependencies of the calls that it makes.
#[cached(ns = ACCOUNTS, skip(db))]
pub async fn page(db: &AnyPool, user_id: i64) -> sqlx::Result<Option<Account>> {
    let Some(user) = users::find(db, user_id).await? else {
        return Ok(None);
    };
    let orders = orders::page(db, user_id, 0).await?;
    let ids: Vec<_> = orders.iter().map(|order| order.product_id).collect();
    let products = products::find_many(db, &ids).await?;
    let lines = orders.into_iter().map(|order| Line {
        product: products.get(&order.product_id).cloned(),
        order,
    });
    let recent = lines.collect();
    Ok(Some(Account { user, recent }))
}

/// `GET /users/{id}/account`
pub async fn show(State(db): State<AnyPool>, Path(user_id): Path<i64>) -> Result<Json<Account>> {
    page(&db, user_id).await?.map(Json).ok_or(Error::NotFound)
}
