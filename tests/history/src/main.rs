//! Runs several client processes under a seeded schedule of faults, and checks each of their
//! reads against the promises Fresh and Bounded. See `docs/faults.md`.

mod check;
mod client;
mod clock;
mod fleet;
mod record;
mod report;
mod round;
mod schedule;
mod servers;
mod source;

use anyhow::{Result, bail};
use cache_tests::Topology;

const USAGE: &str = "\
usage: history [--seed N] [--reads N] [--faults N]

Runs rounds with the seeds N, N + 1, and so on, until it has seen that many reads and faults:
one round by default. A round's seed decides its topology and its schedule.";

const TOPOLOGIES: [Topology; 3] = [Topology::Standalone, Topology::Sentinel, Topology::Cluster];

fn main() -> Result<()> {
    if let Ok(orders) = std::env::var(fleet::ORDERS) {
        return client::run(&serde_json::from_str(&orders)?);
    }
    let mut arguments = pico_args::Arguments::from_env();
    let first_seed = arguments
        .opt_value_from_str("--seed")?
        .unwrap_or_else(rand::random::<u32>);
    let reads = arguments.opt_value_from_str("--reads")?.unwrap_or(0);
    let faults = arguments.opt_value_from_str("--faults")?.unwrap_or(0);
    if !arguments.finish().is_empty() {
        bail!(USAGE);
    }

    let mut report = report::Report::default();
    for seed in u64::from(first_seed).. {
        let topology = TOPOLOGIES[(seed % 3) as usize];
        println!("--seed {seed}: {topology:?}");
        round::run(topology, seed, &mut report)?;
        println!(
            "  so far {} reads, {} faults, {} violations",
            report.reads,
            report.faults(),
            report.violations()
        );
        if report.reads >= reads && report.faults() >= faults {
            break;
        }
    }
    println!("{report}");
    report.conclude()
}
