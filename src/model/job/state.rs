use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a job stands. Each arrow is one atomic commit.
///
/// ```text
/// push --> scheduled --due--> ready --claim--> running --ack--> completed
/// push ---------------------> ready --pop--> (gone)  |--fail, or no attempts left--> failed
///                                                    |--retry, drop, snooze--> scheduled
/// any unfinished job --cancel--> cancelled           '--release, lease over, reopen--> ready
///
/// push after others, or a handler's wait for children --> waiting --unblocked--> ready or scheduled
/// waiting --a prerequisite fails--> cancelled --it is retried--> waiting
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// A consumer can take it.
    Ready,
    /// Its time has not come: it is delayed, snoozed, repeated, or backing off.
    Scheduled,
    /// Claimed.
    Running,
    /// Acked.
    Completed,
    /// Given up on, and kept with its errors.
    Failed,
    /// Cancelled by id, with its batch, or for a prerequisite.
    Cancelled,
    /// Waiting for its [prerequisites](crate::JobOptions::after), or as a [successor](crate::Job::follows). It does not count towards a queue's `len` or bound.
    Waiting,
}

impl State {
    /// Every state, in the order that a whole listing uses.
    pub const ALL: &[Self] = &[
        Self::Ready,
        Self::Scheduled,
        Self::Running,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Waiting,
    ];

    /// Whether the job will not run again unless someone asks for it.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    pub(in crate::model) fn name(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Scheduled => "scheduled",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Waiting => "waiting",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
