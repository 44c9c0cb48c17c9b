//! Markdown.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chart::Bar;
use crate::drivers::Budget;
use crate::rounds::Timing;
use crate::sections::Section;
use crate::settings::Settings;

pub const COMPARISON_COLUMNS: &[&str] = &[
    "Work",
    "Peer",
    "Ours",
    "Theirs",
    "Our p99",
    "Their p99",
    "Ratio",
    "Range",
    "Goal",
    "Met",
];
pub const TIMING_COLUMNS: &[&str] = &["Work", "Through", "Calls", "Range", "Median", "p99"];

/// One line of a table.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub cells: Vec<String>,
    pub bar: Option<Bar>,
}

impl Line {
    pub fn new<'a>(cells: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            cells: cells.into_iter().map(str::to_owned).collect(),
            bar: None,
        }
    }

    /// The first side beside each of the others.
    pub fn comparisons(work: &str, timings: &[Timing]) -> Vec<Self> {
        match timings {
            [ours, peers @ ..] if !peers.is_empty() => peers
                .iter()
                .map(|peer| Self::comparison(work, ours, peer))
                .collect(),
            _ => Self::timings(work, timings),
        }
    }

    fn comparison(work: &str, ours: &Timing, peer: &Timing) -> Self {
        let mut line = Self::new([
            work,
            &peer.name,
            &rate(ours.rate().median),
            &rate(peer.rate().median),
            &duration(ours.latency(99)),
            &duration(peer.latency(99)),
        ]);
        line.add_ratio(work, ours, peer);
        line
    }

    /// Adds the ratio, its range, the goal and whether it is met, and a bar for the chart.
    pub fn add_ratio(&mut self, work: &str, ours: &Timing, peer: &Timing) {
        let ratio = ours.ratio_to(peer);
        self.cells.extend([
            format!("**{}×**", figure(ratio.median)),
            format!("{} to {}", figure(ratio.low), figure(ratio.high)),
        ]);
        if let Some(goal) = peer.goal {
            self.cells
                .extend([format!("{goal}×"), verdict(ratio.median >= goal).to_owned()]);
        }
        self.bar = Some(Bar {
            work: work.to_owned(),
            peer: peer.name.clone(),
            ratio,
            goal: peer.goal,
        });
    }

    /// Each side by itself.
    pub fn timings(work: &str, timings: &[Timing]) -> Vec<Self> {
        let line = |timing: &Timing| {
            let spread = timing.rate();
            Self::new([
                work,
                &timing.name,
                &rate(spread.median),
                &format!("{} to {}", rate(spread.low), rate(spread.high)),
                &duration(timing.latency(50)),
                &duration(timing.latency(99)),
            ])
        };
        timings.iter().map(line).collect()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "| {} |", self.cells.join(" | "))
    }
}

pub fn heading(section: &Section) -> String {
    let columns = Line::new(section.columns.iter().copied());
    let rule = "|---".repeat(section.columns.len());
    format!("### {}\n\n{columns}\n{rule}|", section.title)
}

/// The hardware, the software and the rounds.
pub fn conditions(settings: &Settings) -> String {
    let output = |program, arguments: &[&str]| {
        let output = Command::new(program).args(arguments).output().ok()?;
        Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
    };
    let after = |text: Option<String>, label: &str, end: char| {
        let value = text?.split_once(label)?.1.split(end).next()?.to_owned();
        Some(value)
    };
    let cpu_info = std::fs::read_to_string("/proc/cpuinfo").ok();
    let [processor, rust, redis] = [
        after(cpu_info, "model name\t: ", '\n')
            .or_else(|| output("sysctl", &["-n", "machdep.cpu.brand_string"])),
        after(output("rustc", &["--version"]), "rustc ", ' '),
        after(output("redis-server", &["--version"]), "v=", ' '),
    ]
    .map(|found| found.unwrap_or_else(|| "(unknown)".to_owned()));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let length = match settings.budget {
        Budget::Time(time) => duration(time),
        Budget::Calls(calls) => format!("{} calls", count(calls)),
    };
    format!(
        "{processor}, {cores} cores, {} on {}; Rust {rust}; Redis {redis} on the same machine; \
         {} of {length}.",
        std::env::consts::OS,
        std::env::consts::ARCH,
        several(settings.rounds as u64, "alternating round"),
    )
}

pub fn verdict(met: bool) -> &'static str {
    if met { "yes" } else { "**no**" }
}

/// Three digits, or two decimals below one.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 caller`, `256 callers`.
pub fn several(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", count(number))
}

pub fn rate(per_second: f64) -> String {
    scaled(per_second, &["/s", " k/s", " M/s"])
}

pub fn duration(time: Duration) -> String {
    scaled(time.as_nanos() as f64, &[" ns", " µs", " ms", " s"])
}

pub fn bytes(size: f64) -> String {
    scaled(size, &[" B", " kB", " MB"])
}

fn scaled(value: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= 999.5 && !larger.is_empty() => scaled(value / 1000.0, larger),
        [unit @ (" ns" | " B"), ..] => format!("{value:.0}{unit}"),
        _ => figure(value) + units[0],
    }
}
