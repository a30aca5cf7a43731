use std::time::Duration;

use crate::model::error::{Error, Result};
use crate::model::id::{JobId, QueueId};

/// Proof of one claim on a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeaseToken {
    pub queue: QueueId,
    pub id: JobId,
    pub lease: LeaseNo,
}

/// Tells one claim of a job from the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LeaseNo(pub u64);

impl LeaseNo {
    /// Of a job that was removed as it was taken. No lease has this number.
    pub const NONE: Self = Self(0);
}

/// How a claim ends, other than by an [`Ack`](super::push::Ack).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Settlement<'a> {
    /// The job is gone, as after a pop.
    Pop,
    /// Another attempt if one is left, after the job's backoff unless a wait is named.
    Retry {
        error: &'a str,
        after: Option<Duration>,
    },
    Fail {
        error: &'a str,
    },
    /// Ready again as if it had not been claimed.
    Release,
    /// Like a release, but scheduled.
    Snooze(Duration),
    /// The holder vanished. The job is ready again at once if an attempt is left.
    Lost {
        crashed: bool,
    },
}

impl Settlement<'_> {
    pub const DROPPED: Self = Self::Retry { error: "the claim was dropped", after: None };
}

/// How many of the claims in a batch had lost their jobs already, and were passed over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct LostClaims(pub usize);

impl LostClaims {
    /// For a caller to whom a lost claim is an error.
    #[inline]
    pub fn into_result(self) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { Err(Error::LeaseLost) }
    }
}
