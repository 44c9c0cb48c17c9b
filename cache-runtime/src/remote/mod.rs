//! The Redis tier as the rest of the cache sees it: requests that fail within a budget, and
//! invalidations that do not fail.

mod budget;
mod command;
mod delivery;
mod errands;
mod exchange;
mod health;
mod lane;
mod lanes;
pub(crate) mod message;
mod outbox;
mod renewals;
mod subscription;
mod supervisor;
#[cfg_attr(not(feature = "redis"), path = "transport/absent.rs")]
mod transport;
mod trip;
mod wave;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::SetOnce;

pub(crate) use budget::Budget;
use budget::Overrun;
pub(crate) use command::{Action, Answer, Commands, Reply, all_accepted};
use errands::Errands;
pub(crate) use exchange::Exchange;
use health::{Health, Link, Status};
use lanes::Lanes;
use outbox::Outbox;
use renewals::Renewals;
pub(crate) use renewals::{LEASE_LIFE, Renewal};
use transport::Layout;
pub(crate) use transport::Topology;
pub(crate) use trip::Answers;

use crate::clock::Tick;
use crate::key::{Path, Target};
use crate::memory::Freshness;
use crate::stats::{Ledger, RedisStats};
use crate::{Error, ErrorKind, background};

/// Where Redis is, as the user said it.
#[derive(Clone)]
#[cfg_attr(not(all(feature = "cluster", feature = "sentinel")), allow(dead_code))]
pub(crate) enum Servers {
    Standalone(String),
    Cluster(Vec<String>),
    Sentinel { urls: Vec<String>, primary: String },
}

/// What it takes to be let in, beyond the URLs.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub(crate) sentinel_user: Option<String>,
    pub(crate) sentinel_password: Option<String>,
    pub(crate) tls_ca: Option<Vec<u8>>,
    pub(crate) tls_identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// An invalidation that has been queued.
#[derive(Clone, Copy)]
pub(crate) struct Receipt(u64);

pub(crate) struct Remote {
    topology: Arc<Topology>,
    freshness: Arc<Freshness>,
    ledger: Arc<Ledger>,
    max_staleness: Duration,
    /// Tells this instance's messages from the others'.
    sender: Box<str>,
    channel: String,
    /// `None` while there is no link.
    layout: RwLock<Option<Arc<Layout>>>,
    health: Health,
    outbox: Outbox,
    lanes: Lanes,
    renewals: Renewals,
    pub(crate) errands: Errands,
    /// The last handle is gone.
    closing: SetOnce<()>,
    /// The last try at what was pending is over.
    ended: SetOnce<()>,
}

fn primary_changed() -> Error {
    Error::new(ErrorKind::Unreachable, "the Redis primary has changed")
}

fn disconnected() -> Error {
    Error::new(ErrorKind::Unreachable, "not connected to Redis")
}

impl Remote {
    /// Starts connecting, on the background thread.
    pub(crate) fn start(
        topology: Topology,
        freshness: Arc<Freshness>,
        ledger: Arc<Ledger>,
        max_staleness: Duration,
    ) -> Arc<Self> {
        let remote = Arc::new(Self {
            channel: freshness.names.channel(topology.database()),
            sender: format!("{:016x}", rand::random::<u64>()).into(),
            health: Health::new(max_staleness.max(topology.patience())),
            topology: Arc::new(topology),
            freshness,
            ledger,
            max_staleness,
            layout: RwLock::default(),
            outbox: Outbox::new(),
            lanes: Lanes::new(),
            renewals: Renewals::default(),
            errands: Errands::default(),
            closing: SetOnce::new(),
            ended: SetOnce::new(),
        });
        background::runtime().spawn(supervisor::run(Arc::clone(&remote)));
        remote
    }

    pub(crate) fn close(&self) {
        let _already = self.closing.set(());
    }

    fn layout(&self) -> Option<Arc<Layout>> {
        self.layout.read().clone()
    }

    async fn status_when(&self, settled: impl FnMut(&Status) -> bool) -> Status {
        let mut changes = self.health.status.subscribe();
        let status = changes.wait_for(settled).await;
        status.expect("the sender is borrowed").clone()
    }

    pub(crate) fn is_connecting(&self) -> bool {
        self.health.usable_from() == Tick::NEVER && self.health.link() == Link::Connecting
    }

    /// Waits out a first attempt to connect, so that early calls are cached like later ones.
    pub(crate) async fn connected(&self, budget: &mut Budget) {
        let settled = self.status_when(|status| status.link != Link::Connecting);
        if let Err(overrun) = budget.spend(settled).await {
            self.stalled(&overrun);
        }
    }

    fn stalled(&self, overrun: &Overrun) -> Error {
        if overrun.blames_redis {
            self.health.stall();
        }
        Error::timeout()
    }

    /// Asks on the caller's lane, behind the claim. A lease that is missed runs out by itself.
    pub(crate) fn release_if_held(self: &Arc<Self>, leases: Vec<String>, holder: u64) {
        let asked = self.ask_in_turn(leases.iter().map(|lease| (lease, Action::Token)).collect());
        let remote = Arc::clone(self);
        self.errands.start(async move {
            let answers = asked.await;
            let held = leases
                .iter()
                .zip(&*answers)
                .filter(|(_, answer)| answer.token() == Some(holder));
            remote.tell(&mut held.map(|(lease, _)| (lease, Action::Delete)).collect());
        });
    }

    /// For how long Redis may have been refusing other instances' deletes, for all we know.
    pub(crate) fn unchecked_for(&self) -> Duration {
        self.health.checked_at().until(Tick::now())
    }

    pub(crate) fn renew(&self, commands: Commands) -> Renewal {
        self.renewals.start(commands)
    }

    pub(crate) fn post(&self, targets: &[Target]) -> Receipt {
        Receipt(self.outbox.post(&self.freshness.names, targets))
    }

    async fn deleted(&self, Receipt(number): Receipt, budget: &mut Budget) -> Result<(), Error> {
        let outcome = async {
            tokio::select! {
                biased;
                () = self.outbox.delivery_of(number) => Link::Up,
                status = self.status_when(|status| matches!(status.link, Link::Down(_))) => status.link,
            }
        };
        let link = budget.spend(outcome).await;
        match link.map_err(|overrun| self.stalled(&overrun))? {
            Link::Down(error) => Err(error),
            Link::Up | Link::Connecting => Ok(()),
        }
    }

    /// `Err` means that the invalidation is still queued.
    pub(crate) async fn delivered(
        &self,
        receipt: Receipt,
        budget: &mut Budget,
    ) -> Result<(), Error> {
        self.deleted(receipt, budget).await?;
        if self.outbox.has_unannounced() {
            return Err(self
                .health
                .status
                .borrow()
                .mute
                .clone()
                .unwrap_or_else(disconnected));
        }
        Ok(())
    }

    pub(crate) async fn flush(self: &Arc<Self>) -> Result<(), Error> {
        let losses = self.lanes.losses.lock().0;
        let receipt = Receipt(self.outbox.last_posted());
        let mut budget = Budget::new(self.topology.patience());
        self.delivered(receipt, &mut budget).await?;
        budget
            .spend(self.drain_lanes())
            .await
            .map_err(|_| Error::timeout())?;
        match self.lanes.losses.lock().clone() {
            (count, Some(error)) if count > losses => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn ready(self: &Arc<Self>) -> Result<(), Error> {
        let checks = self.health.status.borrow().checks;
        self.health.check_now.notify_one();
        let status = self
            .status_when(|status| match status.link {
                Link::Connecting => false,
                Link::Up => status.checks > checks && !status.subscribing,
                Link::Down(_) => status.checks > checks,
            })
            .await;
        if let Link::Down(error) = status.link {
            return Err(error);
        }
        let answers = self.ask_in_turn(self.every_kind_of_request()).await;
        all_accepted(answers.outcome().map_err(Error::clone)?)?;
        while !self.health.is_usable() {
            let from = self.health.usable_from();
            let pause = Tick::now().until(from);
            if from == Tick::NEVER || pause.is_zero() {
                return Box::pin(self.ready()).await;
            }
            background::sleep(pause).await;
        }
        let Status {
            deaf,
            mute,
            anonymous,
            ..
        } = self.health.status.borrow().clone();
        deaf.or(mute).or(anonymous).map_or(Ok(()), Err)
    }

    fn every_kind_of_request(&self) -> Commands {
        let key = self.freshness.names.probe(0);
        let actions = [
            Action::create(0, LEASE_LIFE),
            Action::extend(LEASE_LIFE),
            Action::Peek,
            Action::TimeLeft,
            Action::Token,
            Action::Delete,
        ];
        actions.into_iter().map(|action| (&key, action)).collect()
    }

    pub(crate) fn stats(&self, mut each_pending: impl FnMut(&Path)) -> RedisStats {
        let mut invalidations_pending = 0;
        self.outbox.for_each_pending(|path| {
            invalidations_pending += 1;
            each_pending(path);
        });
        RedisStats {
            errors: self.health.errors(),
            round_trips: self.lanes.round_trips.load(Relaxed),
            breaker_open: !self.health.is_usable(),
            subscribed: self.freshness.ticket().listening
                && self.health.status.borrow().deaf.is_none(),
            invalidations_pending,
        }
    }
}
