use clap::Args;
use serde::Serialize;
use sledq::{JobId, Standstill, Store, UntypedQueue};

use super::by_id::no_such_job;
use crate::args::{self, StoreArgs};
use crate::exit::{Result, Status};
use crate::output::{escape, json_line, note, print, remedy};

/// Say why something is not moving, and what would move it
#[derive(Args)]
#[command(after_help = "\
Without more than a store, it looks at every queue, batch and schedule.

Examples:
  sledq why jobs
  sledq why jobs links --group example.com
  sledq why jobs --job 42")]
pub struct Why {
    #[command(flatten)]
    store: StoreArgs,
    /// Only this queue and its schedules
    #[arg(value_parser = args::name(), conflicts_with_all = ["job", "batch"])]
    queue: Option<String>,
    /// Only this group of the queue
    #[arg(long, value_name = "NAME", requires = "queue")]
    group: Option<String>,
    /// Only this job
    #[arg(long, value_name = "ID", conflicts_with = "batch")]
    job: Option<JobId>,
    /// Only this batch
    #[arg(long, value_name = "NAME", value_parser = args::name())]
    batch: Option<String>,
    /// Print an object for each that is not moving
    #[arg(long)]
    json: bool,
}

/// The field names are a public format, and their texts are for people.
#[derive(Serialize)]
struct Finding {
    kind: &'static str,
    name: String,
    cause: String,
    remedy: String,
}

impl Finding {
    fn of(kind: &'static str, name: impl ToString, cause: Option<Standstill>) -> Option<Self> {
        cause.map(|cause| Self {
            kind,
            name: name.to_string(),
            cause: cause.to_string(),
            remedy: remedy(&cause),
        })
    }
}

impl Why {
    pub fn run(self) -> Result {
        let findings = self.store.look(|store| self.findings(store))?;
        for finding @ Finding { kind, name, cause, remedy } in &findings {
            print(&match self.json {
                true => json_line(finding)?,
                false => format!("{kind} {}: {cause}; {}\n", escape(name), escape(remedy)),
            })?;
        }
        if findings.is_empty() && !self.json {
            note("nothing is held back");
        }
        Ok(Status::Done)
    }

    fn findings(&self, store: &Store) -> Result<Vec<Finding>> {
        let of_batch =
            |name: &str| Ok(Finding::of("batch", name, Standstill::of_batch(&store.existing_batch(name)?)?));
        let finding: Result<_> = match (self.job, &self.batch, &self.queue, &self.group) {
            (Some(id), ..) => {
                let job = store.job(id)?.ok_or_else(|| no_such_job(id))?;
                Ok(Finding::of("job", id, Standstill::of_job(store, &job)?))
            }
            (_, Some(batch), ..) => of_batch(batch),
            (.., Some(queue), Some(group)) => {
                let queue = store.existing_untyped_queue(queue)?;
                Ok(Finding::of(
                    "group",
                    group,
                    Standstill::of_groups(&queue, &[queue.group(group)?])?.pop().flatten(),
                ))
            }
            (.., Some(queue), None) => return of_queue(&store.existing_untyped_queue(queue)?),
            _ => {
                let mut findings = Vec::new();
                for name in store.queue_names()? {
                    findings.extend(of_queue(&store.existing_untyped_queue(&name)?)?);
                }
                for status in store.batches()? {
                    findings.extend(of_batch(&status.name)?);
                }
                return Ok(findings);
            }
        };
        Ok(Vec::from_iter(finding?))
    }
}

fn of_queue(queue: &UntypedQueue) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(Finding::of("queue", queue.name(), Standstill::of_queue(queue)?));
    for info in queue.schedules()? {
        findings.extend(Finding::of("schedule", info.name(), Standstill::of_schedule(queue, &info)?));
    }
    Ok(findings)
}
