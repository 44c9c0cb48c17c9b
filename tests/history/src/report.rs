//! The totals of a run, and whether they amount to a pass.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::check::{Duty, Limit, Verdict};
use crate::record::{Read, Served, Shape};

#[derive(Default)]
pub struct Report {
    pub reads: u64,
    pub served: Served,
    rows: u64,
    /// By shape: the rows read, and those of them that were loaded before the call began.
    reuse: [(u64, u64); Shape::ALL.len()],
    writes: u64,
    excused_writes: BTreeMap<Limit, u64>,
    faults: BTreeMap<String, u64>,
    within_bound: u64,
    longest_lag: Duration,
    excused: BTreeMap<Limit, u64>,
    breaks_fresh: u64,
    breaks_bounded: u64,
}

impl Report {
    pub fn add_fault(&mut self, name: &str) {
        *self.faults.entry(name.to_owned()).or_default() += 1;
    }

    pub fn add_write(&mut self, duty: &Duty) {
        self.writes += 1;
        if let Some((limit, _)) = duty.excuses.first() {
            *self.excused_writes.entry(*limit).or_default() += 1;
        }
    }

    pub fn add_read(&mut self, read: &Read, verdict: Verdict) {
        self.reads += u64::from(read.first_of_call);
        self.rows += 1;
        let (rows, reused) = &mut self.reuse[read.shape as usize];
        *rows += 1;
        *reused += u64::from(read.row.loaded < read.started);
        match verdict {
            Verdict::Current => {}
            Verdict::WithinBound(lag) => {
                self.within_bound += 1;
                self.longest_lag = self.longest_lag.max(lag);
            }
            Verdict::Excused(limit) => *self.excused.entry(limit).or_default() += 1,
            Verdict::BreaksFresh => self.breaks_fresh += 1,
            Verdict::BreaksBounded => self.breaks_bounded += 1,
        }
    }

    pub fn faults(&self) -> u64 {
        self.faults.values().sum()
    }

    pub fn violations(&self) -> u64 {
        self.breaks_fresh + self.breaks_bounded
    }

    /// A cache that is dead has no violations, and neither has one that is always excused.
    pub fn conclude(&self) -> Result<()> {
        ensure!(
            self.violations() == 0,
            "{} rows broke a promise",
            self.violations()
        );
        for (shape, (rows, reused)) in Shape::ALL.iter().zip(self.reuse) {
            ensure!(
                reused * 10 > rows,
                "{shape:?} was hardly cached: {reused} of {rows} rows"
            );
        }
        ensure!(self.served.stale > 0, "no stale window was used");
        let excused: u64 = self.excused.values().sum();
        ensure!(
            excused * 20 < self.rows,
            "over 5% of the rows read were excused"
        );
        let excused_writes: u64 = self.excused_writes.values().sum();
        ensure!(
            excused_writes * 2 < self.writes,
            "over half of the writes had an excuse"
        );
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Served {
            memory,
            redis,
            stale,
            shared,
            loaded,
        } = self.served;
        writeln!(
            f,
            "reads        {} calls, which returned {} rows",
            self.reads, self.rows
        )?;
        writeln!(
            f,
            "served       {memory} from memory, {redis} from Redis, {stale} in a stale window, \
             {shared} by a shared load, {loaded} by their own"
        )?;
        write!(f, "from cache  ")?;
        for (shape, (rows, reused)) in Shape::ALL.iter().zip(self.reuse) {
            write!(f, " {shape:?} {}%", reused * 100 / rows.max(1))?;
        }
        writeln!(
            f,
            "\nwrites       {} rows; under a limit: {:?}",
            self.writes, self.excused_writes
        )?;
        writeln!(f, "faults       {}: {:?}", self.faults(), self.faults)?;
        writeln!(
            f,
            "within bound {} stale rows, by {:.3?} at most",
            self.within_bound, self.longest_lag
        )?;
        writeln!(f, "excused      {:?}", self.excused)?;
        write!(
            f,
            "violations   {} of Fresh, {} of Bounded",
            self.breaks_fresh, self.breaks_bounded
        )
    }
}
