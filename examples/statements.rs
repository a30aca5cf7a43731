//! Slow reports behind a web request: submit a job, hand back its id, and answer polls about it.
//!
//! ```text
//! cargo run --example statements -- [STATE]
//! ```
//!
//! Ctrl-C stops it cleanly. With a STATE directory, the next run finishes what was left.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::Parser;
use serde::{Deserialize, Serialize};
use sledq::{Backoff, Durability, Failure, Hold, Job, JobId, JobOptions, QueueOptions, State, Store, Work};

const ACCOUNTS: u32 = 200;
const WORKERS: usize = 50;
const MONTHS: u32 = 12;
const TIME_FOR_A_MONTH: Duration = Duration::from_millis(40);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Works out the yearly statements of 200 made-up accounts.
#[derive(Parser)]
struct Args {
    /// Where to keep the jobs; a temporary directory by default
    state: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Request {
    account: u32,
}

#[derive(Serialize, Deserialize)]
struct Statement {
    total_cents: u32,
}

fn main() -> ExitCode {
    run(Args::parse()).map_or_else(
        |error| {
            eprintln!("statements: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(args: Args) -> Result<(), Box<dyn Error>> {
    let (interrupt, interrupted) = mpsc::channel();
    // A second Ctrl-C may find nobody listening, and has nothing to add.
    ctrlc::set_handler(move || _ = interrupt.send(()))?;

    let scratch = tempfile::tempdir()?;
    let store = Store::open(args.state.as_deref().unwrap_or(scratch.path()))?;
    let backoff = Backoff::exponential(Duration::from_millis(200), Duration::from_secs(5));
    let options = QueueOptions::new().max_attempts(5).backoff(backoff);
    let paying = store.queue_with("paying", options.clone())?;
    let free = store.queue_with("free", options)?;

    let mut pending = Vec::new();
    for account in 1..=ACCOUNTS {
        let queue = if account.is_multiple_of(4) { &paying } else { &free };
        let queue = queue.with_durability(Durability::ProcessCrash);
        // Asking twice, as a second run does, gives the same id.
        let once = JobOptions::new().hold_key(Hold::Forever);
        pending.push(queue.push_unique(account.to_string(), &Request { account }, once)?.id());
    }
    store.sync()?;

    // A free account's job starts only while no paying one waits.
    let pool = store.pool(WORKERS).serve(&paying, prepare).serve(&free, prepare).start()?;
    while !pending.is_empty() && interrupted.recv_timeout(POLL_INTERVAL).is_err() {
        pending = poll(&store, pending)?;
    }

    let end = pool.shutdown()?;
    for id in end.unfinished() {
        eprintln!("job {id} did not stop in time");
    }
    if end.failed() > 0 {
        eprintln!("{} statements failed for good in this run", end.failed());
    }
    for stats in store.stats()? {
        let (counts, retried) = (stats.counts, stats.totals.retried);
        let (completed, failed, left) = (counts.completed, counts.failed, counts.unfinished());
        writeln!(
            io::stdout(),
            "{}: {completed} completed, {failed} failed, {retried} retried, {left} left",
            stats.name
        )?;
    }
    Ok(store.close()?)
}

fn prepare(Request { account }: Request, work: &mut Work) -> Result<(), Failure> {
    if account.is_multiple_of(50) {
        return Err(Failure::permanent("the account is closed"));
    }
    let mut total_cents = 0;
    for month in 1..=MONTHS {
        if work.is_shutting_down() {
            // Not the job's fault, so it keeps its attempt.
            return Err(Failure::snooze(Duration::ZERO));
        }
        total_cents += read_ledger(account, month, work.attempt())?;
        work.report_progress(month.into(), MONTHS.into())?;
    }
    Ok(work.set_result(&Statement { total_cents })?)
}

/// Stands in for a slow database that now and then times out.
fn read_ledger(account: u32, month: u32, attempt: u32) -> io::Result<u32> {
    thread::sleep(TIME_FOR_A_MONTH);
    if account.is_multiple_of(7) && month == 6 && attempt == 1 {
        return Err(io::Error::new(io::ErrorKind::TimedOut, "the ledger timed out"));
    }
    Ok(account * month * 37 % 10_000)
}

/// Prints the jobs that have finished and the status of the oldest that has not. Returns those that have not.
fn poll(store: &Store, ids: Vec<JobId>) -> Result<Vec<JobId>, Box<dyn Error>> {
    let mut pending = Vec::new();
    for id in ids {
        let job = store.job(id)?.ok_or_else(|| format!("job {id} was purged; name a new STATE"))?;
        if job.state().is_finished() || pending.is_empty() {
            let account = job.payload::<Request>()?.account;
            writeln!(io::stdout(), "job {id}, {} account {account}: {}", job.queue(), status(&job)?)?;
        }
        if !job.state().is_finished() {
            pending.push(id);
        }
    }
    Ok(pending)
}

/// What a status page would show.
fn status(job: &Job) -> sledq::Result<String> {
    Ok(match (job.state(), job.result()?, job.progress(), job.last_error()) {
        (_, Some(Statement { total_cents }), ..) => {
            format!("{total_cents} cents, at attempt {}", job.attempts())
        }
        (State::Running, _, Some(months), _) => format!("{} of {} months done", months.done, months.total),
        (state, _, _, Some(error)) => format!("{state}, as {error}"),
        (state, ..) => state.to_string(),
    })
}
