//! The handle to an instance, and which instance the attributes use.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::RwLock;
use tokio::runtime::{Handle, Id};

use crate::instance::{Instance, Settings};
use crate::remote::Topology;
use crate::{Error, Stats, site};

/// A cache instance, with its own memory and connections. Cloning the handle is cheap.
///
/// Dropping the last handle ends the instance's tasks and connections, after a last try in the
/// background at what is pending. A program that is about to exit calls [`flush`](Self::flush).
#[derive(Clone)]
pub struct Cache(Arc<Owner>);

struct Owner(Arc<Instance>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Defaults {
    installed: Option<Cache>,
    /// The private caches of tests. The last for a runtime counts.
    by_runtime: Vec<(Id, Cache)>,
}

static DEFAULTS: RwLock<Defaults> = RwLock::new(Defaults {
    installed: None,
    by_runtime: Vec::new(),
});

/// The id of the instance that every call uses, or zero if [`Cache::current`] has to be asked.
static CURRENT_ID: AtomicU64 = AtomicU64::new(0);

fn change_defaults<R>(change: impl FnOnce(&mut Defaults) -> R) -> R {
    let mut defaults = DEFAULTS.write();
    let result = change(&mut defaults);
    let for_all = defaults
        .installed
        .as_ref()
        .filter(|_| defaults.by_runtime.is_empty());
    CURRENT_ID.store(for_all.map_or(0, |cache| cache.instance().id), Release);
    result
}

impl Cache {
    pub(crate) fn start(settings: Settings, topology: Option<Topology>) -> Self {
        Self(Arc::new(Owner(Instance::start(settings, topology))))
    }

    #[inline]
    pub(crate) fn instance(&self) -> &Arc<Instance> {
        &self.0.0
    }

    /// A cache that stores nothing, so that every call runs its body.
    #[must_use]
    pub fn disabled() -> Self {
        Self::start(
            Settings {
                enabled: false,
                ..Settings::default()
            },
            None,
        )
    }

    /// Makes this the cache of every attribute that has no `cache = …`.
    ///
    /// It replaces the one before, also after calls have been made. A write that is under way
    /// invalidates both.
    pub fn install(&self) {
        let _replaced = change_defaults(|defaults| defaults.installed.replace(self.clone()));
        crate::check::log_likely_typos();
        for namespace in self.unused_overrides() {
            tracing::warn!(
                namespace,
                "the configuration names a namespace that nothing has used"
            );
        }
    }

    /// The installed cache. Until there is one, a cache that lives in this process.
    #[must_use]
    pub fn current() -> Self {
        let found = {
            let defaults = DEFAULTS.read();
            let runtime = Handle::try_current().map(|runtime| runtime.id()).ok();
            let private = defaults
                .by_runtime
                .iter()
                .rfind(|(of, _)| Some(*of) == runtime);
            private
                .map(|(_, cache)| cache)
                .or(defaults.installed.as_ref())
                .cloned()
        };
        found.unwrap_or_else(Self::install_in_process)
    }

    #[cold]
    fn install_in_process() -> Self {
        let spare = Self::start(Settings::default(), None);
        let cache = change_defaults(|defaults| {
            defaults
                .installed
                .get_or_insert_with(|| spare.clone())
                .clone()
        });
        if cache.is(&spare) {
            tracing::info!(
                "no cache is installed, so values are cached in this process only and other instances' writes go unseen"
            );
        }
        cache
    }

    #[inline]
    pub(crate) fn current_id() -> u64 {
        CURRENT_ID.load(Acquire)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn attach_to(&self, runtime: Id) {
        change_defaults(|defaults| defaults.by_runtime.push((runtime, self.clone())));
    }

    pub(crate) fn detach_from(&self, runtime: Id) {
        change_defaults(|defaults| {
            defaults
                .by_runtime
                .retain(|(of, cache)| !(*of == runtime && cache.is(self)));
        });
    }

    /// Checks that Redis can be reached and allows all that the cache needs. When it returns `Ok`,
    /// calls are using Redis. Nothing has to call it: it is for programs that would rather not start.
    ///
    /// # Errors
    ///
    /// The first fault found, such as a refused connection, a wrong password, a missing permission,
    /// a replica or a full server.
    pub async fn ready(&self) -> Result<(), Error> {
        match &self.instance().remote {
            Some(remote) => remote.ready().await,
            None => Ok(()),
        }
    }

    /// Waits until the write-backs and invalidations that are due have reached Redis.
    ///
    /// # Errors
    ///
    /// Why some have not. Invalidations stay queued.
    pub async fn flush(&self) -> Result<(), Error> {
        let instance = self.instance();
        instance.make_repeats(instance.freshness.now());
        match &instance.remote {
            Some(remote) => remote.flush().await,
            None => Ok(()),
        }
    }

    /// What this instance has done so far.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.instance().stats()
    }

    /// The namespaces that the [`Config`](crate::Config) overrides, but that no attribute in this
    /// program names and no handle has used yet. They are probably misspelt.
    #[must_use]
    pub fn unused_overrides(&self) -> Vec<String> {
        let used = self.stats().namespaces;
        let is_linked = |namespace: &str| {
            let mut usages = site::readers()
                .map(|reader| reader.usage)
                .chain(site::writers().map(|writer| writer.usage));
            usages.any(|usage| usage.namespace == namespace)
        };
        let named = self.instance().settings.overrides.keys();
        named
            .filter(|namespace| !used.contains_key(*namespace) && !is_linked(namespace))
            .cloned()
            .collect()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instance = self.instance();
        f.debug_struct("Cache")
            .field("prefix", &instance.settings.prefix)
            .field("enabled", &instance.settings.enabled)
            .field("redis", &instance.remote.is_some())
            .finish_non_exhaustive()
    }
}
