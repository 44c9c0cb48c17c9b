//! One runtime's way to Redis: the requests that are gathering, and the task that sends them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::{Mutex, MutexGuard};

use super::lanes::may_go_again;
use super::transport::Connections;
use super::trip::{Parcel, Trip};
use super::wave::Wave;
use super::{Commands, Remote, all_accepted};
use crate::Error;

/// While this many round trips are out, requests gather for the next.
const MAX_TRIPS: usize = 8;

/// With more callers than this in a trip, gathering pays more than sending at once.
const FEW_CALLERS: usize = 2;

/// A parcel with this many commands leaves the rest to another trip if there is one to spare, so
/// that Redis works on the one while callers decode the other.
const FULL_PARCEL: usize = 384;

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
struct Queue {
    parcels: VecDeque<Parcel>,
    /// Oldest first. A trip stays here until its last caller is in a wave.
    out: Vec<Arc<Trip>>,
    /// And here until the next inspection, since a worker that is blocked keeps its wave back.
    in_waves: Vec<Weak<Trip>>,
    /// How many callers the lane had when the last answers came.
    crowd: usize,
    /// Empty, and with the room that an earlier parcel needed.
    spare: Commands,
    task: Option<Waker>,
    /// Whether the task has nothing to do and a trip to spare, so that a new parcel must wake it.
    is_idle: bool,
    /// Whether the last trip went well and no caller is making its own.
    is_free: bool,
    /// Whether these parcels were already here at the last inspection.
    lingering: bool,
    ended: bool,
}

impl Queue {
    fn may_send(&self) -> bool {
        self.out.len() < MAX_TRIPS
    }

    fn has_work(&self) -> bool {
        self.out.iter().any(|trip| trip.is_over()) || (self.may_send() && !self.parcels.is_empty())
    }

    fn callers(&self) -> usize {
        let gathering = self.parcels.iter().map(|parcel| parcel.callers);
        let sent = self.out.iter().map(|trip| trip.held_callers());
        gathering.chain(sent).sum()
    }
}

pub(super) struct Lane {
    queue: Mutex<Queue>,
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
        wake_task_if(std::mem::take(&mut queue.is_idle), guard);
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

    /// Wakes what a blocked worker may be keeping back: the callers of its wave, and the task.
    pub(super) fn wake_stragglers(&self) {
        let mut queue = self.queue.lock();
        let in_waves = std::mem::take(&mut queue.in_waves);
        let has_work = queue.has_work();
        wake_task_if(has_work, queue);
        for trip in in_waves.iter().filter_map(Weak::upgrade) {
            trip.dismiss();
        }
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
            wake_task_if(true, queue);
        }
    }

    /// Gives back what was never sent.
    pub(super) fn end(&self) -> VecDeque<Parcel> {
        self.connections.close();
        self.wake_stragglers();
        let ended = Queue {
            ended: true,
            ..Queue::default()
        };
        let left = std::mem::replace(&mut *self.queue.lock(), ended);
        for trip in left.out {
            trip.dismiss();
        }
        left.parcels
    }

    /// Takes turns with the callers: each turn starts one wave of them, and sends what the last asked.
    pub(super) async fn drive(&self, remote: &Remote) -> Infallible {
        let task = std::future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.queue.lock().task = Some(task);
        let (mut trips, mut wave) = (FuturesUnordered::new(), Wave::default());
        let turn = |context: &mut Context<'_>| {
            while trips.poll_next_unpin(context) == Poll::Ready(Some(())) {}
            self.gather(&mut wave);
            let follows_the_wave = wave.start(context.waker());

            // After the wave, because tokio runs first what was woken last: the connection's task.
            while let Some(parcel) = self.next_parcel() {
                trips.push(self.carry(remote, parcel));
            }
            while trips.poll_next_unpin(context) == Poll::Ready(Some(())) {}
            if !follows_the_wave {
                self.sleep_if_idle(context.waker());
            }
            Poll::Pending
        };
        std::future::poll_fn(turn).await
    }

    fn gather(&self, wave: &mut Wave) {
        let queue = &mut *self.queue.lock();
        queue.is_idle = false;
        wave.fit(queue.crowd);
        let emptied = queue
            .out
            .extract_if(.., |trip| trip.is_over() && trip.fill(wave));
        queue
            .in_waves
            .extend(emptied.map(|trip| Arc::downgrade(&trip)));
    }

    fn next_parcel(&self) -> Option<Parcel> {
        let mut queue = Some(self.queue.lock()).filter(|queue| queue.may_send())?;
        let parcel = queue.parcels.pop_front()?;
        queue.lingering = false;
        queue.out.push(Arc::clone(&parcel.trip));
        Some(parcel)
    }

    fn sleep_if_idle(&self, task: &Waker) {
        let mut queue = self.queue.lock();
        if queue.has_work() {
            task.wake_by_ref();
        } else {
            queue.is_idle = queue.may_send();
        }
    }

    async fn carry(&self, remote: &Remote, mut parcel: Parcel) {
        let mut answers = remote.trip(&self.connections, &parcel.commands).await;
        if may_go_again(&parcel.commands, &answers) {
            answers = remote.trip(&self.connections, &parcel.commands).await;
        }
        if parcel.has_strays
            && let Err(error) = answers
                .as_deref()
                .map_err(Error::clone)
                .and_then(all_accepted)
        {
            remote.note_loss(&error);
        }
        let is_small = parcel.commands.len() <= 2 * FULL_PARCEL;
        parcel.commands.clear();

        let mut queue = self.queue.lock();
        if is_small {
            std::mem::swap(&mut queue.spare, &mut parcel.commands);
        }
        // A caller that goes ahead of a crowd would cost it one more trip.
        queue.is_free = answers.is_ok() && parcel.callers <= FEW_CALLERS;
        queue.crowd = queue.callers();
        parcel.trip.settle(answers);
    }
}

fn wake_task_if(is_needed: bool, queue: MutexGuard<'_, Queue>) {
    let task = queue.task.as_ref().filter(|_| is_needed).cloned();
    drop(queue);
    if let Some(task) = task {
        task.wake();
    }
}
