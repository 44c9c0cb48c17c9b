//! One runtime's way to Redis: a queue of requests, and the task that sends them many at a time.

use std::collections::VecDeque;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};

use super::command::all_accepted;
use super::transport::Connections;
use super::{Answer, Command, Remote};
use crate::Error;

/// While this many round trips are out, requests gather for the next.
const MAX_TRIPS: usize = 3;

/// One for each command. Those of a single entry's read need no allocation.
pub(crate) type Answers = SmallVec<[Answer; 4]>;

/// With the moment at which they came. `None` is a deadline that passed.
pub(super) type Answered = (Option<Result<Answers, Error>>, Instant);

pub(super) enum Sender {
    /// Waits, perhaps not beyond a deadline.
    Caller(oneshot::Sender<Answered>, Option<Instant>),
    /// A write-back or a release, with its share of the room for unsent bytes.
    Nobody { _room: Option<OwnedSemaphorePermit> },
    /// A caller that has been told of its deadline.
    Gone,
}

impl Sender {
    fn expire(&mut self, horizon: Instant) {
        if matches!(self, Self::Caller(_, Some(deadline)) if *deadline <= horizon)
            && let Self::Caller(caller, _) = std::mem::replace(self, Self::Gone)
        {
            let _dropped = caller.send((None, Instant::now()));
        }
    }

    fn has_left(&self) -> bool {
        match self {
            Self::Caller(caller, _) => caller.is_closed(),
            Self::Nobody { .. } => false,
            Self::Gone => true,
        }
    }
}

pub(super) type Request = (Vec<Command>, Sender);

#[derive(Default)]
struct Queue {
    requests: Vec<Request>,
    /// For each trip that is out, how many commands each sender has in it.
    trips: VecDeque<Vec<(usize, Sender)>>,
    /// Whether the last trip went well, so that the connections are open, and no caller has them.
    is_free: bool,
    /// Whether these requests were already here at the last inspection.
    lingering: bool,
    ended: bool,
}

pub(super) struct Lane {
    queue: Mutex<Queue>,
    wake: Notify,
    pub(super) connections: Connections,
}

pub(super) enum Entrance {
    Queued,
    /// Nothing else is under way, so the caller makes its own trip and saves the way through the
    /// lane's task. It calls [`Lane::free`] if that goes well.
    Direct,
    Ended(Request),
}

impl Lane {
    pub(super) fn new(connections: Connections) -> Self {
        Self {
            queue: Mutex::default(),
            wake: Notify::new(),
            connections,
        }
    }

    pub(super) fn enter(&self, may_go_direct: bool, request: impl FnOnce() -> Request) -> Entrance {
        let mut queue = self.queue.lock();
        if queue.ended {
            return Entrance::Ended(request());
        }
        let was_empty = queue.requests.is_empty();
        if may_go_direct
            && was_empty
            && queue.trips.is_empty()
            && std::mem::take(&mut queue.is_free)
        {
            return Entrance::Direct;
        }
        queue.requests.push(request());
        drop(queue);
        if was_empty {
            self.wake.notify_one();
        }
        Entrance::Queued
    }

    pub(super) fn free(&self) {
        self.queue.lock().is_free = true;
    }

    /// Tells the callers whose deadlines come before `horizon` that they have passed.
    pub(super) fn expire(&self, horizon: Instant) {
        let Queue {
            requests, trips, ..
        } = &mut *self.queue.lock();
        let out = trips.iter_mut().flatten().map(|(_, sender)| sender);
        out.chain(requests.iter_mut().map(|(_, sender)| sender))
            .for_each(|sender| sender.expire(horizon));
    }

    /// The requests, if they have lain here since the last call of this.
    pub(super) fn take_lingering(&self) -> Vec<Request> {
        let queue = &mut *self.queue.lock();
        if std::mem::replace(&mut queue.lingering, !queue.requests.is_empty()) {
            queue.lingering = false;
            return std::mem::take(&mut queue.requests);
        }
        Vec::new()
    }

    /// Gives back what was never sent.
    pub(super) fn end(&self) -> Vec<Request> {
        self.connections.close();
        let ended = Queue {
            ended: true,
            ..Queue::default()
        };
        let queue = std::mem::replace(&mut *self.queue.lock(), ended);
        queue.requests
    }

    pub(super) async fn drive(&self, remote: &Remote) {
        let mut trips = FuturesOrdered::new();
        let mut is_busy = false;
        loop {
            tokio::select! {
                biased;
                Some(answers) = trips.next() => is_busy = self.hand_out(remote, answers) > 2,
                () = self.wake.notified(), if trips.len() < MAX_TRIPS => {
                    // The callers that were just answered are about to ask again.
                    if is_busy {
                        tokio::task::yield_now().await;
                    }
                    let commands = self.load();
                    trips.push_back(async move { remote.trip(&self.connections, &commands).await });
                }
            }
        }
    }

    /// Makes a trip of all that is queued.
    fn load(&self) -> Vec<Command> {
        let mut requests = {
            let queue = &mut *self.queue.lock();
            queue.lingering = false;
            let next = Vec::with_capacity(queue.requests.len());
            std::mem::replace(&mut queue.requests, next)
        };
        // Write-backs go first, where their deletes can be merged and reads see them.
        requests.sort_by_key(|(_, sender)| !matches!(sender, Sender::Nobody { .. }));
        let mut all = Vec::with_capacity(requests.iter().map(|(commands, _)| commands.len()).sum());
        let mut senders = Vec::with_capacity(requests.len());
        for (commands, sender) in requests
            .into_iter()
            .filter(|(_, sender)| !sender.has_left())
        {
            senders.push((commands.len(), sender));
            all.extend(commands);
        }
        self.queue.lock().trips.push_back(senders);
        all
    }

    /// Says how many callers there were.
    fn hand_out(&self, remote: &Remote, answers: Result<Vec<Answer>, Error>) -> usize {
        let senders = {
            let mut queue = self.queue.lock();
            let senders = queue.trips.pop_front().unwrap_or_default();
            if senders.iter().any(|(commands, _)| *commands > 0) {
                queue.is_free = answers.is_ok();
            }
            senders
        };
        let (mut answers, now, mut callers) = (answers.map(Vec::into_iter), Instant::now(), 0);
        for (commands, sender) in senders {
            let own = match &mut answers {
                Ok(answers) => Ok(answers.take(commands).collect::<Answers>()),
                Err(error) => Err(error.clone()),
            };
            match sender {
                Sender::Caller(caller, _) => {
                    callers += usize::from(caller.send((Some(own), now)).is_ok())
                }
                Sender::Nobody { .. } => own
                    .and_then(|own| all_accepted(&own))
                    .unwrap_or_else(|error| remote.note_loss(&error)),
                Sender::Gone => {}
            }
        }
        callers
    }
}
