use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::EventKind;
use crate::model::{Codec, JobId, State, private_serde};

/// How many jobs a queue holds in each state.
///
/// Reading never writes, so a job whose time has come counts as scheduled, and one whose lease
/// is over as running, until the next pop or claim moves it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the states")]
pub struct Counts {
    pub ready: u64,
    pub scheduled: u64,
    pub running: u64,
    pub completed: u64,
    pub failed: u64,
    pub cancelled: u64,
    #[serde(default)]
    pub waiting: u64,
}

impl Counts {
    /// The count for one state.
    pub fn of(&self, state: State) -> u64 {
        match state {
            State::Ready => self.ready,
            State::Scheduled => self.scheduled,
            State::Running => self.running,
            State::Completed => self.completed,
            State::Failed => self.failed,
            State::Cancelled => self.cancelled,
            State::Waiting => self.waiting,
        }
    }

    pub(crate) fn from_fn(count: impl Fn(State) -> u64) -> Self {
        Self {
            ready: count(State::Ready),
            scheduled: count(State::Scheduled),
            running: count(State::Running),
            completed: count(State::Completed),
            failed: count(State::Failed),
            cancelled: count(State::Cancelled),
            waiting: count(State::Waiting),
        }
    }

    /// Ready, scheduled, running and waiting together.
    pub fn unfinished(&self) -> u64 {
        self.ready + self.scheduled + self.running + self.waiting
    }
}

/// What has happened in a queue since it was made. These are stored, and only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Totals {
    /// Jobs accepted. Duplicates are not counted.
    pub pushed: u64,
    /// Jobs removed by a pop or a receive.
    pub popped: u64,
    /// Claims handed out.
    pub claimed: u64,
    /// Jobs acked.
    pub completed: u64,
    /// Attempts that reported an error and left the job another. Retries by id are not counted.
    pub retried: u64,
    /// Jobs that failed for good.
    pub failed: u64,
    /// Jobs cancelled.
    pub cancelled: u64,
    /// Claims that ended because their lease ran out or their process died.
    pub leases_lost: u64,
    /// Times that a job began to wait for prerequisites.
    pub waited: u64,
    /// Times that a waiting job became ready or scheduled.
    pub unblocked: u64,
    /// Jobs removed [to make room](crate::WhenFull::DropOldest).
    pub dropped: u64,
    /// Jobs removed because [their time was over](crate::QueueOptions::expire_after).
    pub expired: u64,
}

impl Totals {
    pub(crate) fn by_kind(&mut self) -> [(EventKind, &mut u64); 12] {
        [
            (EventKind::Pushed, &mut self.pushed),
            (EventKind::Popped, &mut self.popped),
            (EventKind::Claimed, &mut self.claimed),
            (EventKind::Completed, &mut self.completed),
            (EventKind::Retried, &mut self.retried),
            (EventKind::Failed, &mut self.failed),
            (EventKind::Cancelled, &mut self.cancelled),
            (EventKind::LeaseLost, &mut self.leases_lost),
            (EventKind::Waited, &mut self.waited),
            (EventKind::Unblocked, &mut self.unblocked),
            (EventKind::Dropped, &mut self.dropped),
            (EventKind::Expired, &mut self.expired),
        ]
    }
}

/// A queue at one moment, found without a scan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// The queue's name.
    pub name: String,
    /// How it stores payloads.
    pub codec: Codec,
    /// Whether it is paused.
    pub paused: bool,
    /// Its jobs by state.
    pub counts: Counts,
    /// Its lifetime totals.
    pub totals: Totals,
    /// How long the next job has been ready or due. `None` if there is none.
    pub next_waited: Option<Duration>,
    /// How long the oldest running job has run. `None` if there is none.
    #[serde(default)]
    pub oldest_running: Option<Duration>,
    /// How many schedules it has.
    #[serde(default)]
    pub schedules: u64,
    /// What [`max_bytes`](crate::QueueOptions::max_bytes) limits: the encoded payloads of its ready and scheduled jobs, and
    /// their records, which have about 40 bytes each.
    #[serde(default)]
    pub bytes: u64,
    /// If it or one of its groups is [ordered](crate::Limits::ordered), the first failed job that holds up those behind it.
    #[serde(default)]
    pub held_up_by: Option<JobId>,
}

/// Unlike the derived traits of [`Totals`], this refuses unknown fields.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Totals", default = "Totals::default", deny_unknown_fields)]
struct TotalsJson {
    pushed: u64,
    popped: u64,
    claimed: u64,
    completed: u64,
    retried: u64,
    failed: u64,
    cancelled: u64,
    leases_lost: u64,
    #[serde(skip_serializing_if = "is_zero")]
    waited: u64,
    #[serde(skip_serializing_if = "is_zero")]
    unblocked: u64,
    #[serde(skip_serializing_if = "is_zero")]
    dropped: u64,
    #[serde(skip_serializing_if = "is_zero")]
    expired: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

private_serde!(Totals: TotalsJson);

/// What [`Store::verify`](crate::Store::verify) read and found sound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verified {
    /// Queues.
    pub queues: u64,
    /// Jobs, in any state.
    pub jobs: u64,
    /// Unique keys.
    pub keys: u64,
    /// Schedules.
    pub schedules: u64,
    /// Batches.
    #[serde(default)]
    pub batches: u64,
}

/// All that a handle can tell about its queue without a `Result`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct QueueStatus {
    pub counts: Counts,
    pub bound: Option<usize>,
    pub is_closed: bool,
    pub is_stopped: bool,
    pub is_paused: bool,
    /// Threads that are blocked in a push, pop or claim.
    pub num_waiting: usize,
}

impl QueueStatus {
    /// Of a queue that was deleted, or whose store is closed.
    pub fn gone() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    /// Ready plus scheduled: what a bound limits.
    pub fn len(&self) -> usize {
        (self.counts.ready + self.counts.scheduled).try_into().unwrap_or(usize::MAX)
    }
}
