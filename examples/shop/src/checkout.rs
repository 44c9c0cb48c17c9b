//! Three writes in one database transaction.

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use sqlx::AnyPool;

use crate::error::{Error, Result};
use crate::orders::{self, Order};
use crate::{products, users};

#[derive(Clone, Copy, Deserialize)]
pub struct Purchase {
    pub product_id: i64,
    pub quantity: u32,
}

/// Each write invalidates as it returns, which is before the commit: a reader could still cache
/// the old rows. `transaction` makes the same invalidations again when its future ends.
pub async fn buy(db: &AnyPool, user_id: i64, purchase: Purchase) -> Result<Order> {
    cache_runtime::transaction(async {
        let mut tx = db.begin().await?;
        let order = Order {
            number: users::count_order(&mut tx, user_id).await?,
            product_id: purchase.product_id,
            quantity: purchase.quantity.into(),
        };
        products::take_stock(&mut tx, order.product_id, order.quantity).await?;
        orders::insert(&mut tx, user_id, &order).await?;
        tx.commit().await?;
        Ok(order)
    })
    .await
}

/// `POST /users/{id}/checkout`
pub async fn submit(
    State(db): State<AnyPool>,
    Path(user_id): Path<i64>,
    Json(purchase): Json<Purchase>,
) -> Result<Json<Order>> {
    if purchase.quantity == 0 {
        return Err(Error::Invalid("`quantity` must be at least 1"));
    }
    Ok(Json(buy(&db, user_id, purchase).await?))
}
