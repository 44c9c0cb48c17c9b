//! The coarse monotonic clock. Reading `Instant::now()` would cost as much as a whole memory hit.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Longer settings are cut to this, so that no sum of a time and a duration overflows.
pub(crate) const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// How far the coarse clock can lag: one scheduler tick at 100 Hz.
pub(crate) const RESOLUTION: Duration = Duration::from_millis(10);

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A moment, in seconds as 32.32 fixed point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Tick(pub(crate) u64);

impl Tick {
    pub(crate) const PAST: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        // Plain `now` also writes to a global, which threads would fight over.
        Self(coarsetime::Instant::now_without_cache_update().as_ticks())
    }

    /// Zero if `later` is not later.
    pub(crate) fn until(self, later: Self) -> Duration {
        let ticks = later.0.saturating_sub(self.0);
        let nanos = ((ticks & u64::from(u32::MAX)) * NANOS_PER_SECOND) >> 32;
        Duration::from_secs(ticks >> 32) + Duration::from_nanos(nanos)
    }
}

fn ticks(duration: Duration) -> u64 {
    let duration = duration.min(LONGEST);
    duration.as_secs() << 32 | (u64::from(duration.subsec_nanos()) << 32).div_ceil(NANOS_PER_SECOND)
}

impl Add<Duration> for Tick {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(ticks(duration)))
    }
}

impl Sub<Duration> for Tick {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(ticks(duration)))
    }
}

/// Whole milliseconds for Redis, which refuses an expiry of zero.
pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).map_or(u64::MAX, |millis| millis.max(1))
}
