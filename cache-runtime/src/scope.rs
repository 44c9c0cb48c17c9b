//! What a call is inside of: a load, a write, a `bypass` or a `refresh`.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::futures::TaskLocalFuture;

use crate::invalidation::Orders;
use crate::key::Path;
use crate::memory::Inherited;

tokio::task_local! {
    static SCOPE: Scope;
}

#[derive(Clone, Default)]
pub(crate) enum Mode {
    #[default]
    Normal,
    Bypass,
    /// With what has been refreshed so far, by instance: a second time would undo the first.
    Refresh(Arc<Mutex<foldhash::HashSet<(u64, Path)>>>),
}

#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub(crate) mode: Mode,
    /// The innermost load.
    pub(crate) load: Option<Arc<Inherited>>,
    /// Whether one of the loads has `tier = "redis"`, which must not be built from stale memory.
    pub(crate) checks_tokens: bool,
    /// The invalidations of the outermost write.
    pub(crate) journal: Option<Arc<Mutex<Orders>>>,
}

impl Scope {
    #[inline]
    pub(crate) fn exists() -> bool {
        SCOPE.try_with(|_| ()).is_ok()
    }

    pub(crate) fn current() -> Self {
        SCOPE.try_with(Self::clone).unwrap_or_default()
    }

    pub(crate) fn enter<F: Future>(self, future: F) -> TaskLocalFuture<Self, F> {
        SCOPE.scope(self, future)
    }

    pub(crate) fn skips_cache(&self) -> bool {
        self.journal.is_some() || matches!(self.mode, Mode::Bypass)
    }
}

/// Runs a future in which cached functions run their bodies and store nothing.
/// Invalidations are still made.
pub async fn bypass<F: Future>(future: F) -> F::Output {
    Scope {
        mode: Mode::Bypass,
        ..Scope::current()
    }
    .enter(future)
    .await
}

/// Runs a future in which each cached call first drops the entries at its path, on every instance,
/// and then loads anew. Entries at longer and shorter paths stay.
pub async fn refresh<F: Future>(future: F) -> F::Output {
    Scope {
        mode: Mode::Refresh(Arc::default()),
        ..Scope::current()
    }
    .enter(future)
    .await
}
