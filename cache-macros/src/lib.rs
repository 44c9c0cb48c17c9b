//! The attributes of `cache-runtime`. Depend on that crate, which re-exports them.

mod cached;
mod function;
mod invalidates;
mod key;
mod namespace;
mod options;
mod syntax;

use proc_macro::TokenStream;

use crate::function::Function;

/// Caches the results of an async function, in memory and in Redis.
///
/// A call looks in memory, then in Redis, and only then runs the body, once for all the callers
/// that miss together. An `Err` is never stored. The signature does not change.
///
/// ```
/// use cache_runtime::cached;
/// # use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
/// # #[derive(Default)]
/// # struct Db { queries: AtomicU32 }
/// # impl Db {
/// #     async fn name(&self, _: i64) -> std::io::Result<Option<String>> {
/// #         self.queries.fetch_add(1, Relaxed);
/// #         Ok(Some("Ada".into()))
/// #     }
/// # }
///
/// #[cached(ns = "user", ttl = "30s", jitter = "5s", skip(db))]
/// async fn user_name(db: &Db, id: i64) -> std::io::Result<Option<String>> {
///     db.name(id).await
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// # let db = Db::default();
/// user_name(&db, 42).await?;
/// user_name(&db, 42).await?;
/// assert_eq!(db.queries.load(Relaxed), 1);
/// # Ok(())
/// # }
/// ```
///
/// Every argument that is not in `skip(…)`, `self` included, must be `Serialize` and tells entries
/// apart. The value must be `Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync +
/// 'static`; the error type needs nothing.
///
/// # Options
///
/// A duration is a literal such as `"500ms"` or `"1h 30m"`, or a `const Duration`. A closure gets a
/// reference to the successful value (`stale_when`: to the error) and captures nothing.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `ns` | required | The namespace: a string, or a constant from `namespace!`. |
/// | `ttl` | `"1m"` | The longest an entry lives, or a closure that gives it. |
/// | `jitter` | a tenth of `ttl` | Up to this much is subtracted at random. |
/// | `negative_ttl` | `"10s"` | The lifetime of `None`, at most `ttl`. `"0s"` never stores it. |
/// | `skip(a, self)` | | Arguments that do not affect the result. |
/// | `key` | the arguments | The path by which writes find the entry. |
/// | `depends_on(ns = …, key = …)` | | Another path that drops the entry. Repeatable. |
/// | `tier` | `"both"` | `"redis"`: no memory copy. `"local"`: no Redis copy, and no serde or `PartialEq` bound. |
/// | `capacity` | `10_000` | Entries in memory. |
/// | `max_bytes` | `"64MiB"` | Encoded bytes in memory. |
/// | `batch = ids` | | One entry for each id, for a function that returns a map. |
/// | `name` | | Functions with one name and one value type share entries. |
/// | `version` | | A string or an integer. Changing it retires the old entries. |
/// | `stale_while_loading` | off | For this long after expiry, callers get the old value while one reloads. |
/// | `stale_if_error` | off | For this long after expiry, an `Err` gives the old value. |
/// | `stale_when` | any error | A closure that picks those errors. |
/// | `store_if` | always | A closure that says whether to keep a value. |
/// | `verify` | `true` | `false` skips comparing a value with its decoded copy, and needs no `PartialEq`. |
/// | `max_wait` | `"5s"` | How long a call waits for another's load. |
/// | `cache` | the installed one | An expression that gives a `Cache`. It may use the arguments. |
/// | `crate` | `::cache_runtime` | The library's path, if it is renamed or re-exported. |
#[proc_macro_attribute]
pub fn cached(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, cached::expand)
}

/// Drops cached entries, on every instance, after an async function has run.
///
/// It invalidates after the body and before the function returns, and also on an `Err`, a panic or
/// a dropped future. Cached functions that the body calls just run their bodies.
///
/// ```
/// use cache_runtime::{cached, invalidates};
/// # use std::sync::Mutex;
///
/// #[cached(ns = "user", skip(db))]
/// async fn user_name(db: &Mutex<Vec<String>>, id: usize) -> String {
///     db.lock().unwrap()[id].clone()
/// }
///
/// #[invalidates(ns = "user", key = id)]
/// async fn rename_user(db: &Mutex<Vec<String>>, id: usize, name: &str) {
///     db.lock().unwrap()[id] = name.to_owned();
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// # let db = Mutex::new(vec!["Ada".to_owned()]);
/// assert_eq!(user_name(&db, 0).await, "Ada");
/// rename_user(&db, 0, "Grace").await;
/// assert_eq!(user_name(&db, 0).await, "Grace");
/// # }
/// ```
///
/// Stack the attribute to invalidate several paths; they go to Redis together. The result is held
/// while that happens, so the future is `Send` only if the result is.
///
/// # Options
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `ns` | required | The namespace: a string, or a constant from `namespace!`. |
/// | `key` | the whole namespace | An expression over the arguments, evaluated before the body, or a closure over the successful value. A tuple is several parts. |
/// | `keys` | | The same for a collection or an iterator. |
/// | `on` | `"always"` | `"ok"` skips the invalidation on an `Err`. |
/// | `again_after` | `"2s"` | Invalidates once more after this long. `"0s"` turns that off. |
/// | `cache` | the installed one | An expression that gives a `Cache`. It may use the arguments. |
/// | `crate` | `::cache_runtime` | The library's path, if it is renamed or re-exported. |
#[proc_macro_attribute]
pub fn invalidates(options: TokenStream, item: TokenStream) -> TokenStream {
    expand(options, item, invalidates::expand)
}

/// Gives the statements that replace the body. It may take attributes off the function.
type Expander =
    fn(proc_macro2::TokenStream, &mut Function) -> syn::Result<proc_macro2::TokenStream>;

/// After a mistake the item is still emitted, so that its callers and the editor keep working.
fn expand(options: TokenStream, item: TokenStream, expander: Expander) -> TokenStream {
    let with_error = |mut item: proc_macro2::TokenStream, error: syn::Error| {
        item.extend(error.into_compile_error());
        item
    };
    let tokens = match syn::parse::<Function>(item.clone()) {
        Ok(mut function) => match expander(options.into(), &mut function) {
            Ok(statements) => function.with_body(&statements),
            Err(error) => with_error(function.unchanged(), error),
        },
        Err(error) => with_error(item.into(), error),
    };
    tokens.into()
}
