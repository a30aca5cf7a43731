//! How much a queue may hold, and what a push does beyond that.

use serde::{Deserialize, Serialize};

use crate::model::{Error, NewJob, QueueId, Start};

/// About what a store keeps with each payload. [`Stats::bytes`](crate::Stats::bytes) includes it.
pub(crate) const RECORD_BYTES: u64 = 40;
/// The most that one option, a key's hash or a blob's address adds to that, besides its text.
const FIELD_BYTES: u64 = 16;
/// Longer payloads and results are blobs, which are written only once.
pub(crate) const MAX_INLINE_BYTES: usize = 32 << 10;

/// What a push does that would pass a queue's [bound](crate::SizedQueue), its
/// [`max_bytes`](crate::QueueOptions::max_bytes) or its store's [`max_disk_bytes`](crate::StoreOptions::max_disk_bytes).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits until takers have made room.
    #[default]
    Wait,
    /// It fails with [`Full`](Error::Full).
    Refuse,
    /// It removes ready and scheduled jobs of its own queue: the oldest of those with the highest score first. They
    /// count as [dropped](crate::Totals::dropped).
    DropOldest,
}

/// What some new jobs need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Room {
    pub jobs: usize,
    /// In their queue.
    pub bytes: u64,
    /// In the store, for all of their commit.
    pub disk_bytes: u64,
    /// False for a caller that only watches for room, and so waits whatever the queue's [`WhenFull`] is.
    pub is_for_a_push: bool,
}

impl Room {
    pub const FOR_ONE: Self =
        Self { jobs: 1, bytes: RECORD_BYTES, disk_bytes: RECORD_BYTES, is_for_a_push: false };

    pub fn for_jobs(jobs: &[NewJob]) -> Self {
        jobs.iter().fold(Self::default(), Self::and)
    }

    pub fn and(self, job: &NewJob) -> Self {
        let (payload, is_blob) = (job.payload.bytes.len() as u64, job.payload.bytes.len() > MAX_INLINE_BYTES);
        let bytes =
            payload + RECORD_BYTES + if job.is_bare() && !is_blob { 0 } else { extra_bytes(job, is_blob) };
        let key = job.key.as_ref().map_or(0, |key| RECORD_BYTES + key.text().len() as u64);
        // Any other payload is in the journal too, until its checkpoint has ended.
        let copies = if is_blob { 1 } else { 2 };
        Self {
            jobs: self.jobs + 1,
            bytes: self.bytes + bytes,
            disk_bytes: self.disk_bytes + copies * (bytes + key),
            is_for_a_push: true,
        }
    }
}

fn extra_bytes(NewJob { options, key, .. }: &NewJob, is_blob: bool) -> u64 {
    let texts = [
        options.group.as_ref().map(|group| group.len()),
        options.for_handler.as_ref().map(|options| options.to_json().len()),
    ];
    let fields = [
        is_blob,
        key.is_some(),
        options.effective_score() != 0,
        options.start != Start::Now,
        options.max_attempts.is_some(),
        options.backoff.is_some(),
        options.time_limit.is_some(),
        options.expire_after.is_some(),
        options.is_compressed,
        options.flow.is_some(),
    ];
    let texts = texts.into_iter().flatten().map(|len| len as u64 + 4);
    FIELD_BYTES * fields.into_iter().map(u64::from).sum::<u64>() + texts.sum::<u64>()
}

/// A limit that stands in the way of a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cap {
    Jobs(usize),
    Bytes(u64),
    Disk(u64),
}

/// The queue that was full, and what it had no room for. Not part of the API.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoomWanted {
    pub(crate) queue: QueueId,
    pub(crate) room: Room,
    pub(crate) cap: Cap,
    /// Whether its pushes wait for room.
    pub(crate) is_awaited: bool,
}

impl RoomWanted {
    pub(crate) fn full(self, queue: String) -> Error {
        let max = match self.cap {
            Cap::Jobs(max) => max,
            Cap::Bytes(max) | Cap::Disk(max) => saturated(max),
        };
        Error::Full { queue, max, wanted: self }
    }

    /// The rest of that error's message.
    pub(crate) fn describe(&self) -> String {
        match self.cap {
            Cap::Jobs(max) => format!("is at its bound of {max}; take some jobs or raise the bound"),
            Cap::Bytes(max) => format!("is at its `max_bytes` of {max}; take some jobs or raise that"),
            Cap::Disk(max) => format!(
                "has no room within the store's `max_disk_bytes` of {max}; take or purge jobs of any queue, or raise that"
            ),
        }
    }
}

impl Room {
    /// The error for more than `cap` could ever hold. For the disk, `cap` is the share of it that jobs may have.
    pub fn never_fits(self, cap: Cap, queue: String) -> Error {
        let too_large = |bytes, limit, advice| Error::TooLarge {
            what: "push",
            bytes: saturated(bytes),
            limit: saturated(limit),
            advice,
        };
        match cap {
            Cap::Jobs(max) => Error::BatchTooLarge { queue, jobs: self.jobs, max },
            Cap::Bytes(max) => too_large(self.bytes, max, "split it, or raise the queue's `max_bytes`"),
            Cap::Disk(max) => {
                too_large(self.disk_bytes, max, "split it, or raise the store's `max_disk_bytes`")
            }
        }
    }
}

fn saturated(bytes: u64) -> usize {
    bytes.try_into().unwrap_or(usize::MAX)
}
