//! One round trip that many calls share. They read their answers where they lie, so a call
//! allocates nothing for it and frees nothing that another thread allocated.

use std::ops::{Deref, Range};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Answer, Commands, disconnected};
use crate::Error;

/// With its deadline, if it has one.
type Caller = (Waker, Option<Instant>);

#[derive(Default)]
pub(super) struct Trip {
    /// With the moment at which it came.
    outcome: OnceLock<(Result<Vec<Answer>, Error>, Instant)>,
    /// `None` is a caller that has been told that its deadline has passed.
    waiting: Mutex<Vec<Option<Caller>>>,
}

impl Trip {
    pub(super) fn finish(&self, answers: Result<Vec<Answer>, Error>) {
        if self.outcome.set((answers, Instant::now())).is_err() {
            return;
        }
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting
            .into_iter()
            .flatten()
            .for_each(|(waker, _)| waker.wake());
    }

    /// Tells the callers whose deadlines come before `horizon` that they have passed.
    pub(super) fn expire(&self, horizon: Instant) {
        let is_due =
            |(_, deadline): &mut Caller| deadline.is_some_and(|deadline| deadline <= horizon);
        let due: Vec<_> = self
            .waiting
            .lock()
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
        if self.trip.outcome.get().is_none() {
            self.trip.finish(Err(disconnected()));
        }
    }
}

/// One caller's answers, one for each of its commands.
pub(crate) struct Answers {
    trip: Arc<Trip>,
    own: Range<usize>,
}

impl From<Vec<Answer>> for Answers {
    fn from(answers: Vec<Answer>) -> Self {
        let own = 0..answers.len();
        let trip = Trip {
            outcome: (Ok(answers), Instant::now()).into(),
            waiting: Mutex::default(),
        };
        Self {
            trip: Arc::new(trip),
            own,
        }
    }
}

impl Deref for Answers {
    type Target = [Answer];

    fn deref(&self) -> &[Answer] {
        match self.trip.outcome.get() {
            Some((Ok(all), _)) => &all[self.own.clone()],
            _ => &[],
        }
    }
}

/// Waits for a trip. It gives `None` if the deadline passes, and the moment at which the wait ended.
pub(super) struct Seat {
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
    type Output = (Option<Result<Answers, Error>>, Instant);

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self {
            answers,
            deadline,
            place,
        } = self.get_mut();
        let trip = &answers.as_ref().expect("polled after its end").trip;
        let (result, ended) = loop {
            if let Some((result, ended)) = trip.outcome.get() {
                break (result.as_ref().map(drop).map_err(Error::clone), *ended);
            }
            let mut waiting = trip.waiting.lock();
            // The outcome is set before the wakers are taken.
            if trip.outcome.get().is_some() {
                continue;
            }
            match place.map(|place| &mut waiting[place]) {
                Some(Some((waker, _))) => waker.clone_from(context.waker()),
                Some(None) => return Poll::Ready((None, deadline.unwrap_or_else(Instant::now))),
                None => {
                    *place = Some(waiting.len());
                    waiting.push(Some((context.waker().clone(), *deadline)));
                }
            }
            return Poll::Pending;
        };
        Poll::Ready((
            answers.take().map(|answers| result.map(|()| answers)),
            ended,
        ))
    }
}
