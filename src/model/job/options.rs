use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::backoff::Backoff;
use super::handler_options::HandlerOptions;
use crate::model::{
    BatchId, Error, FlowOptions, JobId, Membership, PendingPush, Prerequisite, Result, Timestamp, When,
    nanos, private_serde,
};

pub(crate) const MAX_NAME_BYTES: usize = 255;
const MAX_KEY_BYTES: usize = 8 << 10;

/// A coarse order on top of the score. `High` subtracts 2<sup>40</sup> from the score and `Low`
/// adds it, so a timestamp in seconds can serve as the score within each priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Priority {
    /// Before the others.
    High,
    /// The default.
    #[default]
    Normal,
    /// After the others.
    Low,
}

/// How long a unique key stays taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hold {
    /// Until its job is popped, completed, failed, cancelled or removed.
    #[default]
    Unfinished,
    /// For this long after the push, whatever becomes of the job.
    For(Duration),
    /// Until it is forgotten: a seen set.
    Forever,
    /// Until its job is first claimed, or else as `Unfinished`. A push during the run then makes a
    /// new job, so an update that the run came too early for is not dropped. The two may overlap.
    UntilStarted,
}

/// What a push does to the unfinished job that has its unique key. The answer is [`Duplicate`](crate::Pushed::Duplicate)
/// in each case.
///
/// A job that is running, or has stored a [step](crate::Work::step), keeps its payload. The update then goes to its one
/// [successor](crate::Job::follows), which takes the key over and starts only once that job is finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnDuplicate {
    /// Nothing.
    #[default]
    Keep,
    /// The job gets the push's payload, score and delay, and all its attempts. It keeps its id and its other options.
    Replace,
    /// Like `Replace`, but only if the push has a lower score.
    IfMoreUrgent,
}

impl OnDuplicate {
    #[inline]
    pub(crate) fn keeps(&self) -> bool {
        *self == Self::Keep
    }
}

#[cfg(feature = "postgres")]
impl Hold {
    /// Its word in the schema's functions, and its time if it has one.
    pub(crate) fn in_sql(self) -> (&'static str, Option<Duration>) {
        match self {
            Self::Unfinished => ("unfinished", None),
            Self::UntilStarted => ("until_started", None),
            Self::Forever => ("forever", None),
            Self::For(time) => ("for", Some(time)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    #[default]
    Now,
    After(Duration),
    At(Timestamp),
}

/// How one job is ordered, timed and retried. What is not set comes from its queue.
///
/// ```
/// use sledq::{Backoff, JobOptions, Priority};
/// use std::time::Duration;
///
/// let urgent = JobOptions::new()
///     .priority(Priority::High)
///     .max_attempts(3)
///     .backoff(Backoff::fixed(Duration::from_secs(10)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct JobOptions {
    pub(crate) score: i64,
    pub(crate) priority: Priority,
    pub(crate) start: Start,
    pub(crate) max_attempts: Option<u32>,
    /// Boxed, which keeps the options small enough to be moved without a call.
    pub(crate) backoff: Option<Box<Backoff>>,
    pub(crate) time_limit: Option<Duration>,
    /// In nanoseconds, for the same reason.
    pub(crate) expire_after: Option<NonZeroU64>,
    pub(crate) group: Option<Arc<str>>,
    pub(crate) hold: Hold,
    pub(crate) on_duplicate: OnDuplicate,
    /// Set by a queue's handle, once it has compressed the payload.
    pub(crate) is_compressed: bool,
    pub(crate) for_handler: Option<Arc<HandlerOptions>>,
    pub(crate) flow: Option<Box<FlowOptions>>,
}

impl JobOptions {
    pub(crate) const DEFAULT: &Self = &Self {
        score: 0,
        priority: Priority::Normal,
        start: Start::Now,
        max_attempts: None,
        backoff: None,
        time_limit: None,
        expire_after: None,
        group: None,
        hold: Hold::Unfinished,
        on_duplicate: OnDuplicate::Keep,
        is_compressed: false,
        for_handler: None,
        flow: None,
    };

    /// Score 0, ready at once, in no group.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Lower scores are taken first, and equal ones in push order. The default is 0.
    pub fn score(self, score: i64) -> Self {
        Self { score, ..self }
    }

    /// Shifts the score, saturating at the ends of `i64`.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// The job is scheduled until this long after its push. Replaces [`run_at`](Self::run_at).
    pub fn delay(self, delay: Duration) -> Self {
        Self { start: Start::After(delay), ..self }
    }

    /// The job is scheduled until `time`, or ready if that is past. Replaces [`delay`](Self::delay).
    pub fn run_at(self, time: SystemTime) -> Self {
        Self { start: Start::At(time.into()), ..self }
    }

    /// How often the job may be claimed before it fails for good. At least 1.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// The wait between attempts.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff: Some(Box::new(backoff)), ..self }
    }

    /// How long one attempt may take in a pool. A thread cannot be killed, so the handler is
    /// told through [`Work::is_timed_out`](crate::Work::is_timed_out).
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// If the job is not running this long after its push, it is removed. This replaces
    /// [its queue's time](crate::QueueOptions::expire_after), so with `Duration::MAX` it never expires.
    pub fn expire_after(self, time: Duration) -> Self {
        Self { expire_after: NonZeroU64::new(nanos(time).max(1)), ..self }
    }

    /// The group that the job takes turns and shares [`Limits`](crate::Limits) with, such as a
    /// host or a tenant. At most 255 bytes. Jobs without one share the group `""`.
    pub fn group(self, group: impl AsRef<str>) -> Self {
        Self { group: Some(group.as_ref()).filter(|group| !group.is_empty()).map(Arc::from), ..self }
    }

    /// How long a push with a unique key keeps that key. Other pushes ignore it.
    pub fn hold_key(self, hold: Hold) -> Self {
        Self { hold, ..self }
    }

    /// What a push with a unique key does if that is taken. Other pushes ignore it. Unless it is `Keep`, a hold of
    /// [`UntilStarted`](Hold::UntilStarted) counts as `Unfinished`, so that two jobs of the key never run at once.
    ///
    /// ```
    /// # use sledq::{JobOptions, OnDuplicate, Store};
    /// let prices = Store::temporary()?.queue::<u32>("prices")?;
    /// for price in [100, 101, 99] {
    ///     prices.push_unique("acme", &price, JobOptions::new().on_duplicate(OnDuplicate::Replace))?;
    /// }
    /// assert_eq!(prices.pop_batch(10)?, [99]);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn on_duplicate(self, on_duplicate: OnDuplicate) -> Self {
        Self { on_duplicate, ..self }
    }

    /// The job [waits](crate::State::Waiting) for these jobs, besides any that were named before.
    /// The push fails with [`NoSuchJob`](Error::NoSuchJob) if one of them is gone.
    ///
    /// ```
    /// # use sledq::{JobOptions, Store};
    /// let steps = Store::temporary()?.queue::<String>("steps")?;
    /// let build = steps.push(&"build".to_owned())?;
    /// steps.push_with(&"ship".to_owned(), JobOptions::new().after(&[build]))?;
    ///
    /// let first = steps.claim()?.unwrap();
    /// assert!(steps.try_claim()?.is_none());
    /// first.ack()?;
    /// assert_eq!(steps.pop()?.unwrap(), "ship");
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn after(self, jobs: &[JobId]) -> Self {
        self.in_flow(|flow| flow.prerequisites.extend(jobs.iter().copied().map(Prerequisite::Job)))
    }

    /// Like [`after`](Self::after), for earlier pushes of the same commit.
    pub fn after_pending(self, jobs: &[PendingPush]) -> Self {
        self.in_flow(|flow| flow.prerequisites.extend(jobs.iter().copied().map(Prerequisite::Pending)))
    }

    /// What the job waits for in all its prerequisites. [`When::Succeeded`] by default.
    pub fn when(self, when: When) -> Self {
        self.in_flow(|flow| flow.when = when)
    }

    /// Keeps a handler's follow-up from joining the batch of its job.
    pub fn in_no_batch(self) -> Self {
        self.in_flow(|flow| flow.membership = Membership::None)
    }

    pub(crate) fn in_flow(mut self, change: impl FnOnce(&mut FlowOptions)) -> Self {
        change(self.flow.get_or_insert_default());
        self
    }

    #[inline]
    pub(crate) fn prerequisites(&self) -> &[Prerequisite] {
        self.flow.as_ref().map_or(&[], |flow| &flow.prerequisites)
    }

    #[inline]
    pub(crate) fn batch(&self) -> Option<BatchId> {
        self.flow.as_ref()?.batch()
    }

    #[inline]
    pub(crate) fn is_default(&self) -> bool {
        matches!(
            self,
            Self {
                group: None,
                score: 0,
                priority: Priority::Normal,
                start: Start::Now,
                max_attempts: None,
                backoff: None,
                time_limit: None,
                expire_after: None,
                hold: Hold::Unfinished,
                on_duplicate: OnDuplicate::Keep,
                is_compressed: false,
                for_handler: None,
                flow: None,
            }
        )
    }

    #[inline]
    pub(crate) fn effective_score(&self) -> i64 {
        const SHIFT: i64 = 1 << 40;
        self.score.saturating_add(match self.priority {
            Priority::High => -SHIFT,
            Priority::Normal => 0,
            Priority::Low => SHIFT,
        })
    }

    #[inline]
    pub(crate) fn effective_hold(&self) -> Hold {
        if !self.on_duplicate.keeps() && self.hold == Hold::UntilStarted {
            Hold::Unfinished
        } else {
            self.hold
        }
    }

    /// For a push at `now`. `None` if the job is ready at once.
    #[inline(always)]
    pub(crate) fn due(&self, now: Timestamp) -> Option<Timestamp> {
        let due = match self.start {
            Start::Now => now,
            Start::After(delay) => now.plus(delay),
            Start::At(time) => time,
        };
        Some(due).filter(|due| *due > now)
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_attempts(self.max_attempts)?;
        self.for_handler.as_deref().map_or(Ok(()), HandlerOptions::check)?;
        self.group.as_deref().map_or(Ok(()), |group| check_name("group name", group))
    }
}

pub(in crate::model) fn check_attempts(attempts: Option<u32>) -> Result<()> {
    match attempts {
        Some(0) => Err(Error::invalid("a job with 0 attempts could never run; allow at least 1")),
        _ => Ok(()),
    }
}

pub(crate) fn check_name(what: &'static str, name: &str) -> Result<()> {
    Error::check_size(what, name.len(), MAX_NAME_BYTES, "use a shorter one")
}

pub(crate) fn check_key(key: &str) -> Result<()> {
    Error::check_size("unique key", key.len(), MAX_KEY_BYTES, "use a digest of it")
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobOptions", default = "JobOptions::new", deny_unknown_fields)]
struct JobOptionsJson {
    score: i64,
    priority: Priority,
    start: Start,
    max_attempts: Option<u32>,
    #[serde(with = "crate::model::private_serde")]
    backoff: Option<Box<Backoff>>,
    time_limit: Option<Duration>,
    group: Option<Arc<str>>,
    hold: Hold,
    #[serde(skip_serializing_if = "OnDuplicate::keeps")]
    on_duplicate: OnDuplicate,
    #[serde(skip)]
    is_compressed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    expire_after: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    for_handler: Option<Arc<HandlerOptions>>,
    #[serde(skip)]
    flow: Option<Box<FlowOptions>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobOptions")]
struct JobOptionsWire {
    score: i64,
    priority: Priority,
    start: Start,
    max_attempts: Option<u32>,
    #[serde(with = "crate::model::private_serde")]
    backoff: Option<Box<Backoff>>,
    time_limit: Option<Duration>,
    group: Option<Arc<str>>,
    hold: Hold,
    on_duplicate: OnDuplicate,
    is_compressed: bool,
    expire_after: Option<NonZeroU64>,
    #[serde(with = "crate::model::private_serde")]
    for_handler: Option<Arc<HandlerOptions>>,
    flow: Option<Box<FlowOptions>>,
}
private_serde!(json: JobOptionsJson, bincode: JobOptionsWire, for JobOptions);
