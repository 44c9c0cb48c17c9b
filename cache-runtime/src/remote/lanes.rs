//! Sends the requests of calls to Redis.
//!
//! Each tokio runtime has a lane of its own, so that a request crosses no thread and one runtime
//! cannot hold up another. What a lane leaves lying goes to the background thread's.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::runtime::{Handle, Id};
use tokio::sync::{Semaphore, oneshot};

use super::budget::Overrun;
use super::lane::{Answered, Answers, Entrance, Lane, Request, Sender};
use super::transport::Connections;
use super::{Answer, Budget, Command, Remote, disconnected};
use crate::{Error, ErrorKind, background};

/// Past this, write-backs are dropped and not queued.
const MAX_UNSENT_BYTES: u32 = 64 << 20;

type LaneOf = (Id, Arc<Lane>);

pub(super) struct Lanes {
    all: Mutex<Vec<LaneOf>>,
    last_used: ThreadLocal<RefCell<Option<LaneOf>>>,
    room: Arc<Semaphore>,
    pub(super) round_trips: AtomicU64,
    /// Requests that nobody waited for and that did not go through, and the last cause.
    pub(super) losses: Mutex<(u64, Option<Error>)>,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self {
            all: Mutex::default(),
            last_used: ThreadLocal::new(),
            room: Arc::new(Semaphore::new(MAX_UNSENT_BYTES as usize)),
            round_trips: AtomicU64::new(0),
            losses: Mutex::default(),
        }
    }
}

impl Remote {
    /// One round trip, perhaps shared with other calls.
    pub(super) async fn ask(
        self: &Arc<Self>,
        mut commands: Vec<Command>,
        budget: &mut Budget,
    ) -> Result<Result<Answers, Error>, Overrun> {
        let (began, mut answered) = (Instant::now(), None);
        let direct = self.with_own_lane(|lane| {
            let request = || {
                let (caller, receiver) = oneshot::channel();
                answered = Some(receiver);
                (
                    std::mem::take(&mut commands),
                    Sender::Caller(caller, Some(began + budget.left())),
                )
            };
            self.enter(lane, true, request).then(|| Arc::clone(lane))
        });
        match (direct, answered) {
            (Some(lane), _) => {
                let answers =
                    Box::pin(budget.spend(self.trip(&lane.connections, &commands))).await?;
                Ok(answers.inspect(|_| lane.free()).map(Answers::from_vec))
            }
            (None, answered) => match answered.expect("the request was made").await {
                Ok((answers, at)) => budget.settle(began, at, answers),
                Err(_) => Ok(Err(disconnected())),
            },
        }
    }

    /// Answered after all that the caller's lane holds now, however long that takes.
    pub(super) fn ask_in_turn(
        self: &Arc<Self>,
        commands: Vec<Command>,
    ) -> impl Future<Output = Result<Answers, Error>> + use<> {
        let answered = self.with_own_lane(|lane| self.queue(lane, commands));
        async {
            answered
                .await
                .ok()
                .and_then(|(answers, _)| answers)
                .unwrap_or_else(|| Err(disconnected()))
        }
    }

    /// Sends commands whose answers do not matter.
    pub(crate) fn tell(self: &Arc<Self>, mut commands: Vec<Command>) {
        let bytes: usize = commands.iter().map(Command::stored_bytes).sum();
        // One that is larger than all the room takes half, so that it need not wait for an empty queue.
        let share = u32::try_from(bytes)
            .unwrap_or(u32::MAX)
            .min(MAX_UNSENT_BYTES / 2);
        let room = (share > 0).then(|| Arc::clone(&self.lanes.room).try_acquire_many_owned(share));
        if let Some(Err(_)) = room {
            commands.retain(|command| command.stored_bytes() == 0);
            self.note_loss(&Error::new(
                ErrorKind::Timeout,
                "Redis is too slow to take all write-backs",
            ));
        }
        if !commands.is_empty() {
            let sender = Sender::Nobody {
                _room: room.and_then(Result::ok),
            };
            self.with_own_lane(|lane| self.enter(lane, false, || (commands, sender)));
        }
    }

    /// Each receiver is answered after all that its lane holds now.
    pub(super) fn mark_lanes(self: &Arc<Self>) -> Vec<oneshot::Receiver<Answered>> {
        let lanes = self.lanes.all.lock().clone();
        lanes
            .iter()
            .map(|(_, lane)| self.queue(lane, Vec::new()))
            .collect()
    }

    /// Ends the waits that would be over before the next inspection, which spares each call a timer
    /// of its own, and takes over from lanes that their runtime has not run since the last.
    pub(super) fn inspect_lanes(self: &Arc<Self>, next_in: Duration) {
        let lanes = self.lanes.all.lock().clone();
        for (runtime, lane) in lanes {
            lane.expire(Instant::now() + next_in);
            if runtime != background::runtime().id() {
                self.hand_to_background(lane.take_lingering());
            }
        }
    }

    fn queue(self: &Arc<Self>, lane: &Lane, commands: Vec<Command>) -> oneshot::Receiver<Answered> {
        let (caller, answered) = oneshot::channel();
        self.enter(lane, false, || (commands, Sender::Caller(caller, None)));
        answered
    }

    /// Says whether the caller is to make the trip itself.
    fn enter(
        self: &Arc<Self>,
        lane: &Lane,
        may_go_direct: bool,
        request: impl FnOnce() -> Request,
    ) -> bool {
        match lane.enter(may_go_direct, request) {
            Entrance::Direct => return true,
            Entrance::Queued => {}
            Entrance::Ended(request) => self.hand_to_background([request]),
        }
        false
    }

    /// Once the cache is closed the requests are dropped, which tells their callers.
    fn hand_to_background(self: &Arc<Self>, requests: impl IntoIterator<Item = Request>) {
        for request in requests
            .into_iter()
            .take_while(|_| !self.ended.initialized())
        {
            self.lane_of(background::runtime()).enter(false, || request);
        }
    }

    fn with_own_lane<R>(self: &Arc<Self>, work: impl FnOnce(&Arc<Lane>) -> R) -> R {
        let current = Handle::try_current();
        let runtime = current.as_ref().unwrap_or_else(|_| background::runtime());
        let last_used = self.lanes.last_used.get_or_default();
        if let Some((_, lane)) = last_used
            .borrow()
            .as_ref()
            .filter(|(id, _)| *id == runtime.id())
        {
            return work(lane);
        }
        let lane = self.lane_of(runtime);
        last_used.replace(Some((runtime.id(), Arc::clone(&lane))));
        work(&lane)
    }

    fn lane_of(self: &Arc<Self>, runtime: &Handle) -> Arc<Lane> {
        let mut lanes = self.lanes.all.lock();
        if let Some((_, lane)) = lanes.iter().find(|(id, _)| *id == runtime.id()) {
            return Arc::clone(lane);
        }
        let lane = Arc::new(Lane::new(Connections::new(Arc::clone(&self.topology))));
        lanes.push((runtime.id(), Arc::clone(&lane)));
        // A runtime that is shutting down drops the driver at once, which takes this lock.
        drop(lanes);
        runtime.spawn(
            Driver {
                remote: Arc::clone(self),
                lane: Arc::clone(&lane),
            }
            .run(),
        );
        lane
    }

    pub(super) async fn trip(
        &self,
        connections: &Connections,
        commands: &[Command],
    ) -> Result<Vec<Answer>, Error> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let layout = self.layout().ok_or_else(disconnected)?;
        self.lanes.round_trips.fetch_add(1, Relaxed);
        // Servers close idle connections. Only reads go again: a second `Create` could bring back
        // a token that was deleted in between.
        let mut tries = if commands.iter().all(Command::only_reads) {
            2
        } else {
            1
        };
        loop {
            tries -= 1;
            match connections.execute(&layout, commands).await {
                Err(error) if tries > 0 && error.kind() == ErrorKind::Unreachable => {}
                answers => return answers,
            }
        }
    }

    pub(super) fn note_loss(&self, error: &Error) {
        self.health.report(error);
        let mut losses = self.lanes.losses.lock();
        *losses = (losses.0 + 1, Some(error.clone()));
    }
}

/// The task of a lane. When its runtime drops it, the lane is closed.
struct Driver {
    remote: Arc<Remote>,
    lane: Arc<Lane>,
}

impl Driver {
    async fn run(self) {
        tokio::select! {
            biased;
            () = self.lane.drive(&self.remote) => {}
            () = self.remote.ended.wait() => {}
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let unsent = self.lane.end();
        // Tokio panics at a socket on a runtime without I/O. Its ended lane stays, and forwards.
        if !std::thread::panicking() {
            self.remote
                .lanes
                .all
                .lock()
                .retain(|(_, lane)| !Arc::ptr_eq(lane, &self.lane));
        }
        self.remote.hand_to_background(unsent);
    }
}
