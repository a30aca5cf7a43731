use serde::{Deserialize, Serialize};

use super::take::TakenJobs;
use crate::model::{QueueId, SetSize, TakeMode};

/// A queue that a pool serves.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PoolSource {
    pub queue: QueueId,
    /// `None` for strict order.
    pub weight: Option<u32>,
    pub max_workers: usize,
    /// No job is taken from `queue` while one of these is full.
    pub feeds: Vec<QueueId>,
    /// `UntilSettled` or `Blameless`.
    pub mode: TakeMode,
    /// Whether a server may give it jobs before a worker is free, and hear of their acks later.
    pub fetches_ahead: bool,
    /// For a handler of sets that linger. The pool takes the first job of each, and its worker adds the rest.
    pub lingers_for: Option<SetSize>,
}

/// When a pool stops getting jobs. Each comes no later than those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum PoolEnd {
    /// Once each of its queues is stopped, or closed and finished.
    #[default]
    WhenClosed,
    /// Once all its queues are finished at the same instant.
    WhenFinished,
    /// Once none of them has a job that is running, in backoff, or ready within its group's budget.
    WhenIdle,
    Now,
}

/// Why a [`Pool`](crate::Pool) ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// No job of its queues was unfinished. Some may have failed.
    Finished,
    /// It was told to stop, or one of its queues was stopped or deleted. Jobs may be left.
    Stopped,
    /// It was to end [once idle](crate::Pool::wait_until_idle), and the jobs that are left are for later.
    Idle,
}

#[derive(Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "it is nearly always a job")]
pub(crate) enum PoolTake {
    Taken(TakenJobs),
    /// No job could start in time.
    Nothing,
    Ended(#[serde(with = "crate::model::private_serde")] Ending),
}
