use std::io::{self, BufWriter, Write};

use clap::Args;
use serde_json::json;
use sledq::{ErrorGroup, Job, State};

use super::selection::{FilterArgs, IdArg, named, read_ids};
use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::job::print_jobs;
use crate::output::{Align, Listing};

/// List a queue's jobs, or search them
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq list jobs mail --state failed --newest-first -n 10
  sledq list jobs mail --payload alice@example.com --json
  sledq list jobs mail --state failed --by-error
  sledq list jobs mail --error timeout --ids | head -n 5 | sledq retry jobs mail -")]
pub struct List {
    #[command(flatten)]
    target: QueueArgs,
    /// Only these jobs. With -, the ids on standard input
    #[arg(value_name = "ID", conflicts_with_all = ["state", "FilterArgs"])]
    ids: Vec<IdArg>,
    /// Only jobs in these states
    #[arg(long, value_delimiter = ',', value_parser = args::state(args::ALL_STATES))]
    state: Vec<State>,
    /// At most this many
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// List each state from its end: the job that finished last, or that is last in line
    #[arg(long, conflicts_with = "ids")]
    newest_first: bool,
    /// Count the jobs by the first and last line of their last error
    #[arg(long, conflicts_with = "ids")]
    by_error: bool,
    /// Print only their ids
    #[arg(long = "ids", conflicts_with_all = ["json", "by_error"])]
    only_ids: bool,
    /// Print one object a line, with nothing cut short
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

impl List {
    pub fn run(self) -> Result {
        let (ids, filter, mut status) = (read_ids(&self.ids)?, self.filter.filter(&self.state), Status::Done);
        let filter = if self.newest_first { filter.newest_first() } else { filter };
        self.target.look(|queue| match &ids {
            Some(ids) => self.print(named(queue, ids, &mut status)),
            None if self.by_error => self.print_errors(&queue.find(filter).count_by_error()?),
            None => self.print(queue.find(filter).map(|job| Ok(job?))),
        })?;
        Ok(status)
    }

    fn print(&self, jobs: impl Iterator<Item = Result<Job>>) -> Result<()> {
        let jobs = jobs.take(self.limit.unwrap_or(usize::MAX));
        if !self.only_ids {
            return print_jobs(jobs, self.json).map(drop);
        }
        let mut out = BufWriter::new(io::stdout().lock());
        for job in jobs {
            writeln!(out, "{}", job?.id()).map_err(CommandError::unwritable)?;
        }
        out.flush().map_err(CommandError::unwritable)
    }

    fn print_errors(&self, groups: &[ErrorGroup]) -> Result<()> {
        Listing::print(
            self.json,
            &[("JOBS", Align::Right), ("EXAMPLE", Align::Right), ("ERROR", Align::Left)],
            |listing| {
                groups.iter().take(self.limit.unwrap_or(usize::MAX)).try_for_each(
                    |ErrorGroup { summary: error, jobs, example, .. }| {
                        listing.add(
                            || json!({ "jobs": jobs, "example": example, "error": error }),
                            || {
                                [
                                    jobs.to_string(),
                                    example.to_string(),
                                    error.as_deref().unwrap_or("(all others)").to_owned(),
                                ]
                            },
                        )
                    },
                )
            },
        )
    }
}
