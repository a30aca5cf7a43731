//! Which job holds which key, for checking a whole store in little memory.

use rustc_hash::FxHashMap;

use super::QueueId;
use crate::job::JobId;

const IDS_PER_CHUNK: u64 = 16;

/// A fingerprint of each job's queue and key. Ids come in stretches, so it is a few bytes a job.
#[derive(Default)]
pub(super) struct KeyHolders(FxHashMap<u64, [u32; IDS_PER_CHUNK as usize]>);

impl KeyHolders {
    pub fn insert(&mut self, job: JobId, queue: QueueId, hash: i64) {
        self.0.entry(job.0 / IDS_PER_CHUNK).or_default()[slot(job)] = fingerprint(queue, hash);
    }

    pub fn holds(&self, job: JobId, queue: QueueId, hash: i64) -> bool {
        self.0.get(&(job.0 / IDS_PER_CHUNK)).is_some_and(|chunk| chunk[slot(job)] == fingerprint(queue, hash))
    }
}

fn slot(job: JobId) -> usize {
    (job.0 % IDS_PER_CHUNK) as usize
}

/// Never zero, which stands for no key.
fn fingerprint(queue: QueueId, hash: i64) -> u32 {
    ((hash ^ hash >> 32) as u32 ^ queue.0).max(1)
}
