//! The tables, and the rows of each.

mod footprint;
mod growth;
mod hit_ratio;
mod invalidation;
mod memory;
mod mixed;
mod promises;
mod redis;
mod wide;

use crate::bench::Bench;
use crate::report::{COMPARISON_COLUMNS, Line};

/// One table.
pub struct Section {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

impl Section {
    fn new(
        title: &'static str,
        columns: &'static [&'static str],
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self {
            title,
            columns,
            rows: rows.into_iter().collect(),
        }
    }
}

type Measurement = dyn Fn(&Bench) -> Vec<Line>;

/// One measurement, which a filter can select.
pub struct Row {
    pub id: String,
    pub run: Box<Measurement>,
}

impl Row {
    fn new(id: impl Into<String>, run: impl Fn(&Bench) -> Vec<Line> + 'static) -> Self {
        Self {
            id: id.into(),
            run: Box::new(run),
        }
    }
}

pub fn all() -> Vec<Section> {
    let speed = memory::rows().into_iter().chain(redis::rows());
    let mut sections = vec![Section::new(
        "Speed beside the peers",
        COMPARISON_COLUMNS,
        speed,
    )];
    if cfg!(feature = "all-tables") {
        sections.extend([
            mixed::section(),
            hit_ratio::section(),
            promises::race_section(),
            promises::stampede_section(),
            promises::frozen_section(),
            memory::exporter_section(),
            wide::section(),
            invalidation::cost_section(),
            invalidation::reach_section(),
            footprint::section(),
            growth::section(),
        ]);
    }
    sections
}
