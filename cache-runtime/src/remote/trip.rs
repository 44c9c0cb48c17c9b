//! One round trip that many calls share. They read their answers where they lie, so a call
//! allocates nothing for it and frees nothing that another thread allocated.

use std::ops::{Deref, Range};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::wave::Wave;
use super::{Answer, Commands, disconnected};
use crate::Error;

/// With its deadline, if it has one.
type Caller = (Waker, Option<Instant>);

#[derive(Default)]
struct Waiting {
    /// `None` is a caller that has been told that its deadline has passed.
    callers: Vec<Option<Caller>>,
    /// How many of them, from the first on, have been put in waves.
    in_waves: usize,
}

#[derive(Default)]
pub(super) struct Trip {
    /// With the moment at which it came.
    outcome: OnceLock<(Result<Vec<Answer>, Error>, Instant)>,
    waiting: Mutex<Waiting>,
}

impl Trip {
    /// Wakes nobody.
    pub(super) fn settle(&self, answers: Result<Vec<Answer>, Error>) {
        self.outcome.get_or_init(|| (answers, Instant::now()));
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        self.outcome.get().is_some()
    }

    #[inline]
    fn end(&self) -> &(Result<Vec<Answer>, Error>, Instant) {
        self.outcome.get().expect("the trip is over")
    }

    /// Those that are in no wave yet.
    pub(super) fn held_callers(&self) -> usize {
        let waiting = self.waiting.lock();
        waiting.callers.len() - waiting.in_waves
    }

    /// Puts callers of a trip that is over in the wave. Says whether none is left.
    pub(super) fn fill(&self, wave: &mut Wave) -> bool {
        let Waiting { callers, in_waves } = &mut *self.waiting.lock();
        let held = &callers[*in_waves..];
        let count = wave.room_for(held.len(), self.end().1);
        for (caller, _) in held[..count].iter().flatten() {
            wave.add(caller);
        }
        *in_waves += count;
        count == held.len()
    }

    /// Wakes all its callers at once, with an error if it has no answers yet.
    pub(super) fn dismiss(&self) {
        self.outcome
            .get_or_init(|| (Err(disconnected()), Instant::now()));
        let waiting = std::mem::take(&mut *self.waiting.lock());
        for (caller, _) in waiting.callers.into_iter().flatten() {
            caller.wake();
        }
    }

    /// Tells the callers whose deadlines come before `horizon` that they have passed. Those whose
    /// answers have come are woken too, in case their lane is no longer run.
    pub(super) fn expire(&self, horizon: Instant) {
        if self.is_over() {
            return self.dismiss();
        }
        let is_due =
            |(_, deadline): &mut Caller| deadline.is_some_and(|deadline| deadline <= horizon);
        let due: Vec<_> = self
            .waiting
            .lock()
            .callers
            .iter_mut()
            .filter_map(|caller| caller.take_if(is_due))
            .collect();
        for (waker, _) in due {
            waker.wake();
        }
    }
}

/// The commands of a trip. If it is dropped unanswered, its callers are told.
#[derive(Default)]
pub(super) struct Parcel {
    pub(super) commands: Commands,
    pub(super) trip: Arc<Trip>,
    pub(super) callers: usize,
    /// Whether it has write-backs or releases, which nobody waits for.
    pub(super) has_strays: bool,
    /// Its share of the room for unsent bytes.
    pub(super) room: Option<OwnedSemaphorePermit>,
}

impl Parcel {
    pub(super) fn join(&mut self, commands: &mut Commands, deadline: Option<Instant>) -> Seat {
        let start = self.commands.len();
        self.callers += 1;
        self.commands.append(commands);
        let answers = Answers {
            trip: Arc::clone(&self.trip),
            own: start..self.commands.len(),
        };
        Seat {
            answers: Some(answers),
            deadline,
            place: None,
        }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if !self.trip.is_over() {
            self.trip.dismiss();
        }
    }
}

/// One caller's answers, one for each of its commands.
pub(crate) struct Answers {
    trip: Arc<Trip>,
    own: Range<usize>,
}

impl Answers {
    /// Those of a trip that was not shared.
    pub(super) fn of_own_trip(answers: Result<Vec<Answer>, Error>) -> Self {
        let own = 0..answers.as_ref().map_or(0, Vec::len);
        let trip = Arc::new(Trip::default());
        trip.settle(answers);
        Self { trip, own }
    }

    #[inline]
    pub(super) fn outcome(&self) -> Result<&[Answer], &Error> {
        self.trip.end().0.as_ref().map(|all| &all[self.own.clone()])
    }

    #[inline]
    pub(super) fn ended(&self) -> Instant {
        self.trip.end().1
    }
}

/// There are none if the trip failed.
impl Deref for Answers {
    type Target = [Answer];

    #[inline]
    fn deref(&self) -> &[Answer] {
        self.outcome().unwrap_or_default()
    }
}

/// Waits for a trip. It gives `None` if the deadline passes.
pub(crate) struct Seat {
    answers: Option<Answers>,
    deadline: Option<Instant>,
    place: Option<usize>,
}

impl Seat {
    pub(super) fn at_the_end_of(trip: Arc<Trip>) -> Self {
        Self {
            answers: Some(Answers { trip, own: 0..0 }),
            deadline: None,
            place: None,
        }
    }
}

impl Future for Seat {
    type Output = Option<Answers>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            answers,
            deadline,
            place,
        } = self.get_mut();
        let trip = &answers.as_ref().expect("polled after its end").trip;
        if !trip.is_over() {
            let waiting = &mut trip.waiting.lock().callers;
            // The outcome is set before any waker is taken.
            if !trip.is_over() {
                match place.map(|place| &mut waiting[place]) {
                    Some(Some((waker, _))) => waker.clone_from(context.waker()),
                    Some(None) => return Poll::Ready(None),
                    None => {
                        *place = Some(waiting.len());
                        waiting.push(Some((context.waker().clone(), *deadline)));
                    }
                }
                return Poll::Pending;
            }
        }
        Poll::Ready(answers.take())
    }
}
