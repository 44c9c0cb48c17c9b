//! One clock for all the processes of a run. An `Instant` cannot leave its process.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A reading of the machine's monotonic clock.
pub type Time = Duration;

pub fn now() -> Time {
    Time::try_from(clock_gettime(ClockId::Monotonic)).expect("a monotonic clock is not negative")
}
