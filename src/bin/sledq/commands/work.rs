use std::time::Duration;

use clap::{Args, ValueHint};
use sledq::{State, UntypedQueue};

use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result};
use crate::runner::{
    CommandArgs, Extras, Inbox, Placeholders, Plan, Printing, RunnerArgs, Supervisor, Until, kept_bytes,
};
use crate::template::{Input, Layout, Spread, Template};

/// How many ready jobs are looked at for one that a template fits.
const SAMPLE_JOBS: usize = 100;

/// Run a command for each job
#[derive(Args)]
#[command(after_help = "\
{} stands for the payload, with no shell in between. Without it, the payload goes to the
command's standard input. Exit code 0 completes the job, and anything else retries it.

The first Ctrl-C lets running jobs finish. The second stops them and puts them back.

Examples:
  sledq work jobs images -j 8 --until-finished -- optipng {}
  sledq work jobs urls --rate 10/s --time-limit 1m --permanent 22 -- curl -fsSO {}
  sledq work jobs events --stdin -- jq -c '.tags // {}'
  sledq work jobs mail --template -- sendmail {address}")]
pub struct Work {
    #[command(flatten)]
    target: QueueArgs,
    /// End once no job is ready, scheduled, running or waiting, and do not wait for more
    #[arg(long)]
    until_finished: bool,
    /// End once no job is running, ready or in backoff. Delayed jobs and spent budgets do not count
    #[arg(long, conflicts_with = "until_finished")]
    until_idle: bool,
    /// Run each job that has succeeded again after this long, with the same id and key
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration, conflicts_with = "until_finished")]
    repeat_after: Option<Duration>,
    #[command(flatten)]
    flags: RunnerArgs,
    #[command(flatten)]
    syntax: CommandArgs,
    /// Keep this much of each job's standard output, and of its standard error, for `sledq log`
    #[arg(long, value_name = "SIZE", value_parser = kept_bytes, conflicts_with = "repeat_after")]
    keep_output: Option<usize>,
    /// Write the payload to the command's standard input, and leave {} as it is
    #[arg(long)]
    stdin: bool,
    /// Use the placeholders of `sledq run`, such as {.} and {field}
    #[arg(long, conflicts_with = "replace")]
    template: bool,
    /// End the output with the summary as an object
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<String>,
}

impl Work {
    pub fn run(self) -> Result {
        let placeholders = match (self.template, self.stdin) {
            (true, _) => Placeholders::All { layout: Layout::Json, has_names: true, spread: Spread::Values },
            (_, true) => Placeholders::None,
            _ => Placeholders::Whole,
        };
        let template = self.syntax.template(&self.command, placeholders, self.template && !self.stdin)?;
        let plan = Plan {
            flags: &self.flags,
            template: &template,
            feeds_stdin: self.stdin || !template.has_placeholder(),
            until: match (self.until_finished, self.until_idle) {
                (true, _) => Until::Finished,
                (_, true) => Until::Idle,
                _ => Until::Interrupted,
            },
            repeat_after: self.repeat_after,
            printing: Printing::default(),
            kept_bytes: self.keep_output,
            run: None,
            extras: Extras::default(),
        };
        self.target.store.for_workers().with(|store| {
            let queue = &store.existing_untyped_queue(&self.target.queue)?;
            if self.template {
                check_fit(&template, queue)?;
            }
            let summary = Supervisor::new(plan, queue, &Inbox::listen()?)?.run();
            summary.conclude(queue, self.json, "see `sledq list --state failed` and `sledq retry`")
        })
    }
}

/// A name that one job lacks fails that job. One that all lack is a mistake in the command.
fn check_fit(template: &Template, queue: &UntypedQueue) -> Result<()> {
    let mut fit = Ok(());
    for job in queue.jobs(State::Ready).take(SAMPLE_JOBS) {
        let job = job?;
        fit = template.check(&Input::of_job(job.id(), &job.any_payload())?, 1);
        if fit.is_ok() {
            break;
        }
    }
    fit.map_err(CommandError::new)
}
