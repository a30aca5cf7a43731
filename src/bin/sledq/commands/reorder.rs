//! `reschedule` and `score`.

use std::time::{Duration, SystemTime};

use clap::Args;
use sledq::{JobId, Store};

use super::by_id::change_each;
use super::selection::{IdArg, conclude_change, read_ids};
use crate::args::{self, QueueArgs};
use crate::exit::Result;

#[derive(Args)]
struct Named {
    #[command(flatten)]
    target: QueueArgs,
    /// The jobs, as `list` names them. With -, the ids on standard input
    #[arg(value_name = "ID", required = true)]
    ids: Vec<IdArg>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Named {
    fn change(
        &self,
        done: &str,
        refusal: &str,
        change: impl Fn(&Store, JobId) -> sledq::Result<bool>,
    ) -> Result {
        let ids = read_ids(&self.ids)?.unwrap_or_default();
        conclude_change(
            self.json,
            done,
            self.target.with_in_bulk(|queue| change_each(queue, &ids, refusal, change))?,
        )
    }
}

/// Make scheduled jobs ready now, or move jobs to another time
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq reschedule jobs mail 42
  sledq reschedule jobs mail 42 43 --delay 2h")]
pub struct Reschedule {
    #[command(flatten)]
    jobs: Named,
    /// This long from now
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    delay: Option<Duration>,
    /// At this time, in RFC 3339
    #[arg(long, value_name = "WHEN", value_parser = args::moment, conflicts_with = "delay")]
    at: Option<SystemTime>,
}

impl Reschedule {
    pub fn run(self) -> Result {
        let time = self.at.unwrap_or_else(|| args::from_now(self.delay.unwrap_or_default()));
        let refusal = "is neither ready nor scheduled; `sledq retry` brings back one that failed";
        self.jobs.change("rescheduled", refusal, |store, id| store.reschedule(id, time))
    }
}

/// Change the score of jobs that have not started
#[derive(Args)]
#[command(after_help = "Example:\n  sledq score jobs mail 42 --to -1")]
pub struct Score {
    #[command(flatten)]
    jobs: Named,
    /// The new score, which replaces the priority too. Lower ones go first
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    to: i64,
}

impl Score {
    pub fn run(self) -> Result {
        let refusal = "is running or finished, so its score no longer counts";
        self.jobs.change("scored", refusal, |store, id| store.set_score(id, self.to))
    }
}
