//! Hears the other instances, and proves with a heartbeat that nothing they said was missed.

use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;

use super::supervisor::Backoff;
use super::transport::Subscriber;
use super::{Remote, disconnected, message};
use crate::clock::{RESOLUTION, Tick};
use crate::stats::Event;
use crate::{Error, background};

/// Memory is trusted for `max_staleness` after the older of two proofs was asked for.
pub(super) struct Proofs(Mutex<[Tick; 2]>);

#[derive(Clone, Copy)]
pub(super) enum Proof {
    /// A ping was answered, and so everything published before it has been heard.
    Hearing,
    /// This server is still the primary, and takes deletes and messages.
    Server,
}

impl Proofs {
    pub(super) fn new() -> Self {
        Self(Mutex::new([Tick::PAST; 2]))
    }

    pub(super) fn note(&self, remote: &Remote, proof: Proof, asked: Tick) {
        let mut proofs = self.0.lock();
        proofs[proof as usize] = asked;
        let older = proofs[0].min(proofs[1]);
        if older != Tick::PAST {
            remote
                .freshness
                .listen_until(older + remote.max_staleness.saturating_sub(RESOLUTION));
        }
    }
}

fn hear(remote: &Remote, payload: &[u8]) {
    match message::read(payload) {
        Some(message) if message.sender == &*remote.sender => {}
        Some(message) => {
            remote.freshness.kill(&message.targets);
            for counters in message
                .targets
                .iter()
                .filter_map(|target| remote.ledger.find(target.path()))
            {
                counters.count(Event::InvalidationReceived);
            }
        }
        None => {
            remote.freshness.kill_all();
            remote.health.report(&Error::new(
                crate::ErrorKind::Refused,
                "an unreadable message on the invalidation channel emptied the memory tier",
            ));
        }
    }
}

async fn subscribe(remote: &Arc<Remote>, proofs: &Proofs) -> Option<Subscriber> {
    let asked = remote.freshness.now();
    let attempt = async {
        let layout = remote.layout().ok_or_else(disconnected)?;
        let listener = Arc::clone(remote);
        Subscriber::open(&remote.topology, &layout, &remote.channel, move |payload| {
            hear(&listener, payload);
        })
        .await
    };
    let subscriber = attempt.await;
    if subscriber.is_ok() {
        // Nobody knows what was said while we were not listening.
        remote.freshness.kill_all();
        proofs.note(remote, Proof::Hearing, asked);
    }
    note_deafness(remote, subscriber.as_ref().err());
    subscriber.ok()
}

fn note_deafness(remote: &Remote, error: Option<&Error>) {
    if let Some(error) = error {
        remote.health.report(error);
    }
    remote
        .health
        .status
        .send_modify(|status| (status.subscribing, status.deaf) = (false, error.cloned()));
}

pub(super) async fn run(remote: &Arc<Remote>, proofs: &Proofs) -> Infallible {
    let mut backoff = Backoff::new();
    loop {
        if let Some(mut subscriber) = subscribe(remote, proofs).await {
            let error = loop {
                let beat = async {
                    background::sleep(remote.heartbeat_interval()).await;
                    remote.freshness.now()
                };
                match subscriber.ping_after(beat).await {
                    Ok(asked) => proofs.note(remote, Proof::Hearing, asked),
                    Err(error) => break error,
                }
                backoff = Backoff::new();
            };
            note_deafness(remote, Some(&error));
        }
        backoff.wait().await;
    }
}
