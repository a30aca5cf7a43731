use std::io::{self, Write};

use clap::Args;
use serde::Serialize;
use sledq::{AnyPayload, Filter, Job, JobId, Jobs, State, Store, UntypedQueue};

use super::by_id::no_such_job;
use super::run::{DEFAULT_QUEUE, is_of_run};
use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{Align, Listing, count, json_line, note, print, print_bytes, shorten};
use crate::runner::record::Record;

/// Show how the jobs of `run` or `work --keep-output` ended, or their output
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq log jobs --failed
  sledq log jobs 42
  sledq log jobs --output > all.txt
  sledq log jobs --json | jq .seconds")]
pub struct Log {
    #[command(flatten)]
    store: StoreArgs,
    /// Print this job's output
    id: Option<JobId>,
    /// The queue that `run` or `work` was given
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = args::name(), conflicts_with = "id")]
    queue: String,
    /// Only the jobs that failed
    #[arg(long, conflicts_with = "id")]
    failed: bool,
    /// Print the kept output of all jobs, in the order of their inputs. It fails if a part is missing
    #[arg(long, conflicts_with_all = ["id", "json"])]
    output: bool,
    /// Print one object a line, with the output
    #[arg(long)]
    json: bool,
}

/// The field names are a public format.
#[derive(Serialize)]
struct Line<'a> {
    id: JobId,
    number: i64,
    state: State,
    attempts: u32,
    input: AnyPayload,
    #[serde(flatten)]
    record: Option<&'a Record>,
}

impl Log {
    pub fn run(self) -> Result {
        self.store.look(|store| match self.id {
            Some(id) => self.print_one(store, id),
            None if self.output => self.print_all(&store.existing_untyped_queue(&self.queue)?),
            None => self.list(&store.existing_untyped_queue(&self.queue)?),
        })?;
        Ok(Status::Done)
    }

    fn list(&self, queue: &UntypedQueue) -> Result<()> {
        use Align::{Left, Right};
        let headings = [
            ("ID", Right),
            ("STATE", Left),
            ("EXIT", Left),
            ("STARTED", Left),
            ("SECONDS", Right),
            ("OUTPUT", Right),
            ("INPUT", Left),
        ];
        check_logged(queue)?;
        Listing::print(self.json, &headings, |listing| {
            for job in self.jobs(queue) {
                let job = job?;
                let record = record_of(queue.store(), &job)?;
                listing.add(|| line(&job, record.as_ref()), || row(&job, record.as_ref()))?;
            }
            Ok(())
        })
    }

    fn jobs(&self, queue: &UntypedQueue) -> Jobs {
        let states = [State::Failed].into_iter().chain((!self.failed).then_some(State::Completed));
        queue.find(states.fold(Filter::new(), Filter::state))
    }

    fn print_all(&self, queue: &UntypedQueue) -> Result<()> {
        check_logged(queue)?;
        // In a queue of `work`, a score is a priority.
        let (has_numbers, stats) = (is_of_run(queue)?, queue.stats()?);
        let places =
            self.jobs(queue).map(|job| job.map(|job| (if has_numbers { job.score() } else { 0 }, job.id())));
        let (mut places, mut incomplete) = (places.collect::<sledq::Result<Vec<_>>>()?, 0);
        places.sort_unstable();
        for (_, id) in places {
            let record =
                queue.store().job(id)?.map(|job| record_of(queue.store(), &job)).transpose()?.flatten();
            incomplete += u64::from(!record.map_or(Ok(false), |record| print_streams(id, &record))?);
        }
        let unfinished = if self.failed { 0 } else { stats.counts.unfinished() + stats.counts.cancelled };
        let gaps = [(incomplete, "whose output was cut or not kept"), (unfinished, "not finished")];
        let gaps = Vec::from_iter(
            gaps.iter()
                .filter(|(jobs, _)| *jobs > 0)
                .map(|(jobs, why)| format!("{} {why}", count(*jobs, "job"))),
        );
        if gaps.is_empty() {
            Ok(())
        } else {
            Err(CommandError::new(format!("that is not all: the queue has {}", gaps.join(", and "))))
        }
    }

    fn print_one(&self, store: &Store, id: JobId) -> Result<()> {
        let job = store.job(id)?.ok_or_else(|| no_such_job(id))?;
        check_logged(&store.existing_untyped_queue(job.queue())?)?;
        let record = record_of(store, &job)?;
        if self.json {
            return print(&json_line(&line(&job, record.as_ref()))?);
        }
        let record = record.ok_or_else(|| {
            CommandError::new(format!("job {id} is {}, and has no output yet", job.state()))
        })?;
        if let Some(first) = record.output_in {
            return self.print_one(store, first);
        }
        print_streams(id, &record).map(drop)
    }
}

/// Returns whether the record has all of both.
fn print_streams(id: JobId, record: &Record) -> Result<bool> {
    let (stdout, stderr, mut is_whole) = (record.stdout.content()?, record.stderr.content()?, true);
    print_bytes(&stdout)?;
    io::stderr().write_all(&stderr).map_err(CommandError::unwritable)?;
    for (kept, whole, part, stream) in [
        (stdout.len(), record.stdout.bytes, "first", "output"),
        (stderr.len(), record.stderr.bytes, "last", "error"),
    ] {
        if (kept as u64) < whole {
            is_whole = false;
            note(format_args!(
                "sledq: only the {part} {kept} of {whole} bytes of standard {stream} were kept for job {id}; see --keep-output"
            ));
        }
    }
    Ok(is_whole)
}

/// A queue of `work` may also have the results and steps of other workers.
fn record_of(store: &Store, job: &Job) -> Result<Option<Record>> {
    match Record::of(store, job) {
        Err(sledq::Error::Decode { .. }) => Ok(None),
        record => Ok(record?),
    }
}

fn check_logged(queue: &UntypedQueue) -> Result<()> {
    if is_of_run(queue)? {
        return Ok(());
    }
    for job in queue.find(Filter::new().state(State::Completed).state(State::Failed)) {
        if record_of(queue.store(), &job?)?.is_some() {
            return Ok(());
        }
    }
    Err(CommandError::new(format!(
        "queue {:?} was not made by `sledq run`, and has no log from `sledq work --keep-output`; see `sledq list`",
        queue.name()
    )))
}

fn line<'a>(job: &Job, record: Option<&'a Record>) -> Line<'a> {
    Line {
        id: job.id(),
        number: job.score(),
        state: job.state(),
        attempts: job.attempts(),
        input: job.any_payload(),
        record,
    }
}

fn row(job: &Job, record: Option<&Record>) -> [String; 7] {
    let [exit, started, seconds, output] = record.map_or(["-"; 4].map(str::to_owned), |record| {
        let signal = || record.signal.map_or("-".to_owned(), |signal| format!("SIG{signal}"));
        [
            record.exit_code.map_or_else(signal, |code| code.to_string()),
            record
                .started
                .parse::<jiff::Timestamp>()
                .map_or(record.started.clone(), |time| format!("{time:.3}")),
            format!("{:.3}", record.seconds),
            (record.stdout.bytes + record.stderr.bytes).to_string(),
        ]
    });
    [
        job.id().to_string(),
        job.state().to_string(),
        exit,
        started,
        seconds,
        output,
        shorten(&job.any_payload().to_string()),
    ]
}
