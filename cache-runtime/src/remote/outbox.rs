//! Invalidations on their way to Redis. They live here, not in the caller's future, until it has them.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::Tick;
use crate::key::{Names, Path, Target, Targets};

/// A failover can lose deletes that were acknowledged this long before.
const REPLAY_WINDOW: Duration = Duration::from_secs(30);

const DOUBT_SLOTS: usize = 1024;

#[derive(Default)]
struct Queues {
    waiting: Targets,
    sending: Targets,
    /// Namespaces whose stamps are deleted but whose message was refused.
    unannounced: Targets,
    /// Two generations, so that what is kept covers at least the window.
    delivered: [Targets; 2],
    rotate_at: u64,
}

pub(super) struct Outbox {
    queues: Mutex<Queues>,
    pub(super) posted: Notify,
    /// Everything up to this number has been deleted in Redis.
    delivered: AtomicU64,
    last_posted: AtomicU64,
    progress: Notify,
    /// By a hash of its name, the last number that deletes a stamp. A collision costs a short wait.
    doubts: Box<[AtomicU64]>,
    hasher: RandomState,
}

impl Outbox {
    pub(super) fn new() -> Self {
        Self {
            queues: Mutex::default(),
            posted: Notify::new(),
            delivered: AtomicU64::new(0),
            last_posted: AtomicU64::new(0),
            progress: Notify::new(),
            doubts: std::iter::repeat_with(AtomicU64::default)
                .take(DOUBT_SLOTS)
                .collect(),
            hasher: RandomState::default(),
        }
    }

    fn doubt(&self, stamp: &[u8]) -> &AtomicU64 {
        let [low, high, ..] = self.hasher.hash_one(stamp).to_le_bytes();
        &self.doubts[usize::from(u16::from_le_bytes([low, high])) % DOUBT_SLOTS]
    }

    /// Gives the number to wait for.
    pub(super) fn post(&self, names: &Names, targets: &[Target]) -> u64 {
        let mut queues = self.queues.lock();
        let number = self.last_posted.fetch_add(1, Release) + 1;
        for target in targets {
            names.stamps_hit_by(target, |stamp| {
                self.doubt(stamp.as_bytes()).store(number, Release);
            });
        }
        queues.waiting.extend(targets.iter().cloned());
        self.posted.notify_one();
        number
    }

    /// The number that must be delivered before Redis is believed about this stamp.
    pub(super) fn last_to_hit(&self, stamp: &[u8]) -> u64 {
        self.doubt(stamp).load(Acquire)
    }

    pub(super) fn last_posted(&self) -> u64 {
        self.last_posted.load(Acquire)
    }

    pub(super) fn has_delivered(&self, number: u64) -> bool {
        self.delivered.load(Acquire) >= number
    }

    pub(super) fn is_idle(&self) -> bool {
        self.has_delivered(self.last_posted())
    }

    pub(super) async fn delivery_of(&self, number: u64) {
        loop {
            let progress = self.progress.notified();
            if self.has_delivered(number) {
                return;
            }
            progress.await;
        }
    }

    /// All that is undelivered. It stays here until [`Self::confirm`], whatever becomes of the sender.
    pub(super) fn collect(&self) -> (Vec<Target>, u64) {
        let queues = &mut *self.queues.lock();
        let waiting = std::mem::take(&mut queues.waiting);
        queues.sending.extend(waiting.iter().cloned());
        (queues.sending.to_vec(), self.last_posted())
    }

    pub(super) fn confirm(&self, number: u64, announced: bool) {
        let mut queues = self.queues.lock();
        let sent = std::mem::take(&mut queues.sending);
        if !announced {
            queues
                .unannounced
                .extend(sent.iter().map(Target::whole_namespace));
        }
        let now = Tick::now();
        if now.0 >= queues.rotate_at {
            queues.rotate_at = (now + REPLAY_WINDOW).0;
            queues.delivered[1] = std::mem::take(&mut queues.delivered[0]);
        }
        queues.delivered[0].extend(sent.iter().cloned());
        drop(queues);
        self.delivered.store(number, Release);
        self.progress.notify_waiters();
    }

    pub(super) fn take_unannounced(&self) -> Vec<Target> {
        std::mem::take(&mut self.queues.lock().unannounced).to_vec()
    }

    pub(super) fn has_unannounced(&self) -> bool {
        !self.queues.lock().unannounced.is_empty()
    }

    pub(super) fn lately_delivered(&self) -> Vec<Target> {
        self.queues
            .lock()
            .delivered
            .iter()
            .flat_map(Targets::iter)
            .cloned()
            .collect()
    }

    pub(super) fn for_each_pending(&self, visit: impl FnMut(&Path)) {
        let queues = self.queues.lock();
        [&queues.waiting, &queues.sending, &queues.unannounced]
            .into_iter()
            .flat_map(Targets::paths)
            .for_each(visit);
    }
}
