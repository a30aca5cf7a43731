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
    /// Its own, filled in from the default.
    pub limits: Limits,
    /// How much of its least interval is left.
    pub throttled_for: Option<Duration>,
    /// If the group is [ordered](Limits::ordered), the first failed job that holds up those behind it.
    pub held_up_by: Option<JobId>,
    pub(crate) paused_until: Option<Timestamp>,
}

impl GroupStatus {
    /// When its pause ends, if it is paused.
    pub fn paused_until(&self) -> Option<SystemTime> {
        self.paused_until.map(Into::into)
    }
}
