use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cool_down::CoolDown;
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
    pub(crate) budget: Option<u64>,
    pub(crate) cool_down: Option<CoolDown>,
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

    /// At most this many jobs of a group ever start. The others stay ready until the budget is raised. For groups only.
    ///
    /// A job counts at its first start under a budget. It can then be retried or repeated even once the budget is spent.
    ///
    /// ```
    /// # use sledq::{JobOptions, Limits};
    /// let links = sledq::Store::temporary()?.queue::<u32>("links")?;
    /// links.set_default_group_limits(Limits::new().budget(2))?;
    /// for page in 0..5 {
    ///     links.push_with(&page, JobOptions::new().group("endless.example"))?;
    /// }
    /// assert_eq!(links.pop_batch(10)?, [0, 1]);
    /// assert_eq!(links.group("endless.example")?.backlog, 3);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn budget(self, jobs: u64) -> Self {
        Self { budget: Some(jobs), ..self }
    }

    /// No job of a group starts for a while after one has ended, however that was. For groups only.
    pub fn cool_down(self, cool_down: CoolDown) -> Self {
        Self { cool_down: Some(cool_down), ..self }
    }

    /// What [`budget`](Self::budget) set.
    pub fn get_budget(&self) -> Option<u64> {
        self.budget
    }

    /// What [`cool_down`](Self::cool_down) set.
    pub fn get_cool_down(&self) -> Option<CoolDown> {
        self.cool_down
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
            budget: self.budget.or(fallback.budget),
            cool_down: self.cool_down.or(fallback.cool_down),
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
        self.cool_down.as_ref().map_or(Ok(()), CoolDown::check)
    }

    pub(super) fn check_for_queue(&self) -> Result<()> {
        if self.budget.is_some() || self.cool_down.is_some() {
            return Err(Error::invalid(
                "a budget or a cool-down is for groups; set it for each group, which covers the jobs without one too",
            ));
        }
        self.check()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Limits", deny_unknown_fields)]
struct LimitsJson {
    max_running: Option<u32>,
    min_interval: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ordered: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    budget: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::model::private_serde")]
    cool_down: Option<CoolDown>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Limits")]
struct LimitsWire {
    max_running: Option<u32>,
    min_interval: Option<Duration>,
    ordered: Option<bool>,
    budget: Option<u64>,
    #[serde(with = "crate::model::private_serde")]
    cool_down: Option<CoolDown>,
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
    /// How many of its jobs have started under a budget.
    #[serde(skip_serializing_if = "super::options::is_default")]
    pub used: u64,
}
