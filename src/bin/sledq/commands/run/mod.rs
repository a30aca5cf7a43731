//! `run`: one thread reads the [inputs], another [feeds](feed) them to the queue, and this one works it.

mod csv;
mod dry_run;
mod earlier_output;
mod entry;
mod feed;
mod grouping;
mod inputs;
mod lists;
mod numbering;
mod ownership;
mod parallel_flags;
mod reprint;
mod then;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, ValueHint, value_parser};
use sledq::{Backoff, Codec, QueueOptions, Retention, State, Store, UntypedQueue};

use self::earlier_output::{EarlierOutput, Missing};
use self::grouping::Grouping;
use self::inputs::{Arrivals, InputArgs};
use self::lists::Lists;
use self::numbering::{Numbering, Rules};
pub use self::ownership::is_of_run;
use self::ownership::{Changes, Owner};
use self::parallel_flags::IgnoredFlags;
pub use self::parallel_flags::advice_for;
use self::reprint::Reprinter;
use self::then::FinalStep;
use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{count, note};
use crate::runner::{
    CommandArgs, Event, Extras, Halt, Inbox, InputCount, JobLog, OutputFile, Placeholders, Plan, Printing,
    ResultFiles, RunLock, RunRules, RunnerArgs, Summary, Supervisor, Until, kept_bytes, spawn,
};
use crate::template::Template;

pub const DEFAULT_QUEUE: &str = "run";

/// Run a command for each input, in parallel, and resume when run again
#[derive(Args)]
#[command(after_help = "\
Inputs are lines of standard input or of the file after ::::, or the words after :::. Several lists
give every combination, and one after :::+ goes in step with the one before. Without a placeholder,
the input is the last argument. With --shell and no command, each input is a command line.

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
  sledq run jobs --shell -- 'sort {} | uniq > {.}.sorted' ::: *.txt
  sledq run jobs --retry-failed -- gzip -9 ::: *.log")]
pub struct Run {
    #[command(flatten)]
    store: StoreArgs,
    /// Each command needs a queue of its own
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = args::name())]
    queue: String,
    /// How often a command may run before it fails for good
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    attempts: u32,
    /// Like --attempts, and print only the output of the last, as GNU parallel does
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "attempts")]
    retries: Option<u32>,
    /// Also redo the inputs that failed before
    #[arg(long, alias = "resume-failed")]
    retry_failed: bool,
    /// Also redo an input if the size or the time of the file that it names has changed
    #[arg(long)]
    if_changed: bool,
    /// After N failures, soon,fail=N starts no more commands, and now,fail=N also stops those that
    /// are running. A bare N is soon,fail=N, whereas GNU parallel reads 2 as now,fail=1
    #[arg(long, alias = "halt-on-error", value_name = "WHEN", default_value = "never")]
    halt: Halt,
    /// Run this once all inputs have succeeded. Without --shell, it is split at spaces and quotes
    #[arg(long, value_name = "COMMAND", value_parser = FinalStep::parse)]
    then: Option<FinalStep>,
    #[command(flatten)]
    changes: Changes,
    /// Print the commands that would run, and change nothing
    #[arg(long, alias = "dryrun")]
    dry_run: bool,
    #[command(flatten)]
    syntax: CommandArgs,
    #[command(flatten)]
    ignored: IgnoredFlags,
    #[command(flatten)]
    flags: RunnerArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    printing: Printing,
    /// Write GNU parallel's table of the commands of this run and all before it. +FILE only appends
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    joblog: Option<PathBuf>,
    /// Write each command's output to DIR/1/INPUT/stdout and stderr, or to a name with placeholders, and do not print it
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    results: Option<OsString>,
    /// How much of each job's standard output, and of its standard error, `sledq log` can show
    #[arg(long, value_name = "SIZE", default_value = "64KiB", value_parser = kept_bytes, help_heading = "Output")]
    keep_output: usize,
    /// Whether the output of inputs that earlier runs have finished is printed again [default: only to a
    /// file that > has emptied]
    #[arg(long, value_name = "CHOICE", value_enum, help_heading = "Output")]
    earlier_output: Option<EarlierOutput>,
    /// The program and its arguments, and then any ::: lists
    #[arg(last = true, required_unless_present = "shell", value_hint = ValueHint::CommandWithArguments, help_heading = None::<&str>)]
    command: Vec<OsString>,
    /// As it was before this run printed anything.
    #[arg(skip = OutputFile::of_stdout())]
    output_file: Option<OutputFile>,
}

impl Run {
    pub fn run(self) -> Result {
        let (words, lists) = Lists::split(&self.command, &self.inputs.from);
        if words.is_empty() && !self.syntax.has_shell() {
            return Err(CommandError::new(
                "there is no command; put one between -- and :::, or add --shell if each input is a command line",
            ));
        }
        if self.if_changed && self.grouping.max_inputs().get() > 1 {
            return Err(CommandError::usage(
                "--if-changed needs a command for each input, since the output of a shared one cannot be replaced in part; leave out -n, -N, -m and -X",
            ));
        }
        let (layout, has_names) = (self.inputs.layout(&lists), self.inputs.has_names());
        let placeholders = Placeholders::All { layout, has_names, spread: self.grouping.spread() };
        let template = Arc::new(self.syntax.template(words, placeholders, true)?);
        self.then.iter().try_for_each(|step| step.words(&self.syntax).map(drop))?;
        let results =
            self.results.as_ref().map(|name| ResultFiles::new(name, layout, has_names)).transpose()?;
        let inputs = self.inputs.open(lists, &template)?;
        let owner =
            Owner::here(words, &[inputs.kind(), self.grouping.describe(), self.syntax.describe()].concat())?;
        let arrivals = inputs.start(template.clone(), self.grouping.max_inputs())?;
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
            if let Some(name) = self.joblog.as_ref().filter(|_| self.ignored.resume || self.retry_failed) {
                JobLog::refuse_foreign(name, &queue)?;
            }
            let events = Inbox::listen()?;
            let job_log =
                self.joblog.as_ref().map(|name| JobLog::open(name, &queue, &template)).transpose()?;
            let extras = Extras {
                job_log: job_log.as_ref(),
                results: results.as_ref(),
                count: None,
                stamps_files: self.if_changed,
                prints_only_last_attempt: self.retries.is_some(),
            };
            let summary = self.feed_and_work(&queue, lock, &template, arrivals, &events, extras)?;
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

    fn rules(&self) -> Rules {
        Rules { grouping: self.grouping, slots: self.flags.jobs(), if_changed: self.if_changed }
    }

    fn open_queue(&self, store: &Store, name: &str, description: String) -> Result<UntypedQueue> {
        let options =
            QueueOptions::new().codec(Codec::Json).description(description).keep_cancelled(Retention::all());
        let queue = store.untyped_queue_with(
            name,
            options
                .max_attempts(self.retries.unwrap_or(self.attempts))
                .backoff(Backoff::fixed(Duration::ZERO)),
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
        extras: Extras,
    ) -> Result<Summary> {
        let (fed, feeding) = crossbeam_channel::bounded(1);
        let (target, sender, rules) = (queue.clone(), events.sender.clone(), self.rules());
        let count = Arc::new(arrivals.total.map(|total| InputCount { total, fed: 0.into() }));
        let extras = Extras { count: Option::as_ref(&count), ..extras };
        let reprinter = Reprinter::new(self, queue, template, &arrivals, events)?;
        let plan = self.plan(template, Until::FedAndFinished, self.printing, reprinter.is_some(), extras);
        let (their_template, their_count) = (template.clone(), count.clone());
        spawn(move || {
            let numbering = Numbering::new(Some(&target), &their_template, rules);
            // A run that was cut short does not wait for this.
            let _ = fed.send(feed::feed(
                &target,
                &lock,
                numbering,
                arrivals,
                reprinter,
                Option::as_ref(&their_count),
            ));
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
        extras: Extras<'a>,
    ) -> Plan<'a> {
        let rules =
            RunRules { inputs_per_command: self.grouping.max_inputs(), halt: self.halt, expects_reprints };
        Plan {
            flags: &self.flags,
            template,
            feeds_stdin: false,
            until,
            repeat_after: None,
            printing,
            kept_bytes: Some(self.keep_output),
            run: Some(rules),
            extras,
        }
    }
}
