//! Arguments that several commands share.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, ValueHint, value_parser};
use jiff::fmt::temporal::Pieces;
use sledq::{Backoff, Durability, JobOptions, State, Store, StoreOptions, UntypedQueue};

use crate::exit::{CommandError, Result};

const LOCK_WAIT: Duration = Duration::from_secs(5);
const MAX_NAME_BYTES: usize = 255;
pub const ALL_STATES: &[&str] =
    &["ready", "scheduled", "running", "completed", "failed", "cancelled", "waiting"];

#[derive(Args, Clone)]
pub struct StoreArgs {
    /// The store's directory, or a postgres:// URL
    #[arg(value_name = "STORE", value_hint = ValueHint::DirPath)]
    pub path: PathBuf,
    /// How long to wait for an owner of the store that has no control socket, or for a server that has gone away
    /// [default: 5s, but `work` and `run` wait for a server until it is back]
    #[arg(long, value_name = "TIME", value_parser = duration, display_order = 100)]
    lock_wait: Option<Duration>,
}

impl StoreArgs {
    /// A command is a guest: it uses the store through its owner, and owns it only while nobody else wants to.
    pub fn options(&self) -> StoreOptions {
        Store::options().guest(true).create(false).lock_wait(self.lock_wait.unwrap_or(LOCK_WAIT))
    }

    /// For a command that runs jobs. To end in an outage would have those that it has finished run again.
    pub fn for_workers(&self) -> Self {
        Self { lock_wait: self.lock_wait.or(url_of(&self.path).map(|_| Duration::MAX)), ..self.clone() }
    }

    /// For a command that changes nothing.
    pub fn look<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.with_options(self.options().read_only(true), work)
    }

    /// `None` if there is no store yet. It creates nothing, so that bad input leaves no empty store behind.
    pub fn look_if_made<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<Option<T>> {
        match open(&self.options().read_only(true), &self.path) {
            Err(sledq::Error::NotAStore { .. }) => Ok(None),
            opened => use_and_close(opened, work).map(Some),
        }
    }

    pub fn with<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.with_options(self.options(), work)
    }

    pub fn with_options<T>(
        &self,
        options: StoreOptions,
        work: impl FnOnce(&Store) -> Result<T>,
    ) -> Result<T> {
        use_and_close(open(&options, &self.path), work)
    }

    /// Makes the store if there is none.
    pub fn create<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.with_options(self.options().create(true), work)
    }

    /// Like [`create`](Self::create), for many small changes. They are synced together before it returns.
    pub fn create_in_bulk<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        self.in_bulk(self.options().create(true), work)
    }

    fn in_bulk<T>(&self, options: StoreOptions, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        use_and_close(open(&options.durability(Durability::ProcessCrash), &self.path), |store| {
            // An error may say what was stored before it, so that is synced too.
            let (outcome, synced) = (work(store), store.sync());
            outcome.and_then(|value| Ok(synced.map(|()| value)?))
        })
    }
}

pub fn url_of(store: &Path) -> Option<&str> {
    store.to_str().filter(|text| text.starts_with("postgres://") || text.starts_with("postgresql://"))
}

/// A directory or a URL.
pub fn open(options: &StoreOptions, store: &Path) -> sledq::Result<Store> {
    #[cfg(feature = "postgres")]
    if let Some(url) = url_of(store) {
        return options.connect_postgres(url);
    }
    options.open(store)
}

/// Closes the store whatever `work` gives, and reports a close that fails.
fn use_and_close<T>(opened: sledq::Result<Store>, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
    let store = opened.map_err(CommandError::of_open)?;
    let outcome = work(&store);
    let Err(unclosed) = store.close() else { return outcome };
    if let Err(earlier) = outcome {
        earlier.report();
    }
    Err(unclosed.into())
}

#[derive(Args)]
pub struct QueueArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The queue's name
    #[arg(value_name = "QUEUE", value_parser = name())]
    pub queue: String,
}

impl QueueArgs {
    pub fn look<T>(&self, work: impl FnOnce(&UntypedQueue) -> Result<T>) -> Result<T> {
        self.store.look(|store| work(&store.existing_untyped_queue(&self.queue)?))
    }

    pub fn with<T>(&self, work: impl FnOnce(&UntypedQueue) -> Result<T>) -> Result<T> {
        self.store.with(|store| work(&store.existing_untyped_queue(&self.queue)?))
    }

    /// For many small changes. They are synced together before it returns.
    pub fn with_in_bulk<T>(&self, work: impl FnOnce(&UntypedQueue) -> Result<T>) -> Result<T> {
        self.store.in_bulk(self.store.options(), |store| work(&store.existing_untyped_queue(&self.queue)?))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Job options")]
pub struct JobArgs {
    /// A coarse order on top of the score
    #[arg(long, value_enum, default_value = "normal")]
    priority: Priority,
    /// Lower scores go first, and equal ones in push order
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    score: i64,
    /// How often a job may run before it fails for good [default: the queue's, at first 10]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// The wait between attempts: 10s is fixed, 1s..1h doubles [default: the queue's, at first 1s..1h]
    #[arg(long, value_name = "TIME[..TIME]", value_parser = backoff)]
    backoff: Option<Backoff>,
    /// How long one attempt may take [default: the queue's, at first any time]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    time_limit: Option<Duration>,
    /// Remove a job that is not running this long after its push, or none [default: the queue's, at first none]
    #[arg(long, value_name = "TIME", value_parser = time_or_none)]
    expire_after: Option<Duration>,
    /// Groups take turns, so that a large one does not hold up the rest
    #[arg(long, value_name = "NAME", value_parser = name())]
    group: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Priority {
    High,
    Normal,
    Low,
}

impl JobArgs {
    pub fn options(&self) -> JobOptions {
        let mut options = JobOptions::new().score(self.score).priority(match self.priority {
            Priority::High => sledq::Priority::High,
            Priority::Normal => sledq::Priority::Normal,
            Priority::Low => sledq::Priority::Low,
        });
        options = self.attempts.into_iter().fold(options, JobOptions::max_attempts);
        options = self.backoff.into_iter().fold(options, JobOptions::backoff);
        options = self.time_limit.into_iter().fold(options, JobOptions::time_limit);
        options = self.expire_after.into_iter().fold(options, JobOptions::expire_after);
        self.group.iter().fold(options, JobOptions::group)
    }
}

/// Checked here as well as in the store, so that a bad one does not create a store first.
pub fn name() -> impl TypedValueParser<Value = String> {
    NonEmptyStringValueParser::new().try_map(|name| match name.len() {
        ..=MAX_NAME_BYTES => Ok(name),
        _ => Err(format!("a name has at most {MAX_NAME_BYTES} bytes")),
    })
}

pub fn state(names: &'static [&'static str]) -> impl TypedValueParser<Value = State> {
    PossibleValuesParser::new(names.iter().copied()).try_map(|name| name.parse::<State>())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text)
        .map_err(|_| "write a number with its unit, such as 500ms, 90s, 1h30m or 7d".to_owned())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or("allow more time than zero".to_owned())
}

/// The library takes `Duration::MAX` for none.
pub fn time_or_none(text: &str) -> Result<Duration, String> {
    if text == "none" {
        Ok(Duration::MAX)
    } else {
        positive_duration(text).map_err(|advice| advice + ", or none")
    }
}

pub fn moment(text: &str) -> Result<SystemTime, String> {
    // A timestamp ends a day before the year 9999 does, and a store's times long before that.
    let is_too_late =
        || Pieces::parse(text).is_ok_and(|time| time.offset().is_some() && time.date().year() == 9999);
    let time =
        text.parse().or_else(|error| if is_too_late() { Ok(jiff::Timestamp::MAX) } else { Err(error) });
    time.and_then(SystemTime::try_from).map_err(|_| {
        "write RFC 3339 with an offset, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00".to_owned()
    })
}

pub fn backoff(text: &str) -> Result<Backoff, String> {
    let Some((first, cap)) = text.split_once("..") else { return duration(text).map(Backoff::fixed) };
    match (duration(first)?, duration(cap)?) {
        (first, cap) if first <= cap => Ok(Backoff::exponential(first, cap)),
        _ => Err("put the shorter wait first, as in 1s..1h".to_owned()),
    }
}

pub fn start_interval(rate: &str) -> Result<Duration, &'static str> {
    const ADVICE: &str = "write a whole number of starts and a time, such as 10/s, 100/m or 1/5s";
    let (starts, period) = rate.split_once('/').unwrap_or((rate, "s"));
    let period = positive_duration(period).or_else(|_| positive_duration(&format!("1{period}")));
    period.ok().zip(starts.parse().ok()).and_then(|(period, starts)| period.checked_div(starts)).ok_or(ADVICE)
}

pub fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>();
    size.map(|size| size.as_u64())
        .map_err(|_| "write a number of bytes, such as 4096, 64KiB or 2MB".to_owned())
}

/// A longer delay could overflow, and the store's times end sooner anyway.
pub fn from_now(delay: Duration) -> SystemTime {
    const FAR_AWAY: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);
    SystemTime::now() + delay.min(FAR_AWAY)
}
