//! Takes invalidations from the outbox to Redis: first the deletes, then the message.

use super::transport::{Connections, Layout};
use super::{Action, Commands, Remote, all_accepted, disconnected, message};
use crate::key::Target;
use crate::{Error, ErrorKind};

/// Keeps one pipeline short enough not to hold up the server, and one message readable.
const TARGETS_PER_TRIP: usize = 500;

pub(super) async fn run(remote: &Remote, connections: &Connections) -> Error {
    loop {
        remote.outbox.posted.notified().await;
        if let Err(error) = deliver_pending(remote, connections).await {
            return error;
        }
    }
}

pub(super) async fn deliver_pending(
    remote: &Remote,
    connections: &Connections,
) -> Result<(), Error> {
    let (targets, number) = remote.outbox.collect();
    let mut announced = true;
    for targets in targets.chunks(TARGETS_PER_TRIP) {
        let layout = remote.layout().ok_or_else(disconnected)?;
        announced &= deliver(remote, connections, &layout, targets).await?;
    }
    remote.outbox.confirm(number, announced);
    Ok(())
}

/// Says whether the message was accepted as well as the deletes.
async fn deliver(
    remote: &Remote,
    connections: &Connections,
    layout: &Layout,
    targets: &[Target],
) -> Result<bool, Error> {
    let mut commands = Commands::default();
    for target in targets {
        remote
            .freshness
            .names
            .stamps_hit_by(target, |stamp| commands.push(stamp, Action::Delete));
    }
    // Whoever hears the message reads Redis next. One connection keeps that order; several do not.
    if layout.is_sharded() {
        all_accepted(
            &connections
                .execute(layout, &std::mem::take(&mut commands))
                .await?,
        )?;
    }
    commands.push(
        &remote.channel,
        Action::Publish(message::write(&remote.sender, targets).into()),
    );
    let mut answers = connections.execute(layout, &commands).await?;
    let published = answers.pop().unwrap_or_default();
    all_accepted(&answers)?;
    match published.refusal() {
        None => Ok(true),
        // Instances that may not publish do not trust their memory, so Redis can stay in use.
        Some(error) if error.kind() == ErrorKind::Permission => {
            remote.health.report(error);
            remote
                .health
                .status
                .send_modify(|status| status.mute = Some(error.clone()));
            Ok(false)
        }
        Some(error) => Err(error.clone()),
    }
}
