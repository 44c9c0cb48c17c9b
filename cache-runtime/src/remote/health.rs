//! What is known about the link to Redis, and the breaker that keeps calls away from a bad one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::Error;
use crate::clock::Tick;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A breaker that opens again within this time stays open for longer.
const RELAPSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Link {
    /// Worth waiting for: no attempt has failed yet.
    #[default]
    Connecting,
    Up,
    Down(Error),
}

#[derive(Clone, Default)]
pub(super) struct Status {
    pub(super) link: Link,
    /// Counts heartbeats and attempts to connect.
    pub(super) checks: u64,
    /// Whether this link's first attempt to subscribe is still under way.
    pub(super) subscribing: bool,
    /// Why there is no subscription.
    pub(super) deaf: Option<Error>,
    /// Why messages cannot be sent.
    pub(super) mute: Option<Error>,
    /// Why a restart of the server would go unnoticed.
    pub(super) anonymous: Option<Error>,
}

struct Breaker {
    tripped_at: Tick,
    pause: Duration,
    /// Even a good heartbeat does not close the breaker before this.
    not_before: Tick,
}

pub(super) struct Health {
    pub(super) status: watch::Sender<Status>,
    /// Asks for a heartbeat, or an attempt to connect, at once.
    pub(super) check_now: Notify,
    usable_from: AtomicU64,
    /// When the last heartbeat that found the servers taking deletes was sent.
    checked_at: AtomicU64,
    /// For how long after that Redis is read. A process that was paused cannot know what it missed.
    check_lasts: Duration,
    breaker: Mutex<Breaker>,
    errors: AtomicU64,
    next_warning: AtomicU64,
}

impl Health {
    pub(super) fn new(check_lasts: Duration) -> Self {
        let breaker = Breaker {
            tripped_at: Tick::PAST,
            pause: Duration::ZERO,
            not_before: Tick::PAST,
        };
        Self {
            status: watch::Sender::default(),
            check_now: Notify::new(),
            usable_from: AtomicU64::new(Tick::NEVER.0),
            checked_at: AtomicU64::new(Tick::PAST.0),
            check_lasts,
            breaker: Mutex::new(breaker),
            errors: AtomicU64::new(0),
            next_warning: AtomicU64::new(0),
        }
    }

    pub(super) fn usable_from(&self) -> Tick {
        Tick(self.usable_from.load(Acquire))
    }

    pub(super) fn is_usable(&self) -> bool {
        (self.usable_from()..self.checked_at() + self.check_lasts).contains(&Tick::now())
    }

    pub(super) fn checked_at(&self) -> Tick {
        Tick(self.checked_at.load(Acquire))
    }

    pub(super) fn link(&self) -> Link {
        self.status.borrow().link.clone()
    }

    pub(super) fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    /// Counts an error, and logs it unless one was logged lately.
    pub(super) fn report(&self, error: &Error) {
        let errors = self.errors.fetch_add(1, Relaxed) + 1;
        let now = Tick::now();
        let due = |next| (now.0 >= next).then(|| (now + WARNING_INTERVAL).0);
        if self
            .next_warning
            .fetch_update(Relaxed, Relaxed, due)
            .is_ok()
        {
            tracing::warn!(%error, errors, "Redis failed; calls go on without it and invalidations are queued");
        }
    }

    /// Opens the breaker until a heartbeat succeeds. One failure is enough, because a false alarm
    /// then lasts one round trip.
    pub(super) fn trip(&self, error: &Error) {
        self.report(error);
        let mut breaker = self.breaker.lock();
        if !self.is_usable() {
            return;
        }
        let now = Tick::now();
        let relapse = breaker.tripped_at != Tick::PAST && now < breaker.not_before + RELAPSE;
        breaker.pause = if relapse {
            (breaker.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        } else {
            Duration::ZERO
        };
        breaker.tripped_at = now;
        breaker.not_before = now + breaker.pause;
        self.usable_from.store(Tick::NEVER.0, Release);
        self.check_now.notify_one();
    }

    /// A caller has waited a whole timeout for the link itself, so nobody else should.
    pub(super) fn stall(&self) {
        self.trip(&Error::timeout());
        self.status.send_if_modified(|status| {
            let news = !matches!(status.link, Link::Down(_));
            if news {
                status.link = Link::Down(Error::timeout());
            }
            news
        });
    }

    /// Keeps the breaker open for this long, however the heartbeats go.
    pub(super) fn hold(&self, time: Duration) {
        let mut breaker = self.breaker.lock();
        breaker.not_before = breaker.not_before.max(Tick::now() + time);
        breaker.tripped_at = Tick::PAST;
    }

    pub(super) fn passed_check(&self, sent: Tick) {
        let breaker = self.breaker.lock();
        self.checked_at.store(sent.0, Release);
        self.usable_from.store(breaker.not_before.0, Release);
        drop(breaker);
        self.status.send_modify(|status| {
            if matches!(status.link, Link::Down(_)) {
                tracing::info!("Redis answers again");
            }
            status.link = Link::Up;
            status.checks += 1;
        });
    }

    pub(super) fn lose(&self, link: Link) {
        self.usable_from.store(Tick::NEVER.0, Release);
        self.status.send_modify(|status| {
            status.checks += u64::from(link != Link::Connecting);
            status.link = link;
        });
    }
}
