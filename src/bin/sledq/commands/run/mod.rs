//! `run`: one thread reads the [inputs], another [feeds](feed) them to the queue, and this one works it.

mod csv;
mod dry_run;
mod earlier_output;
mod entry;
mod feed;
mod inputs;
mod numbering;
mod ownership;
mod reprint;
mod then;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};
use sledq::{Backoff, Codec, QueueOptions, Retention, State, Store, UntypedQueue};

use self::earlier_output::{EarlierOutput, Missing};
use self::inputs::{Arrivals, InputArgs};
use self::numbering::Numbering;
pub use self::ownership::is_of_run;
use self::ownership::{Changes, Owner};
use self::reprint::Reprinter;
use self::then::FinalStep;
use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{count, note};
use crate::runner::{
    Event, Halt, Inbox, OutputFile, Plan, Printing, RunLock, RunRules, RunnerArgs, Summary, Supervisor,
    Until, spawn,
};
use crate::template::Template;

pub const DEFAULT_QUEUE: &str = "run";
/// Both streams must fit in a result, even if each byte needs an escape of six.
const MAX_KEPT_BYTES: u64 = 4 << 20;

/// Run a command for each input, in parallel, and resume when run again
#[derive(Args)]
#[command(after_help = "\
Inputs are lines of standard input or of a file, or the words after :::. Several ::: lists give
every combination. No shell is involved. Without a placeholder, the input is the last argument.

Placeholders, for the input dir/photo.png:
  {}    dir/photo.png     {.}     dir/photo
  {/}   photo.png         {/.}    photo
  {//}  dir               {1}     the first list, column or input
  {#}   the job's number  {name}  a column of --csv or a field of --json
  {%}   the job's slot    {{ }}   single braces

Examples:
  sledq run jobs -- gzip -9 ::: *.log
  find . -name '*.wav' -print0 | sledq run jobs -0 -j 4 -- lame {} {.}.mp3
  sledq run jobs --csv --from users.csv --attempts 3 -- ./invite {name} {email}
  sledq run jobs --retry-failed -- gzip -9 ::: *.log")]
pub struct Run {
    #[command(flatten)]
    store: StoreArgs,
    /// Each command needs a queue of its own
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = args::name())]
    queue: String,
    /// Give each command up to this many inputs
    #[arg(short = 'n', long, value_name = "N", default_value = "1", conflicts_with = "retry_delay")]
    max_args: NonZeroUsize,
    /// How often a command may run before it fails for good
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    attempts: u32,
    /// Also redo the inputs that failed before
    #[arg(long)]
    retry_failed: bool,
    /// After N failures, soon,fail=N starts no more commands, and now,fail=N also stops those that
    /// are running. A bare N is soon,fail=N, whereas GNU parallel reads 2 as now,fail=1
    #[arg(long, value_name = "WHEN", default_value = "never")]
    halt: Halt,
    /// Run this once all inputs have succeeded. It is split at spaces and quotes, with no shell
    #[arg(long, value_name = "COMMAND", value_parser = FinalStep::parse)]
    then: Option<FinalStep>,
    #[command(flatten)]
    changes: Changes,
    /// Print the commands that would run, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: RunnerArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    printing: Printing,
    /// How much of each job's standard output, and of its standard error, `sledq log` can show
    #[arg(long, value_name = "SIZE", default_value = "64KiB", value_parser = kept_bytes, help_heading = "Output")]
    keep_output: usize,
    /// Whether the output of inputs that earlier runs have finished is printed again [default: only to a
    /// file that > has emptied]
    #[arg(long, value_name = "CHOICE", value_enum, help_heading = "Output")]
    earlier_output: Option<EarlierOutput>,
    /// The program and its arguments, and then any ::: lists
    #[arg(last = true, required = true, value_hint = ValueHint::CommandWithArguments, help_heading = None::<&str>)]
    command: Vec<OsString>,
    /// As it was before this run printed anything.
    #[arg(skip = OutputFile::of_stdout())]
    output_file: Option<OutputFile>,
}

impl Run {
    pub fn run(self) -> Result {
        if let Some(word) =
            self.command.iter().find(|word| ["::::", ":::+", "::::+"].iter().any(|other| word == other))
        {
            return Err(CommandError::new(format!(
                "GNU parallel's {} is not supported; use --from for a file, and --csv for inputs that belong together",
                word.display()
            )));
        }
        let mut parts = self.command.split(|word| word == ":::");
        let words = parts.next().filter(|words| !words.is_empty());
        let words =
            words.ok_or_else(|| CommandError::new("there is no command; put one between -- and :::"))?;
        let lists = Vec::from_iter(parts.map(<[_]>::to_vec));
        let template = Template::parse(words, self.inputs.layout(&lists)).map_err(CommandError::new)?;
        let template = Arc::new(self.flags.guard(template.or_input_last(), words)?);
        self.then.iter().try_for_each(|step| step.check(&self.flags))?;
        let inputs = self.inputs.open(lists, &template)?;
        let owner = Owner::here(words, &inputs.kind(), self.max_args)?;
        let arrivals = inputs.start(template.clone(), self.max_args)?;
        if self.dry_run {
            return dry_run::print_commands(&self, &template, &owner, arrivals);
        }
        self.store.for_workers().create_in_bulk(|store| {
            let lock = RunLock::of(store)?;
            let queue = lock.hold(|| {
                if owner.check(store, &self.queue, self.changes)?.is_none() {
                    then::forget(store, &self.queue)?;
                }
                self.open_queue(store, &self.queue, owner.description())
            })?;
            let events = Inbox::listen()?;
            let summary = self.feed_and_work(&queue, lock, &template, arrivals, &events)?;
            let is_whole = summary.failure.is_none();
            let status = self.conclude(summary, &queue)?;
            match &self.then {
                Some(step) if is_whole && status != Status::Interrupted => {
                    step.run_if_due(&self, &queue, &events)
                }
                _ => Ok(status),
            }
        })
    }

    fn conclude(&self, summary: Summary, queue: &UntypedQueue) -> Result {
        queue.store().sync()?;
        let flag =
            if self.queue == DEFAULT_QUEUE { String::new() } else { format!(" --queue {}", self.queue) };
        let advice = format!("see `sledq log --failed{flag}`, and run again with --retry-failed");
        let (status, counts) = (summary.conclude(queue, self.inputs.json, &advice)?, queue.stats()?.counts);
        if counts.unfinished() > 0 {
            note(format_args!("{} left; run it again to go on", count(counts.unfinished(), "input")));
        }
        if counts.cancelled == 0 || status == Status::Interrupted {
            return Ok(status);
        }
        note(format_args!(
            "the queue holds {}; see `sledq retry --state cancelled` and `sledq purge`",
            count(counts.cancelled, "cancelled job")
        ));
        Ok(Status::JobsFailed)
    }

    fn missing_output(&self) -> Missing {
        Missing::of(self.earlier_output, self.output_file.as_ref())
    }

    fn open_queue(&self, store: &Store, name: &str, description: String) -> Result<UntypedQueue> {
        let options =
            QueueOptions::new().codec(Codec::Json).description(description).keep_cancelled(Retention::all());
        let queue = store.untyped_queue_with(
            name,
            options.max_attempts(self.attempts).backoff(Backoff::fixed(Duration::ZERO)),
        )?;
        if self.retry_failed {
            queue.retry_all(State::Failed, Duration::ZERO)?;
        }
        Ok(queue)
    }

    fn feed_and_work(
        &self,
        queue: &UntypedQueue,
        lock: RunLock,
        template: &Arc<Template>,
        arrivals: Arrivals,
        events: &Inbox,
    ) -> Result<Summary> {
        let (fed, feeding) = crossbeam_channel::bounded(1);
        let (target, sender, max_args) = (queue.clone(), events.sender.clone(), self.max_args);
        let reprinter = Reprinter::new(self, queue, template, &arrivals, events)?;
        let plan = self.plan(template, Until::FedAndFinished, self.printing, reprinter.is_some());
        let their_template = template.clone();
        spawn(move || {
            let numbering = Numbering::new(Some(&target), &their_template, max_args);
            // A run that was cut short does not wait for this.
            let _ = fed.send(feed::feed(&target, &lock, numbering, arrivals, reprinter));
            Event::Fed.send(&sender);
        })?;
        let mut summary = Supervisor::new(plan, queue, events)?.run();
        match feeding.try_recv() {
            Ok(Ok(known)) => summary.tally.known = Some(known),
            Ok(Err(failure)) => summary.failure = summary.failure.or(Some(failure)),
            Err(_) => summary.has_more = true,
        }
        summary.has_more |= self.then.is_some();
        Ok(summary)
    }

    fn plan<'a>(
        &'a self,
        template: &'a Template,
        until: Until,
        printing: Printing,
        expects_reprints: bool,
    ) -> Plan<'a> {
        let rules = RunRules {
            inputs_per_command: self.max_args,
            halt: self.halt,
            kept_bytes: self.keep_output,
            expects_reprints,
        };
        Plan {
            flags: &self.flags,
            template,
            feeds_stdin: false,
            until,
            repeat_after: None,
            printing,
            run: Some(rules),
        }
    }
}

fn kept_bytes(text: &str) -> Result<usize, String> {
    match args::size(text)? {
        bytes @ ..=MAX_KEPT_BYTES => Ok(bytes as usize),
        _ => Err("keep at most 4MiB, and have the command write more than that to a file".to_owned()),
    }
}
