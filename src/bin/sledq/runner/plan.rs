//! The flags that `work` and `run` share, and what they come to.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use clap::{Args, value_parser};

use super::halt::Halt;
use super::job_log::JobLog;
use super::result_files::ResultFiles;
use crate::args;
use crate::exit::Result;
use crate::output::escape;
use crate::template::{Input, Template};

/// What `-j0` stands for.
const MANY_JOBS: usize = 1000;

#[derive(Args)]
pub struct RunnerArgs {
    /// How many commands run at once: 8, 50% or +2 of the processors, or 0 for up to 1,000 [default: 100%]
    #[arg(short, long, visible_short_alias = 'P', alias = "max-procs", value_name = "N", value_parser = jobs, allow_negative_numbers = true)]
    jobs: Option<NonZeroUsize>,
    /// Exit codes that fail a job for good
    #[arg(long, value_name = "CODES", value_delimiter = ',', value_parser = value_parser!(u8).range(1..))]
    pub(super) permanent: Vec<u8>,
    /// Stop an attempt after this long, unless its job or its queue has a limit
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration)]
    time_limit: Option<Duration>,
    /// The most starts in a time, evenly spaced: 10/s, 100/m or 1/5s
    #[arg(long = "rate", value_name = "N/TIME", value_parser = args::start_interval)]
    start_interval: Option<Duration>,
    /// Wait this long before a retry, in place of the job's backoff
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    pub(super) retry_delay: Option<Duration>,
    /// Show no progress bar
    #[arg(long)]
    pub(super) no_progress: bool,
    /// GNU parallel's --time-limit, which also takes bare seconds
    #[arg(long, value_name = "SECONDS", value_parser = timeout, conflicts_with = "time_limit")]
    timeout: Option<Duration>,
    /// GNU parallel's way to give a rate: the least time between two starts
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "start_interval")]
    delay: Option<Duration>,
}

impl RunnerArgs {
    pub fn jobs(&self) -> usize {
        self.jobs.unwrap_or_else(processors).get()
    }

    pub(super) fn time_limit(&self) -> Option<Duration> {
        self.time_limit.or(self.timeout)
    }

    pub(super) fn start_interval(&self) -> Option<Duration> {
        self.start_interval.or(self.delay)
    }
}

fn processors() -> NonZeroUsize {
    std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}

fn jobs(text: &str) -> Result<NonZeroUsize, &'static str> {
    let processors = processors().get();
    let jobs = match text.strip_suffix('%') {
        Some(share) => share
            .parse::<f64>()
            .ok()
            .filter(|&share| share > 0.0)
            .map(|share| (processors as f64 * share / 100.0) as usize),
        None if text.starts_with(['+', '-']) => {
            text.parse().ok().map(|more| processors.saturating_add_signed(more))
        }
        None => text.parse().ok().map(|jobs| if jobs == 0 { MANY_JOBS } else { jobs }),
    };
    let jobs = jobs.ok_or(
        "write a number, 0 for very many, or one that counts from the processors, such as 50%, +2 or -1",
    )?;
    Ok(NonZeroUsize::new(jobs).unwrap_or(NonZeroUsize::MIN))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    bare.map_or_else(|| args::duration(text), Ok)
        .map_err(|_| "write seconds, such as 0.5, or a time, such as 1h30m".to_owned())
}

fn timeout(text: &str) -> Result<Duration, String> {
    Some(seconds(text)?).filter(|time| !time.is_zero()).ok_or("allow more time than zero".to_owned())
}

/// Both streams must fit in a result, even if each byte needs an escape of six.
pub fn kept_bytes(text: &str) -> Result<usize, String> {
    match args::size(text)? {
        bytes if bytes <= 4 << 20 => Ok(bytes as usize),
        _ => Err("keep at most 4MiB, and have the command write more than that to a file".to_owned()),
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
    /// How much of each output stream goes into the log, if there is one.
    pub kept_bytes: Option<usize>,
    /// `None` for a queue that `run` does not manage.
    pub run: Option<RunRules>,
    pub extras: Extras<'a>,
}

/// What only the inputs of `run` have, and not its final step.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    pub job_log: Option<&'a JobLog>,
    pub results: Option<&'a ResultFiles>,
    pub count: Option<&'a InputCount>,
    /// Each record notes the state of the files that its input names.
    pub stamps_files: bool,
    pub prints_only_last_attempt: bool,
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
    #[arg(short, long, alias = "keeporder", conflicts_with_all = ["line_buffer", "retry_delay"])]
    pub(super) keep_order: bool,
    /// Print each line as it comes, mixed with those of other jobs
    #[arg(long, short_alias = 'u', aliases = ["lb", "linebuffer", "ungroup"])]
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
    /// Whether `Event::Reprint` may come before `Event::Fed`.
    pub expects_reprints: bool,
}

/// For inputs that were counted before the run began, as those of a file are.
pub struct InputCount {
    pub total: u64,
    /// How many have been pushed, or found to be known.
    pub fed: AtomicU64,
}
