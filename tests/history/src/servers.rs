//! The faults that strike Redis.

use std::thread::sleep;
use std::time::Duration;

use cache_tests::{Deployment, Server, Topology};

use crate::check::Split;
use crate::clock;
use crate::schedule::{ServerFault, Step};

/// Keys whose slots matter most: the channel, a stamp of every entry, and those of hot rows.
const BUSY_KEYS: [&str; 5] = [
    "cache:@invalidate:0",
    "cache:@below:row",
    "cache:@below:row:0",
    "cache:@at:row:1",
    "cache:@at:row:0:0",
];

/// A deposed primary lives on for at least this long, to catch clients that stay with it.
const AFTERLIFE: Duration = Duration::from_secs(2);

/// Injects the fault and undoes it.
pub fn inject(deployment: &Deployment, step: &Step<ServerFault>) -> Option<Split> {
    let primaries = deployment.primaries();
    let primary = primaries[step.target % primaries.len()];
    match step.fault {
        ServerFault::Freeze => {
            primary.freeze();
            sleep(step.lasts);
            primary.thaw();
        }
        ServerFault::Flush => primary.command(&["FLUSHALL"]),
        ServerFault::RestartFromSnapshot => {
            primary.snapshot();
            sleep(step.lasts);
            primary.kill();
            sleep(step.latency);
            primary.restart();
        }
        ServerFault::CrashFailover => {
            deployment.crash_over_lagging(primary, || sleep(step.lasts));
            primary.restart();
        }
        ServerFault::PlannedFailover => return fail_over(deployment, primary, step),
        ServerFault::Reshard => reshard(deployment, step),
    }
    deployment.settle();
    None
}

fn fail_over(deployment: &Deployment, primary: &Server, step: &Step<ServerFault>) -> Option<Split> {
    let began = clock::now();
    deployment.fail_over(primary);
    // A Cluster's primary stops taking writes first. Under Sentinel it goes on until it is told.
    if deployment.topology() == Topology::Cluster {
        return None;
    }
    let sentinels_agreed = clock::now();
    sleep(AFTERLIFE + step.lasts);
    deployment.settle();
    Some(Split {
        began,
        sentinels_agreed,
        demoted: clock::now(),
    })
}

fn reshard(deployment: &Deployment, step: &Step<ServerFault>) {
    for key in BUSY_KEYS.iter().cycle().skip(step.target).take(2) {
        let owner = deployment.owner(key).port();
        let mut others = deployment.primaries();
        others.retain(|server| server.port() != owner);
        let to = others[step.target % others.len()];
        deployment.migrate_pausing(deployment.slot(key), to, || sleep(step.lasts / 2));
    }
}

/// When a fault cannot be injected or undone, only the servers can say why.
pub struct LogsOnPanic<'a>(pub &'a Deployment);

impl Drop for LogsOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for server in self.0.servers().iter().chain(self.0.sentinels()) {
                eprintln!("The log of port {}:\n{}", server.port(), server.log());
            }
        }
    }
}
