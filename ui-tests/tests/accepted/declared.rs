//! `ORDERS` and its reader are in another crate.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use cache_runtime::{cached, invalidates};
use ui_tests::{Db, ORDERS, OrderId, UserId, assert_caches_until, dropped, order, set_up};

mod namespaces {
    cache_runtime::namespace!(pub(super) ACCOUNTS = "account", key(email: String, year: u16,),);
    cache_runtime::namespace!(pub(super) SETTINGS = "setting");
}

const ADA: UserId = UserId(1);
const GRACE: UserId = UserId(2);

#[invalidates(ns = ORDERS, key = (owner, &id))]
async fn cancel(owner: UserId, id: OrderId) {}

#[invalidates(ns = ui_tests::ORDERS, key = user_id)]
async fn close_account(user_id: &UserId) {}

#[tokio::test]
async fn parts_go_by_their_declared_names_whatever_a_writer_calls_them() {
    let (cache, db) = set_up();
    let read = |user, id| order(&db, user, OrderId(id));
    assert_eq!(
        dropped!([read(ADA, 1), read(ADA, 2)], cancel(ADA, OrderId(1))),
        [true, false]
    );
    assert_eq!(
        dropped!([read(ADA, 1), read(GRACE, 1)], close_account(&ADA)),
        [true, false]
    );
    assert_eq!(
        dropped!(
            [read(ADA, 1), read(GRACE, 1)],
            cache.cache().invalidate(ORDERS, GRACE)
        ),
        [false, true]
    );
}

#[tokio::test]
async fn a_default_path_ends_at_the_first_argument_of_another_name() {
    #[cached(ns = ORDERS, skip(db))]
    async fn page(db: &Db, #[cfg(not(test))] absent: Missing, user_id: &UserId, page: u32) -> u64 {
        db.load()
    }

    #[cached(ns = ORDERS, skip(db))]
    async fn search(db: &Db, text: impl serde::Serialize, order_id: u8) -> u64 {
        db.load()
    }

    let (_cache, db) = set_up();
    assert_eq!(
        dropped!(
            [
                page(&db, &ADA, 5),
                page(&db, &GRACE, 5),
                search(&db, "x", 0)
            ],
            cancel(ADA, OrderId(1))
        ),
        [true, false, true]
    );
}

#[tokio::test]
async fn a_readers_key_may_go_on_and_a_join_may_depend_on_it() {
    #[cached(ns = ORDERS, key = (user, id, line), skip(db))]
    async fn line(db: &Db, user: UserId, id: OrderId, line: u8) -> u64 {
        db.load()
    }

    #[cached(ns = "invoice", depends_on(ns = ORDERS, key = user), skip(db))]
    async fn invoice(db: &Db, user: UserId) -> u64 {
        db.load()
    }

    let (_cache, db) = set_up();
    assert_caches_until!(
        line(&db, ADA, OrderId(1), 3).await,
        cancel(ADA, OrderId(1)).await
    );
    assert_eq!(
        dropped!(
            [invoice(&db, ADA), invoice(&db, GRACE)],
            close_account(&ADA)
        ),
        [true, false]
    );
}

#[tokio::test]
async fn batches_and_keys_are_checked_item_by_item() {
    type Pair = (UserId, OrderId);

    #[cached(ns = ORDERS, batch = order_ids, skip(db))]
    async fn orders(db: &Db, user_id: UserId, order_ids: &[OrderId]) -> HashMap<OrderId, u64> {
        order_ids.iter().map(|id| (*id, db.load())).collect()
    }

    #[invalidates(ns = ORDERS, keys = pairs)]
    async fn cancel_many(pairs: &[Pair]) {}

    #[invalidates(ns = ORDERS, keys = users.iter().copied().skip(1))]
    async fn close_many(users: &[UserId]) {}

    let (_cache, db) = set_up();
    let [one, two] = [&[OrderId(1)], &[OrderId(2)]];
    assert_eq!(
        dropped!(
            [orders(&db, ADA, one), orders(&db, ADA, two)],
            cancel_many(&[(ADA, OrderId(2))])
        ),
        [false, true]
    );
    assert_eq!(
        dropped!(
            [orders(&db, ADA, one), orders(&db, GRACE, one)],
            close_many(&[ADA, GRACE])
        ),
        [false, true]
    );
}

#[tokio::test]
async fn text_and_literals_fit_however_they_are_held() {
    #[cached(ns = namespaces::ACCOUNTS, skip(db))]
    async fn account(db: &Db, email: &str, year: u16) -> u64 {
        db.load()
    }

    macro_rules! check {
        ($($holder:ty => $email:expr),*) => {$({
            #[invalidates(ns = namespaces::ACCOUNTS, key = (email, 2030))]
            async fn save(email: $holder) {}

            let (_cache, db) = set_up();
            assert_eq!(dropped!([account(&db, "a", 2030), account(&db, "a", 2031)], save($email)), [true, false]);
        })*};
    }
    check!(
        String => "a".into(),
        &str => "a",
        Option<&str> => Some("a"),
        Arc<str> => "a".into(),
        Cow<'_, str> => "a".into()
    );
}

#[tokio::test]
async fn a_namespace_without_a_declared_key_takes_any() {
    #[cached(ns = namespaces::SETTINGS, skip(db))]
    async fn setting(db: &Db, name: &str) -> u64 {
        db.load()
    }

    #[invalidates(ns = namespaces::SETTINGS, key = name)]
    #[invalidates(ns = namespaces::SETTINGS, keys = names)]
    async fn save(name: &str, names: &[&str]) {}

    let (_cache, db) = set_up();
    let read = |name| setting(&db, name);
    assert_eq!(
        dropped!([read("a"), read("b"), read("c")], save("a", &["c"])),
        [true, false, true]
    );
}
