use clap::Args;
use sledq::{State, Store};

use super::by_id::change_each;
use super::selection::{ChangeArgs, FilterArgs, IdArg, read_ids};
use crate::args::{self, QueueArgs};
use crate::exit::{Result, Status};
use crate::runner::KILL_REASON;

const UNFINISHED: [State; 4] = [State::Ready, State::Scheduled, State::Running, State::Waiting];

/// Cancel unfinished jobs, which `retry` can bring back
#[derive(Args)]
#[command(after_help = "\
Without --kill, a job that is running goes on to its end, but its outcome is not stored.

Examples:
  sledq cancel jobs mail 42 43
  sledq cancel jobs mail --group acme --dry-run
  sledq cancel jobs videos --state running --older-than 2h --kill")]
pub struct Cancel {
    #[command(flatten)]
    target: QueueArgs,
    /// The jobs, as `list` names them. With -, the ids on standard input
    #[arg(value_name = "ID", required_unless_present_any = ["state", "FilterArgs"], conflicts_with_all = ["state", "FilterArgs"])]
    ids: Vec<IdArg>,
    /// Only jobs in these states
    #[arg(long, value_delimiter = ',', value_parser = args::state(&["ready", "scheduled", "running", "waiting"]))]
    state: Vec<State>,
    /// Also end the process of a job that `run` or `work` is running
    #[arg(long)]
    kill: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Cancel {
    pub fn run(self) -> Result {
        let states = if self.state.is_empty() { &UNFINISHED[..] } else { &self.state };
        let (ids, filter) = (read_ids(&self.ids)?, self.filter.filter(states));
        if self.change.dry_run {
            return self
                .target
                .look(|queue| self.change.preview(queue, ids.as_deref(), filter, &UNFINISHED, "cancelled"));
        }
        let cancel =
            |store: &Store, id| if self.kill { store.cancel_with(id, KILL_REASON) } else { store.cancel(id) };
        let cancelled = self.target.with_in_bulk(|queue| match &ids {
            Some(ids) => change_each(queue, ids, "is finished, so there is nothing to cancel", cancel),
            None if self.kill => Ok((queue.find(filter).cancel_with(KILL_REASON)?, Status::Done)),
            None => Ok((queue.find(filter).cancel()?, Status::Done)),
        })?;
        self.change.conclude("cancelled", cancelled)
    }
}
