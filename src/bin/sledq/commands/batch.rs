use std::time::Duration;

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use sledq::{BatchStatus, Counts, Job, Standstill, State, Store};

use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::job::JobJson;
use crate::output::{Align, Listing, Table, conclude, count, json_line, print, remedy, shorten};

/// Follow and steer batches, which `push --batch` fills
#[derive(Subcommand)]
#[command(after_help = "\
Example:
  ls *.png | sledq push jobs images --batch monday
  sledq push jobs albums monday.zip --after-batch monday
  sledq batch seal jobs monday
  sledq batch wait jobs monday")]
pub enum Batch {
    /// List the batches with their counts
    List {
        #[command(flatten)]
        store: StoreArgs,
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Show one batch's counts, or its members
    Show {
        #[command(flatten)]
        batch: Named,
        /// List its members instead
        #[arg(long)]
        members: bool,
        /// Only the members in this state
        #[arg(long, requires = "members", value_parser = args::state(args::ALL_STATES))]
        state: Option<State>,
    },
    /// Say that all members are pushed, so that the batch can finish
    Seal(Named),
    /// Wait for a batch to finish. The exit code is 3 if it did not succeed
    Wait {
        #[command(flatten)]
        batch: Named,
        /// Give up after this long, with exit code 1
        #[arg(long, value_name = "TIME", value_parser = args::duration)]
        timeout: Option<Duration>,
    },
    /// Cancel a batch with its unfinished members, and the jobs that need it to succeed
    Cancel(Named),
    /// Retry its failed and cancelled members, so that its dependents wait again
    Retry(Named),
    /// Remove a batch, and leave its members to their queues' retention
    Delete(Named),
}

#[derive(Args)]
pub struct Named {
    #[command(flatten)]
    store: StoreArgs,
    /// The batch's name
    #[arg(value_parser = args::name())]
    name: String,
    /// Print one object a line
    #[arg(long)]
    json: bool,
}

/// The field names are a public format.
#[derive(Serialize)]
struct BatchJson<'a> {
    batch: &'a str,
    state: &'static str,
    sealed: bool,
    counts: Counts,
}

impl Batch {
    pub fn run(self) -> Result {
        match self {
            Self::List { store, json } => show(&store.look(|store| Ok(store.batches()?))?, json),
            Self::Show { batch, members: true, state } => {
                batch.store.look(|store| batch.list_members(store, state))
            }
            Self::Show { batch, .. } => show(
                &[batch.store.look(|store| Ok(store.existing_batch(&batch.name)?.status()?))?],
                batch.json,
            ),
            Self::Wait { batch, timeout } => batch.wait(timeout.unwrap_or(Duration::MAX)),
            Self::Seal(batch) => batch.change("sealed", |_, batch| batch.seal().map(|()| None)),
            Self::Cancel(batch) => batch.change("cancelled", |_, batch| batch.cancel().map(Some)),
            Self::Retry(batch) => batch.change("retried", |_, batch| batch.retry().map(Some)),
            Self::Delete(batch) => {
                batch.change("deleted", |store, batch| store.delete_batch(batch.name()).map(|_| None))
            }
        }
    }
}

impl Named {
    /// `change` gives the number of members, if it concerns them.
    fn change(&self, verb: &str, change: fn(&Store, &sledq::Batch) -> sledq::Result<Option<u64>>) -> Result {
        let name = &self.name;
        match self.store.with(|store| Ok(change(store, &store.existing_batch(name)?)?))? {
            None => conclude(self.json, &json!({ verb: true }), format_args!("{verb} batch {name:?}")),
            Some(members) => conclude(
                self.json,
                &json!({ verb: members }),
                format_args!("{verb} {} of batch {name:?}", count(members, "job")),
            ),
        }
    }

    fn wait(&self, timeout: Duration) -> Result {
        let (is_finished, status, cause) = self.store.with(|store| {
            let batch = store.existing_batch(&self.name)?;
            Ok((batch.wait(timeout)?, batch.status()?, Standstill::of_batch(&batch)?))
        })?;
        let (name, state) = (&self.name, state_of(&status));
        if !is_finished {
            let advice = cause.map_or("seal it, work on its queues, or wait longer".to_owned(), |cause| {
                format!("{cause}; {}", remedy(&cause))
            });
            return Err(CommandError::new(format!("batch {name:?} is still {state}; {advice}")));
        }
        conclude(self.json, &as_json(&status), format_args!("batch {name:?} {state}"))?;
        Ok(if status.has_succeeded() { Status::Done } else { Status::JobsFailed })
    }

    fn list_members(&self, store: &Store, state: Option<State>) -> Result {
        use Align::{Left, Right};
        let headings =
            [("ID", Right), ("QUEUE", Left), ("STATE", Left), ("PAYLOAD", Left), ("LAST ERROR", Left)];
        let row = |job: &Job| {
            let (payload, error) = (job.any_payload().to_string(), job.last_error().unwrap_or_default());
            [
                job.id().to_string(),
                job.queue().to_owned(),
                job.state().to_string(),
                shorten(&payload),
                shorten(error),
            ]
        };
        let batch = store.existing_batch(&self.name)?;
        Listing::print(self.json, &headings, |listing| {
            for job in state.map_or_else(|| batch.all_jobs(), |state| batch.jobs(state)) {
                let job = job?;
                listing.add(|| JobJson::new(&job), || row(&job))?;
            }
            Ok(())
        })?;
        Ok(Status::Done)
    }
}

fn show(batches: &[BatchStatus], json: bool) -> Result {
    if json {
        print(&batches.iter().map(|status| json_line(&as_json(status))).collect::<Result<String>>()?)?;
        return Ok(Status::Done);
    }
    let names = Vec::from_iter(State::ALL.iter().map(|state| state.to_string().to_uppercase()));
    let counts = names.iter().map(|name| (name.as_str(), Align::Right));
    let mut table = Table::new(&Vec::from_iter(
        [("BATCH", Align::Left), ("STATE", Align::Left)].into_iter().chain(counts),
    ));
    for status in batches {
        let counts = State::ALL.iter().map(|&state| status.counts.of(state).to_string());
        table.add([status.name.clone(), state_of(status).to_owned()].into_iter().chain(counts));
    }
    print(&table.draw()).map(|()| Status::Done)
}

fn as_json(status: &BatchStatus) -> BatchJson<'_> {
    BatchJson { batch: &status.name, state: state_of(status), sealed: status.sealed, counts: status.counts }
}

fn state_of(status: &BatchStatus) -> &'static str {
    match status {
        _ if status.has_succeeded() => "succeeded",
        BatchStatus { cancelled: true, .. } => "cancelled",
        _ if status.is_finished() => "failed",
        BatchStatus { sealed: true, .. } => "sealed",
        _ => "open",
    }
}
