//! Working out a schedule's slots.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, Result, Timestamp, check_name, nanos};

const MIN_INTERVAL: Duration = Duration::from_millis(1);
const MAX_EXPRESSION_BYTES: usize = 1024;
/// A slot that is at most this late was not missed.
const GRACE: Duration = Duration::from_secs(60);

/// A rule as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Rule {
    Cron { expression: String, zone: String },
    Every(Duration),
}

/// A rule that is ready to give slots.
#[derive(Clone)]
pub(crate) enum Timetable {
    #[cfg(feature = "cron")]
    Cron(std::sync::Arc<super::cron::ZonedCron>),
    Every(Duration),
}

impl Rule {
    /// The checks that need neither the `cron` feature nor a time zone database.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Every(interval) if *interval < MIN_INTERVAL => {
                Err(Error::invalid("a schedule's interval must be at least 1 ms"))
            }
            Self::Every(_) => Ok(()),
            Self::Cron { expression, zone } => {
                Error::check_size(
                    "cron expression",
                    expression.len(),
                    MAX_EXPRESSION_BYTES,
                    "use ranges and steps",
                )?;
                check_name("time zone", zone)
            }
        }
    }

    pub fn compile(&self) -> Result<Timetable> {
        self.check()?;
        match self {
            Self::Every(interval) => Ok(Timetable::Every(*interval)),
            #[cfg(feature = "cron")]
            Self::Cron { expression, zone } => {
                Ok(Timetable::Cron(super::cron::ZonedCron::parse(expression, zone)?.into()))
            }
            #[cfg(not(feature = "cron"))]
            Self::Cron { .. } => {
                Err(Error::invalid("cron schedules need sledq's `cron` feature; build with it"))
            }
        }
    }
}

impl Timetable {
    /// The first slot after `time`, where `slot` is a slot that is not after it.
    pub fn after(&self, time: Timestamp, slot: Timestamp) -> Timestamp {
        match self {
            #[cfg(feature = "cron")]
            Self::Cron(cron) => cron.after(time).unwrap_or(Timestamp::MAX),
            Self::Every(interval) => {
                let into_interval = nanos(time.since(slot)) % nanos(*interval);
                time.minus(Duration::from_nanos(into_interval)).plus(*interval)
            }
        }
    }

    /// How many jobs to push for the slots from `first` to `now`.
    pub fn jobs_due(&self, first: Timestamp, now: Timestamp, missed: MissedSlots) -> usize {
        match missed {
            MissedSlots::RunOnce => 1,
            MissedSlots::Skip => {
                let oldest = now.minus(GRACE);
                usize::from(first >= oldest || self.after(oldest, first) <= now)
            }
            MissedSlots::CatchUp(cap) => {
                let slots = std::iter::successors(Some(first), |&slot| Some(self.after(slot, slot)));
                slots.take_while(|&slot| slot <= now).take(cap as usize).count()
            }
        }
    }
}

/// What to do about slots that passed while the store was closed or the clock jumped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissedSlots {
    /// Push one job for all of them.
    #[default]
    RunOnce,
    /// Push nothing for a slot that is more than a minute old.
    Skip,
    /// Push a job for each, up to this many: from 1 to 10,000.
    CatchUp(u32),
}
