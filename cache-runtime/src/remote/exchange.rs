//! One call's round trip: whether it may start, what it costs the call, and what its end says about Redis.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::budget::Overrun;
use super::lanes::Asked;
use super::trip::Seat;
use super::{Action, Answers, Budget, Commands, Receipt, Remote, all_accepted};
use crate::{Error, ErrorKind};

/// Gives `None` after a failure or a refusal, which has then been dealt with. Each call in flight
/// holds one, so it is small.
pub(crate) enum Exchange<'a> {
    Shared {
        remote: &'a Remote,
        seat: Seat,
        budget: &'a mut Budget,
        began: Instant,
    },
    Unusual(BoxFuture<'a, Option<Answers>>),
}

impl Future for Exchange<'_> {
    type Output = Option<Answers>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Unusual(exchange) => exchange.poll_unpin(context),
            Self::Shared {
                remote,
                seat,
                budget,
                began,
            } => seat.poll_unpin(context).map(|answers| {
                let ended = answers
                    .as_ref()
                    .map_or_else(|| *began + budget.left(), Answers::ended);
                remote.judge(budget.settle(*began, ended, answers))
            }),
        }
    }
}

impl Remote {
    /// Starts one round trip, which takes the commands.
    pub(crate) fn exchange<'a>(
        self: &'a Arc<Self>,
        commands: &mut Commands,
        budget: &'a mut Budget,
        now: Instant,
    ) -> Exchange<'a> {
        if !self.health.is_usable() {
            return Exchange::Unusual(Box::pin(std::future::ready(None)));
        }
        let Some(receipt) = self.pending_for(commands) else {
            return self.exchange_now(commands, budget, now);
        };
        let mut commands = std::mem::take(commands);
        Exchange::Unusual(Box::pin(async move {
            self.deleted(receipt, budget).await.ok()?;
            self.exchange_now(&mut commands, budget, Instant::now())
                .await
        }))
    }

    fn exchange_now<'a>(
        self: &'a Arc<Self>,
        commands: &mut Commands,
        budget: &'a mut Budget,
        began: Instant,
    ) -> Exchange<'a> {
        match self.ask(commands, began + budget.left()) {
            Asked::Seated(seat) => Exchange::Shared {
                remote: self,
                seat,
                budget,
                began,
            },
            Asked::Direct(lane) => {
                let trip = self.make_own_trip(lane, std::mem::take(commands));
                Exchange::Unusual(Box::pin(async { self.judge(budget.spend(trip).await) }))
            }
        }
    }

    #[inline]
    fn judge(&self, outcome: Result<Answers, Overrun>) -> Option<Answers> {
        match outcome {
            Ok(answers) => match answers.outcome().map(all_accepted) {
                Ok(Ok(())) => return Some(answers),
                Ok(Err(refusal)) => self.note_refusal(&refusal),
                Err(error) => self.health.trip(error),
            },
            Err(overrun) if overrun.blames_redis => self.health.trip(&Error::timeout()),
            Err(_) => {}
        }
        None
    }

    /// The invalidation of this instance's that must reach Redis before it is asked about these stamps.
    fn pending_for(&self, commands: &Commands) -> Option<Receipt> {
        if self.outbox.is_idle() {
            return None;
        }
        let stamps = commands
            .iter()
            .filter(|(_, action)| matches!(action, Action::Token | Action::Create { .. }));
        let last = stamps
            .map(|(stamp, _)| self.outbox.last_to_hit(stamp))
            .max()?;
        (!self.outbox.has_delivered(last)).then_some(Receipt(last))
    }

    /// Redis has refused a command. A full one still serves reads, so that opens no breaker.
    fn note_refusal(&self, error: &Error) {
        if error.kind() == ErrorKind::OutOfMemory {
            self.health.report(error);
        } else {
            self.health.trip(error);
        }
    }
}
