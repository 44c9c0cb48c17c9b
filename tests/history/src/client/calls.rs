//! The annotated functions of a client. Lifetimes are long and writes are not repeated, so that
//! only an invalidation can end a stale value.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use cache_runtime::{cached, invalidates};
use rand::RngExt;

use crate::record::Shape;
use crate::source::{ITEMS, Row, RowId, Source};

/// The rows that a read of this shape asks for, in the order of its answer.
pub fn rows_of(shape: Shape, id: RowId) -> Vec<RowId> {
    match shape {
        Shape::Batch | Shape::BatchRedis => {
            RowId::in_group(id.group).skip(id.item.into()).collect()
        }
        Shape::List | Shape::Nested | Shape::NestedRedis => RowId::in_group(id.group).collect(),
        _ => vec![id],
    }
}

pub async fn read(db: &Source, shape: Shape, id: RowId) -> Result<Vec<Row>, SourceDown> {
    let RowId { group, item } = id;
    let items = || (item..ITEMS).collect::<Vec<_>>();
    Ok(match shape {
        Shape::Single => Vec::from_iter(single(db, group, item).await),
        Shape::SingleLocal => vec![single_local(db, group, item).await],
        Shape::SingleRedis => Vec::from_iter(single_redis(db, group, item).await),
        Shape::Batch => values(batch(db, group, &items()).await).collect(),
        Shape::BatchRedis => values(batch_redis(db, group, &items()).await).collect(),
        Shape::List => list(db, group).await,
        Shape::Joined => vec![joined(db, group, item).await],
        Shape::Nested => nested(db, group).await,
        Shape::NestedRedis => nested_redis(db, group).await,
        Shape::StaleWhileLoading => vec![stale_while_loading(db, group, item).await],
        Shape::StaleIfError => vec![stale_if_error(db, group, item).await?],
    })
}

/// The error of the one body that fails, on purpose.
#[derive(Clone)]
pub struct SourceDown;

type Rows = Result<BTreeMap<u8, Row>, Infallible>;

fn values(Ok(rows): Rows) -> impl Iterator<Item = Row> {
    rows.into_values()
}

/// Holds on to what a query has read for a while, so that writes overtake it.
async fn slowly<T>(answer: T) -> T {
    let millis = match rand::rng().random_range(0..100) {
        0 => 200,
        1..30 => rand::rng().random_range(1..30),
        _ => return answer,
    };
    tokio::time::sleep(Duration::from_millis(millis)).await;
    answer
}

async fn query(db: &Source, group: u8, item: u8) -> Row {
    slowly(db.read(RowId { group, item })).await
}

async fn query_many(db: &Source, group: u8, items: &[u8]) -> Rows {
    let row = |&item| (item, db.read(RowId { group, item }));
    slowly(Ok(items.iter().map(row).collect())).await
}

#[cached(ns = "row", name = "row", ttl = "1h", skip(db))]
async fn single(db: &Source, group: u8, item: u8) -> Option<Row> {
    Some(query(db, group, item).await)
}

#[cached(ns = "row", name = "row", ttl = "1h", batch = items, skip(db))]
async fn batch(db: &Source, group: u8, items: &[u8]) -> Rows {
    query_many(db, group, items).await
}

#[cached(ns = "row", ttl = "1h", tier = "local", skip(db))]
async fn single_local(db: &Source, group: u8, item: u8) -> Row {
    query(db, group, item).await
}

#[cached(ns = "row", name = "remote", ttl = "1h", tier = "redis", skip(db))]
async fn single_redis(db: &Source, group: u8, item: u8) -> Option<Row> {
    Some(query(db, group, item).await)
}

#[cached(ns = "row", name = "remote", ttl = "1h", tier = "redis", batch = items, skip(db))]
async fn batch_redis(db: &Source, group: u8, items: &[u8]) -> Rows {
    query_many(db, group, items).await
}

#[cached(ns = "row", ttl = "1h", skip(db))]
async fn list(db: &Source, group: u8) -> Vec<Row> {
    slowly(RowId::in_group(group).map(|id| db.read(id)).collect()).await
}

/// With room for few of its rows, so that some reads pass a full memory.
#[cached(ns = "joined", ttl = "1h", capacity = 8, depends_on(ns = "row", key = (group, item)), skip(db))]
async fn joined(db: &Source, group: u8, item: u8) -> Row {
    query(db, group, item).await
}

#[cached(ns = "page", ttl = "1h", skip(db))]
async fn nested(db: &Source, group: u8) -> Vec<Row> {
    let mut rows = Vec::from_iter(single(db, group, 0).await);
    rows.push(joined(db, group, 1).await);
    rows.extend(values(batch(db, group, &[2, 3]).await));
    slowly(rows).await
}

#[cached(ns = "page", ttl = "1h", tier = "redis", skip(db))]
async fn nested_redis(db: &Source, group: u8) -> Vec<Row> {
    let mut rows = Vec::from_iter(single_redis(db, group, 0).await);
    rows.extend(single(db, group, 1).await);
    rows.extend(values(batch_redis(db, group, &[2, 3]).await));
    slowly(rows).await
}

#[cached(ns = "row", ttl = "2s", stale_while_loading = "1h", skip(db))]
async fn stale_while_loading(db: &Source, group: u8, item: u8) -> Row {
    query(db, group, item).await
}

#[cached(ns = "row", ttl = "2s", stale_if_error = "1h", skip(db))]
async fn stale_if_error(db: &Source, group: u8, item: u8) -> Result<Row, SourceDown> {
    let row = query(db, group, item).await;
    if rand::random() {
        Ok(row)
    } else {
        Err(SourceDown)
    }
}

#[invalidates(ns = "row", key = (group, item), again_after = "0s")]
pub async fn write_row(db: &Source, group: u8, item: u8) -> Vec<(RowId, u64)> {
    commit(db, [RowId { group, item }])
}

#[invalidates(ns = "row", key = group, again_after = "0s")]
pub async fn write_group(db: &Source, group: u8) -> Vec<(RowId, u64)> {
    commit(db, RowId::in_group(group))
}

#[invalidates(ns = "row", again_after = "0s")]
pub async fn write_all(db: &Source) -> Vec<(RowId, u64)> {
    commit(db, RowId::all())
}

fn commit(db: &Source, ids: impl IntoIterator<Item = RowId>) -> Vec<(RowId, u64)> {
    ids.into_iter().map(|id| (id, db.write(id))).collect()
}
