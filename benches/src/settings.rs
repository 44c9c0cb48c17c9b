//! The command line.

use std::error::Error;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::drivers::Budget;

pub const USAGE: &str = "\
cargo run --release -- [OPTIONS] [ROW]...

ROW is the name of a row, or its leading parts: `memory`, `memory/hot`, `memory/hot/1`.

  --list         print the names of the rows
  --rounds N     rounds for each side [7]
  --millis N     length of a round [150]
  --calls N      end a round after N calls instead, for counting instructions
  --side NAME    time only the sides whose name starts so, such as `ours` or `cached`
  --chart FILE   where to write the chart [target/ratios.svg, in a full run]
";

pub const CHILD_FLAG: &str = "--child-of-row";

#[derive(Clone)]
pub struct Settings {
    pub rounds: usize,
    pub budget: Budget,
    pub side: Option<String>,
    pub list: bool,
    pub child_of_row: Option<String>,
    chart: Option<PathBuf>,
    filters: Vec<String>,
}

impl Settings {
    /// `None` if help was asked for.
    pub fn from_arguments() -> Result<Option<Self>, Box<dyn Error>> {
        let mut arguments = pico_args::Arguments::from_env();
        if arguments.contains(["-h", "--help"]) {
            return Ok(None);
        }
        let rounds: Option<NonZeroUsize> = arguments.opt_value_from_str("--rounds")?;
        let millis: Option<NonZeroU64> = arguments.opt_value_from_str("--millis")?;
        let calls: Option<NonZeroU64> = arguments.opt_value_from_str("--calls")?;
        let time = Budget::Time(Duration::from_millis(millis.map_or(150, NonZeroU64::get)));
        let mut settings = Self {
            rounds: rounds.map_or(7, NonZeroUsize::get),
            budget: calls.map_or(time, |calls| Budget::Calls(calls.get())),
            side: arguments.opt_value_from_str("--side")?,
            list: arguments.contains("--list"),
            child_of_row: arguments.opt_value_from_str(CHILD_FLAG)?,
            chart: arguments.opt_value_from_str("--chart")?,
            filters: Vec::new(),
        };
        while let Some(filter) = arguments.opt_free_from_str::<String>()? {
            if filter.starts_with('-') {
                return Err(format!("unknown option {filter}\n\n{USAGE}").into());
            }
            settings.filters.push(filter);
        }
        Ok(Some(settings))
    }

    pub fn selects(&self, row: &str) -> bool {
        let leads = |filter| Path::new(row).starts_with(filter);
        match &self.child_of_row {
            Some(own) => own == row,
            None => self.filters.is_empty() || self.filters.iter().any(leads),
        }
    }

    pub fn times_side(&self, name: &str) -> bool {
        self.side.as_ref().is_none_or(|side| name.starts_with(side))
    }

    /// A partial run does not overwrite the chart of a full one unasked.
    pub fn chart_path(&self) -> Option<PathBuf> {
        let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/ratios.svg");
        let full_run = self.filters.is_empty();
        self.chart.clone().or_else(|| full_run.then(default))
    }
}
