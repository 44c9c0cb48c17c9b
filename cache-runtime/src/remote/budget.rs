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

    pub(super) fn left(&self) -> Duration {
        self.left
    }

    pub(super) async fn spend<T>(&mut self, on: impl Future<Output = T>) -> Result<T, Overrun> {
        let began = Instant::now();
        let result = background::timeout(self.left, on).await.ok();
        // The timer would have won if it was Redis that took this long, so it was the caller.
        let was_late = result.is_some() && began.elapsed() > self.left;
        self.settle(began, if was_late { began } else { Instant::now() }, result)
    }

    /// Charges for a wait, which can have ended long before the caller was polled again.
    #[inline]
    pub(super) fn settle<T>(
        &mut self,
        began: Instant,
        ended: Instant,
        result: Option<T>,
    ) -> Result<T, Overrun> {
        let allowed = self.left;
        self.charge(ended.saturating_duration_since(began));
        result.ok_or_else(|| Overrun {
            blames_redis: allowed >= self.whole / 2 && began.elapsed() < allowed + LATE,
        })
    }
}
