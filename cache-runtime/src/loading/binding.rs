//! A function or a handle, tied to one instance.

use std::any::{TypeId, type_name};
use std::ops::Deref;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::lifetime::Lifetimes;
use crate::instance::{Instance, Shelf};
use crate::key::{Key, KeyRef, KeyWriter, Path};
use crate::memory::{Entry, Freshness, Guard, Limits};
use crate::scope::{Mode, Scope};
use crate::site::{Options, Tier};
use crate::stats::Event;

/// An entry's own path, and then those of `depends_on`.
pub(crate) type Paths = SmallVec<[Path; 1]>;

/// The arguments of one call.
pub(crate) trait Arguments {
    /// Starts the identity.
    fn identify_values(&self, key: &mut KeyWriter);
    /// Ends it.
    fn identify_paths(&self, binding: &Binding, key: &mut KeyWriter);
    fn paths(&self, binding: &Binding) -> Paths;

    /// Both at once. A single hit keeps them apart, to write its values before it has a binding.
    #[inline(always)]
    fn identify(&self, binding: &Binding, key: &mut KeyWriter) {
        self.identify_values(key);
        self.identify_paths(binding, key);
    }
}

pub(crate) struct Description<'a> {
    /// For logs.
    pub(crate) function: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) depends_on: &'a [&'a str],
    /// The function's path and its source, or its `name` and its type parameters.
    pub(crate) identity: [&'a str; 2],
    pub(crate) version: &'a str,
    pub(crate) options: Options,
    /// How many arguments make up a default path.
    pub(crate) path_parts: usize,
    /// Its values are shared with those who wait for them, but never stored.
    pub(crate) may_hold_errors: bool,
}

pub(crate) struct Binding {
    pub(super) freshness: Arc<Freshness>,
    pub(super) shelf: Arc<Shelf>,
    pub(super) instance: Arc<Instance>,
    pub(super) enabled: bool,
    pub(super) uses_memory: bool,
    pub(super) may_hold_errors: bool,
    pub(super) function: Box<str>,
    pub(crate) namespace: Path,
    pub(super) depends_on: Box<[Path]>,
    pub(crate) path_parts: usize,
    pub(super) options: Options,
    pub(super) lifetimes: Lifetimes,
    /// Of everything in an identity that is the same for all the function's entries.
    digest: [u8; 16],
}

/// A binding that a `static` keeps needs no count, which every thread would be writing to.
#[derive(Clone)]
pub(crate) enum BindingRef {
    Static(&'static Binding),
    Counted(Arc<Binding>),
}

impl Deref for BindingRef {
    type Target = Binding;

    #[inline(always)]
    fn deref(&self) -> &Binding {
        match self {
            Self::Static(binding) => binding,
            Self::Counted(binding) => binding,
        }
    }
}

fn first_half(digest: Sha256) -> [u8; 16] {
    *digest.finalize().first_chunk().expect("SHA-256 is longer")
}

impl Binding {
    /// `on_first_use` is called once for each instance, though a function can be bound more often.
    pub(crate) fn new<V: 'static>(
        instance: &Arc<Instance>,
        of: &Description<'_>,
        on_first_use: impl FnOnce(),
    ) -> Arc<Self> {
        Self::erased(
            instance,
            of,
            (type_name::<V>(), TypeId::of::<V>()),
            on_first_use,
        )
    }

    fn erased(
        instance: &Arc<Instance>,
        of: &Description<'_>,
        value: (&str, TypeId),
        on_first_use: impl FnOnce(),
    ) -> Arc<Self> {
        let pieces = [
            of.namespace,
            of.identity[0],
            of.identity[1],
            of.version,
            value.0,
        ];
        let identity = pieces
            .iter()
            .chain(of.depends_on)
            .fold(String::new(), |identity, piece| {
                identity + itoa::Buffer::new().format(piece.len()) + ":" + piece
            });
        let digest = first_half(Sha256::new_with_prefix(&identity));
        let options = of.options;
        let namespace = Path::of_namespace(of.namespace);
        let limits = Limits {
            entries: options.capacity,
            bytes: options.max_bytes,
        };
        let shelf_identity = (format!("{identity}{:?}", options.tier), value.1);
        let overrides = instance.overrides(of.namespace);
        let enabled = instance.settings.enabled
            && overrides.enabled != Some(false)
            && (options.tier != Tier::Redis || instance.remote.is_some());
        Arc::new(Self {
            freshness: Arc::clone(&instance.freshness),
            shelf: instance.shelf(shelf_identity, &namespace, limits, on_first_use),
            instance: Arc::clone(instance),
            enabled,
            uses_memory: enabled && options.tier != Tier::Redis,
            may_hold_errors: of.may_hold_errors,
            function: of.function.into(),
            namespace,
            depends_on: of
                .depends_on
                .iter()
                .copied()
                .map(Path::of_namespace)
                .collect(),
            path_parts: of.path_parts,
            options,
            lifetimes: Lifetimes::new(&options, &overrides),
            digest,
        })
    }

    /// What names the entry in Redis.
    pub(super) fn digest(&self, key: &Key) -> [u8; 16] {
        let mut digest = Sha256::new_with_prefix(self.digest);
        key.feed(&mut digest);
        first_half(digest)
    }

    /// The hit path: no lock, no allocation and no write to memory that other threads read.
    #[inline(always)]
    pub(super) fn hit<'g, V: 'static>(
        &self,
        key: KeyRef<'_>,
        guard: &'g Guard<'_>,
    ) -> Option<&'g V> {
        let entry = if Scope::exists() {
            self.hit_in_scope(key, guard)
        } else {
            self.shelf.store.hit(key, self.freshness.ticket(), guard)
        }?;
        self.shelf.counters.count(Event::MemoryHit);
        entry.value.downcast_ref()
    }

    #[cold]
    fn hit_in_scope<'g>(&self, key: KeyRef<'_>, guard: &'g Guard<'_>) -> Option<&'g Entry> {
        let scope = Scope::current();
        let needs_redis = scope.checks_tokens && self.options.tier != Tier::Local;
        if needs_redis || scope.skips_cache() || matches!(scope.mode, Mode::Refresh(_)) {
            return None;
        }
        let entry = self.shelf.store.hit(key, self.freshness.ticket(), guard)?;
        if let Some(outer) = &scope.load {
            outer.absorb(self.instance.id, entry);
        }
        Some(entry)
    }
}
