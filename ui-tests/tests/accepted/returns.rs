use std::error::Error;
use std::fmt::{Debug, Display};
use std::io;
use std::num::ParseIntError;
use std::sync::Arc;
use std::time::Duration;

use cache_runtime::{cached, invalidates};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ui_tests::{Db, assert_caches_until, send, set_up};

#[invalidates(ns = "return")]
async fn write() {}

/// Has no trait at all, not even `Send`.
struct Bare(std::marker::PhantomData<*const ()>);

impl From<ParseIntError> for Bare {
    fn from(_: ParseIntError) -> Self {
        Self(std::marker::PhantomData)
    }
}

type Outcome<T> = Result<T, Bare>;

#[tokio::test]
async fn every_exit_is_handled_and_only_ok_is_stored() {
    macro_rules! check {
        ($($returns:ty => $convert:expr),*) => {$({
            #[cached(ns = "return", skip(db))]
            async fn read(db: &Db, text: &str) -> $returns {
                let load = db.load();
                if text.is_empty() {
                    return Ok(load);
                }
                Ok(load + text.parse::<u64>().map_err($convert)?)
            }

            let (_cache, db) = set_up();
            assert!(read(&db, "x").await.is_err() && read(&db, "x").await.is_err());
            assert_eq!(db.loads(), 2);
            assert_caches_until!(send(read(&db, "")).await.ok(), write().await);
            assert_caches_until!(send(read(&db, "7")).await.ok(), write().await);
        })*};
    }
    check!(
        anyhow::Result<u64> => std::convert::identity,
        Result<u64, Box<dyn Error>> => std::convert::identity,
        Outcome<u64> => std::convert::identity,
        io::Result<u64> => io::Error::other
    );
}

#[tokio::test]
async fn a_boxed_error_coerces_and_a_body_may_start_with_items() {
    #[cached(ns = "return", skip(db))]
    async fn read(db: &Db, fail: bool) -> Result<u64, Box<dyn Error + Send + Sync>> {
        const REASON: &str = "refused";
        if fail {
            Err(Box::new(io::Error::other(REASON)))
        } else {
            Ok(db.load())
        }
    }

    let (_cache, db) = set_up();
    assert_eq!(read(&db, true).await.unwrap_err().to_string(), "refused");
    assert_caches_until!(read(&db, false).await.unwrap(), write().await);
}

#[tokio::test]
async fn none_is_an_absence_behind_any_alias() {
    type Maybe = Option<u64>;
    type Found = io::Result<Maybe>;

    #[cached(ns = "return", ttl = "1h", negative_ttl = "1m", skip(db))]
    async fn plain(db: &Db, exists: bool) -> Maybe {
        Some(db.load()).filter(|_| exists)
    }

    #[cached(ns = "return", ttl = "1h", negative_ttl = "1m", skip(db))]
    async fn fallible(db: &Db, exists: bool) -> Found {
        Ok(Some(db.load()).filter(|_| exists))
    }

    let (cache, db) = set_up();
    for (wait, loads) in [(0, 4), (0, 4), (61, 6)] {
        cache.advance(Duration::from_secs(wait));
        for exists in [true, false] {
            assert_eq!(plain(&db, exists).await.is_some(), exists);
            assert_eq!(fallible(&db, exists).await.unwrap().is_some(), exists);
        }
        assert_eq!(db.loads(), loads);
    }
}

#[tokio::test]
async fn a_value_may_be_named_like_an_http_response() {
    #[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Response(u64);

    #[cached(ns = "return", skip(db))]
    async fn read(db: &Db) -> Response {
        Response(db.load())
    }

    let (_cache, db) = set_up();
    assert_caches_until!(read(&db).await, write().await);
}

#[tokio::test]
async fn an_arc_is_handed_out_without_a_copy() {
    #[cached(ns = "return", skip(db))]
    async fn read(db: &Db) -> io::Result<Arc<Vec<u64>>> {
        Ok(Arc::new(vec![db.load()]))
    }

    let (_cache, db) = set_up();
    assert!(Arc::ptr_eq(
        &read(&db).await.unwrap(),
        &read(&db).await.unwrap()
    ));
    assert_caches_until!(read(&db).await.unwrap(), write().await);
}

#[tokio::test]
async fn an_error_may_borrow_or_be_generic_or_opaque() {
    #[cached(ns = "return", skip(db))]
    async fn borrowing<'a>(db: &Db, text: &'a str) -> Result<u64, &'a str> {
        if text.is_empty() {
            Ok(db.load())
        } else {
            Err(text)
        }
    }

    #[cached(ns = "return", skip(db))]
    async fn generic<T, E>(db: &Db) -> Result<T, E>
    where
        T: From<u64> + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
        E: Clone + Send + Sync + Unpin,
    {
        Ok(db.load().into())
    }

    #[cached(ns = "return", skip(db))]
    async fn opaque(db: &Db) -> Result<u64, impl Display + Debug> {
        "0".parse::<u64>().map(|_| db.load())
    }

    let (_cache, db) = set_up();
    assert_eq!(borrowing(&db, &String::from("no")).await, Err("no"));
    assert_caches_until!(send(borrowing(&db, "")).await, write().await);
    assert_caches_until!(send(generic::<u128, &str>(&db)).await, write().await);
    assert_caches_until!(send(opaque(&db)).await.unwrap(), write().await);
}

#[tokio::test]
async fn only_an_error_that_is_clone_is_shared_with_a_waiter() {
    async fn fail(db: &Db) -> u64 {
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        db.load()
    }

    #[cached(ns = "return", skip(db))]
    async fn cloneable(db: &Db) -> Result<(), u64> {
        Err(fail(db).await)
    }

    #[cached(ns = "return", skip(db))]
    async fn unique(db: &Db) -> io::Result<()> {
        Err(io::Error::other(fail(db).await.to_string()))
    }

    let (_cache, db) = set_up();
    assert_eq!(
        tokio::join!(cloneable(&db), cloneable(&db)),
        (Err(1), Err(1))
    );
    let (first, second) = tokio::join!(unique(&db), unique(&db));
    assert_ne!(
        first.unwrap_err().to_string(),
        second.unwrap_err().to_string()
    );
}

#[tokio::test]
async fn a_result_that_the_type_checker_cannot_see_is_never_stored() {
    struct Source<T>(T);

    impl<T: Clone + Send + Sync + 'static> Source<T> {
        #[cached(ns = "return", tier = "local", skip(self, db))]
        async fn read(&self, db: &Db) -> T {
            db.load();
            self.0.clone()
        }
    }

    let (_cache, db) = set_up();
    assert_eq!(Source(Err::<u8, u8>(1)).read(&db).await, Err(1));
    assert_eq!(Source(Ok::<u8, u8>(2)).read(&db).await, Ok(2));
    assert_eq!(
        (Source(3).read(&db).await, Source(4).read(&db).await),
        (3, 3)
    );
}
