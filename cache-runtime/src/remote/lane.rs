//! One runtime's way to Redis: the requests that are gathering, and the task that sends them.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::lanes::may_go_again;
use super::transport::Connections;
use super::trip::{Parcel, Trip};
use super::{Answer, Commands, Remote, all_accepted};
use crate::Error;

/// While this many round trips are out, requests gather for the next.
const MAX_TRIPS: usize = 4;

/// With more callers than this in a trip, gathering pays more than sending at once.
const FEW_CALLERS: usize = 2;

/// A parcel with this many commands leaves the rest to another trip if there is one to spare, so
/// that Redis works on the one while callers decode the other.
const FULL_PARCEL: usize = 384;

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    out: VecDeque<Arc<Trip>>,
    /// Empty, and with the room that the last parcel needed.
    spare: Commands,
    /// Whether the last trip went well and no caller is making its own.
    is_free: bool,
    /// Whether these parcels were already here at the last inspection.
    lingering: bool,
    ended: bool,
}

pub(super) struct Lane {
    queue: Mutex<Queue>,
    wake: Notify,
    pub(super) connections: Connections,
}

pub(super) enum Entrance<R> {
    Joined(R),
    /// Nothing else is under way, so the caller makes its own trip and saves the way through the
    /// lane's task. It calls [`Lane::free`] if that goes well.
    Direct,
    Ended,
}

impl Lane {
    pub(super) fn new(connections: Connections) -> Self {
        Self {
            queue: Mutex::default(),
            wake: Notify::new(),
            connections,
        }
    }

    pub(super) fn enter<R>(
        &self,
        may_go_direct: bool,
        join: impl FnOnce(&mut Parcel) -> R,
    ) -> Entrance<R> {
        let mut guard = self.queue.lock();
        let queue = &mut *guard;
        if queue.ended {
            return Entrance::Ended;
        }
        let has_spare_trip = queue.out.len() + queue.parcels.len() < MAX_TRIPS;
        let takes_more =
            |parcel: &&mut Parcel| !has_spare_trip || parcel.commands.len() < FULL_PARCEL;
        if let Some(parcel) = queue.parcels.back_mut().filter(takes_more) {
            return Entrance::Joined(join(parcel));
        }
        if may_go_direct
            && queue.parcels.is_empty()
            && queue.out.is_empty()
            && std::mem::take(&mut queue.is_free)
        {
            return Entrance::Direct;
        }
        let mut parcel = Parcel::default();
        std::mem::swap(&mut parcel.commands, &mut queue.spare);
        let joined = join(&mut parcel);
        queue.parcels.push_back(parcel);
        drop(guard);
        self.wake.notify_one();
        Entrance::Joined(joined)
    }

    pub(super) fn free(&self) {
        self.queue.lock().is_free = true;
    }

    /// Those that are out, and those that are gathering.
    pub(super) fn trips(&self) -> Vec<Arc<Trip>> {
        let queue = self.queue.lock();
        queue
            .out
            .iter()
            .chain(queue.parcels.iter().map(|parcel| &parcel.trip))
            .cloned()
            .collect()
    }

    /// The parcels, if none has been sent since the last call of this.
    pub(super) fn take_lingering(&self) -> VecDeque<Parcel> {
        let queue = &mut *self.queue.lock();
        if std::mem::replace(&mut queue.lingering, !queue.parcels.is_empty()) {
            queue.lingering = false;
            return std::mem::take(&mut queue.parcels);
        }
        VecDeque::new()
    }

    /// A lane that has ended drops them, which tells their callers.
    pub(super) fn adopt(&self, mut parcels: VecDeque<Parcel>) {
        let mut queue = self.queue.lock();
        if !queue.ended {
            queue.parcels.append(&mut parcels);
            self.wake.notify_one();
        }
    }

    /// Gives back what was never sent.
    pub(super) fn end(&self) -> VecDeque<Parcel> {
        self.connections.close();
        let ended = Queue {
            ended: true,
            ..Queue::default()
        };
        std::mem::replace(&mut *self.queue.lock(), ended).parcels
    }

    pub(super) async fn drive(&self, remote: &Remote) {
        let mut trips = FuturesOrdered::new();
        let mut is_busy = false;
        loop {
            tokio::select! {
                biased;
                Some((parcel, answers)) = trips.next() => is_busy = self.hand_out(remote, &parcel, answers) > FEW_CALLERS,
                () = self.wake.notified(), if trips.len() < MAX_TRIPS => {
                    // The callers that were just answered are about to ask again.
                    if is_busy {
                        tokio::task::yield_now().await;
                    }
                    if let Some(parcel) = self.next_parcel() {
                        trips.push_back(async move {
                            let mut answers = remote.trip(&self.connections, &parcel.commands).await;
                            if may_go_again(&parcel.commands, &answers) {
                                answers = remote.trip(&self.connections, &parcel.commands).await;
                            }
                            (parcel, answers)
                        });
                    }
                }
            }
        }
    }

    fn next_parcel(&self) -> Option<Parcel> {
        let mut queue = self.queue.lock();
        let parcel = queue.parcels.pop_front()?;
        queue.lingering = false;
        queue.out.push_back(Arc::clone(&parcel.trip));
        if parcel.commands.len() <= 2 * FULL_PARCEL {
            queue.spare = Commands::with_room_of(&parcel.commands);
        }
        if !queue.parcels.is_empty() {
            self.wake.notify_one();
        }
        Some(parcel)
    }

    /// Says how many callers there were.
    fn hand_out(
        &self,
        remote: &Remote,
        parcel: &Parcel,
        answers: Result<Vec<Answer>, Error>,
    ) -> usize {
        let mut queue = self.queue.lock();
        queue.out.pop_front();
        // A caller that goes ahead of a crowd would cost it one more trip.
        queue.is_free = answers.is_ok() && parcel.callers <= FEW_CALLERS;
        drop(queue);
        if parcel.has_strays
            && let Err(error) = answers
                .as_deref()
                .map_err(Error::clone)
                .and_then(all_accepted)
        {
            remote.note_loss(&error);
        }
        parcel.trip.finish(answers);
        parcel.callers
    }
}
