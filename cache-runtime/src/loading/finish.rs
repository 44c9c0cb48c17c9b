//! Running the body, and what becomes of its result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::Call;
use super::claim::STAMP_SLACK;
use super::item::Item;
use super::lifetime::Verdict;
use super::read::{are_current, ask_tokens};
use crate::clock::Tick;
use crate::memory::{Basis, Entry, Landing, Outcome, Tenure, Vouch};
use crate::remote::{Action, Budget, Commands, LEASE_LIFE, Remote, Renewal};
use crate::scope::Scope;
use crate::stats::Event;
use crate::value::envelope::{self, Header, Seal};
use crate::value::{Encoded, Unfit, Value};

pub(super) struct Running {
    began: Instant,
    young_until: Tick,
    entries: usize,
    _renewal: Option<Renewal>,
    /// Never entered: the body keeps its caller's span.
    span: tracing::Span,
}

/// The commands that store one entry.
struct WriteBack {
    basis: Arc<Basis>,
    store: Commands,
    release: Commands,
}

impl Call {
    /// Starts the load of the open items, and gives the scope in which the body is to run.
    pub(super) fn begin(&mut self) -> Scope {
        let (binding, began) = (&self.binding, Instant::now());
        let namespace = &*binding.shelf.counters.namespace;
        let life = self.claimed_span() + STAMP_SLACK;
        let (mut entries, mut renewals) = (0, Commands::default());
        for item in self.items.iter_mut().filter(|item| item.is_open()) {
            entries += 1;
            item.counts_as = Some(Event::Miss);
            tracing::debug!(
                namespace,
                function = &*binding.function,
                reason = item.why.as_str(),
                "cache miss"
            );
            if let Some(flight) = &item.flight {
                let _once = flight.running.set((began, item.fingerprint()));
            }
            if let Some(sighting) = item.sighting.as_ref().filter(|_| self.uses_redis) {
                if let Some(term) = sighting.lease {
                    item.on_lease(binding, &mut renewals, term, Action::extend(LEASE_LIFE));
                }
                item.own
                    .iter()
                    .for_each(|stamp| renewals.push(&*stamp.name, Action::extend(life)));
            }
        }
        let remote = binding
            .instance
            .remote
            .as_ref()
            .filter(|_| !renewals.is_empty());
        self.running = Some(Running {
            began,
            young_until: self.young_until(binding.freshness.now()),
            entries,
            _renewal: remote.map(|remote| remote.renew(renewals)),
            span: tracing::info_span!(
                "cache.load",
                namespace,
                function = &*binding.function,
                entries,
                outcome = tracing::field::Empty
            ),
        });
        Scope {
            load: self.inherited.clone(),
            checks_tokens: self.checks_tokens || self.scope.checks_tokens,
            ..self.scope.clone()
        }
    }

    fn end(&mut self, outcome: &'static str) -> Running {
        let running = self.running.take().expect("a load ends after it begins");
        running.span.record("outcome", outcome);
        running
    }

    /// What a result rests on, and the latest that it may expire.
    fn outcome(&self, item: &Item, running: &Running, value: Value, expires: Tick) -> Outcome {
        let vouch = if self.uses_redis && item.fingerprint().is_some() {
            Vouch::Fleet
        } else {
            Vouch::Instance
        };
        let mut basis = Basis {
            dependencies: item.dependencies(),
            young_until: running.young_until,
            vouch,
        };
        let inherited = self
            .inherited
            .as_ref()
            .expect("a call leads before it loads");
        let expires = expires.min(inherited.bequeath(&mut basis, running.entries));

        let entry = Entry {
            value,
            basis: Arc::new(basis),
            expires,
        };
        Outcome {
            entry,
            event: Event::Miss,
            began: running.began,
            is_checked: self.checks_tokens,
        }
    }

    /// Takes one value for each open item, in order.
    pub(super) fn succeed(
        &mut self,
        values: &mut dyn Iterator<Item = (Value, Verdict)>,
        is_load: bool,
    ) {
        let running = self.end("ok");
        if is_load {
            self.binding
                .shelf
                .counters
                .record_load(running.began.elapsed());
        }
        let now = self.binding.freshness.now();
        let (mut commands, mut doubtful) = (Commands::default(), Vec::new());
        let mut outcomes = smallvec::SmallVec::<[_; 1]>::new();
        for (index, (value, mut verdict)) in self.open().zip(values) {
            verdict.keep &= verdict.absent || !self.binding.may_hold_errors;
            let lifetime = self.binding.lifetimes.of(verdict, rand::random());
            let outcome = self.outcome(&self.items[index], &running, value, now + lifetime);
            let (mut store, mut release) = (Commands::default(), Commands::default());
            if now < outcome.entry.expires {
                self.keep(index, &outcome.entry, now, &mut store);
            }
            self.items[index].release(&self.binding, &mut release);
            if store.is_empty() || outcome.entry.basis.is_alive() {
                commands.append(&mut store);
                commands.append(&mut release);
            } else {
                doubtful.push(WriteBack {
                    basis: Arc::clone(&outcome.entry.basis),
                    store,
                    release,
                });
            }
            outcomes.push((index, outcome));
        }
        if let Some(remote) = &self.binding.instance.remote {
            remote.tell(&mut commands);
            if !doubtful.is_empty() {
                remote.errands.start(write_back_if_current(
                    Arc::clone(remote),
                    doubtful,
                    self.binding.instance.budget(),
                ));
            }
        }
        for (index, outcome) in outcomes {
            self.answer(index, outcome);
        }
    }

    /// Puts the entry in memory, and writes the commands that put it in Redis, if it may go there.
    fn keep(&self, index: usize, entry: &Entry, now: Tick, store: &mut Commands) {
        let format = self.binding.instance.settings.format;
        let (lifetime, stale_window) = (
            now.until(entry.expires),
            self.binding.lifetimes.stale_window,
        );
        let bytes = match self.serde {
            Some(serde) if entry.basis.vouch == Vouch::Fleet => {
                let (bytes, plain) = serde.encode(&entry.value, format);
                let write = |plain: Encoded| {
                    self.write_back(index, entry, lifetime, &plain, store)
                        .ok_or(Unfit::TooLarge)
                };
                plain
                    .and_then(write)
                    .unwrap_or_else(|unfit| self.note_unfit(unfit));
                bytes
            }
            serde => serde
                .and_then(|serde| serde.measure(&entry.value, format.codec))
                .unwrap_or_default(),
        };
        let serve_until = if store.is_empty() {
            entry.expires
        } else {
            now + lifetime / 2
        };
        let keep_until = if stale_window.is_zero() {
            serve_until
        } else {
            entry.expires + stale_window
        };
        self.remember(
            index,
            entry,
            Tenure {
                serve_until,
                keep_until,
                bytes,
            },
        );
    }

    fn write_back(
        &self,
        index: usize,
        entry: &Entry,
        lifetime: Duration,
        plain: &Encoded,
        commands: &mut Commands,
    ) -> Option<()> {
        let (item, names) = (&self.items[index], &self.binding.freshness.names);
        let stale_window = self.binding.lifetimes.stale_window;
        let (own, inherited) = entry.basis.dependencies.split_at(item.own.len());
        let header = Header {
            seal: Seal {
                fingerprint: item.fingerprint()?,
                serial: rand::random(),
            },
            lifetime,
            stale_window,
            outline: plain.outline,
            inherited: inherited
                .iter()
                .map(|on| (names.shorten(&on.stamp.name), on.token))
                .collect(),
        };
        let bytes = envelope::write(&header, &plain.bytes, self.binding.instance.settings.format)?;
        // Inherited stamps outlast the inner entries, and so this one, though not its stale window.
        let span = lifetime + stale_window;
        let short = own.iter().filter(|_| span > self.claimed_span());
        let short = short.chain(inherited.iter().filter(|_| !stale_window.is_zero()));
        short.for_each(|on| commands.push(&*on.stamp.name, Action::extend(span + STAMP_SLACK)));
        item.on_value(
            &self.binding,
            commands,
            Action::Store(Box::new((bytes, Instant::now() + span))),
        );
        Some(())
    }

    fn note_unfit(&self, unfit: Unfit) {
        self.binding.shelf.counters.count(Event::Unshared);
        if self.binding.shelf.first_warning() {
            tracing::warn!(
                function = &*self.binding.function,
                "a value is not stored in Redis: {}",
                unfit.explain()
            );
        }
    }

    /// The body has returned an error. Says whether old entries answer the call in its place.
    pub(super) fn fail(&mut self, shared: Option<&Value>, allows_stale: bool) -> bool {
        let running = self.end("error");
        self.binding
            .shelf
            .counters
            .record_load(running.began.elapsed());
        self.binding.shelf.counters.count(Event::LoadError);
        self.release(|_| true);

        let window = if allows_stale {
            self.binding.options.stale_if_error
        } else {
            Duration::ZERO
        };
        let olds: Option<Vec<_>> = self
            .open()
            .map(|index| Some((index, self.old_within(index, window)?.clone())))
            .collect();
        if let Some(olds) = olds {
            for (index, old) in olds {
                self.answer_with_old(index, old);
            }
            return true;
        }
        let error = shared.cloned().unwrap_or_else(|| Arc::new(()));
        for index in self.open() {
            let outcome =
                self.outcome(&self.items[index], &running, Arc::clone(&error), Tick::PAST);
            self.report(index, &outcome.entry);
            let item = &mut self.items[index];
            if let Some(flight) = item.flight.take() {
                let landing = || {
                    if shared.is_some() {
                        Landing::Error(outcome)
                    } else {
                        Landing::Failure
                    }
                };
                self.binding.shelf.flights.land(&item.key, &flight, landing);
            }
        }
        false
    }
}

/// A dead local stamp mostly means that the entry is dead too, and it must not replace a good one.
/// But the message may just have been late for a write that the load came after.
async fn write_back_if_current(remote: Arc<Remote>, doubtful: Vec<WriteBack>, mut budget: Budget) {
    let mut commands = Commands::default();
    for entry in &doubtful {
        ask_tokens(&entry.basis.dependencies, &mut commands);
    }
    let answers = remote
        .exchange(
            &mut std::mem::take(&mut commands),
            &mut budget,
            Instant::now(),
        )
        .await;
    let mut answers = answers.as_deref().unwrap_or_default();
    for mut entry in doubtful {
        if are_current(&entry.basis.dependencies, &mut answers) {
            commands.append(&mut entry.store);
        }
        commands.append(&mut entry.release);
    }
    remote.tell(&mut commands);
}
