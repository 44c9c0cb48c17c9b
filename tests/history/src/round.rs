//! One round: new servers and clients, one schedule of faults, and then the verdicts.

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::Result;
use cache_tests::{Deployment, Scratch, Topology};

use crate::check::{Duty, Judge, Life, Split, Verdict};
use crate::clock::{self, Time};
use crate::fleet::{Fleet, log_of};
use crate::record::{Event, Read};
use crate::report::Report;
use crate::schedule::{SEATS, Schedule, Step};
use crate::servers;

/// Long enough for a value that the last fault left stale to be read past every bound.
const AFTERMATH: Duration = Duration::from_secs(3);
const VIOLATIONS_SHOWN: usize = 8;

/// A fault as it happened.
struct Injected {
    name: String,
    detail: String,
    during: Range<Time>,
}

impl Injected {
    fn new(step: &Step<impl Debug>, during: Range<Time>) -> Self {
        Self {
            name: format!("{:?}", step.fault),
            detail: format!(
                "target {}, {:?}, latency {:?}",
                step.target % SEATS,
                step.lasts,
                step.latency
            ),
            during,
        }
    }
}

struct History {
    began: Time,
    lives: Vec<Life>,
    faults: Vec<Injected>,
    splits: Vec<Split>,
}

/// Adds the round's figures to `report`, and prints its violations.
pub fn run(topology: Topology, seed: u64, report: &mut Report) -> Result<()> {
    let folder = Scratch::create();
    let history = History::record(topology, seed, folder.path())?;
    history.judge(folder.path(), report)
}

impl History {
    fn record(topology: Topology, seed: u64, folder: &Path) -> Result<Self> {
        let schedule = Schedule::draw(topology, seed);
        let deployment = &Deployment::with_replicas(topology);
        let began = clock::now();
        let mut fleet = Fleet::start(deployment, folder, seed)?;
        fleet.until_caching();

        let (mut faults, mut server_faults, mut splits) = (Vec::new(), Vec::new(), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                let _logs = servers::LogsOnPanic(deployment);
                for step in &schedule.servers {
                    sleep(step.after);
                    let began = clock::now();
                    splits.extend(servers::inject(deployment, step));
                    server_faults.push(Injected::new(step, began..clock::now()));
                }
            });
            for step in &schedule.clients {
                sleep(step.after);
                faults.push(Injected::new(step, fleet.inject(step)?));
            }
            anyhow::Ok(())
        })?;
        faults.append(&mut server_faults);
        faults.sort_by_key(|fault| fault.during.start);

        fleet.until_caching();
        sleep(AFTERMATH);
        Ok(Self {
            began,
            lives: fleet.stop()?,
            faults,
            splits,
        })
    }

    fn judge(&self, folder: &Path, report: &mut Report) -> Result<()> {
        let judge = Judge::new(&self.lives, &self.splits);
        judge.duties().for_each(|duty| report.add_write(duty));
        self.faults
            .iter()
            .for_each(|fault| report.add_fault(&fault.name));

        // One for each write, since a stale entry is read many times.
        let mut shown = Vec::new();
        for (client, life) in self.lives.iter().enumerate() {
            report.served += Event::last_served(&life.events);
            Read::for_each(&log_of(folder, client), |read| {
                let (verdict, duty) = judge.judge(client, read);
                report.add_read(read, verdict);
                if let (Verdict::BreaksFresh | Verdict::BreaksBounded, Some(duty)) = (verdict, duty)
                    && shown.len() < VIOLATIONS_SHOWN
                    && !shown.contains(&duty.write.started)
                {
                    shown.push(duty.write.started);
                    self.show(verdict, client, read, duty);
                }
            })?;
        }
        if !shown.is_empty() {
            for Injected {
                name,
                detail,
                during,
            } in &self.faults
            {
                println!(
                    "  {:.3} to {:.3}: {name} ({detail})",
                    self.at(during.start),
                    self.at(during.end)
                );
            }
        }
        Ok(())
    }

    fn show(&self, verdict: Verdict, client: usize, read: &Read, duty: &Duty) {
        let Duty {
            write,
            writer,
            excuses,
        } = duty;
        println!(
            "{verdict:?}: at {:.3} client {client} read {:?} {}:{} and got version {}, loaded at {:.3}",
            self.at(read.started),
            read.shape,
            write.id.group,
            write.id.item,
            read.row.version,
            self.at(read.row.loaded),
        );
        println!(
            "  client {writer} wrote version {} from {:.3} to {:.3}{}",
            write.version,
            self.at(write.started),
            self.at(write.returned),
            if write.queued { ", queued" } else { "" },
        );
        for (limit, time) in excuses {
            println!(
                "  {limit:?} from {:.3} to {:.3}",
                self.at(time.start),
                self.at(time.end)
            );
        }
    }

    /// Seconds into the round.
    fn at(&self, time: Time) -> f64 {
        time.saturating_sub(self.began).as_secs_f64()
    }
}
