//! The flags that `work` and `run` share, and what they come to.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, value_parser};

use super::halt::Halt;
use crate::args;
use crate::exit::{CommandError, Result};
use crate::output::escape;
use crate::template::{Input, Template};

#[derive(Args)]
pub struct RunnerArgs {
    /// How many commands run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    pub(super) jobs: Option<NonZeroUsize>,
    /// Exit codes that fail a job for good
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = value_parser!(u8).range(1..))]
    pub(super) permanent: Vec<u8>,
    /// Stop an attempt after this long, unless its job or its queue has a limit
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration)]
    pub(super) time_limit: Option<Duration>,
    /// The most starts in a time, evenly spaced: 10/s, 100/m or 1/5s
    #[arg(long = "rate", value_name = "N/TIME", value_parser = args::start_interval)]
    pub(super) start_interval: Option<Duration>,
    /// Wait this long before a retry, in place of the job's backoff
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    pub(super) retry_delay: Option<Duration>,
    /// Show no progress bar
    #[arg(long)]
    pub(super) no_progress: bool,
    /// Pass on words such as ; and > as they are, and put any input into the script of `sh -c`
    #[arg(long)]
    literal: bool,
}

impl RunnerArgs {
    /// `template` was made of `words`.
    pub fn guard(&self, template: Template, words: &[impl AsRef<OsStr>]) -> Result<Template> {
        if self.literal {
            Ok(template)
        } else {
            template.without_shell_syntax(words).map_err(CommandError::usage)
        }
    }
}

/// How a queue is to be worked.
pub struct Plan<'a> {
    pub flags: &'a RunnerArgs,
    pub template: &'a Template,
    /// Whether the payload goes to the command's standard input.
    pub feeds_stdin: bool,
    pub until: Until,
    /// A job whose command has succeeded runs again after this long.
    pub repeat_after: Option<Duration>,
    pub printing: Printing,
    /// `None` for a queue that `run` does not manage.
    pub run: Option<RunRules>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Interrupted,
    /// No job is unfinished.
    Finished,
    /// No job is running, ready or in backoff.
    Idle,
    /// As `Finished`, but not before `Event::Fed`.
    FedAndFinished,
}

#[derive(Clone, Copy, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct Printing {
    /// Print each job's output in the order of the inputs, not as the jobs end
    #[arg(short, long, conflicts_with_all = ["line_buffer", "retry_delay"])]
    pub(super) keep_order: bool,
    /// Print each line as it comes, mixed with those of other jobs
    #[arg(long)]
    pub(super) line_buffer: bool,
    /// Begin each line with the job's input and a tab
    #[arg(long)]
    tag: bool,
}

impl Printing {
    pub const AS_IT_COMES: Self = Self { keep_order: false, line_buffer: true, tag: false };

    /// What each line of a command with these inputs begins with.
    pub fn tag(self, template: &Template, inputs: &[Input]) -> Option<String> {
        self.tag.then(|| format!("{}\t", escape(&template.tag(inputs))))
    }
}

/// In a queue of `run`, a job's score is the number of its command. Jobs with one number share a command.
#[derive(Clone, Copy)]
pub struct RunRules {
    pub inputs_per_command: NonZeroUsize,
    pub halt: Halt,
    /// How much of each output stream goes into the log.
    pub kept_bytes: usize,
    /// Whether `Event::Reprint` may come before `Event::Fed`.
    pub expects_reprints: bool,
}
