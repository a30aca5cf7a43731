//! sledq beside its peers, in one run and one table.
//!
//! `bench/run [--summary] [--quick] [--runs N] [--long-runs N] [--chart FILE] [WORD]...`
//!
//! Words pick the rows whose names hold them. `--quick` uses a twentieth of the jobs. Each trial
//! runs in a process of its own, so that its peak memory is its own, in a directory under the
//! system's temporary one, and the trials take turns so that drift hits all alike.

mod buffers;
mod ceiling;
mod chart;
mod dashboard;
mod engines;
mod files;
mod flows;
mod frontier;
mod growth;
mod html;
mod map;
mod neighbours;
mod ours;
mod postgres;
mod processes;
mod report;
mod rows;
mod servers;
mod shell;
mod sqlite;
mod structs;
mod synced;
mod threads;
mod trial;
mod updates;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use clap::Parser;

use crate::report::Results;
use crate::trial::{Figures, Outcome, Trial};

#[derive(Parser)]
struct Arguments {
    /// Run only the rows whose names hold one of these
    words: Vec<String>,
    /// Run only the rows that the manual shows
    #[arg(long, conflicts_with = "words")]
    summary: bool,
    /// Use a twentieth of the jobs
    #[arg(long)]
    quick: bool,
    /// How many runs each median is taken over
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The same for the trials that take about a minute each, up to `--runs`
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    long_runs: u32,
    /// Draw the speed rows as an SVG chart
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
    #[arg(long, hide = true)]
    trial: Option<String>,
    /// Its name, its jobs and its directory
    #[arg(long, hide = true, num_args = 3)]
    part: Vec<String>,
}

fn main() -> Outcome<()> {
    let arguments = Arguments::parse();
    if let Some(name) = &arguments.trial {
        let dir = tempfile::tempdir()?;
        let figures = rows::run(name, &Trial::new(dir.path(), arguments.quick))?;
        println!("{}", serde_json::to_string(&trial::with_peak_memory(figures))?);
        return Ok(());
    }
    if let [part, jobs, dir] = &arguments.part[..] {
        return processes::play(part, &Trial { jobs: jobs.parse()?, ..Trial::new(dir.as_ref(), false) });
    }

    let is_wanted =
        |name: &str| arguments.words.is_empty() || arguments.words.iter().any(|word| name.contains(word));
    let rows = Vec::from_iter(
        rows::all()
            .into_iter()
            .filter(|row| is_wanted(row.name) && (!arguments.summary || row.is_in_summary())),
    );
    // In the order of the rows, so that each runs close to its peer.
    let mut seen = BTreeSet::new();
    let trials: Vec<_> = rows.iter().flat_map(|row| row.trials()).filter(|name| seen.insert(*name)).collect();
    let mut samples = BTreeMap::<&str, Vec<Figures>>::new();
    for run in 1..=arguments.runs {
        for name in trials.iter().filter(|name| run <= arguments.long_runs || !rows::is_long(name)) {
            let figures = run_in_child(name, arguments.quick)?;
            eprintln!("run {run} of {}: {name}: {figures:.3?}", arguments.runs);
            samples.entry(name).or_default().push(figures);
        }
    }
    let results = Results::of(samples);
    print!("{}", results.table(&rows));
    if let Some(path) = arguments.chart {
        std::fs::write(path, chart::draw(&rows, &results))?;
    }
    Ok(())
}

fn run_in_child(name: &str, quick: bool) -> Outcome<Figures> {
    let output = Command::new(std::env::current_exe()?)
        .args(["--trial", name])
        .args(quick.then_some("--quick"))
        // Or walrus would print its log among the figures.
        .env("WALRUS_QUIET", "1")
        .output()?;
    if !output.status.success() {
        return Err(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
