mod limits;

use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};
use humantime::format_duration;
use serde_json::{Map, Value, json};
use sledq::{Backoff, Compression, QueueOptions, Retention, Store, UntypedQueue, WhenFull};

use self::limits::LimitArgs;
use crate::args::{self, StoreArgs};
use crate::commands::run::is_of_run;
use crate::exit::{CommandError, Result, Status};
use crate::output::{escape, json_line, print};

/// Show a queue's or a store's settings, or change them
#[derive(Args)]
#[command(after_help = "\
A RULE is all, or any of a count, an age and a size: 1000 or 7d or 1000,7d,50MiB.

Examples:
  sledq config jobs mail
  sledq config jobs mail --attempts 5 --keep-failed 30d --rate 10/s
  sledq config jobs links --each-group --max-running 2 --budget 1000 --cool-down 5x,1s..30s
  sledq config jobs lines --max-bytes 50MiB --when-full drop-oldest --expire-after 7d
  sledq config jobs --max-disk-bytes 100MiB")]
pub struct Config {
    #[command(flatten)]
    store: StoreArgs,
    /// The queue's name. Without one, it is about the store
    #[arg(value_name = "QUEUE", value_parser = args::name())]
    queue: Option<String>,
    /// Print the settings as an object
    #[arg(long)]
    json: bool,
    /// The most that the store's files may take, from 16MiB, or none. No other process may have the store open
    #[arg(long, value_name = "SIZE", value_parser = cap, conflicts_with = "queue")]
    max_disk_bytes: Option<u64>,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Args)]
#[group(requires = "queue")]
struct Changes {
    /// How long a program's claim holds its job, or none for as long as the claim lives
    #[arg(long, value_name = "TIME", value_parser = args::time_or_none)]
    lease: Option<Duration>,
    /// How often a job may run, unless it names a number of its own
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// The wait between attempts: 10s is fixed, 1s..1h doubles
    #[arg(long, value_name = "TIME[..TIME]", value_parser = args::backoff)]
    backoff: Option<Backoff>,
    /// How long one attempt may take, unless its job names a time of its own, or none
    #[arg(long, value_name = "TIME", value_parser = args::time_or_none)]
    time_limit: Option<Duration>,
    /// How new payloads are stored. Old ones stay readable
    #[arg(long, value_name = "HOW", value_enum)]
    compression: Option<Compressor>,
    /// What the queue is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// The most that its ready and scheduled jobs may take, or none
    #[arg(long, value_name = "SIZE", value_parser = cap, help_heading = "Backlog")]
    max_bytes: Option<u64>,
    /// What a push does when there is no room
    #[arg(long, value_name = "WHAT", value_enum, help_heading = "Backlog")]
    when_full: Option<OnFull>,
    /// Remove jobs that are not running this long after their push, or none
    #[arg(long, value_name = "TIME", value_parser = args::time_or_none, help_heading = "Backlog")]
    expire_after: Option<Duration>,
    /// Which completed jobs without a result are kept
    #[arg(long, value_name = "RULE", value_parser = retention, help_heading = "Retention")]
    keep_completed: Option<Retention>,
    /// Which completed jobs with a result are kept
    #[arg(long, value_name = "RULE", value_parser = retention, help_heading = "Retention")]
    keep_results: Option<Retention>,
    /// Which failed jobs are kept
    #[arg(long, value_name = "RULE", value_parser = retention, help_heading = "Retention")]
    keep_failed: Option<Retention>,
    /// Which cancelled jobs are kept
    #[arg(long, value_name = "RULE", value_parser = retention, help_heading = "Retention")]
    keep_cancelled: Option<Retention>,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnFull {
    Wait,
    Refuse,
    DropOldest,
}

impl From<OnFull> for WhenFull {
    fn from(choice: OnFull) -> Self {
        match choice {
            OnFull::Wait => Self::Wait,
            OnFull::Refuse => Self::Refuse,
            OnFull::DropOldest => Self::DropOldest,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Compressor {
    None,
    Lz4,
}

impl From<Compressor> for Compression {
    fn from(choice: Compressor) -> Self {
        match choice {
            Compressor::None => Self::None,
            Compressor::Lz4 => Self::Lz4,
        }
    }
}

/// The names are a public format, and the values are written as the flags take them.
type Shown = Vec<(&'static str, Value)>;

impl Config {
    pub fn run(self) -> Result {
        let of_store = |store: &Store| Ok(vec![("max_disk_bytes", json!(store.max_disk_bytes()?.map(size)))]);
        let settings = match (&self.queue, self.max_disk_bytes) {
            (Some(queue), _) => self.changes.apply(&self.limits, &self.store, queue)?,
            (None, Some(bytes)) => {
                self.store.with_options(self.store.options().create(true).max_disk_bytes(bytes), of_store)?
            }
            (None, None) => self.store.look(of_store)?,
        };
        print(&if self.json {
            json_line(&Map::from_iter(settings.into_iter().map(|(name, value)| (name.to_owned(), value))))?
        } else {
            settings.iter().map(|(name, value)| describe(name, value)).collect()
        })?;
        Ok(Status::Done)
    }
}

impl Changes {
    fn apply(&self, limits: &LimitArgs, store: &StoreArgs, queue: &str) -> Result<Shown> {
        let options = self.options();
        let changes_limits = limits.change_anything();
        if options.is_none() && !changes_limits {
            return store.look(|store| Self::settings(limits, &store.existing_untyped_queue(queue)?));
        }
        store.with(|store| {
            let queue = &store.existing_untyped_queue(queue)?;
            if self.description.is_some() && is_of_run(queue)? {
                return Err(CommandError::new(
                    "`sledq run` knows its queue by the description; change that with its --new-command",
                ));
            }
            options.map(|options| store.untyped_queue_with(queue.name(), options)).transpose()?;
            changes_limits.then(|| limits.apply(queue)).transpose()?;
            Self::settings(limits, queue)
        })
    }

    /// `None` if they would change nothing.
    fn options(&self) -> Option<QueueOptions> {
        fn set<T>(
            options: Option<QueueOptions>,
            value: Option<T>,
            set: fn(QueueOptions, T) -> QueueOptions,
        ) -> Option<QueueOptions> {
            match value {
                Some(value) => Some(set(options.unwrap_or_default(), value)),
                None => options,
            }
        }
        let mut options = set(None, self.lease, QueueOptions::lease);
        options = set(options, self.attempts, QueueOptions::max_attempts);
        options = set(options, self.backoff, QueueOptions::backoff);
        options = set(options, self.time_limit, QueueOptions::time_limit);
        options = set(options, self.compression.map(Compression::from), QueueOptions::compression);
        options = set(options, self.description.clone(), QueueOptions::description);
        options = set(options, self.max_bytes, QueueOptions::max_bytes);
        options = set(options, self.when_full.map(WhenFull::from), QueueOptions::when_full);
        options = set(options, self.expire_after, QueueOptions::expire_after);
        options = set(options, self.keep_completed, QueueOptions::keep_completed);
        options = set(options, self.keep_results, QueueOptions::keep_results);
        options = set(options, self.keep_failed, QueueOptions::keep_failed);
        set(options, self.keep_cancelled, QueueOptions::keep_cancelled)
    }

    fn settings(limits: &LimitArgs, queue: &UntypedQueue) -> Result<Shown> {
        let settings = queue.settings()?;
        let backoff = settings.backoff();
        let cap = backoff.get_cap().map(|cap| format!("..{}", time(cap))).unwrap_or_default();
        let mut all = vec![
            ("description", json!(settings.description())),
            ("codec", json!(settings.codec())),
            ("version", json!(settings.version())),
            ("paused", json!(settings.is_paused())),
            ("lease", json!(Some(settings.lease()).filter(|&lease| lease < Duration::MAX).map(time))),
            ("attempts", json!(settings.max_attempts())),
            ("backoff", json!(time(backoff.get_first()) + &cap)),
            ("time_limit", json!(settings.time_limit().map(time))),
            ("compression", json!(settings.compression())),
            ("max_bytes", json!(settings.max_bytes().map(size))),
            ("when_full", json!(json!(settings.when_full()).as_str().map(|name| name.replace('_', "-")))),
            ("expire_after", json!(settings.expire_after().map(time))),
            ("keep_completed", rule(settings.keep_completed())),
            ("keep_results", rule(settings.keep_results())),
            ("keep_failed", rule(settings.keep_failed())),
            ("keep_cancelled", rule(settings.keep_cancelled())),
        ];
        all.extend(limits.shown(queue, &settings)?);
        Ok(all)
    }
}

fn describe(name: &str, value: &Value) -> String {
    let value = match value {
        Value::Null => "none".to_owned(),
        Value::String(text) => escape(text).into_owned(),
        other => other.to_string(),
    };
    format!("{:<24}{value}", name.replace('_', "-")).trim_end().to_owned() + "\n"
}

fn time(time: Duration) -> String {
    format_duration(time).to_string().replace(' ', "")
}

/// In the largest unit that loses nothing.
fn size(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() / 10).min(3);
    format!("{}{}", bytes >> (10 * power), ["B", "KiB", "MiB", "GiB"][power as usize])
}

fn rule(retention: Retention) -> Value {
    let parts = [
        retention.get_max_count().map(|count| count.to_string()),
        retention.get_max_age().map(time),
        retention.get_max_bytes().map(size),
    ];
    json!(if retention == Retention::all() {
        "all".to_owned()
    } else {
        Vec::from_iter(parts.into_iter().flatten()).join(",")
    })
}

fn retention(text: &str) -> Result<Retention, String> {
    let parts = || text.split(',').filter(|_| text != "all");
    let mut retention =
        parts().find_map(|part| part.parse().ok()).map_or(Retention::all(), Retention::newest);
    for part in parts().filter(|part| part.parse::<u64>().is_err()) {
        let limited = match part.ends_with(['B', 'b']) {
            true => args::size(part).map(|bytes| retention.max_bytes(bytes)),
            false => args::duration(part).map(|age| retention.max_age(age)),
        };
        retention =
            limited.map_err(|_| "write all, or any of a count, an age and a size, as in 1000,7d,50MiB")?;
    }
    Ok(retention)
}

fn cap(text: &str) -> Result<u64, String> {
    if text == "none" { Ok(u64::MAX) } else { args::size(text).map_err(|advice| advice + ", or none") }
}
