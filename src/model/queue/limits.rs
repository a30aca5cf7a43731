use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, Result, Timestamp, private_serde};

/// How hard a queue or a group may be worked. A pop counts as a start, and is never running.
///
/// ```
/// use sledq::Limits;
/// use std::time::Duration;
///
/// let polite = Limits::new().max_running(1).min_interval(Duration::from_secs(2));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) max_running: Option<u32>,
    pub(crate) min_interval: Option<Duration>,
    pub(crate) ordered: Option<bool>,
}

impl Limits {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// At most this many jobs are claimed at once. At least 1.
    pub fn max_running(self, jobs: u32) -> Self {
        Self { max_running: Some(jobs), ..self }
    }

    /// At least this long passes between two starts. Replaces [`rate`](Self::rate).
    pub fn min_interval(self, interval: Duration) -> Self {
        Self { min_interval: Some(interval), ..self }
    }

    /// At most `starts` in any `period`, evenly spaced so that there is never a burst. At least
    /// 1. Replaces [`min_interval`](Self::min_interval).
    pub fn rate(self, starts: u32, period: Duration) -> Self {
        let rounded_up = period.saturating_add(Duration::from_nanos(starts.saturating_sub(1).into()));
        self.min_interval(rounded_up.checked_div(starts).unwrap_or(Duration::MAX))
    }

    /// One job or one [set](crate::PersistentQueue::claim_many) runs at a time, in push order within a score, whatever
    /// process takes it.
    ///
    /// A job that is retried, snoozed, released or cut off by a crash keeps its place, so those behind it wait. A job that
    /// fails for good holds them up until it is retried, cancelled or purged: see [`Stats::held_up_by`](crate::Stats::held_up_by).
    ///
    /// ```
    /// let queue = sledq::Store::temporary()?.queue::<u32>("changes")?;
    /// queue.set_limits(sledq::Limits::new().ordered(true))?;
    /// queue.push_batch(&[1, 2])?;
    /// queue.claim()?.unwrap().retry("the server is busy")?;
    /// assert!(queue.try_claim()?.is_none());
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered: Some(ordered), ..self }
    }

    /// What [`ordered`](Self::ordered) set.
    pub fn get_ordered(&self) -> Option<bool> {
        self.ordered
    }

    #[inline]
    pub(crate) fn is_ordered(&self) -> bool {
        self.ordered == Some(true)
    }

    /// What [`max_running`](Self::max_running) set.
    pub fn get_max_running(&self) -> Option<u32> {
        self.max_running
    }

    /// What [`min_interval`](Self::min_interval) or [`rate`](Self::rate) set.
    pub fn get_min_interval(&self) -> Option<Duration> {
        self.min_interval
    }

    /// These limits, with `fallback` for what they leave open.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            max_running: self.max_running.or(fallback.max_running),
            min_interval: self.min_interval.or(fallback.min_interval),
            ordered: self.ordered.or(fallback.ordered),
        }
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.max_running == Some(0) || self.min_interval == Some(Duration::MAX) {
            return Err(Error::invalid(
                "a limit of 0 jobs would never let one run; pause the queue or group instead",
            ));
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Limits", deny_unknown_fields)]
struct LimitsJson {
    max_running: Option<u32>,
    min_interval: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ordered: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Limits")]
struct LimitsWire {
    max_running: Option<u32>,
    min_interval: Option<Duration>,
    ordered: Option<bool>,
}

private_serde!(json: LimitsJson, bincode: LimitsWire, for Limits);

/// What is stored about a named group. Its field names are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GroupRule {
    pub name: Arc<str>,
    #[serde(with = "crate::model::private_serde")]
    pub limits: Limits,
    pub paused_until: Option<Timestamp>,
}
