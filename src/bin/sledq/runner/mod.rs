//! What `work` and `run` share: a [dispatcher](dispatch) takes jobs and stores their outcomes, and
//! [threads] start a [child] process for each.

mod attempt;
mod capacity;
mod capture;
mod child;
mod dispatch;
mod events;
mod halt;
mod leftovers;
mod lock;
mod output_file;
mod printer;
mod process_group;
mod progress;
pub mod record;
mod signals;
mod taker;
mod threads;
mod watchdog;

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{Args, value_parser};

pub use self::attempt::KILL_REASON;
pub use self::capture::{copy_tagged, print_kept};
pub use self::dispatch::Dispatcher;
pub use self::events::{Event, Events};
pub use self::halt::Halt;
pub use self::lock::RunLock;
pub use self::output_file::OutputFile;
pub use self::printer::Reprint;
pub use self::progress::Summary;
pub use self::threads::spawn;
use crate::args;
use crate::exit::{CommandError, Result};
use crate::output::escape;
use crate::template::{Input, Template};

#[derive(Args)]
pub struct RunnerArgs {
    /// How many commands run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Exit codes that fail a job for good
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = value_parser!(u8).range(1..))]
    permanent: Vec<u8>,
    /// Stop an attempt after this long, unless its job has a limit of its own
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration)]
    time_limit: Option<Duration>,
    /// The most starts in a time, evenly spaced: 10/s, 100/m or 1/5s
    #[arg(long = "rate", value_name = "N/TIME", value_parser = args::start_interval)]
    start_interval: Option<Duration>,
    /// Wait this long before a retry, in place of the job's backoff
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    retry_delay: Option<Duration>,
    /// Show no progress bar
    #[arg(long)]
    no_progress: bool,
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
    pub printing: Printing,
    /// `None` for a queue that `run` does not manage.
    pub run: Option<RunRules>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    Interrupted,
    /// No job is unfinished.
    Finished,
    /// As `Finished`, but not before [`Event::Fed`].
    FedAndFinished,
}

#[derive(Clone, Copy, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct Printing {
    /// Print each job's output in the order of the inputs, not as the jobs end
    #[arg(short, long, conflicts_with_all = ["line_buffer", "retry_delay"])]
    keep_order: bool,
    /// Print each line as it comes, mixed with those of other jobs
    #[arg(long)]
    line_buffer: bool,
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
    /// Whether [`Event::Reprint`] may come before [`Event::Fed`].
    pub expects_reprints: bool,
}
