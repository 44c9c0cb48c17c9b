//! Sends the requests of calls to Redis.
//!
//! Each tokio runtime has a lane of its own, so that a request crosses no thread and one runtime
//! cannot hold up another. What a lane leaves lying goes to the background thread's.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::runtime::{Handle, Id};
use tokio::sync::Semaphore;

use super::lane::{Entrance, Lane};
use super::transport::Connections;
use super::trip::{Answers, Parcel, Seat};
use super::{Answer, Commands, Remote, disconnected};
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

/// A request that has been let in.
pub(super) enum Asked {
    Seated(Seat),
    /// The caller is to make its own trip on the lane's connections.
    Direct(Arc<Lane>),
}

impl Remote {
    /// Starts one round trip, perhaps shared with other calls.
    pub(super) fn ask(self: &Arc<Self>, commands: &mut Commands, deadline: Instant) -> Asked {
        self.with_own_lane(|lane, is_its_runtime| {
            let mut join = |parcel: &mut Parcel| parcel.join(commands, Some(deadline));
            let seat = self.enter(lane, is_its_runtime, &mut join).or_else(|| {
                // Only the lane's task opens connections: a caller may be dropped, or left unpolled.
                let is_open = self
                    .layout()
                    .is_some_and(|layout| lane.connections.are_open(&layout));
                if is_open {
                    None
                } else {
                    self.enter(lane, false, &mut join)
                }
            });
            seat.map_or_else(|| Asked::Direct(Arc::clone(lane)), Asked::Seated)
        })
    }

    pub(super) async fn make_own_trip(
        self: &Arc<Self>,
        lane: Arc<Lane>,
        commands: Commands,
    ) -> Answers {
        let answers = self.trip(&lane.connections, &commands).await;
        if may_go_again(&commands, &answers) {
            return self.in_turn(&lane, commands).await;
        }
        Answers::of_own_trip(answers.inspect(|_| lane.free()))
    }

    /// Sent after all that the caller's lane holds now, and waited for however long that takes.
    pub(super) fn ask_in_turn(
        self: &Arc<Self>,
        commands: Commands,
    ) -> impl Future<Output = Answers> + use<> {
        self.with_own_lane(|lane, _| self.in_turn(lane, commands))
    }

    /// Sends commands whose answers do not matter.
    pub(crate) fn tell(self: &Arc<Self>, commands: &mut Commands) {
        let bytes: usize = commands
            .iter()
            .map(|(_, action)| action.stored_bytes())
            .sum();
        // One that is larger than all the room takes half, so that it need not wait for an empty queue.
        let share = u32::try_from(bytes)
            .unwrap_or(u32::MAX)
            .min(MAX_UNSENT_BYTES / 2);
        let room = (share > 0).then(|| Arc::clone(&self.lanes.room).try_acquire_many_owned(share));
        if let Some(Err(_)) = room {
            let rest = commands
                .iter()
                .filter(|(_, action)| action.stored_bytes() == 0);
            *commands = rest.map(|(key, action)| (key, action.clone())).collect();
            self.note_loss(&Error::new(
                ErrorKind::Timeout,
                "Redis is too slow to take all write-backs",
            ));
        }
        if commands.is_empty() {
            return;
        }
        let mut room = room.and_then(Result::ok);
        let join = |parcel: &mut Parcel| {
            parcel.commands.append(commands);
            parcel.has_strays = true;
            match (&mut parcel.room, room.take()) {
                (Some(held), Some(more)) => held.merge(more),
                (held, more) => *held = held.take().or(more),
            }
        };
        self.with_own_lane(|lane, _| self.enter(lane, false, join));
    }

    /// Ends when all that the lanes hold now, or that errands are about to add, has been answered.
    pub(super) async fn drain_lanes(&self) {
        self.errands.ended().await;
        let lanes = self.lanes.all.lock().clone();
        join_all(
            lanes
                .iter()
                .flat_map(|(_, lane)| lane.trips())
                .map(Seat::at_the_end_of),
        )
        .await;
    }

    /// Ends the waits that would be over before the next inspection, which spares each call a timer
    /// of its own, and takes over from lanes that their runtime has not run since the last.
    pub(super) fn inspect_lanes(self: &Arc<Self>, next_in: Duration) {
        let lanes = self.lanes.all.lock().clone();
        for (runtime, lane) in lanes {
            for trip in lane.trips() {
                trip.expire(Instant::now() + next_in);
            }
            lane.wake_stragglers();
            if runtime != background::runtime().id() {
                self.hand_to_background(lane.take_lingering());
            }
        }
    }

    fn in_turn(
        self: &Arc<Self>,
        lane: &Lane,
        mut commands: Commands,
    ) -> impl Future<Output = Answers> + use<> {
        let seat = self.enter(lane, false, |parcel| parcel.join(&mut commands, None));
        let seat = seat.expect("it may not go direct");
        async { seat.await.expect("it has no deadline") }
    }

    /// `None` if the caller is to make the trip itself.
    fn enter<R>(
        self: &Arc<Self>,
        lane: &Lane,
        may_go_direct: bool,
        mut join: impl FnMut(&mut Parcel) -> R,
    ) -> Option<R> {
        match lane.enter(may_go_direct, &mut join) {
            Entrance::Joined(joined) => Some(joined),
            Entrance::Direct => None,
            Entrance::Ended => {
                let mut parcel = Parcel::default();
                let joined = join(&mut parcel);
                self.hand_to_background([parcel].into());
                Some(joined)
            }
        }
    }

    /// Once the cache is closed the parcels are dropped, which tells their callers.
    fn hand_to_background(self: &Arc<Self>, parcels: VecDeque<Parcel>) {
        if !parcels.is_empty() && !self.ended.initialized() {
            self.lane_of(background::runtime()).adopt(parcels);
        }
    }

    /// `work` is also told whether the caller is on the lane's runtime, and not outside tokio.
    fn with_own_lane<R>(self: &Arc<Self>, work: impl FnOnce(&Arc<Lane>, bool) -> R) -> R {
        let current = Handle::try_current();
        let runtime = current.as_ref().unwrap_or_else(|_| background::runtime());
        let last_used = self.lanes.last_used.get_or_default();
        if let Some((_, lane)) = last_used
            .borrow()
            .as_ref()
            .filter(|(id, _)| *id == runtime.id())
        {
            return work(lane, current.is_ok());
        }
        let lane = self.lane_of(runtime);
        last_used.replace(Some((runtime.id(), Arc::clone(&lane))));
        work(&lane, current.is_ok())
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
        commands: &Commands,
    ) -> Result<Vec<Answer>, Error> {
        if commands.is_empty() {
            return Ok(Vec::new());
        }
        let layout = self.layout().ok_or_else(disconnected)?;
        self.lanes.round_trips.fetch_add(1, Relaxed);
        connections.execute(&layout, commands).await
    }

    pub(super) fn note_loss(&self, error: &Error) {
        self.health.report(error);
        let mut losses = self.lanes.losses.lock();
        *losses = (losses.0 + 1, Some(error.clone()));
    }
}

/// Servers close idle connections. Only reads go again: a second `Create` could bring back a token
/// that was deleted in between.
pub(super) fn may_go_again(commands: &Commands, answers: &Result<Vec<Answer>, Error>) -> bool {
    answers
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::Unreachable)
        && commands.iter().all(|(_, action)| action.only_reads())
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
            never = self.lane.drive(&self.remote) => match never {},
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
