use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use sledq::internal::command::{Access, Client, Content, FaultKind, WireBatchChange, WireJob};
use sledq::{BatchStatus, Counts, State};

use crate::args::{self, StoreArgs, with_client};
use crate::exit::{CommandError, Result, Status};
use crate::output::job::JobJson;
use crate::output::{Align, Table, conclude, count, json_line, print, shorten};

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
            Self::List { store, json } => show(&store.look(|client| Ok(client.batches()?))?, json),
            Self::Show { batch, members: true, state } => {
                with_client(Access { serve: true, only_looks: true, ..batch.store.access() }, |client| {
                    batch.list_members(client, state)
                })
            }
            Self::Show { batch, .. } => show(
                &[batch.store.look(|client| Ok(client.wait_for_batch(&batch.name, Duration::ZERO)?))?],
                batch.json,
            ),
            Self::Wait { batch, timeout } => {
                // Whoever works on the batch needs the store meanwhile.
                let status = with_client(Access { serve: true, ..batch.store.access() }, |client| {
                    batch.wait(client, timeout.unwrap_or(Duration::MAX))
                })?;
                conclude(
                    batch.json,
                    &as_json(&status),
                    format_args!("batch {:?} {}", batch.name, state_of(&status)),
                )?;
                Ok(if status.has_succeeded() { Status::Done } else { Status::JobsFailed })
            }
            Self::Seal(batch) => batch.change(WireBatchChange::Seal, "sealed"),
            Self::Cancel(batch) => batch.change(WireBatchChange::Cancel, "cancelled"),
            Self::Retry(batch) => batch.change(WireBatchChange::Retry, "retried"),
            Self::Delete(batch) => batch.change(WireBatchChange::Delete, "deleted"),
        }
    }
}

impl Named {
    fn change(&self, change: WireBatchChange, verb: &str) -> Result {
        let (name, members) =
            (&self.name, self.store.with(|client| Ok(client.change_batch(&self.name, change)?))?);
        if matches!(change, WireBatchChange::Seal | WireBatchChange::Delete) {
            return conclude(self.json, &json!({ verb: true }), format_args!("{verb} batch {name:?}"));
        }
        conclude(
            self.json,
            &json!({ verb: members }),
            format_args!("{verb} {} of batch {name:?}", count(members, "job")),
        )
    }

    fn wait(&self, client: &mut Client, timeout: Duration) -> Result<BatchStatus> {
        let started = Instant::now();
        loop {
            match client.wait_for_batch(&self.name, timeout.saturating_sub(started.elapsed())) {
                Ok(status) if status.is_finished() => return Ok(status),
                Ok(status) if started.elapsed() >= timeout => {
                    let (name, state) = (&self.name, state_of(&status));
                    return Err(CommandError::new(format!(
                        "batch {name:?} is still {state}; seal it, work on its queues, or wait longer"
                    )));
                }
                // A wait changes nothing, so it can be made again with the store's next owner.
                Err(fault) if fault.kind != FaultKind::Cut => return Err(fault.into()),
                _ => {}
            }
        }
    }

    fn list_members(&self, client: &mut Client, state: Option<State>) -> Result {
        let headings = [
            ("ID", Align::Right),
            ("QUEUE", Align::Left),
            ("STATE", Align::Left),
            ("PAYLOAD", Align::Left),
            ("LAST ERROR", Align::Left),
        ];
        let (mut table, mut after) = (Table::new(&headings), None);
        loop {
            let (page, last) = client.members(&self.name, state, after)?;
            for WireJob(job) in &page {
                if self.json {
                    print(&json_line(&JobJson::new(job))?)?;
                } else {
                    let (payload, error) =
                        (Content::of_payload(job).to_string(), job.last_error().unwrap_or_default());
                    table.add([
                        job.id().to_string(),
                        job.queue().to_owned(),
                        job.state().to_string(),
                        shorten(&payload),
                        shorten(error),
                    ]);
                }
            }
            table.print_if_long()?;
            after = last;
            if last.is_none() {
                return if self.json { Ok(()) } else { print(&table.draw()) }.map(|()| Status::Done);
            }
        }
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
