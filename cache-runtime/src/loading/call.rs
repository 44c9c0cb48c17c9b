//! A call that memory could not serve at once: who waits, and who loads.

use std::any::TypeId;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::binding::{Binding, Paths};
use super::finish::Running;
use super::item::{Item, Why};
use crate::background;
use crate::clock::{LONGEST, Tick};
use crate::instance::Shelf;
use crate::key::{Key, Target};
use crate::memory::{Basis, Entry, Flight, Inherited, Landing, Outcome, Signal, Ticket, Vouch};
use crate::remote::{Budget, Command};
use crate::scope::{Mode, Scope};
use crate::site::Tier;
use crate::stats::Event;
use crate::value::{Serde, Value};

/// After this many loads of others have failed or overrun, a call runs its own.
pub(super) const MAX_SETBACKS: usize = 2;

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
    pub(super) binding: Arc<Binding>,
    pub(super) scope: Scope,
    pub(super) items: SmallVec<[Item; 1]>,
    pub(super) serde: Option<Serde>,
    ticket: Ticket,
    pub(super) started: Instant,
    pub(super) budget: Budget,
    /// Turned off by the first failure.
    pub(super) uses_redis: bool,
    has_bad_key: bool,
    /// Made when the call leads its flights.
    pub(super) inherited: Option<Arc<Inherited>>,
    pub(super) running: Option<Running>,
}

impl Call {
    pub(super) fn new(binding: &Arc<Binding>) -> Box<Self> {
        Box::new(Self {
            scope: Scope::current(),
            items: SmallVec::new(),
            serde: None,
            ticket: binding.freshness.ticket(),
            started: Instant::now(),
            budget: binding.instance.budget(),
            uses_redis: binding.instance.remote.is_some() && binding.options.tier != Tier::Local,
            has_bad_key: false,
            inherited: None,
            running: None,
            binding: Arc::clone(binding),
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

    pub(super) fn open(&self) -> impl Iterator<Item = usize> + use<> {
        let open = self
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.is_open());
        open.map(|(index, _)| index)
            .collect::<SmallVec<[usize; 2]>>()
            .into_iter()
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
            self.scope.load.iter().for_each(|outer| outer.spoil());
            return Next::Bypass;
        }
        if let Some(remote) = &self.binding.instance.remote {
            remote.connected(&mut self.budget).await;
        }
        if let Mode::Refresh(_) = self.scope.mode {
            Box::pin(self.refresh()).await;
        }
        let mut setbacks = if purpose == Purpose::Set {
            MAX_SETBACKS
        } else {
            0
        };
        let mut deadline = None;
        // Without a memory tier to be told of writes, each caller reads the stamps for itself.
        let reads_first = self.binding.options.tier == Tier::Redis || purpose != Purpose::GetOrLoad;
        loop {
            self.look_in_memory(purpose);
            self.take_stamps();
            if reads_first && purpose != Purpose::Set {
                self.read().await;
            }
            if self.is_answered() || purpose == Purpose::Get {
                self.open()
                    .for_each(|index| self.items[index].counts_as = Some(Event::Miss));
                return Next::Return;
            }
            let waits = self.board(setbacks >= MAX_SETBACKS);
            if waits.is_empty() {
                break;
            }
            match Box::pin(self.wait(waits, &mut deadline, error)).await {
                Ok(setback) => setbacks += usize::from(setback),
                Err(shared) => return Next::Fail(shared),
            }
        }
        if !reads_first {
            // A load may have landed between the last look and boarding.
            self.look_in_memory(purpose);
            self.read().await;
        }
        if self.uses_redis && !self.is_answered() {
            Box::pin(self.claim(setbacks < MAX_SETBACKS)).await;
        }
        if self.is_answered() {
            Next::Return
        } else {
            Next::Load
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
        if !self.binding.uses_memory || purpose == Purpose::Set {
            return;
        }
        // The ticket says which writes this call must see, but entries age while it waits.
        let ticket = Ticket {
            now: self.binding.freshness.now(),
            ..self.ticket
        };
        for index in self.open() {
            let (store, item) = (&self.binding.shelf.store, &mut self.items[index]);
            if let Some(entry) = store.hit(item.key.borrowed(), ticket, |entry| Some(entry.clone()))
            {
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

    fn take_stamps(&mut self) {
        for item in self.items.iter_mut().filter(|item| item.is_open()) {
            item.take_stamps(&self.binding);
            if let Some(outer) = &self.scope.load {
                outer.watch(self.binding.instance.id, &item.own);
            }
        }
    }

    /// Leads a flight for every open item, or else for none and says what to wait for. A call that
    /// waits thus holds nothing that another could be waiting for.
    fn board(&mut self, regardless: bool) -> Vec<(usize, Signal)> {
        let binding = Arc::clone(&self.binding);
        let mut waits = Vec::new();
        binding.shelf.flights.board(|board| {
            for index in self.open().filter(|_| !regardless) {
                let item = &self.items[index];
                waits.extend(
                    board
                        .wait(&item.key, |flight| self.may_join(item, flight))
                        .map(|signal| (index, signal)),
                );
            }
            if !waits.is_empty() {
                return;
            }
            let inherited = Arc::new(Inherited::new(binding.instance.id, self.scope.load.clone()));
            let young_until = self.young_until(binding.freshness.now());
            for item in self.items.iter_mut().filter(|item| item.is_open()) {
                let basis = Basis {
                    dependencies: item.own.clone(),
                    young_until,
                    vouch: Vouch::Instance,
                };
                board.lead(
                    &item.key,
                    item.flight
                        .insert(Flight::new(basis, Arc::clone(&inherited))),
                );
            }
            self.inherited = Some(inherited);
        });
        waits
    }

    /// Until when a load that begins at `began` needs no heartbeat to be trusted.
    pub(super) fn young_until(&self, began: Tick) -> Tick {
        began + self.binding.instance.settings.max_staleness - crate::clock::RESOLUTION
    }

    /// Whether a load that began earlier than this call is still good by its tokens. With
    /// `tier = "redis"` the call must have seen that for itself, since a message may be late.
    fn agrees_with(&self, item: &Item, tokens: Option<u64>) -> bool {
        self.binding.options.tier != Tier::Redis
            || (self.uses_redis && tokens.is_some() && tokens == item.fingerprint())
    }

    fn may_join(&self, item: &Item, flight: &Flight) -> bool {
        let is_current = |(began, tokens): &(Instant, Option<u64>)| {
            *began > self.started || self.agrees_with(item, *tokens)
        };
        flight.admits(self.ticket) && flight.running.get().is_none_or(is_current)
    }

    /// Joining was a guess. Only now is it known what the result rests on.
    fn may_take(&self, item: &Item, outcome: &Outcome) -> bool {
        let basis = &outcome.entry.basis;
        basis.admits(self.ticket)
            && (outcome.began > self.started
                || (basis.vouch != Vouch::Nobody && self.agrees_with(item, outcome.fingerprint)))
    }

    /// Says whether a load failed or overran, or gives the error to share.
    async fn wait(
        &mut self,
        mut waits: Vec<(usize, Signal)>,
        deadline: &mut Option<Instant>,
        error: Option<TypeId>,
    ) -> Result<bool, Value> {
        waits.retain(|(index, _)| !self.answer_while_loading(*index));
        let max_wait = self.binding.options.max_wait.min(LONGEST);
        let left = deadline
            .get_or_insert_with(|| Instant::now() + max_wait)
            .saturating_duration_since(Instant::now());
        let all_landed = async {
            for (_, signal) in &waits {
                signal.wait().await;
            }
        };
        let _overrun = background::timeout(left, all_landed).await;

        let mut setback = false;
        for (index, signal) in waits {
            match signal.get() {
                Some(Landing::Value(outcome)) if self.may_take(&self.items[index], outcome) => {
                    let event = if outcome.event == Event::Miss {
                        Event::SharedLoad
                    } else {
                        outcome.event
                    };
                    self.answer(
                        index,
                        Outcome {
                            event,
                            ..outcome.clone()
                        },
                    );
                }
                Some(Landing::Error(outcome))
                    if Some((*outcome.entry.value).type_id()) == error
                        && self.may_take(&self.items[index], outcome) =>
                {
                    self.open()
                        .for_each(|index| self.items[index].counts_as = Some(Event::SharedLoad));
                    self.report(&outcome.entry);
                    return Err(Arc::clone(&outcome.entry.value));
                }
                Some(Landing::Value(_) | Landing::LookAgain) => {}
                Some(Landing::Error(_) | Landing::Failure) => setback = true,
                None => {
                    self.binding
                        .shelf
                        .flights
                        .give_up_on(&self.items[index].key, max_wait);
                    (*deadline, setback) = (None, true);
                }
            }
        }
        Ok(setback)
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
        let item = &self.items[index];
        let fingerprint = item
            .fingerprint()
            .filter(|_| entry.basis.dependencies.len() == item.own.len());
        self.answer(
            index,
            Outcome {
                entry,
                event,
                began: self.started,
                fingerprint,
            },
        );
    }

    /// Settles an item for this call, for the load that it is nested in, and for those who wait.
    pub(super) fn answer(&mut self, index: usize, outcome: Outcome) {
        self.report(&outcome.entry);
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

    pub(super) fn report(&self, entry: &Entry) {
        if let Some(outer) = &self.scope.load {
            outer.absorb(self.binding.instance.id, entry);
        }
    }

    /// Gives up the leases of the items that `which` picks.
    pub(super) fn release(&mut self, which: impl Fn(&Item) -> bool) {
        let held = self
            .items
            .iter_mut()
            .filter(|item| which(item))
            .filter_map(Item::take_lease);
        let releases: Vec<_> = held.map(Command::Delete).collect();
        if let Some(remote) = self
            .binding
            .instance
            .remote
            .as_ref()
            .filter(|_| !releases.is_empty())
        {
            remote.tell(releases);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // Before the landing, so that whoever takes over finds the lease free.
        self.release(|_| true);
        let Shelf {
            flights, counters, ..
        } = &*self.binding.shelf;
        for item in &self.items {
            if let Some(flight) = &item.flight {
                let landing = || {
                    if std::thread::panicking() {
                        Landing::Failure
                    } else {
                        Landing::LookAgain
                    }
                };
                flights.land(&item.key, flight, landing);
            }
            if let Some(event) = item.counts_as {
                counters.count(event);
            }
        }
    }
}
