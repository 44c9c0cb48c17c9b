//! The cache without attributes.

use std::collections::HashMap;
use std::convert::identity;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::key::{KeyWriter, MAX_PARTS, PartWriter, Path};
use crate::loading::{Arguments, Batch, Binding, BindingRef, Description, Hooks, Miss};
use crate::site::{Options, Tier};
use crate::value::Encoding;
use crate::{Cache, Error};

/// What [`Handle::get`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup<V> {
    /// The value.
    Hit(V),
    /// The source was asked lately, and had none.
    Absent,
    /// The cache does not know.
    Miss,
}

/// Values of type `V` by keys of type `K`, with the same promises as a `#[cached]` function.
///
/// The key is the entry's path within the namespace, a tuple being several parts, so
/// `#[invalidates]` reaches these entries. They are also the very entries of any `#[cached]`
/// function that has the same `ns` and `name` and returns `Option<V>`.
///
/// ```
/// # use std::time::Duration;
/// # use cache_runtime::{Cache, Lookup};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
/// let names = Cache::current().handle::<u64, String>("user", "name").ttl(Duration::from_secs(30));
/// let name = names.get_or_load(&7, || async { std::io::Result::Ok(Some("Ada".to_owned())) }).await?;
/// assert_eq!(names.get(&7).await, Lookup::Hit("Ada".to_owned()));
/// # Ok(()) }
/// ```
pub struct Handle<K: ?Sized, V> {
    cache: Cache,
    namespace: String,
    name: String,
    version: String,
    options: Options,
    path_parts: usize,
    binding: OnceLock<BindingRef>,
    types: PhantomData<fn(&K) -> V>,
}

impl Cache {
    /// A typed handle on entries in `namespace`. `name` tells them from the others there.
    ///
    /// # Panics
    ///
    /// If the namespace is empty.
    #[must_use]
    pub fn handle<K: ?Sized, V>(
        &self,
        namespace: impl AsRef<str>,
        name: impl Into<String>,
    ) -> Handle<K, V> {
        assert!(
            !namespace.as_ref().is_empty(),
            "a cache handle needs a namespace"
        );
        Handle {
            cache: self.clone(),
            namespace: namespace.as_ref().to_owned(),
            name: name.into(),
            version: String::new(),
            options: Options::DEFAULT,
            path_parts: MAX_PARTS,
            binding: OnceLock::new(),
            types: PhantomData,
        }
    }
}

macro_rules! options {
    ($($(#[$doc:meta])* $option:ident: $ty:ty;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $option(self, $option: $ty) -> Self {
            let options = Options { $option: $option.into(), ..self.options };
            Self { options, binding: OnceLock::new(), ..self }
        }
    )*};
}

/// The options have the meanings and defaults of [`#[cached]`](macro@crate::cached).
impl<K: ?Sized, V> Handle<K, V> {
    options! {
        /// The longest that an entry lives.
        ttl: Duration;
        /// Up to this much is taken off each lifetime. At or above the TTL it is half the TTL.
        jitter: Duration;
        /// How long an absence is remembered.
        negative_ttl: Duration;
        /// Where entries are kept.
        tier: Tier;
        /// How many entries memory holds.
        capacity: usize;
        /// How many encoded bytes memory holds.
        max_bytes: usize;
        /// For this long after expiry, callers get the old value while one of them reloads.
        stale_while_loading: Duration;
        /// For this long after expiry, an error gives the old value.
        stale_if_error: Duration;
        /// How long a call waits for another's load before one waiter takes over.
        max_wait: Duration;
    }

    /// Retires the entries of every other version.
    #[must_use]
    pub fn version(self, version: impl Into<String>) -> Self {
        Self {
            version: version.into(),
            binding: OnceLock::new(),
            ..self
        }
    }

    /// Puts only this many parts of the key in the path. With zero, every write in the namespace
    /// drops the entries, as a search or a lookup by another column needs.
    #[must_use]
    pub fn path_parts(self, path_parts: usize) -> Self {
        Self {
            path_parts,
            binding: OnceLock::new(),
            ..self
        }
    }
}

struct Keyed<'a, K: ?Sized>(&'a K);

impl<K: Serialize + ?Sized> Keyed<'_, K> {
    fn path(&self, binding: &Binding) -> Path {
        binding
            .namespace
            .join(PartWriter::spelling(binding.path_parts).spread(self.0))
    }
}

impl<K: Serialize + ?Sized> Arguments for Keyed<'_, K> {
    #[inline]
    fn identify_values(&self, key: &mut KeyWriter) {
        key.push_spread(self.0);
    }

    #[inline]
    fn identify_paths(&self, binding: &Binding, key: &mut KeyWriter) {
        key.push_leading_path(
            PartWriter::counting(binding.path_parts)
                .spread(self.0)
                .len(),
        );
    }

    fn paths(&self, binding: &Binding) -> smallvec::SmallVec<[Path; 1]> {
        [self.path(binding)].into()
    }
}

impl<K, V> Handle<K, V>
where
    K: Serialize + ?Sized,
    V: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    const ENCODING: Encoding<Option<V>> = Encoding::verified();

    #[inline]
    fn binding(&self) -> &BindingRef {
        self.binding.get_or_init(|| {
            let description = Description {
                function: &self.name,
                namespace: &self.namespace,
                depends_on: &[],
                identity: [&self.name, ""],
                version: &self.version,
                options: self.options,
                path_parts: self.path_parts,
                may_hold_errors: false,
            };
            BindingRef::Counted(Binding::new::<Option<V>>(
                self.cache.instance(),
                &description,
                || (),
            ))
        })
    }

    #[inline(always)]
    fn look_up(&self, key: &K) -> Result<Option<V>, Miss<Option<V>>> {
        let mut words = KeyWriter::new();
        Keyed(key).identify_values(&mut words);
        self.binding()
            .look_up(&mut words, &Keyed(key), identity, identity)
    }

    /// Looks in memory and in Redis, and loads nothing.
    pub async fn get(&self, key: &K) -> Lookup<V> {
        let found = match self.look_up(key) {
            Ok(value) => Some(value),
            Err(miss) => miss.get(Self::ENCODING).await,
        };
        found.map_or(Lookup::Miss, |value| {
            value.map_or(Lookup::Absent, Lookup::Hit)
        })
    }

    /// The cached value, or else what `load` gives. Concurrent misses share one load.
    ///
    /// # Errors
    ///
    /// Only those of `load`, which are never stored.
    pub async fn get_or_load<E, F>(&self, key: &K, load: impl FnOnce() -> F) -> Result<Option<V>, E>
    where
        F: Future<Output = Result<Option<V>, E>>,
    {
        let miss = match self.look_up(key) {
            Ok(value) => return Ok(value),
            Err(miss) => miss,
        };
        let body = pin!(async { load().await });
        miss.load(
            Self::ENCODING,
            Hooks::NONE,
            Option::is_none,
            body,
            |result| result,
        )
        .await
    }

    /// The values of those keys that have one. `load` gets the keys that are not cached, in turn and
    /// at most `chunk_size` at a time (zero is no limit). Keys that it leaves out are cached as absent.
    ///
    /// # Errors
    ///
    /// The first of `load`. Nothing is stored then.
    pub async fn get_or_load_many<E, F>(
        &self,
        keys: &[K],
        chunk_size: usize,
        mut load: impl FnMut(Vec<K>) -> F,
    ) -> Result<HashMap<K, V>, E>
    where
        K: Clone + Eq + Hash,
        F: Future<Output = Result<HashMap<K, V>, E>>,
    {
        let mut batch = Batch::bound(self.binding());
        batch.reserve(keys.len());
        for key in keys {
            batch.add_with(key, &Keyed(key));
        }
        let in_chunks = |missing: Vec<K>| async move {
            let mut loaded = HashMap::with_capacity(missing.len());
            for chunk in missing.chunks(if chunk_size == 0 {
                usize::MAX
            } else {
                chunk_size
            }) {
                let mut found = load(chunk.to_vec()).await?;
                loaded.extend(chunk.iter().filter_map(|key| found.remove_entry(key)));
            }
            Ok(loaded)
        };
        batch
            .load(Self::ENCODING, Hooks::NONE, in_chunks, |result| result)
            .await
    }

    /// Invalidates the key and then stores the value. The caller vouches that it is the newest:
    /// of two racing calls, either may win. Inside a write or a `bypass` it only invalidates.
    ///
    /// # Errors
    ///
    /// Why Redis does not have the invalidation yet. It is queued, not lost.
    pub async fn set(&self, key: &K, value: V) -> Result<(), Error> {
        let binding = self.binding();
        let began = Instant::now();
        // A repeat would drop the value that is stored next.
        let invalidated = self
            .cache
            .invalidate_path(Keyed(key).path(binding), Duration::ZERO)
            .await;
        let miss = {
            let mut words = KeyWriter::new();
            Keyed(key).identify(binding, &mut words);
            binding.miss(words.finish(), Keyed(key).paths(binding))
        };
        miss.set(Self::ENCODING, Some(value), began.elapsed()).await;
        invalidated
    }

    /// Drops the key's entry and all whose paths overlap it, as [`Cache::invalidate`] does.
    ///
    /// # Errors
    ///
    /// Why Redis does not have the invalidation yet. It is queued, not lost.
    pub async fn invalidate(&self, key: &K) -> Result<(), Error> {
        let again_after = self
            .cache
            .instance()
            .again_after(&self.namespace, Duration::ZERO);
        self.cache
            .invalidate_path(Keyed(key).path(self.binding()), again_after)
            .await
    }
}

impl<K: ?Sized, V> Clone for Handle<K, V> {
    fn clone(&self) -> Self {
        Self {
            cache: self.cache.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            version: self.version.clone(),
            binding: self.binding.clone(),
            ..*self
        }
    }
}

impl<K: ?Sized, V> fmt::Debug for Handle<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("namespace", &self.namespace)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
