use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, JobId, LeaseNo, QueueId, Result};

/// Proof of one claim on a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct LeaseToken {
    pub queue: QueueId,
    pub id: JobId,
    pub lease: LeaseNo,
}

impl LeaseToken {
    /// Whether its job has the next id in the same queue.
    #[inline]
    pub fn follows(self, other: Self) -> bool {
        self.queue == other.queue && self.id.0 == other.id.0.wrapping_add(1)
    }
}

pub(crate) type Settlement<'a> = ClaimEnd<&'a str>;
#[cfg(any(unix, feature = "async", feature = "postgres"))]
pub(crate) type OwnedSettlement = ClaimEnd<String>;

/// How a claim ends, other than in a commit with pushes or a result.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum ClaimEnd<Text> {
    /// The job is gone, as after a pop.
    Pop,
    /// Another attempt if one is left, after the job's backoff unless a wait is named.
    Retry {
        error: Text,
        after: Option<Duration>,
    },
    Fail {
        error: Text,
    },
    /// Ready again as if it had not been claimed.
    Release,
    /// Like a release, but scheduled.
    Snooze(Duration),
    /// The holder vanished. The job is ready again at once if an attempt is left.
    Lost {
        crashed: bool,
    },
    Complete,
}

#[cfg(any(unix, feature = "async", feature = "postgres"))]
impl<Text: AsRef<str>> ClaimEnd<Text> {
    pub fn map_text<'a, U>(&'a self, map: impl FnOnce(&'a str) -> U) -> ClaimEnd<U> {
        match *self {
            Self::Pop => ClaimEnd::Pop,
            Self::Complete => ClaimEnd::Complete,
            Self::Retry { ref error, after } => ClaimEnd::Retry { error: map(error.as_ref()), after },
            Self::Fail { ref error } => ClaimEnd::Fail { error: map(error.as_ref()) },
            Self::Release => ClaimEnd::Release,
            Self::Snooze(delay) => ClaimEnd::Snooze(delay),
            Self::Lost { crashed } => ClaimEnd::Lost { crashed },
        }
    }

    pub fn borrowed(&self) -> Settlement<'_> {
        self.map_text(|text| text)
    }

    pub fn owned(&self) -> OwnedSettlement {
        self.map_text(str::to_owned)
    }
}

impl Settlement<'_> {
    pub const DROPPED: Self = Self::Retry { error: "the claim was dropped", after: None };
}

/// The jobs that claims in a batch had lost already. Those claims were passed over.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LostClaims(pub Vec<JobId>);

impl LostClaims {
    /// For a caller to whom a lost claim is an error.
    #[inline]
    pub fn into_result(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::LeaseLost) }
    }
}
