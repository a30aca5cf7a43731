use smallvec::SmallVec;

use super::claim::{LeaseNo, LeaseToken};
use super::wait::Wait;
use crate::model::Encoded;
use crate::model::id::{JobId, QueueId};
use crate::model::record::Record;

/// What becomes of a job when it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TakeMode {
    /// It is removed at once. A backend that could not store it again, should it turn out to be
    /// undecodable, treats this as `DeferredPop`.
    Pop,
    /// It is running until the taker has decoded or delivered it, and settles it as popped.
    DeferredPop,
    /// It is claimed for the queue's lease.
    Lease,
    /// Like `Lease`, but it counts as claimed only once the taker has decoded and confirmed it.
    UnconfirmedLease,
    /// It is claimed for as long as the taker lives, which needs no renewing.
    UntilSettled,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TakeRequest {
    pub queue: QueueId,
    pub mode: TakeMode,
    /// At least 1.
    pub max: usize,
    /// Whether the queue also ends when it is finished and its channel has no sender.
    pub as_receiver: bool,
    pub wait: Wait,
}

pub(crate) struct TakenJob {
    pub token: LeaseToken,
    pub record: Record,
    /// The job's own limit, or else its queue's.
    pub max_attempts: u32,
    pub payload: Encoded,
}

impl TakenJob {
    #[inline]
    pub fn id(&self) -> JobId {
        self.token.id
    }

    /// Whether it has left the store, so that there is no claim to settle.
    #[inline]
    pub fn is_removed(&self) -> bool {
        self.token.lease == LeaseNo::NONE
    }
}

/// At least one.
pub(crate) type TakenJobs = SmallVec<[TakenJob; 1]>;

/// Like an `Option`, but it tells a timeout from the end of the queue.
pub(crate) enum TakeOutcome<T> {
    Taken(T),
    /// No job could start in time.
    Nothing,
    /// No job will ever come.
    Ended,
}

impl<T> TakeOutcome<T> {
    #[inline]
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> TakeOutcome<U> {
        match self {
            Self::Taken(taken) => TakeOutcome::Taken(map(taken)),
            Self::Nothing => TakeOutcome::Nothing,
            Self::Ended => TakeOutcome::Ended,
        }
    }

    #[inline]
    pub fn into_option(self) -> Option<T> {
        if let Self::Taken(taken) = self { Some(taken) } else { None }
    }
}
