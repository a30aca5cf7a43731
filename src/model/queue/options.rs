use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits::Limits;
use super::room::WhenFull;
use crate::model::job::options::check_attempts;
use crate::model::tagged::{UnknownField, skip_json_fields};
use crate::model::{Backoff, Codec, Compression, Error, QueueId, Result, check_name, private_serde};

const MAX_DESCRIPTION_BYTES: usize = 4 << 10;

/// Which finished jobs a queue keeps. The oldest go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retention {
    pub(crate) max_count: Option<u64>,
    pub(crate) max_age: Option<Duration>,
    pub(crate) max_bytes: Option<u64>,
}

impl Retention {
    /// The default for completed jobs without a result.
    pub(crate) const OF_COMPLETED: Self = Self::newest(1000);

    /// All of them, until they are purged.
    pub const fn all() -> Self {
        Self { max_count: None, max_age: None, max_bytes: None }
    }

    /// The newest `count`. With 0, a job is gone as soon as it is finished.
    pub const fn newest(count: u64) -> Self {
        Self { max_count: Some(count), ..Self::all() }
    }

    /// Of those, only the ones that finished less than `age` ago.
    pub const fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Of those, only the newest that fit in `bytes`, with their payloads and results. Set it when
    /// payloads are large: the default of 1,000 completed jobs is 1 GB if each has a megabyte.
    ///
    /// ```
    /// use sledq::{QueueOptions, Retention};
    ///
    /// let options = QueueOptions::new().keep_completed(Retention::newest(1000).max_bytes(50 << 20));
    /// ```
    pub const fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// What [`newest`](Self::newest) set.
    pub const fn get_max_count(&self) -> Option<u64> {
        self.max_count
    }

    /// What [`max_age`](Self::max_age) set.
    pub const fn get_max_age(&self) -> Option<Duration> {
        self.max_age
    }

    /// What [`max_bytes`](Self::max_bytes) set.
    pub const fn get_max_bytes(&self) -> Option<u64> {
        self.max_bytes
    }
}

/// A queue's stored settings. What is not set here keeps its stored value, or for a new queue
/// its default.
///
/// ```
/// use sledq::{Codec, QueueOptions, Retention};
/// use std::time::Duration;
///
/// let week = Duration::from_secs(7 * 24 * 3600);
/// let options = QueueOptions::new().codec(Codec::Json).keep_failed(Retention::all().max_age(week));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct QueueOptions {
    pub(crate) codec: Option<Codec>,
    pub(crate) lease: Option<Duration>,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) backoff: Option<Backoff>,
    pub(crate) keep_completed: Option<Retention>,
    pub(crate) keep_results: Option<Retention>,
    pub(crate) keep_failed: Option<Retention>,
    pub(crate) keep_cancelled: Option<Retention>,
    pub(crate) version: Option<u32>,
    pub(crate) description: Option<String>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) when_full: Option<WhenFull>,
    pub(crate) expire_after: Option<Duration>,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) compression: Option<Compression>,
}

impl QueueOptions {
    /// Changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bincode by default. Naming another codec than the stored one is an error, except in a
    /// [migration](crate::Store::migrate).
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec: Some(codec), ..self }
    }

    /// How long a claim holds its job unless it is [extended](crate::Claim::extend), so that the job of a thread
    /// that hangs goes to another. By default, and with `Duration::MAX`, a claim holds for as long as it lives.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// For jobs that name no number of their own. 10 by default.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// For jobs that name none of their own. See [`Backoff`] for the default.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff: Some(backoff), ..self }
    }

    /// For jobs that name no [time limit](crate::JobOptions::time_limit) of their own. By default, and with `Duration::MAX`,
    /// there is none.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Compresses each payload that is pushed through a handle opened from now on, unless it would not shrink. That is done
    /// on the pusher's thread, and undone on the taker's. Jobs stay readable whatever this is changed to. None by default.
    ///
    /// ```
    /// use sledq::{Compression, QueueOptions, Store};
    ///
    /// let pages = Store::temporary()?.queue_with::<String>("pages", QueueOptions::new().compression(Compression::Lz4))?;
    /// pages.push(&"<p>Hello</p>".repeat(1000))?;
    /// assert!(pages.stats()?.bytes < 1000);
    /// assert_eq!(pages.pop()?.unwrap().len(), 12_000);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// For completed jobs without a result. The newest 1,000 by default. While the disk is full,
    /// a retention with a count keeps no new ones, and the default gives up those that it has.
    pub fn keep_completed(self, retention: Retention) -> Self {
        Self { keep_completed: Some(retention), ..self }
    }

    /// For completed jobs with a result. All by default.
    pub fn keep_results(self, retention: Retention) -> Self {
        Self { keep_results: Some(retention), ..self }
    }

    /// For failed jobs. All by default.
    pub fn keep_failed(self, retention: Retention) -> Self {
        Self { keep_failed: Some(retention), ..self }
    }

    /// For cancelled jobs. All by default.
    pub fn keep_cancelled(self, retention: Retention) -> Self {
        Self { keep_cancelled: Some(retention), ..self }
    }

    /// The most [bytes](crate::Stats::bytes) that its ready and scheduled jobs may have. By default, and with `u64::MAX`,
    /// there is no limit. A push that is larger by itself fails with [`TooLarge`](Error::TooLarge).
    ///
    /// ```
    /// use sledq::{QueueOptions, Store, WhenFull};
    ///
    /// let options = QueueOptions::new().max_bytes(2500).when_full(WhenFull::DropOldest);
    /// let lines = Store::temporary()?.queue_with::<String>("lines", options)?;
    /// for letter in ["a", "b", "c"] {
    ///     lines.push(&letter.repeat(1000))?;
    /// }
    /// assert_eq!(lines.stats()?.totals.dropped, 1);
    /// assert!(lines.pop()?.unwrap().starts_with('b'));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// What a push does when there is no room. By default it waits.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full: Some(when_full), ..self }
    }

    /// A job that is not running this long after its push is removed, and counts as [expired](crate::Totals::expired).
    /// That includes one that waits for a retry, and those that are in the queue already. By default, and with
    /// `Duration::MAX`, only the jobs expire that name [a time of their own](crate::JobOptions::expire_after).
    pub fn expire_after(self, time: Duration) -> Self {
        Self { expire_after: Some(time), ..self }
    }

    /// What the queue is for, in at most 4 KiB, for people and tools to read. Empty by default.
    pub fn description(self, text: impl Into<String>) -> Self {
        Self { description: Some(text.into()), ..self }
    }

    /// Numbers the payload's type, so that a program can [migrate](crate::Store::migrate) at each start: a
    /// migration to a version that the queue has reached does nothing. Only a new queue or a migration
    /// stores it. 0 by default.
    pub fn version(self, version: u32) -> Self {
        Self { version: Some(version), ..self }
    }

    /// The settings of queue `name` once these options apply.
    pub(crate) fn apply(&self, name: &str, stored: Option<&QueueSettings>) -> Result<QueueSettings> {
        let fresh = || QueueSettings {
            name: name.into(),
            codec: self.codec.unwrap_or_default(),
            version: self.version.unwrap_or_default(),
            ..QueueSettings::default()
        };
        let base = stored.cloned().unwrap_or_else(fresh);
        if let Some(requested) = self.codec.filter(|&codec| codec != base.codec) {
            return Err(Error::CodecMismatch { queue: name.to_owned(), stored: base.codec, requested });
        }
        Ok(QueueSettings {
            lease: self.lease.map_or(base.lease, |lease| Some(lease).filter(|&lease| lease < Duration::MAX)),
            max_attempts: self.max_attempts.unwrap_or(base.max_attempts),
            backoff: self.backoff.unwrap_or(base.backoff),
            keep_completed: self.keep_completed.unwrap_or(base.keep_completed),
            keep_results: self.keep_results.unwrap_or(base.keep_results),
            keep_failed: self.keep_failed.unwrap_or(base.keep_failed),
            keep_cancelled: self.keep_cancelled.unwrap_or(base.keep_cancelled),
            description: self.description.as_deref().map_or(base.description.clone(), Into::into),
            max_bytes: self.max_bytes.map_or(base.max_bytes, |max| Some(max).filter(|&max| max < u64::MAX)),
            when_full: self.when_full.unwrap_or(base.when_full),
            expire_after: self
                .expire_after
                .map_or(base.expire_after, |time| Some(time).filter(|&time| time < Duration::MAX)),
            time_limit: self
                .time_limit
                .map_or(base.time_limit, |time| Some(time).filter(|&time| time < Duration::MAX)),
            compression: self.compression.unwrap_or(base.compression),
            ..base
        })
    }

    /// Like [`apply`](Self::apply), except that the codec and the version may change. `None` if the queue has
    /// had this migration.
    pub(crate) fn apply_to_migrate(&self, stored: &QueueSettings) -> Result<Option<QueueSettings>> {
        let (version, is_unfinished) =
            (self.version.unwrap_or(stored.version), stored.migrating_from.is_some());
        if version < stored.version || self.version == Some(stored.version) && !is_unfinished {
            return Ok(None);
        } else if version > stored.version && stored.version > 0 && is_unfinished {
            return Err(Error::invalid(format!(
                "queue {:?} is part of the way to version {}; finish that migration first",
                stored.name, stored.version
            )));
        }
        let (codec, migrating_from) =
            (self.codec.unwrap_or(stored.codec), stored.migrating_from.or(Some(stored.codec)));
        self.apply(&stored.name, Some(&QueueSettings { codec, migrating_from, version, ..stored.clone() }))
            .map(Some)
    }
}

/// All that is stored about a queue. Its field names are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub(crate) struct QueueSettings {
    /// Whether a stored lease or retention is known to be the user's choice. Formats 1 and 2 lack this field.
    #[serde(default)]
    pub is_explicit: bool,
    pub name: std::sync::Arc<str>,
    pub codec: Codec,
    pub lease: Option<Duration>,
    pub max_attempts: u32,
    #[serde(with = "crate::model::private_serde")]
    pub backoff: Backoff,
    #[serde(with = "crate::model::private_serde")]
    pub keep_completed: Retention,
    #[serde(with = "crate::model::private_serde")]
    pub keep_results: Retention,
    #[serde(with = "crate::model::private_serde")]
    pub keep_failed: Retention,
    #[serde(with = "crate::model::private_serde")]
    pub keep_cancelled: Retention,
    pub paused: bool,
    #[serde(with = "crate::model::private_serde")]
    pub limits: Limits,
    #[serde(with = "crate::model::private_serde")]
    pub group_limits: Limits,
    /// Set while a migration is unfinished, to the codec of the jobs that name no shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migrating_from: Option<Codec>,
    /// During a migration, the one that it leads to.
    #[serde(skip_serializing_if = "is_default")]
    pub version: u32,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub description: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub when_full: WhenFull,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expire_after: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub compression: Compression,
    #[serde(rename = "tagged", skip_serializing, deserialize_with = "skip_json_fields")]
    pub unknown_field: Option<UnknownField>,
}

impl Serialize for QueueSettings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for QueueSettings {
    /// Formats 1 and 2 stored their defaults as if they were chosen. Those give way to today's.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut settings = Self::deserialize(deserializer)?;
        if !std::mem::replace(&mut settings.is_explicit, true) {
            settings.lease.take_if(|lease| *lease == Duration::from_secs(5 * 60));
            if settings.keep_cancelled == Retention::newest(1000) {
                settings.keep_cancelled = Retention::all();
            }
        }
        Ok(settings)
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            is_explicit: true,
            name: "".into(),
            codec: Codec::default(),
            lease: None,
            max_attempts: 10,
            backoff: Backoff::default(),
            keep_completed: Retention::OF_COMPLETED,
            keep_results: Retention::all(),
            keep_failed: Retention::all(),
            keep_cancelled: Retention::all(),
            paused: false,
            limits: Limits::default(),
            group_limits: Limits::default(),
            migrating_from: None,
            version: 0,
            description: Arc::default(),
            max_bytes: None,
            when_full: WhenFull::Wait,
            expire_after: None,
            time_limit: None,
            compression: Compression::None,
            unknown_field: None,
        }
    }
}

impl QueueSettings {
    /// Fails if they mean something that only a later release can honour.
    pub fn check_known(&self) -> Result<()> {
        self.unknown_field
            .as_ref()
            .map_or(Ok(()), |field| Err(field.refusal(format_args!("queue {:?}", self.name))))
    }

    pub fn check(&self) -> Result<()> {
        self.check_known()?;
        if self.name.is_empty() {
            return Err(Error::invalid("a queue's name cannot be empty; give it one"));
        }
        if self.lease == Some(Duration::ZERO) {
            return Err(Error::invalid(
                "a lease of zero would be over before the work began; allow some time",
            ));
        }
        if self.max_bytes == Some(0) || self.expire_after == Some(Duration::ZERO) {
            return Err(Error::invalid(
                "a queue with a `max_bytes` or an `expire_after` of zero could never deliver a job; allow more",
            ));
        }
        if self.time_limit == Some(Duration::ZERO) {
            return Err(Error::invalid(
                "a time limit of zero would be over before the work began; allow some time",
            ));
        }
        // Its escapes in JSON count, since all settings must fit the head of an entry.
        let escaped = serde_json::to_string(&*self.description).map_or(usize::MAX, |json| json.len() - 2);
        Error::check_size("description", escaped, MAX_DESCRIPTION_BYTES, "shorten it")?;
        check_name("queue name", &self.name)?;
        check_attempts(Some(self.max_attempts))?;
        self.limits.check_for_queue()?;
        self.group_limits.check()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Retention", deny_unknown_fields)]
struct RetentionJson {
    max_count: Option<u64>,
    max_age: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    max_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Retention")]
struct RetentionWire {
    max_count: Option<u64>,
    max_age: Option<Duration>,
    max_bytes: Option<u64>,
}

private_serde!(json: RetentionJson, bincode: RetentionWire, for Retention);

#[derive(Serialize, Deserialize)]
#[serde(remote = "QueueOptions")]
struct QueueOptionsWire {
    codec: Option<Codec>,
    lease: Option<Duration>,
    max_attempts: Option<u32>,
    #[serde(with = "crate::model::private_serde")]
    backoff: Option<Backoff>,
    #[serde(with = "crate::model::private_serde")]
    keep_completed: Option<Retention>,
    #[serde(with = "crate::model::private_serde")]
    keep_results: Option<Retention>,
    #[serde(with = "crate::model::private_serde")]
    keep_failed: Option<Retention>,
    #[serde(with = "crate::model::private_serde")]
    keep_cancelled: Option<Retention>,
    version: Option<u32>,
    description: Option<String>,
    max_bytes: Option<u64>,
    when_full: Option<WhenFull>,
    expire_after: Option<Duration>,
    time_limit: Option<Duration>,
    compression: Option<Compression>,
}

private_serde!(QueueOptions: QueueOptionsWire);

/// What a handle needs to know of its queue. A handle from before a change of the codec or the
/// compression goes on writing the old one, which each job records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct QueueInfo {
    pub id: QueueId,
    pub name: Arc<str>,
    pub codec: Codec,
    pub compression: Compression,
}

impl QueueInfo {
    pub fn of(id: QueueId, settings: &QueueSettings) -> Self {
        Self { id, name: settings.name.clone(), codec: settings.codec, compression: settings.compression }
    }
}

pub(crate) fn check_bound(max: usize) -> Result<()> {
    if max == 0 {
        return Err(Error::invalid("a queue with a bound of 0 could never hold a job; allow at least 1"));
    }
    Ok(())
}
