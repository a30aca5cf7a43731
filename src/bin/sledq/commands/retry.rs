use clap::Args;
use sledq::{State, Store};

use super::by_id::change_each;
use super::selection::{ChangeArgs, FilterArgs, IdArg, read_ids};
use crate::args::{self, QueueArgs};
use crate::exit::{Result, Status};

/// Make failed or cancelled jobs ready, with all their attempts
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq retry jobs mail
  sledq retry jobs mail --error timeout --newer-than 1h --dry-run
  sledq retry jobs mail - < ids.txt")]
pub struct Retry {
    #[command(flatten)]
    target: QueueArgs,
    /// With -, the ids on standard input. Without any, all jobs in the state
    #[arg(value_name = "ID", conflicts_with_all = ["state", "FilterArgs"])]
    ids: Vec<IdArg>,
    /// Which jobs
    #[arg(long, default_value = "failed", value_parser = args::state(&["failed", "cancelled"]))]
    state: State,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Retry {
    pub fn run(self) -> Result {
        let (ids, filter) = (read_ids(&self.ids)?, self.filter.filter(&[self.state]));
        if self.change.dry_run {
            let states = [State::Failed, State::Cancelled];
            return self
                .target
                .look(|queue| self.change.preview(queue, ids.as_deref(), filter, &states, "retried"));
        }
        let retried = self.target.with_in_bulk(|queue| match (&ids, self.filter.age_alone()) {
            (Some(ids), _) => change_each(
                queue,
                ids,
                "is neither failed nor cancelled, so there is nothing to retry",
                Store::retry,
            ),
            (None, Some(age)) => Ok((queue.retry_all(self.state, age)?, Status::Done)),
            (None, None) => Ok((queue.find(filter).retry()?, Status::Done)),
        })?;
        self.change.conclude("retried", retried)
    }
}
