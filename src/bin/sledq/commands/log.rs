use std::io::{self, Write};

use clap::Args;
use serde::Serialize;
use sledq::{AnyPayload, Filter, Job, JobId, State, Store, UntypedQueue};

use super::by_id::no_such_job;
use super::run::{DEFAULT_QUEUE, is_of_run};
use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{Align, Listing, json_line, note, print, print_bytes, shorten};
use crate::runner::record::Record;

/// Show how the jobs of `run` ended, or the output of one
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq log jobs --failed
  sledq log jobs 42
  sledq log jobs --json | jq .seconds")]
pub struct Log {
    #[command(flatten)]
    store: StoreArgs,
    /// Print this job's output
    id: Option<JobId>,
    /// The queue that `run` was given
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = args::name(), conflicts_with = "id")]
    queue: String,
    /// Only the jobs that failed
    #[arg(long, conflicts_with = "id")]
    failed: bool,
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
            None => self.list(&logged_queue(store, &self.queue)?),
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
        let states = [State::Failed].into_iter().chain((!self.failed).then_some(State::Completed));
        Listing::print(self.json, &headings, |listing| {
            for job in queue.find(states.fold(Filter::new(), Filter::state)) {
                let job = job?;
                let record = Record::of(queue.store(), &job)?;
                listing.add(|| line(&job, record.as_ref()), || row(&job, record.as_ref()))?;
            }
            Ok(())
        })
    }

    fn print_one(&self, store: &Store, id: JobId) -> Result<()> {
        let job = store.job(id)?.ok_or_else(|| no_such_job(id))?;
        logged_queue(store, job.queue())?;
        let record = Record::of(store, &job)?;
        if self.json {
            return print(&json_line(&line(&job, record.as_ref()))?);
        }
        let record = record.ok_or_else(|| {
            CommandError::new(format!("job {id} is {}, and has no output yet", job.state()))
        })?;
        if let Some(first) = record.output_in {
            return self.print_one(store, first);
        }
        let (stdout, stderr) = (record.stdout.content()?, record.stderr.content()?);
        print_bytes(&stdout)?;
        io::stderr().write_all(&stderr).map_err(CommandError::unwritable)?;
        for (kept, whole, part, stream) in [
            (stdout.len(), record.stdout.bytes, "first", "output"),
            (stderr.len(), record.stderr.bytes, "last", "error"),
        ] {
            if (kept as u64) < whole {
                note(format_args!(
                    "sledq: only the {part} {kept} of {whole} bytes of standard {stream} were kept; see --keep-output"
                ));
            }
        }
        Ok(())
    }
}

fn logged_queue(store: &Store, name: &str) -> Result<UntypedQueue> {
    let queue = store.existing_untyped_queue(name)?;
    if !is_of_run(&queue)? {
        return Err(CommandError::new(format!(
            "queue {name:?} was not made by `sledq run`, so it has no log; see `sledq list`"
        )));
    }
    Ok(queue)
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
