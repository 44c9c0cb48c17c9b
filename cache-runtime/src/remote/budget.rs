//! How much longer one call may wait for Redis, over all its round trips.

use std::time::{Duration, Instant};

use crate::background;

/// A caller that sees its timer this late was not running, and so nor was its connection.
const LATE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub(crate) struct Budget {
    whole: Duration,
    left: Duration,
}

pub(super) struct Overrun {
    /// False if Redis was given too little time, or the caller's runtime stood still. One such
    /// call goes on without Redis, but says nothing about it to the others.
    pub(super) blames_redis: bool,
}

impl Budget {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self {
            whole: timeout,
            left: timeout,
        }
    }

    pub(crate) fn charge(&mut self, spent: Duration) {
        self.left = self.left.saturating_sub(spent);
    }

    /// `ended` says when the wait was over, which can be long before the caller is polled again.
    pub(super) async fn spend<T>(
        &mut self,
        on: impl Future<Output = T>,
        ended: impl FnOnce(&T) -> Option<Instant>,
    ) -> Result<T, Overrun> {
        let (began, allowed) = (Instant::now(), self.left);
        let result = background::timeout(allowed, on).await;
        let spent = result
            .as_ref()
            .ok()
            .and_then(ended)
            .unwrap_or_else(Instant::now)
            .saturating_duration_since(began);
        self.charge(spent);
        result.map_err(|_| Overrun {
            blames_redis: allowed >= self.whole / 2 && spent < allowed + LATE,
        })
    }
}
