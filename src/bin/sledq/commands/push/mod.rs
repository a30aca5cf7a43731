mod committer;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{ArgGroup, Args, ValueEnum};
use serde_json::json;
use sledq::{Codec, Hold, JobId, JobOptions, OnDuplicate, PayloadRules, QueueOptions, Store, When};

use self::committer::{Committer, Entry};
use super::by_id::no_such_job;
use crate::args::{self, JobArgs, QueueArgs};
use crate::exit::{CommandError, Result};
use crate::input::lines::{Next, Separator};
use crate::input::{Source, for_each_line};
use crate::output::{conclude, count};
use crate::template::to_json;

/// Add jobs: one for each argument, or for each line of input
#[derive(Args)]
#[command(group = ArgGroup::new("awaited").multiple(true), after_help = "\
The store and the queue are made if need be.

Examples:
  sledq push jobs mail alice@example.com bob@example.com
  find . -name '*.png' -print0 | sledq push jobs images -0 --unique
  sledq push jobs saves 'draft 7' --key letter --on-duplicate replace --delay 5s
  sledq push jobs events --json --from events.jsonl --delay 1h30m")]
pub struct Push {
    #[command(flatten)]
    target: QueueArgs,
    /// Without any, lines are read from standard input
    #[arg(value_name = "PAYLOAD", conflicts_with_all = ["from", "null"])]
    payloads: Vec<String>,
    /// Read the lines from a file. If one is bad, none is stored
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Each payload is JSON, not text. The summary is JSON too
    #[arg(long)]
    json: bool,
    /// Payloads end with NUL, as from `find -print0`
    #[arg(short = '0', long)]
    null: bool,
    #[command(flatten)]
    job: JobArgs,
    /// Run no sooner than this long from now
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    delay: Option<Duration>,
    /// Run no sooner than this, in RFC 3339
    #[arg(long, value_name = "WHEN", value_parser = args::moment, conflicts_with = "delay")]
    at: Option<SystemTime>,
    /// Use each payload as its unique key, and pass over those whose key is taken
    #[arg(long, group = "keyed")]
    unique: bool,
    /// Like --unique, with this key
    #[arg(long, group = "keyed")]
    key: Option<String>,
    /// How long a key stays taken: unfinished, until-started, forever or a time [default: unfinished]
    #[arg(long, value_parser = hold, requires = "keyed")]
    hold: Option<Hold>,
    /// What a push does to the unfinished job that has its key [default: keep]
    #[arg(long, value_name = "WHAT", value_enum, requires = "keyed")]
    on_duplicate: Option<Update>,
    /// Add the jobs to this batch, which is made if need be
    #[arg(long, value_name = "NAME", value_parser = args::name(), help_heading = "Flows")]
    batch: Option<String>,
    /// Wait for these jobs
    #[arg(long, value_name = "ID", value_delimiter = ',', group = "awaited", help_heading = "Flows")]
    after: Vec<JobId>,
    /// Wait for this batch, which must exist
    #[arg(long, value_name = "NAME", value_parser = args::name(), group = "awaited", help_heading = "Flows")]
    after_batch: Vec<String>,
    /// Run once those have finished, even if they did not succeed
    #[arg(long, requires = "awaited", help_heading = "Flows")]
    when_finished: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Update {
    /// Leave it as it is
    Keep,
    /// Give it the new payload, score and delay
    Replace,
    /// Replace it if the new score is lower
    IfMoreUrgent,
}

impl Push {
    pub fn run(self) -> Result {
        let source = self.payloads.is_empty().then(|| Source::open(self.from.as_deref())).transpose()?;
        let can_check_first = source.as_ref().is_none_or(Source::is_repeatable);

        if can_check_first {
            self.check_all(source.as_ref(), &self.look_up_rules()?)
                .map_err(|failure| failure.reword(|message| message + "; nothing was stored"))?;
        }

        let tally = self.target.store.create_in_bulk(|store| {
            let rules = store.payload_rules(&self.target.queue)?;
            self.check_codec(&rules)?;
            let open = || {
                let options = self.in_flow(store, self.options())?;
                Ok((
                    store.untyped_queue_with(&self.target.queue, QueueOptions::new().codec(rules.codec()))?,
                    options,
                ))
            };
            let mut committer = Committer::new(&open, self.unit());
            let read = self.for_each(source.as_ref(), &rules, |next| match next {
                Next::Line { number, text } => committer
                    .add(number, self.entry(&rules, text).map_err(|error| self.locate(number, error))?),
                Next::Bytes { number, bytes } => {
                    committer.add(number, self.name_entry(&rules, number, bytes)?)
                }
                Next::WouldWait | Next::End => committer.commit(),
            });
            committer.finish(read)
        })?;

        let duplicates = count(tally.duplicates, "duplicate");
        let skipped = match self.on_duplicate {
            _ if tally.duplicates == 0 => String::new(),
            None | Some(Update::Keep) => format!(", and passed over {duplicates}"),
            Some(Update::Replace) => format!(", and met {duplicates}, replacing what was unfinished"),
            Some(Update::IfMoreUrgent) => format!(", and met {duplicates}, replacing what was less urgent"),
        };
        let id =
            tally.first_id.filter(|_| tally.new == 1).map(|id| format!(" (id {id})")).unwrap_or_default();
        conclude(
            self.json,
            &json!({ "pushed": tally.new, "duplicates": tally.duplicates, "first_id": tally.first_id }),
            format_args!("pushed {}{id}{skipped}", count(tally.new, "job")),
        )
    }

    fn look_up_rules(&self) -> Result<PayloadRules> {
        Ok(self
            .target
            .store
            .look_if_made(|store| Ok(store.payload_rules(&self.target.queue)?))?
            .unwrap_or_default())
    }

    fn check_codec(&self, rules: &PayloadRules) -> Result<()> {
        if self.json { Ok(rules.check_takes_json()?) } else { Ok(()) }
    }

    fn check_all(&self, source: Option<&Source>, rules: &PayloadRules) -> Result<()> {
        self.check_codec(rules)?;
        self.for_each(source, rules, |next| {
            let (number, text) = match next {
                Next::Line { number, text } => (number, text),
                Next::Bytes { number, bytes } => return self.name_entry(rules, number, bytes).map(drop),
                Next::WouldWait | Next::End => return Ok(()),
            };
            let payload = if self.json { rules.json(text).map(drop) } else { rules.check_text(text) };
            payload.and_then(|()| self.key(rules, text)).map(drop).map_err(|error| self.locate(number, error))
        })
    }

    fn for_each(
        &self,
        source: Option<&Source>,
        rules: &PayloadRules,
        mut visit: impl FnMut(Next) -> Result<()>,
    ) -> Result<()> {
        let Some(source) = source else {
            return (1..)
                .zip(&self.payloads)
                .try_for_each(|(number, text)| visit(Next::Line { number, text }));
        };
        let separator = if self.null { Separator::Nul } else { Separator::LineBreak };
        for_each_line(source, separator, rules.max_payload_bytes(), visit)
    }

    fn entry(&self, rules: &PayloadRules, text: &str) -> sledq::Result<Entry> {
        let payload = if self.json { rules.json(text) } else { rules.text(text) }?;
        Ok((payload, self.key(rules, text)?.map(str::to_owned)))
    }

    /// For a name that is not UTF-8.
    fn name_entry(&self, rules: &PayloadRules, number: u64, name: &[u8]) -> Result<Entry> {
        let json = to_json(name).to_string();
        let payload = rules.json(&json).ok().filter(|_| !self.json && rules.codec() == Codec::Json).ok_or_else(|| {
CommandError::new(format!("line {number}: it is not UTF-8; only a queue of JSON takes such a name, and only without --json"))
})?;
        Ok((payload, self.key(rules, &json).map_err(|error| self.locate(number, error))?.map(str::to_owned)))
    }

    fn key<'a>(&'a self, rules: &PayloadRules, text: &'a str) -> sledq::Result<Option<&'a str>> {
        let own = if self.json { text.trim_ascii() } else { text };
        let key = self.key.as_deref().or(self.unique.then_some(own));
        key.map_or(Ok(()), |key| rules.check_key(key)).map(|()| key)
    }

    fn options(&self) -> JobOptions {
        let options = self.job.options().hold_key(self.hold.unwrap_or_default()).on_duplicate(
            match self.on_duplicate {
                None | Some(Update::Keep) => OnDuplicate::Keep,
                Some(Update::Replace) => OnDuplicate::Replace,
                Some(Update::IfMoreUrgent) => OnDuplicate::IfMoreUrgent,
            },
        );
        match (self.delay, self.at) {
            (Some(delay), _) => options.delay(delay),
            (_, Some(time)) => options.run_at(time),
            _ => options,
        }
    }

    /// The batch is made last, so that a wrong prerequisite leaves none behind.
    fn in_flow(&self, store: &Store, mut options: JobOptions) -> Result<JobOptions> {
        for &id in &self.after {
            options = options.after(&[store.job(id)?.ok_or_else(|| no_such_job(id))?.id()]);
        }
        for name in &self.after_batch {
            options = options.after_batch(&store.existing_batch(name)?);
        }
        if self.when_finished {
            options = options.when(When::Finished);
        }
        Ok(match &self.batch {
            Some(name) => options.in_batch(&store.batch(name)?),
            None => options,
        })
    }

    /// What the numbers in messages count.
    fn unit(&self) -> &'static str {
        if self.payloads.is_empty() { "line" } else { "argument" }
    }

    fn locate(&self, number: u64, error: sledq::Error) -> CommandError {
        CommandError::new(format!("{} {number}: {error}", self.unit()))
    }
}

fn hold(text: &str) -> Result<Hold, String> {
    match text {
        "unfinished" => Ok(Hold::Unfinished),
        "until-started" => Ok(Hold::UntilStarted),
        "forever" => Ok(Hold::Forever),
        _ => args::duration(text)
            .map(Hold::For)
            .map_err(|advice| advice + "; or unfinished, until-started or forever"),
    }
}
