//! Counts the instructions and the written bytes of each job, and fails if one has risen above its record.
//!
//! A time varies with the machine's load, and a count hardly does. So this can run in CI, where it keeps a new
//! feature from slowing down the queues that do not use it. It needs Linux and valgrind.

mod workloads;

use std::process::{Command, ExitCode};

use crate::workloads::{ALL, Outcome, Workload};

/// Both are deep enough for many checkpoints. Their difference leaves out what opening and closing cost.
const SIZES: [usize; 2] = [50_000, 150_000];
const HARNESS_SIZES: [usize; 2] = [0, 10_000];
const MAX_TRIES: usize = 8;
/// How far a count may lie above its record.
const TOLERANCE: f64 = 1.03;
/// While sled's first thread sets its statics up, the others spin here. That happens once in a process, and for any
/// number of valgrind's time slices, so it is noise that the difference between two sizes does not take out.
const SLED_SPIN: &str = "<sled::lazy::Lazy<T,F> as core::ops::deref::Deref>::deref";
const RECORDS: &str = include_str!("../../../counts.tsv");

fn main() -> Outcome<ExitCode> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [part, name, jobs] = &arguments[..]
        && let Some(part) = Part::ALL.into_iter().find(|known| known.flag() == part)
    {
        let workload = ALL.iter().find(|workload| workload.name == name).ok_or("no such workload")?;
        return part.play(workload, jobs.parse()?).map(|()| ExitCode::SUCCESS);
    }

    println!("workload\tinstructions\tbytes");
    let mut is_within_records = true;
    for workload in ALL.iter().filter(|workload| arguments.iter().all(|word| workload.name.contains(word))) {
        let records = records_of(workload)?;
        let counts = [
            lowest(records[0], || {
                let harness =
                    for_each_job(HARNESS_SIZES, |jobs| instructions(Part::Harness, workload, jobs))?;
                Ok(for_each_job(SIZES, |jobs| instructions(Part::Whole, workload, jobs))? - harness)
            })?,
            lowest(records[1], || for_each_job(SIZES, |jobs| written_bytes(workload, jobs)))?,
        ];
        println!("{}\t{:.0}\t{:.0}", workload.name, counts[0], counts[1]);
        for ((count, record), what) in counts.into_iter().zip(records).zip(["instructions", "bytes"]) {
            if count > record * TOLERANCE {
                eprintln!("{}: {count:.0} {what} for each job, where the record is {record}", workload.name);
                is_within_records = false;
            }
        }
    }
    Ok(if is_within_records { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Where the checkpoints fall depends on the disk, and moves a count a little. So one that is too high is taken again.
fn lowest(record: f64, count: impl Fn() -> Outcome<f64>) -> Outcome<f64> {
    let mut lowest = f64::INFINITY;
    for _ in 0..MAX_TRIES {
        lowest = lowest.min(count()?);
        if lowest <= record * TOLERANCE {
            break;
        }
    }
    Ok(lowest)
}

/// What a child process runs.
#[derive(Clone, Copy)]
enum Part {
    Whole,
    Harness,
}

impl Part {
    const ALL: [Self; 2] = [Self::Whole, Self::Harness];

    fn flag(self) -> &'static str {
        match self {
            Self::Whole => "--whole",
            Self::Harness => "--harness",
        }
    }

    /// Prints how many bytes it has sent on their way to the disk.
    fn play(self, workload: &Workload, jobs: usize) -> Outcome {
        match self {
            Self::Whole => workload.run_in(tempfile::tempdir()?.path(), jobs)?,
            Self::Harness => (workload.harness)(jobs)?,
        }
        println!("{}", number_after("write_bytes:", &std::fs::read_to_string("/proc/self/io")?)?);
        Ok(())
    }

    fn output(self, mut command: Command, workload: &Workload, jobs: usize) -> Outcome<String> {
        let output = command.args([self.flag(), workload.name, &jobs.to_string()]).output();
        let output = output.map_err(|cause| format!("cannot start {:?}: {cause}", command.get_program()))?;
        if !output.status.success() {
            return Err(format!("{}: {}", workload.name, String::from_utf8_lossy(&output.stderr)).into());
        }
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn for_each_job([few, many]: [usize; 2], count: impl Fn(usize) -> Outcome<f64>) -> Outcome<f64> {
    Ok((count(many)? - count(few)?) / (many - few) as f64)
}

/// On all threads. Without fair scheduling, one that spins would swamp the count.
fn instructions(part: Part, workload: &Workload, jobs: usize) -> Outcome<f64> {
    let (report, mut valgrind) = (tempfile::NamedTempFile::new()?, Command::new("valgrind"));
    valgrind.args(["--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes"]);
    valgrind.arg(format!("--cachegrind-out-file={}", report.path().display())).arg(std::env::current_exe()?);
    part.output(valgrind, workload, jobs)?;
    let report = std::fs::read_to_string(&report)?;
    Ok(number_after("summary:", &report)? - instructions_in(SLED_SPIN, &report))
}

/// The report has a line that names a function, and then one for each of its source lines, which ends in a count.
fn instructions_in(function: &str, report: &str) -> f64 {
    let sections = report.split("\nfn=").filter(|section| section.starts_with(function));
    let counts = sections.flat_map(|section| {
        section.lines().skip(1).map_while(|line| line.split_once(' ')?.1.parse::<f64>().ok())
    });
    counts.sum()
}

fn written_bytes(workload: &Workload, jobs: usize) -> Outcome<f64> {
    Ok(Part::Whole.output(Command::new(std::env::current_exe()?), workload, jobs)?.trim().parse()?)
}

fn number_after(label: &str, text: &str) -> Outcome<f64> {
    Ok(text.lines().find_map(|line| line.strip_prefix(label)).ok_or(format!("no {label}"))?.trim().parse()?)
}

/// Its instructions and its bytes.
fn records_of(workload: &Workload) -> Outcome<[f64; 2]> {
    let records = RECORDS
        .lines()
        .find_map(|line| line.strip_prefix(workload.name)?.strip_prefix('\t')?.split_once('\t'));
    let (instructions, bytes) = records.ok_or(format!("{} has no record", workload.name))?;
    Ok([instructions.parse()?, bytes.parse()?])
}
