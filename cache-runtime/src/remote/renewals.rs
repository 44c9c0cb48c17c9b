//! Keeps the leases and stamps of running loads from expiring.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Commands;
use crate::clock::Tick;

/// How long the fleet waits for a holder that has died.
pub(crate) const LEASE_LIFE: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Schedule {
    last_id: u64,
    due: foldhash::HashMap<u64, (Tick, Commands)>,
}

#[derive(Clone, Default)]
pub(super) struct Renewals(Arc<Mutex<Schedule>>);

/// Renewing ends when this is dropped.
pub(crate) struct Renewal {
    renewals: Renewals,
    id: u64,
}

impl Renewals {
    pub(super) fn start(&self, commands: Commands) -> Renewal {
        let mut schedule = self.0.lock();
        schedule.last_id += 1;
        let id = schedule.last_id;
        schedule.due.insert(id, (Tick::now() + INTERVAL, commands));
        Renewal {
            renewals: self.clone(),
            id,
        }
    }

    pub(super) fn take_due(&self) -> Commands {
        let now = Tick::now();
        let mut all = Commands::default();
        for (due, commands) in self
            .0
            .lock()
            .due
            .values_mut()
            .filter(|(due, _)| *due <= now)
        {
            *due = now + INTERVAL;
            all.append(&mut commands.clone());
        }
        all
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        let _commands = self.renewals.0.lock().due.remove(&self.id);
    }
}
