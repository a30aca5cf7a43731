use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::push::ChannelSide;
use crate::model::log::warn;
use crate::model::{Error, GroupRule, Limits, QueueSettings, Result, State, Timestamp};

/// A change to one job that is named by its id.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum JobChange {
    Cancel,
    /// With a reason to keep among its errors.
    CancelWith(String),
    Purge,
    Retry,
    Reschedule(Timestamp),
    SetScore(i64),
}

impl JobChange {
    /// A job in any other state is left as it is.
    pub fn applies_to(&self, state: State) -> bool {
        match self {
            Self::Cancel | Self::CancelWith(_) => !state.is_finished(),
            Self::Purge => state != State::Running,
            Self::Retry => matches!(state, State::Failed | State::Cancelled),
            Self::Reschedule(_) => matches!(state, State::Ready | State::Scheduled),
            Self::SetScore(_) => matches!(state, State::Ready | State::Scheduled | State::Waiting),
        }
    }
}

/// What a change did to the jobs that it was meant for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Changed {
    pub jobs: u64,
    /// Not purged, since a job that has yet to complete depends on them.
    pub needed_by_flows: u64,
    /// Not retried, since another job has taken their unique key.
    pub keys_taken: u64,
}

impl Changed {
    pub fn add(&mut self, more: Self) {
        self.jobs += more.jobs;
        self.needed_by_flows += more.needed_by_flows;
        self.keys_taken += more.keys_taken;
    }

    /// How many jobs were changed. It warns of those that were left.
    pub fn report(self) -> u64 {
        let jobs = |count| if count == 1 { "1 job was".to_owned() } else { format!("{count} jobs were") };
        if self.needed_by_flows > 0 {
            warn(&format!(
                "{} not purged, as a job that has not completed depends on them; finish or purge that job first",
                jobs(self.needed_by_flows)
            ));
        }
        if self.keys_taken > 0 {
            warn(&format!(
                "{} not retried, as another job has taken the same unique key; let that one finish, or forget the key",
                jobs(self.keys_taken)
            ));
        }
        self.jobs
    }

    /// Like [`report`](Self::report), for a change to one job.
    pub fn report_one(self) -> bool {
        self.report() > 0
    }
}

/// A change to many jobs of a queue. `min_age` is how long a job must have been in `state`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum BulkChange {
    /// Removes the ready and scheduled jobs.
    Clear,
    Purge {
        state: State,
        min_age: Duration,
    },
    Retry {
        state: State,
        min_age: Duration,
    },
}

impl BulkChange {
    pub fn check(self) -> Result<()> {
        match self {
            Self::Purge { state: State::Running, .. } => {
                Err(Error::invalid("running jobs cannot be purged; cancel them first"))
            }
            Self::Retry { state, .. } if !JobChange::Retry.applies_to(state) => Err(Error::invalid(format!(
                "{state} jobs cannot be retried; only failed and cancelled ones can"
            ))),
            _ => Ok(()),
        }
    }
}

/// A change to a queue's stored settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum SettingChange {
    Paused(bool),
    Limits(#[serde(with = "crate::model::private_serde")] Limits),
    DefaultGroupLimits(#[serde(with = "crate::model::private_serde")] Limits),
}

impl SettingChange {
    pub fn apply(self, settings: &mut QueueSettings) {
        match self {
            Self::Paused(paused) => settings.paused = paused,
            Self::Limits(limits) => settings.limits = limits,
            Self::DefaultGroupLimits(limits) => settings.group_limits = limits,
        }
    }
}

/// A change to the stored rule of one group.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum GroupChange {
    Limits(#[serde(with = "crate::model::private_serde")] Limits),
    PausedUntil(Option<Timestamp>),
}

impl GroupChange {
    pub fn apply(self, rule: &mut GroupRule) {
        match self {
            Self::Limits(limits) => rule.limits = limits,
            Self::PausedUntil(until) => rule.paused_until = until,
        }
    }
}

/// A change to a queue that is not stored, and lasts until the store closes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum QueueSignal {
    Close,
    Stop,
    /// An end of the queue's channel was made.
    Attach(ChannelSide),
    /// The last clone of such an end was dropped.
    Detach(ChannelSide),
}
