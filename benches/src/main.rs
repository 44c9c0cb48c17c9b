//! Puts the library beside its peers and prints the figures as Markdown. See `README.md`.

mod bench;
mod calls;
mod chart;
mod drivers;
mod fleet;
mod peers;
mod report;
mod rounds;
mod sections;
mod settings;
mod traces;
mod workload;

use std::error::Error;
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use bench::Bench;
use report::Line;
use sections::Row;
use settings::Settings;

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Box<dyn Error>> {
    let Some(settings) = Settings::from_arguments()? else {
        print!("{}", settings::USAGE);
        return Ok(ExitCode::SUCCESS);
    };
    let mut sections = sections::all();
    for section in &mut sections {
        section.rows.retain(|row| settings.selects(&row.id));
    }
    sections.retain(|section| !section.rows.is_empty());
    let rows: Vec<&Row> = sections.iter().flat_map(|section| &section.rows).collect();
    if rows.is_empty() {
        return Err("no row matches; --list shows them all".into());
    }
    if settings.list {
        for row in rows {
            println!("{}", row.id);
        }
        return Ok(ExitCode::SUCCESS);
    }
    if cfg!(debug_assertions) {
        eprintln!("warning: the figures of a debug build mean nothing; pass --release");
    }
    if settings.child_of_row.is_some() {
        let lines = (rows[0].run)(&Bench::new(&settings));
        println!("{}", serde_json::to_string(&lines)?);
        return Ok(ExitCode::SUCCESS);
    }

    let started = Instant::now();
    let (mut bars, mut failures) = (Vec::new(), 0);
    println!("{}", report::conditions(&settings));
    for section in &sections {
        println!("\n{}", report::heading(section));
        for row in &section.rows {
            // A lone row stays in this process, where a profiler sees it.
            let lines = match rows.len() {
                1 => Some((row.run)(&Bench::new(&settings))),
                _ => run_in_child(row)?,
            };
            failures += usize::from(lines.is_none());
            let failed = || vec![Line::new([row.id.as_str(), "**failed**"])];
            for mut line in lines.unwrap_or_else(failed) {
                line.cells.resize(section.columns.len(), String::new());
                println!("{line}");
                bars.extend(line.bar);
            }
        }
    }
    if let Some(path) = settings.chart_path().filter(|_| !bars.is_empty()) {
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(&path, chart::draw(&bars))?;
        eprintln!("\nchart: {}", path.display());
    }
    eprintln!("\ntook {} s", started.elapsed().as_secs());
    match failures {
        0 => Ok(ExitCode::SUCCESS),
        _ => Err(format!("{failures} of {} rows failed", rows.len()).into()),
    }
}

/// Gives a row a heap, an installed cache and a metrics recorder that no other row has touched.
/// `None` if one of its checks failed.
fn run_in_child(row: &Row) -> Result<Option<Vec<Line>>, Box<dyn Error>> {
    let output = Command::new(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .args([settings::CHILD_FLAG, &row.id])
        .stderr(Stdio::inherit())
        .output()?;
    if !output.status.success() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&output.stdout)?))
}
