#![allow(unused)]

use cache_runtime::cached;
use ui_tests::Db;

#[cached(ns = "user")]
async fn pool_not_skipped(db: &Db, id: u64) {}

#[cached(ns = "user")]
async fn generic_not_skipped<D>(executor: D) {}

struct TeamId(u64);

#[cached(ns = "user")]
async fn id_without_derive(team: TeamId) {}

struct Repository {
    tenant: u64,
}

impl Repository {
    #[cached(ns = "user")]
    async fn self_not_explained(&self, id: u64) {}

    #[cached(ns = "user", skip(self.tenant))]
    async fn field_skipped(&self) {}
}

#[cached(ns = "user", skip(bd))]
async fn misspelt(db: &Db) {}

#[cached(ns = "user", skip(pool))]
async fn unknown(db: &Db, id: u64) {}

#[cached(ns = "user", skip(db))]
async fn no_arguments() {}

#[cached(ns = "user", skip(self))]
async fn no_self() {}

#[cached(ns = "user", skip(_))]
async fn wildcard(_: &Db) {}

#[cached(ns = "user", skip(db, db))]
async fn twice(db: &Db) {}

#[cached(ns = "user", skip())]
async fn nothing() {}

fn main() {}
