//! Carries the requests of calls to Redis, many in one round trip.
//!
//! Each tokio runtime has a lane of its own, so that a request crosses no thread and one runtime
//! cannot hold up another. What a lane leaves lying goes to the background thread's.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::{Mutex, RwLock};
use tokio::runtime::{Handle, Id};
use tokio::sync::{Notify, oneshot};

use super::command::all_accepted;
use super::transport::Connections;
use super::{Answer, Command, Remote};
use crate::{Error, ErrorKind, background};

/// While this many round trips are out, requests gather for the next.
const MAX_TRIPS: usize = 4;

/// Past this, write-backs are dropped and not queued.
const MAX_UNSENT_BYTES: usize = 64 << 20;

type Answers = Result<Vec<Answer>, Error>;

/// With the moment at which they came.
type Answered = (Answers, Instant);

pub(super) struct Request {
    commands: Vec<Command>,
    /// `None` for a write-back or a release, which nobody waits for.
    caller: Option<oneshot::Sender<Answered>>,
    _unsent: Option<Unsent>,
}

struct Unsent(Arc<AtomicUsize>, usize);

impl Drop for Unsent {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

#[derive(Default)]
struct Queue {
    requests: Vec<Request>,
    /// Whether these requests were already here at the last inspection.
    lingering: bool,
    ended: bool,
}

#[derive(Default)]
struct Lane {
    queue: Mutex<Queue>,
    wake: Notify,
}

impl Lane {
    fn push(&self, request: Request) -> Option<Request> {
        let mut queue = self.queue.lock();
        if queue.ended {
            return Some(request);
        }
        queue.requests.push(request);
        if queue.requests.len() == 1 {
            drop(queue);
            self.wake.notify_one();
        }
        None
    }

    fn take(&self) -> Vec<Request> {
        let mut queue = self.queue.lock();
        queue.lingering = false;
        std::mem::take(&mut queue.requests)
    }
}

#[derive(Default)]
pub(super) struct Lanes {
    by_runtime: RwLock<Vec<(Id, Arc<Lane>)>>,
    unsent_bytes: Arc<AtomicUsize>,
    pub(super) round_trips: AtomicU64,
    /// Requests that nobody waited for and that did not go through, and the last cause.
    pub(super) losses: Mutex<(u64, Option<Error>)>,
}

impl Remote {
    pub(super) fn ask(self: &Arc<Self>, commands: Vec<Command>) -> oneshot::Receiver<Answered> {
        let (caller, answers) = oneshot::channel();
        self.submit(Request {
            commands,
            caller: Some(caller),
            _unsent: None,
        });
        answers
    }

    /// Sends commands whose answers do not matter.
    pub(crate) fn tell(self: &Arc<Self>, mut commands: Vec<Command>) {
        let unsent = &self.lanes.unsent_bytes;
        if unsent.load(Relaxed) > MAX_UNSENT_BYTES {
            commands.retain(|command| command.stored_bytes() == 0);
            self.note_loss(&Error::new(
                ErrorKind::Timeout,
                "Redis is too slow to take all write-backs",
            ));
        }
        if commands.is_empty() {
            return;
        }
        let bytes = commands.iter().map(Command::stored_bytes).sum();
        unsent.fetch_add(bytes, Relaxed);
        self.submit(Request {
            commands,
            caller: None,
            _unsent: Some(Unsent(Arc::clone(unsent), bytes)),
        });
    }

    /// Each receiver is answered after all that its lane holds now.
    pub(super) fn mark_lanes(self: &Arc<Self>) -> Vec<oneshot::Receiver<Answered>> {
        let lanes = self.lanes.by_runtime.read().clone();
        let mark = |(_, lane): (Id, Arc<Lane>)| {
            let (caller, passed) = oneshot::channel();
            self.submit_to(
                &lane,
                Request {
                    commands: Vec::new(),
                    caller: Some(caller),
                    _unsent: None,
                },
            );
            passed
        };
        lanes.into_iter().map(mark).collect()
    }

    /// Takes over from lanes whose runtime has not run them since the last call of this.
    pub(super) fn rescue_lingering(self: &Arc<Self>) {
        let lanes = self.lanes.by_runtime.read().clone();
        for (_, lane) in lanes
            .iter()
            .filter(|(id, _)| *id != background::runtime().id())
        {
            let mut queue = lane.queue.lock();
            let waiting = !queue.requests.is_empty();
            if std::mem::replace(&mut queue.lingering, waiting) {
                drop(queue);
                self.hand_to_background(lane.take());
            }
        }
    }

    fn submit(self: &Arc<Self>, request: Request) {
        let runtime = Handle::try_current().unwrap_or_else(|_| background::runtime().clone());
        self.submit_to(&self.lane_of(&runtime), request);
    }

    fn submit_to(self: &Arc<Self>, lane: &Lane, request: Request) {
        self.hand_to_background(lane.push(request));
    }

    fn hand_to_background(self: &Arc<Self>, requests: impl IntoIterator<Item = Request>) {
        for request in requests {
            // Refused only when the cache is closed; dropping the request tells its caller.
            self.lane_of(background::runtime()).push(request);
        }
    }

    fn lane_of(self: &Arc<Self>, runtime: &Handle) -> Arc<Lane> {
        let id = runtime.id();
        let find = |lanes: &[(Id, Arc<Lane>)]| {
            Some(Arc::clone(&lanes.iter().find(|(of, _)| *of == id)?.1))
        };
        if let Some(lane) = find(&self.lanes.by_runtime.read()) {
            return lane;
        }
        let mut lanes = self.lanes.by_runtime.write();
        find(&lanes).unwrap_or_else(move || {
            let lane = Arc::<Lane>::default();
            lanes.push((id, Arc::clone(&lane)));
            // A runtime that is shutting down drops the driver here, which takes this lock.
            drop(lanes);
            runtime.spawn(
                Driver {
                    remote: Arc::clone(self),
                    lane: Arc::clone(&lane),
                }
                .run(),
            );
            lane
        })
    }

    fn note_loss(&self, error: &Error) {
        self.health.report(error);
        let mut losses = self.lanes.losses.lock();
        *losses = (losses.0 + 1, Some(error.clone()));
    }
}

struct Driver {
    remote: Arc<Remote>,
    lane: Arc<Lane>,
}

impl Driver {
    async fn run(self) {
        let connections = Connections::new(Arc::clone(&self.remote.topology));
        let mut trips = FuturesOrdered::new();
        let mut ended = std::pin::pin!(self.remote.ended.wait());
        loop {
            tokio::select! {
                biased;
                Some(finished) = trips.next() => self.hand_out(finished),
                () = self.lane.wake.notified(), if trips.len() < MAX_TRIPS => {
                    let mut requests = self.lane.take();
                    requests.retain(|request| !request.caller.as_ref().is_some_and(oneshot::Sender::is_closed));
                    trips.push_back(self.trip(&connections, requests));
                }
                () = &mut ended => return,
            }
        }
    }

    async fn trip(
        &self,
        connections: &Connections,
        requests: Vec<Request>,
    ) -> (Vec<Request>, Answers) {
        let commands: Vec<_> = requests
            .iter()
            .flat_map(|request| &request.commands)
            .collect();
        if commands.is_empty() {
            return (requests, Ok(Vec::new()));
        }
        let Some(layout) = self.remote.layout() else {
            return (requests, Err(super::disconnected()));
        };
        self.remote.lanes.round_trips.fetch_add(1, Relaxed);
        let mut answers = connections.execute(&layout, &commands).await;
        // Servers close idle connections. Only reads go again: a second `Create` could bring back
        // a token that was deleted in between.
        if answers
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Unreachable)
            && commands.iter().all(|command| command.only_reads())
        {
            answers = connections.execute(&layout, &commands).await;
        }
        (requests, answers)
    }

    fn hand_out(&self, (requests, answers): (Vec<Request>, Answers)) {
        let (mut answers, now) = (answers.map(Vec::into_iter), Instant::now());
        for request in requests {
            let own = match &mut answers {
                Ok(answers) => Ok(answers.take(request.commands.len()).collect::<Vec<_>>()),
                Err(error) => Err(error.clone()),
            };
            if let Some(caller) = request.caller {
                let _gone = caller.send((own, now));
            } else if let Err(error) = own.and_then(|own| all_accepted(&own)) {
                self.remote.note_loss(&error);
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.lane.queue.lock().ended = true;
        // Tokio panics at a socket on a runtime without I/O. Its ended lane stays, and forwards.
        if !std::thread::panicking() {
            let mut lanes = self.remote.lanes.by_runtime.write();
            lanes.retain(|(_, lane)| !Arc::ptr_eq(lane, &self.lane));
        }
        if !self.remote.ended.initialized() {
            self.remote.hand_to_background(self.lane.take());
        }
    }
}
