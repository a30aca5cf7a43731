use std::time::SystemTime;

use clap::Args;
use sledq::{Counts, Filter, JobId, State, Store};

use super::by_id::change_each;
use super::selection::{ChangeArgs, FilterArgs, IdArg, read_ids};
use crate::args::{self, QueueArgs};
use crate::exit::{Result, Status};
use crate::input::confirm;
use crate::output::count;
use crate::run_queue::purge_inputs;

/// Remove jobs for good
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq purge jobs mail --state ready,scheduled
  sledq purge jobs mail --state failed --older-than 7d --yes
  sledq purge jobs mail 42 43")]
pub struct Purge {
    #[command(flatten)]
    target: QueueArgs,
    /// The jobs, as `list` names them. With -, the ids on standard input
    #[arg(value_name = "ID", conflicts_with_all = ["state", "FilterArgs"])]
    ids: Vec<IdArg>,
    /// Which jobs
    #[arg(long, required_unless_present = "ids", value_delimiter = ',',
        value_parser = args::state(&["ready", "scheduled", "completed", "failed", "cancelled", "waiting"]))]
    state: Vec<State>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    change: ChangeArgs,
}

impl Purge {
    pub fn run(mut self) -> Result {
        // Scheduled before ready, so that a job that comes due meanwhile is still met.
        self.state.sort_by(|a, b| b.cmp(a));
        self.state.dedup();
        let ids = read_ids(&self.ids)?;
        if self.change.dry_run {
            let (filter, states) = (self.filter.exact_filter(&self.state), State::ALL.iter().copied());
            let states = Vec::from_iter(states.filter(|&state| state != State::Running));
            return self
                .target
                .look(|queue| self.change.preview(queue, ids.as_deref(), filter, &states, "purged"));
        }
        let asked_at = (!self.yes).then(|| self.ask(ids.as_deref())).transpose()?;
        let purged = self.target.with_in_bulk(|queue| {
            if let Some(ids) = &ids {
                let jobs = ids.iter().filter_map(|&id| queue.store().job(id).transpose());
                return purge_inputs(queue, jobs, || {
                    change_each(queue, ids, "is running; cancel it first", Store::purge)
                })?;
            }
            let purge = |&state: &State| {
                let filter = asked_at.into_iter().fold(self.filter.exact_filter(&[state]), Filter::as_of);
                purge_inputs(queue, queue.find(filter.clone()), || {
                    match self.filter.age_alone().filter(|_| self.yes) {
                        Some(age) => queue.purge(state, age),
                        None => queue.find(filter).purge(),
                    }
                })?
            };
            Ok((self.state.iter().map(purge).sum::<sledq::Result<_>>()?, Status::Done))
        })?;
        self.change.conclude("purged", purged)
    }

    /// Returns when the jobs were counted. Those that come while the question is open are spared.
    fn ask(&self, ids: Option<&[JobId]>) -> Result<SystemTime> {
        let (asked_at, stats) = self.target.with(|queue| Ok((queue.all_jobs().time(), queue.stats()?)))?;
        let question = format!(
            "Remove {} from queue {:?} for good?",
            self.describe(ids, stats.counts),
            self.target.queue
        );
        confirm("purge", &question, "nothing was purged").map(|()| asked_at)
    }

    fn describe(&self, ids: Option<&[JobId]>, counts: Counts) -> String {
        if let Some(ids) = ids {
            return count(ids.len() as u64, "job");
        }
        let jobs = Vec::from_iter(
            self.state.iter().rev().map(|&state| count(counts.of(state), &format!("{state} job"))),
        );
        let bound = if self.filter.age_alone().is_some_and(|age| age.is_zero()) { "" } else { "up to " };
        format!("{bound}{}", jobs.join(" and "))
    }
}
