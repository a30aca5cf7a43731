//! Facts about every job of a store, in little enough memory to check a whole one.

use rustc_hash::FxHashMap;

use crate::model::{JobId, QueueId};

const IDS_PER_CHUNK: u64 = 16;

/// Which job holds which key, as a fingerprint of the job's queue and the key's hash. Ids are
/// mostly consecutive, so it takes a few bytes for each job.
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

/// A bitmap in pieces. Ids are mostly consecutive, so it takes a few bits for each job.
#[derive(Default)]
pub(super) struct IdSet(FxHashMap<u64, u64>);

impl IdSet {
    /// Returns false if the id was there already.
    pub fn insert(&mut self, id: JobId) -> bool {
        let is_new = !self.contains(id);
        *self.0.entry(id.0 / 64).or_default() |= 1 << (id.0 % 64);
        is_new
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.0.get(&(id.0 / 64)).is_some_and(|word| word >> (id.0 % 64) & 1 == 1)
    }
}
