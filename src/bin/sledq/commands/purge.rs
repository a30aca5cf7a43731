use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::Args;
use serde_json::json;
use sledq::State;

use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result};
use crate::output::{conclude, count};

/// Remove jobs for good
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq purge jobs mail --state ready,scheduled
  sledq purge jobs mail --state failed --older-than 7d --yes")]
pub struct Purge {
    #[command(flatten)]
    target: QueueArgs,
    /// Which jobs
    #[arg(long, required = true, value_delimiter = ',',
          value_parser = args::state(&["ready", "scheduled", "completed", "failed", "cancelled", "waiting"]))]
    state: Vec<State>,
    /// Only those that have been in the state for this long
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    older_than: Option<Duration>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Purge {
    pub fn run(mut self) -> Result {
        // Scheduled before ready, so that a job that comes due meanwhile is still met.
        self.state.sort_by(|a, b| b.cmp(a));
        self.state.dedup();
        if !self.yes {
            self.confirm()?;
        }
        let min_age = self.older_than.unwrap_or_default();
        let purged: u64 = self
            .target
            .with(|queue| self.state.iter().map(|&state| Ok(queue.purge(state, min_age)?)).sum())?;
        conclude(self.json, &json!({ "purged": purged }), format_args!("purged {}", count(purged, "job")))
    }

    /// The store is closed while this waits for an answer.
    fn confirm(&self) -> Result<()> {
        let queue = &self.target.queue;
        let counts = self.target.with(|queue| Ok(queue.stats()?))?.counts;
        if !io::stdin().is_terminal() {
            return Err(CommandError::new(
                "purge removes jobs for good, and has no terminal to ask on; add --yes",
            ));
        }
        let jobs: Vec<_> =
            self.state.iter().rev().map(|&state| count(counts.of(state), &format!("{state} job"))).collect();
        let (bound, jobs) = (if self.older_than.is_some() { "up to " } else { "" }, jobs.join(" and "));
        let mut answer = String::new();
        write!(io::stderr(), "Remove {bound}{jobs} from queue {queue:?} for good? [y/N] ")
            .and_then(|()| io::stdin().read_line(&mut answer))
            .map_err(|cause| CommandError::new(format!("cannot ask: {cause}; add --yes")))?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(CommandError::new("nothing was purged")),
        }
    }
}
