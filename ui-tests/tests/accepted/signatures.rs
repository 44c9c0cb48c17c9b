use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use axum::extract::{Path, State};
use cache_runtime::{cached, invalidates};
use serde::Serialize;
use ui_tests::{Db, assert_caches_until, send, set_up};

#[invalidates(ns = "signature")]
async fn write() {}

#[tokio::test]
async fn methods_of_one_name_on_two_types_share_nothing() {
    struct Users<'a>(&'a Db);
    struct Orders<'a>(&'a Db);

    macro_rules! repository {
        ($($name:ident),*) => {$(
            impl $name<'_> {
                const OFFSET: u64 = 100;

                #[cached(ns = "signature", skip(self))]
                async fn get(&self, id: u64) -> u64 {
                    self.0.load()
                }

                #[cached(ns = "signature", skip(db))]
                async fn associated(db: &Db) -> u64 {
                    Self::OFFSET + db.load()
                }
            }
        )*};
    }
    repository!(Users, Orders);

    let (_cache, db) = set_up();
    assert_eq!((Users(&db).get(1).await, Orders(&db).get(1).await), (1, 2));
    assert_eq!(
        (Users::associated(&db).await, Orders::associated(&db).await),
        (103, 104)
    );
    assert_caches_until!(Users(&db).get(1).await, write().await);
    assert_caches_until!(Orders::associated(&db).await, write().await);
}

#[derive(Serialize)]
struct Tenant {
    name: &'static str,
    #[serde(skip)]
    db: Arc<Db>,
}

impl Tenant {
    #[cached(ns = "signature")]
    async fn shared(&self, id: u64) -> u64 {
        self.db.load()
    }

    #[cached(ns = "signature")]
    async fn exclusive(&mut self) -> u64 {
        self.name = "changed";
        self.db.load()
    }

    #[cached(ns = "signature")]
    async fn owned(mut self) -> u64 {
        self.db = Arc::clone(&self.db);
        self.db.load()
    }

    #[cached(ns = "signature")]
    async fn boxed(self: Box<Self>) -> u64 {
        self.db.load()
    }

    #[cached(ns = "signature")]
    async fn counted(self: Arc<Self>) -> u64 {
        self.db.load()
    }

    #[cached(ns = "signature")]
    async fn pinned(self: Pin<&mut Self>) -> u64 {
        self.db.load()
    }

    #[invalidates(ns = "signature")]
    async fn rename(&mut self, name: &'static str) {
        self.name = name;
    }
}

#[tokio::test]
async fn self_in_every_form_tells_tenants_apart() {
    let (_cache, db) = set_up();
    let db = Arc::new(db);
    let tenant = |name| Tenant {
        name,
        db: Arc::clone(&db),
    };
    macro_rules! check {
        ($($it:ident => $call:expr),*) => {$({
            let ($it, other) = (|| tenant("a"), || tenant("b"));
            assert_caches_until!(send($call).await, tenant("a").rename("c").await);
            let ours = $call.await;
            let $it = other;
            assert_ne!($call.await, ours);
        })*};
    }
    check!(
        it => it().shared(1),
        it => it().exclusive(),
        it => it().owned(),
        it => Box::new(it()).boxed(),
        it => Arc::new(it()).counted(),
        it => Pin::new(&mut it()).pinned()
    );
}

#[tokio::test]
async fn a_key_can_stand_for_a_skipped_self() {
    struct Repository<'a> {
        tenant: u64,
        db: &'a Db,
    }

    impl Repository<'_> {
        #[cached(ns = "tenant", skip(self), key = (self.tenant, id))]
        async fn get(&self, id: u64) -> u64 {
            self.db.load()
        }

        #[invalidates(ns = "tenant", key = (self.tenant, id))]
        async fn put(&self, id: u64) {}
    }

    let (_cache, db) = set_up();
    let [a, b] = [1, 2].map(|tenant| Repository { tenant, db: &db });
    assert_eq!((a.get(1).await, b.get(1).await), (1, 2));
    assert_caches_until!(a.get(1).await, a.put(1).await);
    assert_eq!(b.get(1).await, 2);
}

#[tokio::test]
async fn arguments_may_be_borrowed_briefly() {
    #[cached(ns = "signature", skip(db))]
    async fn search(db: &Db, text: &str, tag: Option<&str>, ids: &[u64]) -> u64 {
        db.load()
    }

    let (_cache, db) = set_up();
    let text = || String::from("a");
    assert_caches_until!(
        send(search(&db, &text(), Some(&text()), &[1, 2])).await,
        write().await
    );
    assert_eq!(search(&db, "b", Some("a"), &[1, 2]).await, 3);
    assert_eq!(search(&db, "a", None, &[1, 2]).await, 4);
    assert_eq!(search(&db, "a", Some("a"), &[1]).await, 5);
}

trait Executor<'c> {
    fn run(self) -> u64;
}

impl<'c> Executor<'c> for &'c Db {
    fn run(self) -> u64 {
        self.load()
    }
}

#[tokio::test]
async fn lifetimes_where_clauses_and_impl_trait_are_kept() {
    #[cached(ns = "signature", skip(db))]
    async fn bounded<'a, D>(db: &'a D, id: u64) -> u64
    where
        &'a D: Executor<'a>,
    {
        db.run()
    }

    #[cached(ns = "signature", skip(db))]
    async fn opaque(db: impl Executor<'_>, id: impl Serialize) -> u64 {
        db.run()
    }

    let (_cache, db) = set_up();
    assert_caches_until!(send(bounded(&db, 1)).await, write().await);
    assert_caches_until!(send(opaque(&db, 1)).await, write().await);
}

#[tokio::test]
async fn instantiations_share_nothing() {
    struct Table<T>(T);

    impl<T> Table<T> {
        #[cached(ns = "signature", skip(db))]
        async fn count(db: &Db) -> u64 {
            db.load()
        }
    }

    #[cached(ns = "signature", skip(db))]
    async fn page<T, const SIZE: usize>(db: &Db) -> u64 {
        assert_eq!(size_of::<[T; SIZE]>(), SIZE);
        db.load()
    }

    let (_cache, db) = set_up();
    for _ in 0..2 {
        assert_eq!(
            (Table::<u8>::count(&db).await, Table::<i8>::count(&db).await),
            (1, 2)
        );
        assert_eq!(page::<u8, 1>(&db).await, 3);
        assert_eq!(page::<u8, 2>(&db).await, 4);
        assert_eq!(page::<i8, 1>(&db).await, 5);
    }
    assert_caches_until!(page::<u8, 1>(&db).await, write().await);
}

#[tokio::test]
async fn a_pattern_contributes_its_bindings() {
    #[cached(ns = "pattern", skip(db))]
    async fn handler(State(db): State<Arc<Db>>, Path((id, mut page)): Path<(u64, u64)>) -> String {
        page += 1;
        format!("{page} {}", db.load())
    }

    #[invalidates(ns = "pattern", key = id)]
    async fn update(Path(id): Path<u64>) {}

    let (_cache, db) = set_up();
    let db = Arc::new(db);
    let get = |id, page| handler(State(Arc::clone(&db)), Path((id, page)));
    assert_eq!(
        (get(2, 0).await, get(2, 1).await),
        ("1 1".into(), "2 2".into())
    );
    assert_caches_until!(get(1, 0).await, update(Path(1)).await);
    assert_eq!(get(2, 0).await, "1 1");

    let routes = axum::routing::get(handler).put(update);
    let _: axum::Router<Arc<Db>> = axum::Router::new().route("/", routes);
}

#[tokio::test]
async fn a_wildcard_is_left_out_but_an_underscored_name_is_not() {
    #[cached(ns = "underscore", skip(db))]
    async fn read(db: &Db, _: &Db, _id: u64, r#type: u8) -> u64 {
        db.load()
    }

    #[invalidates(ns = "underscore", key = (id, r#type))]
    async fn save(id: u64, r#type: u8) {}

    let (_cache, db) = set_up();
    assert_eq!(read(&db, &db, 2, 0).await, 1);
    assert_caches_until!(read(&db, &Db::default(), 1, 0).await, save(1, 0).await);
    assert_eq!(read(&db, &db, 2, 0).await, 1);
}

#[tokio::test]
async fn a_gated_parameter_counts_only_where_it_exists() {
    #[cached(ns = "gated", skip(db, absent_pool))]
    async fn read(
        db: &Db,
        #[cfg(not(test))] absent_pool: &Db,
        #[cfg(not(test))] absent: Missing,
        #[cfg(test)] id: Arc<u64>,
    ) -> u64 {
        #![allow(clippy::let_and_return)]
        let load = db.load();
        load
    }

    #[invalidates(ns = "gated", key = id)]
    async fn save(#[cfg(not(test))] absent: Missing, id: u64) {}

    let (_cache, db) = set_up();
    assert_eq!(read(&db, 2.into()).await, 1);
    assert_caches_until!(read(&db, 1.into()).await, save(1).await);
    assert_eq!(read(&db, 2.into()).await, 1);
}

#[tokio::test]
async fn macro_rules_can_supply_any_piece() {
    macro_rules! finder {
        ($name:ident($db:ident, $id:ident: $key:ty) -> $value:ty, $ns:literal, $ttl:expr, $body:block) => {
            #[cached(ns = $ns, ttl = $ttl, skip($db))]
            async fn $name($db: &Db, $id: $key) -> $value $body
        };
    }
    macro_rules! writer {
        ($name:ident($pattern:pat), $ns:expr, $key:expr) => {
            #[invalidates(ns = $ns, key = $key)]
            async fn $name($pattern: (u64, u64)) {}
        };
    }
    finder!(find(db, id: u64) -> Option<u64>, "generated", "30s", { Some(db.load()) });
    writer!(save((id, _)), "generated", (id,));

    let (_cache, db) = set_up();
    assert_eq!(find(&db, 2).await, Some(1));
    assert_caches_until!(find(&db, 1).await, save((1, 0)).await);
    assert_eq!(find(&db, 2).await, Some(1));
}

#[tokio::test]
async fn the_expansions_names_do_not_clash_with_the_users() {
    #[cached(ns = "signature", skip(body))]
    async fn read(body: &Db, shape: u8, miss: u8, hit: u8, never: u8) -> (u64, u8) {
        (body.load(), shape + miss + hit + never)
    }

    #[invalidates(ns = "hygiene", key = |value| (write, result, *value))]
    async fn save(write: u8, result: u8, ok: u8) -> u8 {
        write + result + ok
    }

    let (_cache, db) = set_up();
    assert_eq!(
        (read(&db, 1, 2, 3, 4).await, save(1, 2, 3).await),
        ((1, 10), 6)
    );
    assert_caches_until!(read(&db, 1, 2, 3, 4).await, write().await);
}

#[tokio::test]
async fn a_function_may_call_itself_through_a_box() {
    #[cached(ns = "signature", skip(db))]
    async fn fibonacci(db: &Db, n: u64) -> u64 {
        db.load();
        if n < 2 {
            return n;
        }
        Box::pin(fibonacci(db, n - 1)).await + Box::pin(fibonacci(db, n - 2)).await
    }

    let (_cache, db) = set_up();
    assert_eq!((send(fibonacci(&db, 20)).await, db.loads()), (6765, 21));
    write().await;
    assert_eq!((fibonacci(&db, 20).await, db.loads()), (6765, 42));
}

#[tokio::test]
async fn a_body_that_is_not_send_runs_on_a_local_task() {
    #[cached(ns = "signature", skip(db))]
    async fn read(db: Rc<Db>, id: Rc<u64>) -> u64 {
        tokio::task::yield_now().await;
        db.load()
    }

    #[invalidates(ns = "signature")]
    async fn save(db: Rc<Db>) -> Rc<Db> {
        tokio::task::yield_now().await;
        db
    }

    let (_cache, db) = set_up();
    let db = Rc::new(db);
    let tasks = tokio::task::LocalSet::new();
    let task = tasks.spawn_local(async move {
        assert_caches_until!(
            read(Rc::clone(&db), Rc::new(1)).await,
            save(Rc::clone(&db)).await
        );
    });
    tasks.run_until(task).await.unwrap();
}

#[test]
fn the_future_holds_the_body_once() {
    const BODY: usize = 8192;

    async fn large() -> u8 {
        let buffer = [0; BODY];
        tokio::task::yield_now().await;
        std::hint::black_box(&buffer)[0]
    }

    #[cached(ns = "signature")]
    async fn read() -> u8 {
        large().await
    }

    #[cached(ns = "signature", batch = ids)]
    async fn read_many(ids: &[u8]) -> std::collections::HashMap<u8, u8> {
        [(ids[0], large().await)].into()
    }

    #[invalidates(ns = "signature")]
    #[invalidates(ns = "other")]
    async fn save() {
        large().await;
    }

    for size in [
        size_of_val(&read()),
        size_of_val(&read_many(&[])),
        size_of_val(&save()),
    ] {
        assert!((BODY..BODY + 2048).contains(&size), "{size} bytes");
    }
}
