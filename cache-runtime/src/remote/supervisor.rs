//! Owns the link to Redis: connects, watches the servers, and starts over when they fail or change.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::Link;
use super::subscription::{self, Proof, Proofs};
use super::transport::{Connections, Finder, Layout};
use super::{Action, Commands, Remote, all_accepted, delivery, disconnected};
use crate::clock::Tick;
use crate::key::{Path, Target};
use crate::{Error, ErrorKind, background, site};

const LONGEST_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_CHORE_INTERVAL: Duration = Duration::from_millis(50);

/// After an outage Redis is left unread for this long: by then every other instance has reconnected
/// too, and has delivered the invalidations that it queued.
const SETTLING_TIME: Duration = LONGEST_BACKOFF.saturating_add(LONGEST_HEARTBEAT_INTERVAL);

/// The same after a silent outage, in which another's attempt can hang for two seconds.
const SETTLING_TIME_AFTER_SILENCE: Duration = Duration::from_millis(2250);

pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(Duration::ZERO)
    }

    pub(super) async fn wait(&mut self) {
        let pause = self.0;
        self.0 = (pause * 2).clamp(Duration::from_millis(20), LONGEST_BACKOFF);
        background::sleep(pause.mul_f64(rand::random_range(0.75..=1.0))).await;
    }
}

impl Remote {
    pub(super) fn heartbeat_interval(&self) -> Duration {
        (self.max_staleness / 4).min(LONGEST_HEARTBEAT_INTERVAL)
    }
}

pub(super) async fn run(remote: Arc<Remote>) {
    let mut supervisor = Supervisor {
        finder: Finder::new(Arc::clone(&remote.topology)),
        remote: Arc::clone(&remote),
        servers: Vec::new(),
        settling: Duration::ZERO,
        backoff: Backoff::new(),
    };
    tokio::select! {
        () = supervisor.keep_linked() => {}
        never = chores(&remote) => match never {},
    }
    *remote.layout.write() = None;
    remote.health.lose(Link::Down(disconnected()));
    let _once = remote.ended.set(());
}

async fn chores(remote: &Arc<Remote>) -> Infallible {
    let interval =
        (remote.topology.timeout() / 10).clamp(Duration::from_millis(1), LONGEST_CHORE_INTERVAL);
    loop {
        background::sleep(interval).await;
        remote.inspect_lanes(interval);
        remote.tell(&mut remote.renewals.take_due());
    }
}

struct Supervisor {
    remote: Arc<Remote>,
    finder: Finder,
    /// The identities of the servers that have our recent deletes.
    servers: Vec<u64>,
    /// For how long Redis is left unread once the link is back.
    settling: Duration,
    backoff: Backoff,
}

impl Supervisor {
    async fn keep_linked(&mut self) {
        let remote = Arc::clone(&self.remote);
        loop {
            let last_try = remote.closing.initialized();
            let Err(error) = self.hold_link().await else {
                return;
            };
            *remote.layout.write() = None;
            remote.health.report(&error);
            let was_silent = error.kind() == ErrorKind::Timeout;
            self.settling = self.settling.max(if was_silent {
                SETTLING_TIME_AFTER_SILENCE
            } else {
                SETTLING_TIME
            });
            // A connection that was cut can be back within a caller's timeout.
            let blip = remote.health.link() == Link::Up && error.kind() == ErrorKind::Unreachable;
            remote.health.lose(if blip {
                Link::Connecting
            } else {
                Link::Down(error)
            });
            tokio::select! {
                biased;
                () = remote.closing.wait() => {
                    if remote.outbox.is_idle() {
                        return;
                    }
                    if last_try {
                        return tracing::warn!("the cache was dropped with invalidations that never reached Redis");
                    }
                }
                () = remote.health.check_now.notified() => {}
                () = std::future::ready(()), if was_silent => {}
                () = self.backoff.wait() => {}
            }
        }
    }

    /// Returns `Ok` only when the cache is closed and nothing is pending.
    async fn hold_link(&mut self) -> Result<(), Error> {
        let remote = &Arc::clone(&self.remote);
        let connections = Connections::new(Arc::clone(&remote.topology));
        let proofs = Proofs::new();

        let layout = Arc::new(self.finder.find().await?);
        let sent = Tick::now();
        let servers = check_servers(remote, &connections, &layout, &proofs).await?;
        self.make_up_for_lost_deletes(servers);
        *remote.layout.write() = Some(layout);
        delivery::deliver_pending(remote, &connections).await?;
        remote
            .health
            .status
            .send_modify(|status| status.subscribing = true);
        let open_and_watch = async {
            // A subscription empties memory, so the first calls had better come after it.
            if self.settling.is_zero() {
                let subscribed = remote.status_when(|status| !status.subscribing);
                let _slow = background::timeout(remote.topology.timeout() / 2, subscribed).await;
            }
            remote.health.hold(std::mem::take(&mut self.settling));
            remote.health.passed_check(sent);
            self.watch_servers(&connections, &proofs).await
        };
        tokio::select! {
            error = delivery::run(remote, &connections) => Err(error),
            Err(error) = open_and_watch => Err(error),
            never = subscription::run(remote, &proofs) => match never {},
            () = remote.closing.wait() => Ok(()),
        }?;
        delivery::deliver_pending(remote, &connections).await?;
        let _late = background::timeout(remote.topology.patience(), remote.drain_lanes()).await;
        Ok(())
    }

    /// Entries from another server are void by their tokens, but a write that went to the old one
    /// may have raced a load on the new one.
    fn make_up_for_lost_deletes(&mut self, servers: Vec<u64>) {
        let remote = &self.remote;
        let before = std::mem::replace(&mut self.servers, servers);
        if before.contains(&0) {
            // With no identity to go by, this may be a restart from a snapshot of any age.
            let linked = site::readers().map(|reader| Path::of_namespace(reader.usage.namespace));
            let everything: Vec<_> = linked
                .chain(remote.ledger.namespaces())
                .map(Target::Overlapping)
                .collect();
            remote.post(&everything);
        } else if !before.iter().all(|server| self.servers.contains(server)) {
            remote.post(&remote.outbox.lately_delivered());
        }
    }

    async fn watch_servers(
        &mut self,
        connections: &Connections,
        proofs: &Proofs,
    ) -> Result<Infallible, Error> {
        let remote = &self.remote;

        loop {
            tokio::select! {
                () = background::sleep(remote.heartbeat_interval()) => {}
                () = remote.health.check_now.notified() => {}
            }
            let sent = Tick::now();
            let mut layout = remote.layout().ok_or_else(disconnected)?;
            if let Some(newer) = self.finder.find_again(&layout, connections).await? {
                layout = Arc::new(
                    newer
                        .succeeding(&layout)
                        .ok_or_else(super::primary_changed)?,
                );
                *remote.layout.write() = Some(Arc::clone(&layout));
            }
            let asked = Instant::now();
            self.servers = check_servers(remote, connections, &layout, proofs).await?;
            // Calls would only time out on a Redis this slow. If it was a short freeze, the wait for
            // the next heartbeat lets through the deletes that writers have queued meanwhile.
            if asked.elapsed() > remote.topology.timeout() {
                remote.health.report(&Error::timeout());
                remote.health.lose(Link::Down(Error::timeout()));
            } else {
                remote.health.passed_check(sent);
            }
            self.backoff = Backoff::new();
        }
    }
}

/// Every instance sees a server that refuses deletes or messages, whether or not it writes, and so
/// none goes on believing what the writers cannot correct.
async fn check_servers(
    remote: &Remote,
    connections: &Connections,
    layout: &Layout,
    proofs: &Proofs,
) -> Result<Vec<u64>, Error> {
    let asked = remote.freshness.now();
    let names = &remote.freshness.names;
    let mut probes: Commands = layout
        .key_for_each_node(|n| names.probe(n + 1))
        .map(|key| (key, Action::Delete))
        .collect();
    probes.push(names.probe(0), Action::Publish("".into()));

    let (mut answers, identities) = tokio::try_join!(
        connections.execute(layout, &probes),
        connections.identify(layout)
    )?;
    let mute = answers.pop().unwrap_or_default().refusal().cloned();
    all_accepted(&answers)?;

    let anonymous = identities
        .iter()
        .find_map(|identity| identity.clone().err());
    let known = remote.health.status.borrow().clone();
    for (error, was) in [(&mute, known.mute), (&anonymous, known.anonymous)] {
        if let Some(error) = error.as_ref().filter(|_| was.is_none()) {
            tracing::warn!(%error, "Redis does not allow all that the cache needs");
        }
    }
    if mute.is_none() {
        proofs.note(remote, Proof::Server, asked);
        if remote.outbox.has_unannounced() && known.deaf.is_none() {
            remote.post(&remote.outbox.take_unannounced());
        }
    }
    remote
        .health
        .status
        .send_modify(|status| (status.mute, status.anonymous) = (mute, anonymous));
    Ok(identities
        .into_iter()
        .map(Result::unwrap_or_default)
        .collect())
}
