//! The loads that are running on this instance, and the callers who wait for them.
//!
//! A caller waits for a key, not for one load. Whatever lands is offered to all who wait, and each
//! decides by its own ticket whether it may take it or must board again.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use tokio::sync::SetOnce;

use super::{Basis, Entry, Inherited, Ticket};
use crate::key::Key;
use crate::stats::Event;
use crate::sync::Mutex;

/// One load that a write has overtaken, and one that started after it.
const MAX_RUNNING: usize = 2;

/// One caller's attempt to get one entry, from Redis or from the body.
pub(crate) struct Flight {
    basis: Basis,
    inherited: Arc<Inherited>,
    boarded: Instant,
    /// When the body started, and the fingerprint of the tokens that it runs under.
    pub(crate) running: OnceLock<(Instant, Option<u64>)>,
}

impl Flight {
    pub(crate) fn new(basis: Basis, inherited: Arc<Inherited>) -> Arc<Self> {
        Arc::new(Self {
            basis,
            inherited,
            boarded: Instant::now(),
            running: OnceLock::new(),
        })
    }

    pub(crate) fn encloses(&self, load: &Inherited) -> bool {
        load.and_outer()
            .any(|load| std::ptr::eq(load, &raw const *self.inherited))
    }

    pub(crate) fn admits(&self, ticket: Ticket) -> bool {
        self.basis.admits(ticket) && self.inherited.survived(ticket.last_kill)
    }
}

/// A value or an error, with what a waiter needs to judge it.
#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) entry: Entry,
    /// How the call that got it is counted.
    pub(crate) event: Event,
    /// When the body started, or Redis was asked.
    pub(crate) began: Instant,
    /// Whether memory, which may be behind another instance's write, had no part in it.
    pub(crate) is_checked: bool,
}

pub(crate) enum Landing {
    Value(Outcome),
    Error(Outcome),
    /// A panic, or an error that cannot be shared.
    Failure,
    /// The caller was dropped, or there is now a stale value to take.
    LookAgain,
}

pub(crate) type Signal = Arc<SetOnce<Landing>>;

#[derive(Default)]
struct Line {
    running: SmallVec<[Arc<Flight>; MAX_RUNNING]>,
    signal: Option<Signal>,
}

#[derive(Default)]
pub(crate) struct Flights(Mutex<Board>);

#[derive(Default)]
pub(crate) struct Board(foldhash::HashMap<Key, Line>);

impl Board {
    /// What to wait for, unless the caller should load.
    pub(crate) fn wait(&mut self, key: &Key, may_join: impl Fn(&Flight) -> bool) -> Option<Signal> {
        let line = self.0.get_mut(key)?;
        let must_wait =
            line.running.len() >= MAX_RUNNING || line.running.iter().any(|flight| may_join(flight));
        must_wait.then(|| Arc::clone(line.signal.get_or_insert_default()))
    }

    pub(crate) fn has(&self, key: &Key, wanted: impl Fn(&Flight) -> bool) -> bool {
        self.0
            .get(key)
            .is_some_and(|line| line.running.iter().any(|flight| wanted(flight)))
    }

    /// The flight must be landed, whatever happens to its caller.
    pub(crate) fn lead(&mut self, key: &Key, flight: &Arc<Flight>) {
        self.0
            .entry(key.clone())
            .or_default()
            .running
            .push(Arc::clone(flight));
    }
}

impl Flights {
    /// A batch looks and leads under one lock, so that it gets all of its keys or none.
    pub(crate) fn board<R>(&self, decide: impl FnOnce(&mut Board) -> R) -> R {
        decide(&mut self.0.lock())
    }

    pub(crate) fn land(&self, key: &Key, flight: &Arc<Flight>, landing: impl FnOnce() -> Landing) {
        let signal = self.board(|Board(lines)| {
            let line = lines.get_mut(key)?;
            line.running.retain(|other| !Arc::ptr_eq(other, flight));
            if !line.running.is_empty() {
                return line.signal.take();
            }
            let signal = lines.remove(key)?.signal;
            if lines.is_empty() {
                lines.shrink_to(1024);
            }
            signal
        });
        if let Some(signal) = signal {
            let _only_setter = signal.set(landing());
        }
    }

    pub(crate) fn wake(&self, key: &Key) {
        if let Some(signal) = self.board(|Board(lines)| lines.get_mut(key)?.signal.take()) {
            let _only_setter = signal.set(Landing::LookAgain);
        }
    }

    /// Stops counting on loads that have run for too long. What they bring is still offered.
    pub(crate) fn give_up_on(&self, key: &Key, older_than: Duration) {
        if let Some(line) = self.0.lock().0.get_mut(key) {
            line.running
                .retain(|flight| flight.boarded.elapsed() < older_than);
        }
    }
}
