use std::time::{Duration, SystemTime};

use super::limits::Limits;
use crate::model::{JobId, Timestamp};

/// One group of a queue, from [`PersistentQueue::groups`](crate::PersistentQueue::groups).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupStatus {
    /// Jobs without a group are in `""`.
    pub name: String,
    /// How many of its jobs are claimed.
    pub running: u32,
    /// How many of its jobs are ready.
    pub backlog: u64,
    /// How many of its jobs have started while it had a [budget](Limits::budget).
    pub used: u64,
    /// Its own, filled in from the default.
    pub limits: Limits,
    /// How much of its least interval or its cool-down is left.
    pub throttled_for: Option<Duration>,
    /// If the group is [ordered](Limits::ordered), the first failed job that holds up those behind it.
    pub held_up_by: Option<JobId>,
    pub(crate) paused_until: Option<Timestamp>,
}

impl GroupStatus {
    /// Whether it has used all of its budget.
    pub fn is_spent(&self) -> bool {
        self.limits.budget.is_some_and(|budget| self.used >= budget)
    }

    /// When its pause ends, if it is paused.
    pub fn paused_until(&self) -> Option<SystemTime> {
        self.paused_until.map(Into::into)
    }
}
