//! Invalidations that are to be made once more, for what the write itself could not see.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::clock::Tick;
use crate::key::Target;

/// Past this many paths, further repeats are of whole namespaces.
const MAX_PATHS: usize = 100_000;

/// Those are merged when they fall in one such step: a quarter of a second.
const COARSE_STEP: u64 = 1 << 30;

/// Repeats with the same target and group are merged into the last of them. That is safe because
/// the write that postpones a repeat has just invalidated the same entries.
type Repeat = (Target, Tick);

#[derive(Default)]
struct Schedule {
    due: foldhash::HashMap<Repeat, Tick>,
    /// Each repeat once, no later than it is due.
    order: BinaryHeap<Reverse<(Tick, Repeat)>>,
}

#[derive(Default)]
pub(crate) struct Repeats {
    schedule: Mutex<Schedule>,
    /// The first repeat is earlier than it was.
    pub(crate) advanced: Notify,
}

impl Repeats {
    pub(crate) fn add(&self, target: &Target, now: Tick, delay: Duration) {
        let schedule = &mut *self.schedule.lock();
        let (mut repeat, mut due) = ((target.clone(), Tick::PAST + delay), now + delay);
        if schedule.due.len() >= MAX_PATHS && !schedule.due.contains_key(&repeat) {
            due = Tick(due.0 | (COARSE_STEP - 1));
            repeat = (target.whole_namespace(), due);
        }
        if let Some(merged) = schedule.due.get_mut(&repeat) {
            *merged = due.max(*merged);
            return;
        }
        if schedule
            .order
            .peek()
            .is_none_or(|Reverse((first, _))| due < *first)
        {
            self.advanced.notify_one();
        }
        schedule.due.insert(repeat.clone(), due);
        schedule.order.push(Reverse((due, repeat)));
    }

    pub(crate) fn next(&self) -> Tick {
        self.schedule
            .lock()
            .order
            .peek()
            .map_or(Tick::NEVER, |Reverse((due, _))| *due)
    }

    pub(crate) fn take_due(&self, now: Tick) -> Vec<Target> {
        let schedule = &mut *self.schedule.lock();
        let mut targets = Vec::new();
        while schedule
            .order
            .peek()
            .is_some_and(|Reverse((first, _))| *first <= now)
        {
            let Some(Reverse((_, repeat))) = schedule.order.pop() else {
                break;
            };
            let due = schedule.due[&repeat];
            if due > now {
                schedule.order.push(Reverse((due, repeat)));
            } else {
                schedule.due.remove(&repeat);
                targets.push(repeat.0);
            }
        }
        if schedule.due.is_empty() {
            schedule.due.shrink_to(1024);
            schedule.order.shrink_to(1024);
        }
        targets
    }
}
