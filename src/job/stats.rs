use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Codec, State};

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
        }
    }

    /// Ready, scheduled and running together.
    pub fn unfinished(&self) -> u64 {
        self.ready + self.scheduled + self.running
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
}
