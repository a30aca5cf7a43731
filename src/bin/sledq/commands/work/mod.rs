//! `work`: a [dispatcher](dispatch) takes jobs and stores their outcomes, and [runners], which
//! are threads, start one [child] process for each.

mod attempt;
mod child;
mod dispatch;
mod process_group;
mod progress;
mod runners;

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};

use self::dispatch::Dispatcher;
use crate::args::{self, QueueArgs};
use crate::exit::Result;

/// Run a command for each job
#[derive(Args)]
#[command(after_help = "\
{} stands for the payload, with no shell in between. Without it, the payload goes to the command's
standard input. Exit code 0 completes the job, and anything else retries it.

The first Ctrl-C lets running jobs finish. The second stops them and puts them back.

Examples:
  sledq work jobs images -j 8 --until-finished -- optipng {}
  sledq work jobs urls --rate 10/s --time-limit 1m --permanent 22 -- curl -fsSO {}
  sledq work jobs events -- sh -c 'jq .user >> users.txt'")]
pub struct Work {
    #[command(flatten)]
    target: QueueArgs,
    /// How many jobs run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// End once no job is ready, scheduled, running or waiting, and do not wait for more
    #[arg(long)]
    until_finished: bool,
    /// Exit codes that fail a job for good
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = value_parser!(u8).range(1..))]
    permanent: Vec<u8>,
    /// Stop an attempt after this long, unless its job has a limit of its own
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration)]
    time_limit: Option<Duration>,
    /// The most starts in a time, evenly spaced: 10/s, 100/m or 1/5s
    #[arg(long = "rate", value_name = "N/TIME", value_parser = start_interval)]
    start_interval: Option<Duration>,
    /// Wait this long before a retry, in place of the job's backoff
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    retry_delay: Option<Duration>,
    /// Show no progress bar
    #[arg(long)]
    no_progress: bool,
    /// End the output with the summary as an object
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<String>,
}

impl Work {
    pub fn run(self) -> Result {
        self.target.with(|queue| Dispatcher::new(&self, queue)?.run())
    }
}

fn start_interval(rate: &str) -> Result<Duration, &'static str> {
    const ADVICE: &str = "write a whole number of starts and a time, such as 10/s, 100/m or 1/5s";
    let (starts, period) = rate.split_once('/').unwrap_or((rate, "s"));
    let period = args::positive_duration(period).or_else(|_| args::positive_duration(&format!("1{period}")));
    period.ok().zip(starts.parse().ok()).and_then(|(period, starts)| period.checked_div(starts)).ok_or(ADVICE)
}
