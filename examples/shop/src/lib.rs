//! A small shop. Each module holds the queries and the handlers of one subject.

#![allow(
    clippy::missing_errors_doc,
    reason = "every error is the database's or an HTTP status"
)]

pub mod account;
pub mod checkout;
pub mod database;
pub mod demo;
pub mod error;
pub mod monitoring;
pub mod orders;
pub mod products;
pub mod users;

use axum::Router;
use axum::routing::{get, post, put};
use sqlx::AnyPool;

/// The routes of the shop. The cache is not part of the state: annotated functions find it.
pub fn routes(db: AnyPool) -> Router {
    Router::new()
        .route("/users/{id}", get(users::show))
        .route("/users/{id}/name", put(users::rename))
        .route("/users/{id}/orders", get(orders::list))
        .route("/users/{id}/account", get(account::show))
        .route("/users/{id}/checkout", post(checkout::submit))
        .route("/products", get(products::list))
        .route("/products/{id}", get(products::show))
        .route("/products/{id}/price", put(products::set_price))
        .route("/bestsellers", get(orders::show_bestsellers))
        .with_state(db)
}
