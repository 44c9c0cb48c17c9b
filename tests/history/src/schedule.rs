//! The faults of one round, drawn from its seed.

use std::time::Duration;

use cache_tests::Topology;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// How many client processes run at a time.
pub const SEATS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClientFault {
    DelayLink,
    CutLink,
    SwallowLink,
    /// Only the connections that subscribe go silent.
    SwallowSubscription,
    Pause,
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServerFault {
    Freeze,
    Flush,
    /// Takes a snapshot, lets writes go on, then kills the server and starts it from that.
    RestartFromSnapshot,
    /// Kills a primary whose replica has fallen behind.
    CrashFailover,
    /// Promotes a replica while its primary lives.
    PlannedFailover,
    Reshard,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step<F> {
    pub fault: F,
    /// The calm before it.
    pub after: Duration,
    pub lasts: Duration,
    pub latency: Duration,
    /// Picks the seat or the server, modulo their number.
    pub target: usize,
}

/// Two tracks that run side by side, so that clients also fail while Redis does.
#[derive(Debug, PartialEq)]
pub struct Schedule {
    pub clients: Vec<Step<ClientFault>>,
    pub servers: Vec<Step<ServerFault>>,
}

impl Schedule {
    /// Each fault that the topology can have comes up, in a random order.
    pub fn draw(topology: Topology, seed: u64) -> Self {
        use ClientFault::{CutLink, DelayLink, Kill, Pause, SwallowLink, SwallowSubscription};
        use ServerFault::{
            CrashFailover, Flush, Freeze, PlannedFailover, Reshard, RestartFromSnapshot,
        };

        let rng = &mut StdRng::seed_from_u64(seed);
        let clients = [
            DelayLink,
            CutLink,
            SwallowLink,
            SwallowSubscription,
            Pause,
            Kill,
        ];
        let servers: &[_] = match topology {
            Topology::Standalone | Topology::Tls => &[
                Freeze,
                Freeze,
                Flush,
                RestartFromSnapshot,
                RestartFromSnapshot,
            ],
            Topology::Sentinel => &[Freeze, Flush, CrashFailover, PlannedFailover],
            Topology::Cluster => &[Freeze, Flush, CrashFailover, PlannedFailover, Reshard],
        };
        Self {
            clients: track(clients.repeat(2), 100..700, rng),
            servers: track(servers.to_vec(), 1500..3000, rng),
        }
    }
}

fn track<F>(mut faults: Vec<F>, calm_ms: std::ops::Range<u64>, rng: &mut StdRng) -> Vec<Step<F>> {
    faults.shuffle(rng);
    let step = |fault| {
        // Blips that a client hardly notices, and outages that outlast `max_staleness`.
        let lasts_ms = if rng.random_bool(0.4) {
            20..400
        } else {
            1100..2500
        };
        Step {
            fault,
            after: Duration::from_millis(rng.random_range(calm_ms.clone())),
            lasts: Duration::from_millis(rng.random_range(lasts_ms)),
            latency: Duration::from_millis(1 << rng.random_range(2..10)),
            target: rng.random_range(0..60),
        }
    };
    faults.into_iter().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_decides_the_schedule() {
        let draw = |seed| Schedule::draw(Topology::Cluster, seed);
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
    }
}
