use std::collections::BTreeMap;

use crate::model::JobId;

const WORDS: usize = 64;
const BLOCK_IDS: u64 = 64 * WORDS as u64;

/// A bit for each id. The ids of one queue lie in a few long stretches.
#[derive(Default)]
pub(super) struct IdSet(BTreeMap<u64, Box<[u64; WORDS]>>);

impl IdSet {
    /// Returns whether it is new.
    pub fn insert(&mut self, JobId(id): JobId) -> bool {
        let block = self.0.entry(id / BLOCK_IDS).or_insert_with(|| Box::new([0; WORDS]));
        let (word, bit) = (&mut block[(id % BLOCK_IDS / 64) as usize], 1 << (id % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
