use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::claim::LeaseToken;
use super::wait::{Condition, Topic, Wait};
use crate::model::{Encoded, JobId, QueueId, Record, Result, ShapeNo, TakeMode, decompress};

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
    pub set: Option<SetRequest>,
}

/// What a take of a *set* says besides its number of jobs. Unlike a batch, a set comes back whole after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SetRequest {
    pub bytes: usize,
    /// For a take that adds to a set which has begun.
    pub joins: Option<Joins>,
}

/// What a job must have in common with a set, to join it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Joins {
    pub last: LeaseToken,
    pub cut_off: CutOff,
}

/// How crashes have met a job. A set has only jobs that are alike in this, so no other job pays for its next crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CutOff {
    Never,
    Once,
    /// With the attempts that it has used, which tell the halves of a set apart.
    Again(u32),
}

impl CutOff {
    pub fn of_ready(record: &Record) -> Self {
        Self::of(record, record.attempts)
    }

    fn of(record: &Record, attempts_used: u32) -> Self {
        match (record.details.crashed, record.details.crashed_again) {
            (false, _) => Self::Never,
            (true, false) => Self::Once,
            (true, true) => Self::Again(attempts_used),
        }
    }
}

/// Divides the sets that crashes have cut off, so that in the end only the guilty job fails.
#[derive(Default)]
pub(crate) struct Halving {
    /// The first job of the half that went back last. That half is not halved again without another crash.
    second_half: parking_lot::Mutex<Option<(JobId, CutOff)>>,
}

impl Halving {
    /// How many of a set's jobs are to run together. The others go back. A set that was cut off again is halved, and a job
    /// whose next crash would fail it goes alone.
    pub fn jobs_to_keep<'a>(&self, mut set: impl Iterator<Item = &'a TakenJob> + Clone) -> usize {
        let (len, name) = (set.clone().count(), |job: &TakenJob| (job.id(), job.joins().cut_off));
        match set.clone().next().map(name) {
            None | Some((_, CutOff::Never)) => len,
            Some(_) if set.clone().any(|job| job.record.attempts >= job.max_attempts) => 1,
            Some((_, CutOff::Once)) => len,
            first if first == *self.second_half.lock() => len,
            Some(_) => {
                *self.second_half.lock() = set.nth(len.div_ceil(2)).map(name);
                len.div_ceil(2)
            }
        }
    }
}

/// Names the bytes of a job's payload. A migration changes them, and gives the job another shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PayloadId {
    pub job: JobId,
    pub shape: ShapeNo,
    /// How many payloads its queue had replaced by then.
    pub replacements: u32,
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

    /// A `Deserialize` that panics is an error too, since the job has left the ready tree.
    #[inline(always)]
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        if self.is_compressed() {
            return self.decode_compressed();
        }
        self.payload.encoding.decode_catching(self.id(), &self.payload.bytes)
    }

    #[inline(never)]
    fn decode_compressed<T: DeserializeOwned>(&self) -> Result<T> {
        self.payload.encoding.decode_catching(self.id(), &self.decompress()?)
    }

    /// As its codec wrote it.
    pub fn plain_payload(&self) -> Result<Encoded> {
        let bytes = if self.is_compressed() { self.decompress()?.into() } else { self.payload.bytes.clone() };
        Ok(Encoded { bytes, encoding: self.payload.encoding.clone() })
    }

    #[inline(always)]
    fn is_compressed(&self) -> bool {
        self.record.details.get().is_some_and(|details| details.is_compressed)
    }

    fn decompress(&self) -> Result<Vec<u8>> {
        decompress(self.id(), self.payload.encoding.codec(), &self.payload.bytes)
    }

    /// For a set that ends with this job.
    pub fn joins(&self) -> Joins {
        Joins { last: self.token, cut_off: CutOff::of(&self.record, self.record.attempts.saturating_sub(1)) }
    }
}

/// For the jobs of a queue that has a time limit. Those with none of their own get it, for this attempt.
#[inline(never)]
pub(crate) fn lend_time_limit(jobs: &mut [TakenJob], limit: std::time::Duration) {
    jobs.iter_mut().for_each(|job| _ = job.record.details.time_limit.get_or_insert(limit));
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
        Self { queue, mode, max: 1, as_receiver: false, wait, confirms: None, set: None }
    }

    /// What to wait for once it has found nothing.
    pub fn topic(&self) -> Topic {
        Topic::Queue(self.queue, if self.as_receiver { Condition::Message } else { Condition::Work })
    }
}
