//! Local stamps, and for how long this instance may assume that it has heard of every write.
//!
//! Kills are numbered. A call notes the latest number in its [`Ticket`] and refuses whatever rests
//! on a stamp killed by then. It may use what was killed later, since that write overlapped it.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::clock::Tick;
use crate::key::{Names, Target};
use crate::sync::{AtomicU64, Mutex};

const SHARDS: usize = 16;
const ALIVE: u64 = u64::MAX;

/// Alive until a write to its path. Whoever asks for the name after that gets a new one.
pub(crate) struct Stamp {
    pub(crate) name: Box<str>,
    hash: u64,
    killed_by: AtomicU64,
}

impl Stamp {
    pub(crate) fn survived(&self, kill: u64) -> bool {
        self.killed_by.load(Acquire) > kill
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.killed_by.load(Acquire) == ALIVE
    }
}

/// What this instance knew when a call started.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub(crate) now: Tick,
    pub(crate) last_kill: u64,
    /// Whether every message older than `max_staleness` had been heard.
    pub(crate) listening: bool,
}

#[derive(Default)]
struct Shard {
    stamps: HashTable<Arc<Stamp>>,
    prune_at: usize,
}

impl Shard {
    fn prune(&mut self) {
        self.stamps.retain(|stamp| Arc::strong_count(stamp) > 1);
        self.prune_at = (2 * self.stamps.len()).max(64);
        self.stamps.shrink_to(2 * self.prune_at, |stamp| stamp.hash);
    }
}

/// What every hit reads, on a cache line that misses do not write to.
#[repr(align(128))]
struct Hot {
    last_kill: AtomicU64,
    listening_until: AtomicU64,
    /// What tests have added to the clock.
    skew: AtomicU64,
}

pub(crate) struct Freshness {
    hot: Hot,
    pub(crate) names: Names,
    hasher: RandomState,
    shards: [Mutex<Shard>; SHARDS],
    /// Held while a kill is numbered and applied, so that the numbers are published in order.
    killing: Mutex<()>,
}

impl Freshness {
    /// An instance that is `alone` has no messages to miss.
    pub(crate) fn new(names: Names, alone: bool) -> Self {
        let listening_until = if alone { Tick::NEVER } else { Tick::PAST };
        Self {
            hot: Hot {
                last_kill: AtomicU64::new(1),
                listening_until: AtomicU64::new(listening_until.0),
                skew: AtomicU64::new(0),
            },
            names,
            hasher: RandomState::default(),
            shards: std::array::from_fn(|_| Mutex::default()),
            killing: Mutex::new(()),
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Tick {
        Tick(Tick::now().0.saturating_add(self.hot.skew.load(Relaxed)))
    }

    #[inline]
    pub(crate) fn ticket(&self) -> Ticket {
        let now = self.now();
        // In this order: the kills that a heartbeat vouches for were numbered before it was noted.
        let listening = now.0 < self.hot.listening_until.load(Acquire);
        let last_kill = self.hot.last_kill.load(Acquire);
        Ticket {
            now,
            last_kill,
            listening,
        }
    }

    pub(crate) fn listen_until(&self, until: Tick) {
        self.hot.listening_until.fetch_max(until.0, Release);
    }

    /// Skipped time is no silence on the subscription, so the trust in it moves along.
    pub(crate) fn skip_time(&self, by: Duration) {
        for moment in [&self.hot.listening_until, &self.hot.skew] {
            let _ = moment.fetch_update(Release, Acquire, |tick| Some((Tick(tick) + by).0));
        }
    }

    fn shard(&self, name: &str) -> (u64, &Mutex<Shard>) {
        let hash = self.hasher.hash_one(name);
        (
            hash,
            &self.shards[usize::from(hash.to_le_bytes()[4]) % SHARDS],
        )
    }

    pub(crate) fn take(&self, name: &str) -> Arc<Stamp> {
        let (hash, shard) = self.shard(name);
        let mut shard = shard.lock();
        if let Some(stamp) = shard.stamps.find(hash, |stamp| *stamp.name == *name) {
            return Arc::clone(stamp);
        }
        if shard.stamps.len() >= shard.prune_at {
            shard.prune();
        }
        let stamp = Arc::new(Stamp {
            name: name.into(),
            hash,
            killed_by: AtomicU64::new(ALIVE),
        });
        shard
            .stamps
            .insert_unique(hash, Arc::clone(&stamp), |stamp| stamp.hash);
        stamp
    }

    pub(crate) fn kill(&self, targets: &[Target]) {
        self.numbered(|number| {
            for target in targets {
                self.names.stamps_hit_by(target, |name| {
                    let (hash, shard) = self.shard(name);
                    let mut shard = shard.lock();
                    if let Ok(found) = shard.stamps.find_entry(hash, |stamp| *stamp.name == *name) {
                        found.remove().0.killed_by.store(number, Release);
                    }
                });
            }
        });
    }

    pub(crate) fn kill_all(&self) {
        self.numbered(|number| {
            for shard in &self.shards {
                let Shard { stamps, .. } = std::mem::take(&mut *shard.lock());
                for stamp in stamps {
                    stamp.killed_by.store(number, Release);
                }
            }
        });
    }

    fn numbered(&self, kill: impl FnOnce(u64)) {
        let _turn = self.killing.lock();
        let number = self.hot.last_kill.load(Relaxed) + 1;
        kill(number);
        self.hot.last_kill.store(number, Release);
    }

    /// Forgets the stamps that nothing rests on.
    pub(crate) fn prune(&self) {
        for shard in &self.shards {
            shard.lock().prune();
        }
    }
}
