use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::claim::LeaseToken;
use super::wait::{Condition, Topic, Wait};
use crate::model::{Encoded, JobId, QueueId, Record, ShapeNo, TakeMode};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct TakeRequest {
    pub queue: QueueId,
    pub mode: TakeMode,
    /// At least 1.
    pub max: usize,
    /// Whether the queue also ends when it is finished and its channel has no sender.
    pub as_receiver: bool,
    pub wait: Wait,
    /// The message that the taker has had [in hand](TakeMode::InHand), and is done with.
    pub confirms: Option<LeaseToken>,
}

/// Names the bytes of a job's payload. A migration changes them, and gives the job another shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PayloadId {
    pub job: JobId,
    pub shape: ShapeNo,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TakenJob {
    pub token: LeaseToken,
    #[serde(with = "crate::model::private_serde")]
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
}

/// At least one.
pub(crate) type TakenJobs = SmallVec<[TakenJob; 1]>;

/// Like an `Option`, but it tells a timeout from the end of the queue.
#[derive(Serialize, Deserialize)]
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

impl TakeRequest {
    /// For one job.
    #[inline]
    pub fn new(queue: QueueId, mode: TakeMode, wait: Wait) -> Self {
        Self { queue, mode, max: 1, as_receiver: false, wait, confirms: None }
    }

    /// What to wait for once it has found nothing.
    pub fn topic(&self) -> Topic {
        Topic::Queue(self.queue, if self.as_receiver { Condition::Message } else { Condition::Work })
    }
}
