//! Who loads an entry on this instance, and who waits for whom.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Instant;

use super::call::Call;
use super::item::Item;
use crate::background;
use crate::clock::LONGEST;
use crate::memory::{Basis, Flight, Inherited, Landing, Outcome, Signal, Vouch};
use crate::stats::Event;
use crate::value::Value;

/// One waiter tries again after a failure. If that fails too, the rest run their own bodies.
const MAX_FAILURES: usize = 2;

/// One waiter takes over each `max_wait`, so a slow source meets no stampede. But waits must end.
const MAX_OVERRUNS: usize = 12;

/// While a batch waits for some ids, others claim more of them. It does not chase those for ever.
const MAX_PARTIAL_ROUNDS: usize = 2;

/// How a call's waits for others have gone.
#[derive(Default)]
pub(super) struct Patience {
    /// The call loads whatever others are doing.
    pub(super) is_over: bool,
    /// How many holders of a lease it has waited for.
    pub(super) holders: usize,
    failures: usize,
    overruns: usize,
    partial_rounds: usize,
    deadline: Option<Instant>,
}

impl Call {
    /// Leads a flight for every open item, or else for none and says what to wait for. A call that
    /// waits thus holds nothing that another could be waiting for.
    pub(super) fn board(&mut self, patience: &mut Patience) -> Vec<(usize, Signal)> {
        let binding = self.binding.clone();
        let mut waits = Vec::new();
        binding.shelf.flights.board(|board| {
            let mut open = 0;
            for index in self.open().filter(|_| !patience.is_over) {
                let item = &self.items[index];
                open += 1;
                waits.extend(
                    board
                        .wait(&item.key, |flight| self.may_join(item, flight))
                        .map(|signal| (index, signal)),
                );
            }
            if !waits.is_empty() {
                // As when a batch's body calls the single form: that load is waiting for this call.
                let is_own = |(index, _): &(usize, Signal)| {
                    self.scope.load.as_ref().is_some_and(|load| {
                        board.has(&self.items[*index].key, |flight| flight.encloses(load))
                    })
                };
                patience.is_over = waits.iter().any(is_own)
                    || (waits.len() < open && patience.partial_rounds >= MAX_PARTIAL_ROUNDS);
                if !patience.is_over {
                    return;
                }
                waits.clear();
            }
            let inherited = Arc::new(Inherited::new(binding.instance.id, self.scope.load.clone()));
            let young_until = self.young_until(binding.freshness.now());
            for item in self.items.iter_mut().filter(|item| item.is_open()) {
                let basis = Basis {
                    dependencies: item.dependencies(),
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

    fn may_join(&self, item: &Item, flight: &Flight) -> bool {
        let is_current = |(began, tokens): &(Instant, Option<u64>)| {
            *began > self.started
                || (self.uses_redis && tokens.is_some() && *tokens == item.fingerprint())
        };
        flight.admits(self.ticket)
            && (!self.checks_tokens || flight.running.get().is_none_or(is_current))
    }

    /// Joining was a guess. Only now is it known what the result rests on.
    fn may_take(&self, item: &Item, outcome: &Outcome) -> bool {
        let basis = &outcome.entry.basis;
        let is_current = if self.checks_tokens {
            self.uses_redis
                && basis.dependencies.len() == item.own.len()
                && item.has_tokens_of(basis)
        } else {
            basis.vouch != Vouch::Nobody
        };
        let is_newer = outcome.began > self.started && (outcome.is_checked || !self.checks_tokens);
        basis.admits(self.ticket) && (is_current || is_newer)
    }

    /// Answers the items that others' loads will do for, or gives their error if it has this type.
    pub(super) async fn wait(
        &mut self,
        mut waits: Vec<(usize, Signal)>,
        patience: &mut Patience,
        error: Option<TypeId>,
    ) -> Result<(), Value> {
        waits.retain(|(index, _)| !self.answer_while_loading(*index));
        let max_wait = self.binding.options.max_wait.min(LONGEST);
        let deadline = patience
            .deadline
            .get_or_insert_with(|| Instant::now() + max_wait);
        let all_landed = async {
            for (_, signal) in &waits {
                signal.wait().await;
            }
        };
        let _overrun = background::timeout(
            deadline.saturating_duration_since(Instant::now()),
            all_landed,
        )
        .await;

        let (mut answered, mut failed, mut overran) = (false, false, false);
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
                    answered = true;
                }
                Some(Landing::Error(outcome))
                    if Some((*outcome.entry.value).type_id()) == error
                        && self.may_take(&self.items[index], outcome) =>
                {
                    for index in self.open() {
                        self.items[index].counts_as = Some(Event::SharedLoad);
                        self.report(index, &outcome.entry);
                    }
                    return Err(Arc::clone(&outcome.entry.value));
                }
                Some(Landing::Value(_) | Landing::LookAgain) => {}
                Some(Landing::Error(_) | Landing::Failure) => failed = true,
                None => {
                    self.binding
                        .shelf
                        .flights
                        .give_up_on(&self.items[index].key, max_wait);
                    (patience.deadline, overran) = (None, true);
                }
            }
        }
        patience.partial_rounds += usize::from(answered);
        patience.failures += usize::from(failed);
        patience.overruns += usize::from(overran);
        patience.is_over = patience.failures >= MAX_FAILURES || patience.overruns >= MAX_OVERRUNS;
        Ok(())
    }
}
