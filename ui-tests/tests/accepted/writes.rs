//! Each test has a namespace of its own, since a writer's key names shape every reader's path.

use std::fmt::Display;
use std::io;

use cache_runtime::{cached, invalidates};
use ui_tests::{Db, assert_caches_until, dropped, set_up};

struct Row {
    id: u64,
    name: String,
}

fn row(id: u64) -> Row {
    Row {
        id,
        name: id.to_string(),
    }
}

#[tokio::test]
async fn a_key_drops_its_entry_and_no_key_drops_all() {
    #[cached(ns = "keyed", skip(db))]
    async fn read(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "keyed", key = row.id)]
    async fn save(row: Row) -> Row {
        row
    }

    #[invalidates(ns = "keyed")]
    async fn clear() {}

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2)], save(row(1))),
        [true, false]
    );
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2)], clear()),
        [true, true]
    );
}

#[tokio::test]
async fn a_key_is_evaluated_once_and_before_the_body() {
    #[cached(ns = "early", key = id, skip(db))]
    async fn read(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "early", key = id + evaluations.load())]
    async fn bump(mut id: u64, evaluations: &Db) -> u64 {
        id += 1;
        id
    }

    let ((_cache, db), evaluations) = (set_up(), Db::default());
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2)], bump(0, &evaluations)),
        [true, false]
    );
    assert_eq!(evaluations.loads(), 1);
}

#[tokio::test]
async fn a_computed_key_does_not_pass_for_the_argument_it_is_computed_from() {
    #[cached(ns = "computed", skip(db))]
    async fn by_email(db: &Db, email: &str) -> u64 {
        db.load()
    }

    #[invalidates(ns = "computed", key = email.to_lowercase())]
    async fn save(email: &str) {}

    let (_cache, db) = set_up();
    assert_caches_until!(
        by_email(&db, "Ada@Example.org").await,
        save("Ada@Example.org").await
    );
}

#[tokio::test]
async fn a_key_from_the_result_drops_only_the_bare_namespace_after_an_error() {
    #[cached(ns = "created", skip(db))]
    async fn read(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[cached(ns = "created", skip(db))]
    async fn count(db: &Db) -> u64 {
        db.load()
    }

    #[invalidates(ns = "created", key = |created| created.id)]
    async fn create(id: &str) -> anyhow::Result<Row> {
        Ok(row(id.parse()?))
    }

    #[invalidates(ns = "created", key = |found| found.as_ref().map(|row| row.id))]
    async fn update(id: u64) -> io::Result<Option<Row>> {
        Ok(Some(row(id)))
    }

    #[invalidates(ns = "created", key = |Row { id, .. }: &Row| id)]
    async fn infallible(id: u64) -> Row {
        row(id)
    }

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2), count(&db)], create("1")),
        [true, false, true]
    );
    assert_eq!(
        dropped!([read(&db, 1), count(&db)], create("one")),
        [false, true]
    );
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2)], update(2)),
        [false, true]
    );
    assert_eq!(
        dropped!([read(&db, 1), read(&db, 2)], infallible(1)),
        [true, false]
    );
}

#[tokio::test]
async fn a_key_from_the_result_may_use_arguments_that_the_body_consumes() {
    #[cached(ns = "mixed", skip(db))]
    async fn read(db: &Db, shop: &str, name: &str) -> u64 {
        db.load()
    }

    #[invalidates(ns = "mixed", key = |created| (&shop, created.name))]
    async fn create(shop: String, id: u64) -> io::Result<Row> {
        drop(shop);
        Ok(row(id))
    }

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!(
            [
                read(&db, "a", "1"),
                read(&db, "a", "2"),
                read(&db, "b", "1")
            ],
            create("a".into(), 1)
        ),
        [true, false, false]
    );
}

#[tokio::test]
async fn keys_come_from_collections_iterators_arrays_and_results() {
    #[cached(ns = "many", skip(db))]
    async fn read(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "many", keys = ids)]
    async fn consuming(ids: Vec<u64>) -> Vec<u64> {
        ids
    }

    #[invalidates(ns = "many", keys = rows.iter().map(|row| row.id))]
    async fn mapping(rows: &[Row]) {}

    #[invalidates(ns = "many", keys = [from.id, to.id])]
    async fn listing(from: Row, to: Row) {}

    #[invalidates(ns = "many", keys = |rows| rows.iter().map(|row| &row.id))]
    async fn returning() -> io::Result<Vec<Row>> {
        Ok(vec![row(1), row(3)])
    }

    let (_cache, db) = set_up();
    let [one, two, three] = [1, 2, 3]
        .map(|id| (&db, id))
        .map(|(db, id)| move || read(db, id));
    assert_eq!(
        dropped!([one(), two(), three()], consuming(vec![1, 3])),
        [true, false, true]
    );
    assert_eq!(
        dropped!([one(), two(), three()], consuming(vec![])),
        [false; 3]
    );
    assert_eq!(
        dropped!([one(), two(), three()], mapping(&[row(2)])),
        [false, true, false]
    );
    assert_eq!(
        dropped!([one(), two(), three()], listing(row(1), row(2))),
        [true, true, false]
    );
    assert_eq!(
        dropped!([one(), two(), three()], returning()),
        [true, false, true]
    );
}

#[tokio::test]
async fn tuples_in_keys_are_several_parts() {
    #[cached(ns = "pairs", key = (user_id, id), skip(db))]
    async fn read(db: &Db, user_id: u64, id: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "pairs", keys = rows.iter().map(|row| (user_id, row.id)))]
    async fn written_out(user_id: u64, rows: &[Row]) {}

    #[invalidates(ns = "pairs", keys = pairs)]
    async fn given(pairs: &[(u64, u64)]) {}

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!(
            [read(&db, 7, 1), read(&db, 7, 2)],
            written_out(7, &[row(1)])
        ),
        [true, false]
    );
    assert_eq!(
        dropped!([read(&db, 7, 1), read(&db, 7, 2)], given(&[(7, 2)])),
        [false, true]
    );
}

#[tokio::test]
async fn a_hidden_tuple_is_not_matched_against_a_readers_later_arguments() {
    type IdAndAmount = (u64, u64);

    #[cached(ns = "hidden", skip(db))]
    async fn read(db: &Db, id: u64, page: u64) -> u64 {
        db.load()
    }

    #[invalidates(ns = "hidden", keys = ids)]
    async fn save(ids: &[IdAndAmount]) {}

    let (_cache, db) = set_up();
    assert_caches_until!(read(&db, 7, 1).await, save(&[(7, 500)]).await);
}

#[tokio::test]
async fn stacked_attributes_keep_their_own_options() {
    #[cached(ns = "upper", skip(db))]
    async fn upper(db: &Db, id: u64) -> u64 {
        db.load()
    }

    #[cached(ns = "lower", skip(db))]
    async fn lower(db: &Db) -> u64 {
        db.load()
    }

    #[invalidates(ns = "upper", key = id)]
    #[tracing::instrument]
    #[cache_runtime::invalidates(ns = "lower", on = "ok", again_after = "0s")]
    async fn save(id: u64, amount: &str) -> anyhow::Result<u8> {
        Ok(amount.parse()?)
    }

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!([upper(&db, 1), upper(&db, 2), lower(&db)], save(1, "5")),
        [true, false, true]
    );
    assert_eq!(
        dropped!([upper(&db, 1), upper(&db, 2), lower(&db)], save(1, "x")),
        [true, false, false]
    );
}

#[tokio::test]
async fn a_write_may_return_anything() {
    #[cached(ns = "anything", skip(db))]
    async fn read(db: &Db) -> u64 {
        db.load()
    }

    #[invalidates(ns = "anything")]
    async fn opaque() -> impl Display {
        7
    }

    #[invalidates(ns = "anything", on = "ok")]
    async fn opaque_inside() -> io::Result<impl Display> {
        Ok(7)
    }

    #[invalidates(ns = "anything")]
    async fn borrowing(row: &mut Row) -> &mut String {
        &mut row.name
    }

    #[invalidates(ns = "anything")]
    async fn generic<T>(value: T) -> T {
        value
    }

    let (_cache, db) = set_up();
    assert_eq!(dropped!([read(&db)], opaque()), [true]);
    assert_eq!(dropped!([read(&db)], opaque_inside()), [true]);
    assert_eq!(dropped!([read(&db)], borrowing(&mut row(1))), [true]);
    assert_eq!(dropped!([read(&db)], generic(7)), [true]);
}
