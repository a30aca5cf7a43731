//! A schedule as a program defines it, and as it is stored.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::rule::{MissedSlots, Rule, Timetable};
use crate::model::{Error, JobId, JobOptions, Result, ShapeNo, Timestamp, check_name, private_serde};

/// Bounds the jobs that one schedule pushes in one commit.
const MAX_CATCH_UP: u32 = 10_000;

/// When a recurring job is pushed. Give it to
/// [`PersistentQueue::schedule`](crate::PersistentQueue::schedule).
///
/// ```
/// use sledq::{MissedSlots, Schedule};
/// use std::time::Duration;
///
/// let sweep = Schedule::every(Duration::from_secs(600))?
///     .missed(MissedSlots::Skip)
///     .skip_if_unfinished(true);
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Schedule {
    pub(crate) rule: Rule,
    pub(crate) missed: MissedSlots,
    pub(crate) skip_if_unfinished: bool,
}

impl Schedule {
    /// A cron expression, read in an IANA time zone such as `"Europe/Berlin"` or `"UTC"`.
    ///
    /// It has five fields, or six with seconds first. Sunday is 0 or 7. If both day fields are
    /// given, either one matches. An expression that never matches is refused.
    ///
    /// ```
    /// # use sledq::Schedule;
    /// assert!(Schedule::cron("0 9 * * 1-5", "Europe/Berlin").is_ok());
    /// assert!(Schedule::cron("0 0 30 2 *", "UTC").is_err());
    /// ```
    #[cfg(feature = "cron")]
    pub fn cron(expression: &str, zone: &str) -> Result<Self> {
        Self::new(Rule::Cron { expression: expression.trim().to_owned(), zone: zone.to_owned() })
    }

    /// Every `interval`, counted from when it is registered. At least a millisecond.
    pub fn every(interval: Duration) -> Result<Self> {
        Self::new(Rule::Every(interval))
    }

    fn new(rule: Rule) -> Result<Self> {
        rule.compile()?;
        Ok(Self { rule, missed: MissedSlots::default(), skip_if_unfinished: false })
    }

    /// What to do about missed slots. By default one job stands for them all.
    pub fn missed(self, missed: MissedSlots) -> Self {
        Self { missed, ..self }
    }

    /// Whether a slot is skipped while the schedule's last job is unfinished. Off by default.
    pub fn skip_if_unfinished(self, skip: bool) -> Self {
        Self { skip_if_unfinished: skip, ..self }
    }

    /// What [`every`](Self::every) was given.
    pub fn get_interval(&self) -> Option<Duration> {
        if let Rule::Every(interval) = self.rule { Some(interval) } else { None }
    }

    /// The expression and the zone of a cron schedule.
    pub fn get_cron(&self) -> Option<(&str, &str)> {
        if let Rule::Cron { expression, zone } = &self.rule { Some((expression, zone)) } else { None }
    }

    /// What [`missed`](Self::missed) set.
    pub fn get_missed(&self) -> MissedSlots {
        self.missed
    }

    /// What [`skip_if_unfinished`](Self::skip_if_unfinished) set.
    pub fn get_skip_if_unfinished(&self) -> bool {
        self.skip_if_unfinished
    }

    /// Fails where registering it would.
    pub fn check(&self) -> Result<()> {
        match self.missed {
            MissedSlots::CatchUp(cap) if !(1..=MAX_CATCH_UP).contains(&cap) => {
                Err(Error::invalid(format!("cannot catch up {cap} slots; choose from 1 to {MAX_CATCH_UP}")))
            }
            _ => self.rule.check(),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::Cron { expression, zone } => write!(f, "{expression} ({zone})"),
            Rule::Every(interval) => write!(f, "every {interval:?}"),
        }
    }
}

/// A registered schedule and where it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduleInfo {
    pub(crate) name: String,
    pub(crate) schedule: Schedule,
    pub(crate) options: JobOptions,
    /// `Timestamp::MAX` when no slot is left.
    pub(crate) next: Timestamp,
    pub(crate) last_job: Option<JobId>,
    /// Of its payload.
    pub(crate) shape: ShapeNo,
}

impl ScheduleInfo {
    /// Its name within its queue.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its rule.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// What its jobs are pushed with.
    pub fn options(&self) -> &JobOptions {
        &self.options
    }

    /// Its next slot, which is in the past if it was missed and is not dealt with yet.
    pub fn next_slot(&self) -> Option<SystemTime> {
        (self.next != Timestamp::MAX).then(|| self.next.into())
    }

    /// The job that it pushed last.
    pub fn last_job(&self) -> Option<JobId> {
        self.last_job
    }

    /// With no slot and no shape yet.
    pub(crate) fn new(name: &str, schedule: &Schedule, options: &JobOptions) -> Result<Self> {
        let (name, schedule, options) = (name.to_owned(), schedule.clone(), options.clone());
        let info =
            Self { name, schedule, options, next: Timestamp::MAX, last_job: None, shape: ShapeNo::PLAIN };
        info.check().map(|()| info)
    }

    /// For one that replaces `old`. Unless the rule has changed, it keeps that one's slots, the missed ones too.
    pub(crate) fn follow(&mut self, old: &Self) {
        self.last_job = old.last_job;
        if old.schedule.rule == self.schedule.rule {
            self.next = old.next;
        }
    }

    /// A stored rule may need a feature or a zone that is missing here. It is kept all the same.
    pub(crate) fn timetable_or_warn(&self) -> Option<Timetable> {
        let warn = |error: &Error| error.report(&format!("schedule {:?} will not fire", self.name));
        self.schedule.rule.compile().inspect_err(warn).ok()
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_name("schedule name", &self.name)?;
        self.schedule.check()?;
        if self.options.flow.is_some() {
            return Err(Error::invalid(
                "the jobs of a schedule can have no batch and no prerequisites; let their handler push those",
            ));
        }
        self.options.check()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Schedule", deny_unknown_fields)]
struct ScheduleJson {
    rule: Rule,
    #[serde(default)]
    missed: MissedSlots,
    #[serde(default)]
    skip_if_unfinished: bool,
}

private_serde!(Schedule: ScheduleJson);

#[derive(Serialize, Deserialize)]
#[serde(remote = "ScheduleInfo", deny_unknown_fields)]
struct ScheduleInfoJson {
    name: String,
    #[serde(with = "crate::model::private_serde")]
    schedule: Schedule,
    #[serde(default, with = "crate::model::private_serde")]
    options: JobOptions,
    next: Timestamp,
    last_job: Option<JobId>,
    #[serde(default, skip_serializing_if = "ShapeNo::is_plain")]
    shape: ShapeNo,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ScheduleInfo")]
struct ScheduleInfoWire {
    name: String,
    #[serde(with = "crate::model::private_serde")]
    schedule: Schedule,
    #[serde(with = "crate::model::private_serde")]
    options: JobOptions,
    next: Timestamp,
    last_job: Option<JobId>,
    shape: ShapeNo,
}

private_serde!(json: ScheduleInfoJson, bincode: ScheduleInfoWire, for ScheduleInfo);
