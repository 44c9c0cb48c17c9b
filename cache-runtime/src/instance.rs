//! Everything that one built cache owns, and its housekeeping.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::clock::{LONGEST, RESOLUTION, Tick};
use crate::key::{Names, Path, Target};
use crate::memory::{Flights, Freshness, Limits, Store};
use crate::remote::{Budget, Receipt, Remote, Topology};
use crate::repeats::Repeats;
use crate::stats::{Counters, Event, Ledger, Stats};
use crate::value::Format;
use crate::{Error, NamespaceConfig, background};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A larger memory is swept less often, so that sweeping stays near 1% of a core.
const SWEEP_PAUSE_PER_ENTRY: Duration = Duration::from_micros(10);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) enabled: bool,
    pub(crate) prefix: String,
    pub(crate) timeout: Duration,
    pub(crate) max_staleness: Duration,
    pub(crate) format: Format,
    pub(crate) overrides: BTreeMap<String, NamespaceConfig>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            prefix: "cache".into(),
            timeout: Duration::from_millis(250),
            max_staleness: Duration::from_secs(1),
            format: Format::default(),
            overrides: BTreeMap::new(),
        }
    }
}

/// What an instance holds for one function, or for the functions that share a `name`.
pub(crate) struct Shelf {
    pub(crate) store: Store,
    pub(crate) flights: Box<Flights>,
    pub(crate) counters: Arc<Counters>,
    warned: AtomicBool,
}

impl Shelf {
    /// True once, so that a function with a bad argument or value gets one line in the log.
    pub(crate) fn first_warning(&self) -> bool {
        !self.warned.swap(true, Relaxed)
    }
}

type Shelves = foldhash::HashMap<(String, TypeId), Arc<Shelf>>;

pub(crate) struct Instance {
    /// Never zero, and never used again.
    pub(crate) id: u64,
    pub(crate) settings: Settings,
    pub(crate) freshness: Arc<Freshness>,
    pub(crate) remote: Option<Arc<Remote>>,
    pub(crate) ledger: Arc<Ledger>,
    shelves: Mutex<Shelves>,
    repeats: Repeats,
    closed: SetOnce<()>,
}

impl Instance {
    pub(crate) fn start(settings: Settings, topology: Option<Topology>) -> Arc<Self> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let freshness = Arc::new(Freshness::new(
            Names::new(&settings.prefix),
            topology.is_none(),
        ));
        let ledger = Arc::<Ledger>::default();
        let remote = topology.map(|topology| {
            Remote::start(
                topology,
                Arc::clone(&freshness),
                Arc::clone(&ledger),
                settings.max_staleness,
            )
        });
        let instance = Arc::new(Self {
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            settings,
            freshness,
            remote,
            ledger,
            shelves: Mutex::default(),
            repeats: Repeats::default(),
            closed: SetOnce::new(),
        });
        // The model checker's primitives work on its own threads only.
        if instance.settings.enabled && cfg!(not(shuttle)) {
            background::runtime().spawn(Arc::clone(&instance).keep_house());
        }
        instance
    }

    /// Repeats are made now, since nobody will be here to make them later.
    pub(crate) fn close(&self) {
        self.make_repeats(Tick::NEVER);
        let _once = self.closed.set(());
        if let Some(remote) = &self.remote {
            remote.close();
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.initialized()
    }

    pub(crate) fn overrides(&self, namespace: &str) -> NamespaceConfig {
        self.settings
            .overrides
            .get(namespace)
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn again_after(&self, namespace: &str, default: Duration) -> Duration {
        self.overrides(namespace).again_after.unwrap_or(default)
    }

    /// Calls `on_new` if the shelf did not exist.
    pub(crate) fn shelf(
        &self,
        identity: (String, TypeId),
        namespace: &Path,
        limits: Limits,
        on_new: impl FnOnce(),
    ) -> Arc<Shelf> {
        let mut is_new = false;
        let found = Arc::clone(self.shelves.lock().entry(identity).or_insert_with(|| {
            is_new = true;
            let counters = self.ledger.open(namespace);
            Arc::new(Shelf {
                store: Store::new(limits),
                flights: Box::default(),
                counters,
                warned: false.into(),
            })
        }));
        if is_new {
            on_new();
        }
        found
    }

    fn shelves(&self) -> Vec<Arc<Shelf>> {
        self.shelves.lock().values().cloned().collect()
    }

    /// Takes effect here at once, and is queued for Redis.
    pub(crate) fn invalidate(&self, targets: &[Target]) -> Option<Receipt> {
        if targets.is_empty() {
            return None;
        }
        // Queued first: a call that takes its local stamps after the kill must find the delete
        // pending, or it would copy the old value from Redis into memory under living stamps.
        let receipt = self.remote.as_ref().map(|remote| remote.post(targets));
        self.freshness.kill(targets);
        for target in targets {
            self.ledger
                .open(target.path())
                .count(Event::InvalidationSent);
        }
        receipt
    }

    pub(crate) fn budget(&self) -> Budget {
        Budget::new(self.settings.timeout)
    }

    pub(crate) async fn delivered(
        &self,
        receipt: Option<Receipt>,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        match self.remote.as_ref().zip(receipt) {
            Some((remote, receipt)) => remote.delivered(receipt, budget).await,
            None => Ok(()),
        }
    }

    pub(crate) fn repeat(&self, target: &Target, delay: Duration) {
        if self.settings.enabled && !delay.is_zero() {
            self.repeats.add(target, self.freshness.now(), delay);
        }
    }

    pub(crate) fn make_repeats(&self, now: Tick) {
        self.invalidate(&self.repeats.take_due(now));
    }

    pub(crate) fn skip_time(&self, by: Duration) {
        self.freshness.skip_time(by);
        self.make_repeats(self.freshness.now());
        self.repeats.advanced.notify_one();
    }

    async fn keep_house(self: Arc<Self>) {
        let repeat = async {
            loop {
                let pause = self
                    .freshness
                    .now()
                    .until(self.repeats.next())
                    .clamp(RESOLUTION, LONGEST);
                tokio::select! {
                    () = background::sleep(pause) => self.make_repeats(self.freshness.now()),
                    () = self.repeats.advanced.notified() => {}
                }
            }
        };
        let sweep = async {
            let mut pause = SWEEP_INTERVAL;
            loop {
                background::sleep(pause).await;
                let entries =
                    u32::try_from(self.sweep(self.freshness.now()).await).unwrap_or(u32::MAX);
                pause = SWEEP_INTERVAL.max(SWEEP_PAUSE_PER_ENTRY * entries);
            }
        };
        tokio::select! {
            () = repeat => {}
            () = sweep => {}
            () = self.closed.wait() => {}
        }
        // Threads that called this cache still point to its shelves, so those are emptied.
        self.sweep(Tick::NEVER).await;
    }

    /// On a thread of its own: it runs users' destructors, and must not delay a heartbeat.
    async fn sweep(self: &Arc<Self>, now: Tick) -> usize {
        let instance = Arc::clone(self);
        let sweep = tokio::task::spawn_blocking(move || instance.sweep_now(now));
        sweep.await.unwrap_or_default()
    }

    /// Says how many entries there were.
    pub(crate) fn sweep_now(&self, now: Tick) -> usize {
        let entries = self
            .shelves()
            .iter()
            .map(|shelf| shelf.store.sweep(now))
            .sum();
        self.freshness.prune();
        entries
    }

    pub(crate) fn stats(&self) -> Stats {
        let mut namespaces = self.ledger.snapshot();
        for shelf in self.shelves() {
            if let Some(stats) = namespaces.get_mut(&*shelf.counters.namespace) {
                let usage = shelf.store.usage();
                stats.entries += usage.entries as u64;
                stats.bytes += usage.bytes as u64;
                stats.evictions += usage.evictions;
            }
        }
        let redis = self.remote.as_ref().map(|remote| {
            remote.stats(|path| {
                if let Some(stats) = namespaces.get_mut(&path.namespace_as_typed()) {
                    stats.invalidations_pending += 1;
                }
            })
        });
        Stats { namespaces, redis }
    }
}
