//! A call that memory could not serve at once, step by step.

use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::binding::{BindingRef, Paths};
use super::finish::Running;
use super::glance::Glimpse;
use super::item::{Item, Why};
use super::sharing::Patience;
use crate::clock::Tick;
use crate::key::{Key, Target};
use crate::memory::{Entry, Inherited, Landing, Outcome, Ticket};
use crate::remote::{Budget, Commands};
use crate::scope::{Mode, Scope};
use crate::site::Tier;
use crate::stats::Event;
use crate::value::{Serde, Value};

/// What is left for the caller to do.
pub(super) enum Next {
    /// Every item has its answer.
    Return,
    /// Return the error of a load that was shared.
    Fail(Value),
    /// Run the body for the items that are still open.
    Load,
    /// Run the body, and tell the cache nothing.
    Bypass,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    GetOrLoad,
    Get,
    /// Take the caller's value whatever is cached or being loaded.
    Set,
}

pub(super) struct Call {
    pub(super) binding: BindingRef,
    pub(super) scope: Scope,
    pub(super) items: SmallVec<[Item; 1]>,
    pub(super) serde: Option<&'static Serde>,
    /// Takes the place of the first read.
    pub(super) glimpse: Glimpse,
    pub(super) ticket: Ticket,
    pub(super) started: Instant,
    pub(super) budget: Budget,
    /// Turned off by the first failure.
    pub(super) uses_redis: bool,
    /// For `tier = "redis"` and the calls nested in it. A message may be late, so they take nothing
    /// from memory or from an earlier load without having seen for themselves that it is current.
    pub(super) checks_tokens: bool,
    has_bad_key: bool,
    /// Made when the call leads its flights.
    pub(super) inherited: Option<Arc<Inherited>>,
    pub(super) running: Option<Running>,
}

impl Call {
    pub(super) fn new(binding: &BindingRef) -> Box<Self> {
        let scope = Scope::current();
        let uses_redis = binding.instance.remote.is_some() && binding.options.tier != Tier::Local;
        Box::new(Self {
            checks_tokens: uses_redis
                && (binding.options.tier == Tier::Redis || scope.checks_tokens),
            scope,
            items: SmallVec::new(),
            serde: None,
            glimpse: None,
            ticket: binding.freshness.ticket(),
            started: Instant::now(),
            budget: binding.instance.budget(),
            uses_redis,
            has_bad_key: false,
            inherited: None,
            running: None,
            binding: binding.clone(),
        })
    }

    /// `key` is `None` if an argument refused to be serialized.
    pub(super) fn add(&mut self, key: Option<Key>, paths: Paths) {
        if key.is_none() && self.binding.shelf.first_warning() {
            tracing::warn!(
                function = &*self.binding.function,
                "an argument cannot be serialized, so the call is not cached"
            );
        }
        self.has_bad_key |= key.is_none();
        self.items.push(Item::new(key.unwrap_or_default(), paths));
    }

    #[inline]
    pub(super) fn open(&self) -> impl Iterator<Item = usize> + use<> {
        let mut open = SmallVec::<[usize; 2]>::new();
        for (index, item) in self.items.iter().enumerate() {
            if item.is_open() {
                open.push(index);
            }
        }
        open.into_iter()
    }

    pub(super) fn is_answered(&self) -> bool {
        !self.items.iter().any(Item::is_open)
    }

    /// Does all that can be done without the body. `error` is the type of error that can be shared.
    pub(super) async fn resolve(&mut self, purpose: Purpose, error: Option<TypeId>) -> Next {
        if !self.binding.enabled || self.has_bad_key || self.scope.skips_cache() {
            self.items
                .iter_mut()
                .for_each(|item| item.counts_as = Some(Event::Bypassed));
            return Next::Bypass;
        }
        if let Some(remote) = &self.binding.instance.remote
            && self.glimpse.is_none()
            && remote.is_connecting()
        {
            Box::pin(remote.connected(&mut self.budget)).await;
        }
        if let Mode::Refresh(_) = self.scope.mode {
            Box::pin(self.refresh()).await;
        }
        let mut patience = Patience::default();
        patience.is_over = purpose == Purpose::Set;
        let reads_first = self.checks_tokens || purpose != Purpose::GetOrLoad;
        // The hit path has just looked, though not for a stale entry.
        let mut has_looked = !reads_first && self.binding.lifetimes.stale_window.is_zero();
        // What nobody will keep is read before stamps are taken or a flight is led.
        let mut has_read = self.glimpse.is_some()
            || (has_looked
                && self.uses_redis
                && self.scope.load.is_none()
                && self.copies_would_go_unused());
        if has_read {
            self.read().await;
        }
        loop {
            if !std::mem::take(&mut has_looked) {
                self.look_in_memory(purpose);
            }
            let stamps_first = self.passes_on_what_it_reads();
            if stamps_first {
                self.take_stamps();
            }
            let has_read = std::mem::take(&mut has_read);
            if reads_first && !has_read && purpose != Purpose::Set {
                self.read().await;
            }
            if self.is_answered() || purpose == Purpose::Get {
                self.open()
                    .for_each(|index| self.items[index].counts_as = Some(Event::Miss));
                return Next::Return;
            }
            if !stamps_first {
                self.take_stamps();
            }
            let waits = self.board(&mut patience);
            if !waits.is_empty() {
                match Box::pin(self.wait(waits, &mut patience, error)).await {
                    Ok(()) => continue,
                    Err(shared) => return Next::Fail(shared),
                }
            }
            if !reads_first {
                // A load may have landed between the last look and boarding.
                self.look_in_memory(purpose);
                if !has_read {
                    self.read().await;
                }
            }
            if self.uses_redis && !self.is_answered() {
                Box::pin(self.claim(&mut patience)).await;
            }
            match self.items.iter().find(|item| item.is_open()) {
                None => return Next::Return,
                Some(item) if item.flight.is_some() => return Next::Load,
                // It left its flights to wait for another instance.
                Some(_) => {}
            }
        }
    }

    async fn refresh(&mut self) {
        let Mode::Refresh(done) = &self.scope.mode else {
            return;
        };
        let instance = &self.binding.instance;
        let paths = self.items.iter().map(|item| &item.paths[0]);
        let new = paths.filter(|path| done.lock().insert((instance.id, (*path).clone())));
        let receipt = instance.invalidate(&new.cloned().map(Target::Exactly).collect::<Vec<_>>());
        let _queued = instance.delivered(receipt, &mut self.budget).await;
        (self.ticket, self.started) = (instance.freshness.ticket(), Instant::now());
    }

    fn look_in_memory(&mut self, purpose: Purpose) {
        if !self.binding.uses_memory || self.checks_tokens || purpose == Purpose::Set {
            return;
        }
        // The ticket says which writes this call must see, but entries age while it waits.
        let ticket = Ticket {
            now: self.binding.freshness.now(),
            ..self.ticket
        };
        for index in self.open() {
            let (store, item) = (&self.binding.shelf.store, &mut self.items[index]);
            let hit = store
                .hit(item.key.borrowed(), ticket, &store.guard())
                .cloned();
            if let Some(entry) = hit {
                self.answer_with(index, entry, Event::MemoryHit);
            } else if let Some(entry) = store.peek(&item.key) {
                item.why = match entry.basis.is_alive() {
                    false => Why::Invalidated,
                    true if entry.basis.is_trusted(ticket) => Why::Expired,
                    true => Why::RedisDown,
                };
                item.old = (!self.binding.lifetimes.stale_window.is_zero()).then_some(entry);
            }
        }
    }

    pub(super) fn take_stamps(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.is_open()) {
            item.take_stamps(&self.binding);
            if let Some(outer) = &self.scope.load {
                outer.watch(self.binding.instance.id, &item.own);
            }
        }
    }

    /// Until when a load that begins at `began` needs no heartbeat to be trusted.
    pub(super) fn young_until(&self, began: Tick) -> Tick {
        began + self.binding.instance.settings.max_staleness - crate::clock::RESOLUTION
    }

    /// The item's old entry, if it is within the window and, as of now, not invalidated.
    pub(super) fn old_within(&self, index: usize, window: Duration) -> Option<&Entry> {
        let old = self.items[index]
            .old
            .as_ref()
            .filter(|_| !window.is_zero())?;
        let ticket = self.binding.freshness.ticket();
        (ticket.now < old.expires + window && old.basis.admits(ticket)).then_some(old)
    }

    /// Somebody else is loading the item. Says whether its old entry would do.
    pub(super) fn answer_while_loading(&mut self, index: usize) -> bool {
        let old = self
            .old_within(index, self.binding.options.stale_while_loading)
            .cloned();
        old.map(|old| self.answer_with_old(index, old)).is_some()
    }

    pub(super) fn answer_with_old(&mut self, index: usize, old: Entry) {
        // A memory copy lapses before the entry itself does.
        let event = if self.binding.freshness.now() < old.expires {
            Event::MemoryHit
        } else {
            Event::StaleHit
        };
        self.answer_with(index, old, event);
    }

    fn answer_with(&mut self, index: usize, entry: Entry, event: Event) {
        self.answer(
            index,
            Outcome {
                entry,
                event,
                began: self.started,
                is_checked: self.checks_tokens,
            },
        );
    }

    /// Settles an item for this call, for the load that it is nested in, and for those who wait.
    pub(super) fn answer(&mut self, index: usize, outcome: Outcome) {
        self.report(index, &outcome.entry);
        let item = &mut self.items[index];
        item.counts_as = Some(outcome.event);
        item.answer = Some(Arc::clone(&outcome.entry.value));
        if let Some(flight) = item.flight.take() {
            self.binding
                .shelf
                .flights
                .land(&item.key, &flight, || Landing::Value(outcome));
        }
    }

    pub(super) fn report(&mut self, index: usize, entry: &Entry) {
        self.items[index].is_reported = true;
        if let Some(outer) = &self.scope.load {
            outer.absorb(self.binding.instance.id, entry);
        }
    }

    /// Gives up the leases of the items that `which` picks.
    pub(super) fn release(&mut self, which: impl Fn(&Item) -> bool) {
        let holds = |item: &&mut Item| {
            item.sighting
                .as_ref()
                .is_some_and(|sighting| sighting.lease.is_some())
                && which(item)
        };
        let mut held = self.items.iter_mut().filter(holds).peekable();
        if let Some(remote) = self
            .binding
            .instance
            .remote
            .as_ref()
            .filter(|_| held.peek().is_some())
        {
            let mut releases = Commands::default();
            held.for_each(|item| item.release(&self.binding, &mut releases));
            remote.tell(&mut releases);
        }
    }

    /// Gives up all that others could be waiting for.
    pub(super) fn step_aside(&mut self) {
        // Before the landing, so that whoever takes over finds the lease free.
        self.release(|_| true);
        let landing = || {
            if std::thread::panicking() {
                Landing::Failure
            } else {
                Landing::LookAgain
            }
        };
        for item in &mut self.items {
            if let Some(flight) = item.flight.take() {
                self.binding.shelf.flights.land(&item.key, &flight, landing);
            }
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // Bypassed, dropped or a mere miss: what the outer body makes of that rests on no stamp.
        if let Some(outer) = &self.scope.load
            && !self.items.iter().all(|item| item.is_reported)
        {
            outer.spoil();
        }
        self.step_aside();
        for event in self.items.iter().filter_map(|item| item.counts_as) {
            self.binding.shelf.counters.count(event);
        }
    }
}
