use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueHint};
use sledq::{State, UntypedQueue};

use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result};
use crate::runner::{Inbox, Plan, Printing, RunnerArgs, Supervisor, Until};
use crate::template::{Input, Layout, Template};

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
    /// This stands for the payload, in place of {}
    #[arg(short = 'I', long, value_name = "TOKEN", value_parser = NonEmptyStringValueParser::new())]
    replace: Option<String>,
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
        let template = self.flags.guard(self.read_command()?, &self.command)?;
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
            run: None,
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

    fn read_command(&self) -> Result<Template> {
        if self.template {
            let template = Template::parse(&self.command, Layout::Json).map_err(CommandError::new)?;
            return Ok(if self.stdin { template } else { template.or_input_last() });
        }
        let template =
            Template::with_token(&self.command, self.replace.as_deref().or((!self.stdin).then_some("{}")));
        match &self.replace {
            Some(token) if !template.has_placeholder() => Err(CommandError::new(format!(
                "the command holds no {token:?}; put it where the payload belongs"
            ))),
            _ => Ok(template),
        }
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
