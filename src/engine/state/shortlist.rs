//! The next jobs to drop, for a tree whose own order does not tell: the scheduled tree, or a ready tree with groups.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::storage::Key;

/// A scan finds a job for each this many that it reads, or at least [`MIN_LEN`].
const JOBS_PER_ENTRY: u64 = 32;
const MIN_LEN: usize = 4096;

/// The least of these goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Candidate {
    score: Reverse<i64>,
    id: u64,
    pub key: Key,
}

impl Candidate {
    pub fn new(score: i64, key: Key) -> Self {
        Self { score: Reverse(score), id: key.id, key }
    }

    pub fn score(self) -> i64 {
        self.score.0
    }
}

/// Once its scan is over, it has every job of the tree that goes before `end`. It may also have some that have left.
pub(crate) struct Shortlist {
    jobs: BTreeSet<Candidate>,
    max_len: usize,
    end: Option<Candidate>,
    /// Where its scan goes on.
    pub unread_from: Option<Key>,
}

impl Shortlist {
    /// For a tree with that many jobs.
    pub fn new(jobs: u64) -> Self {
        let max_len = MIN_LEN.max((jobs / JOBS_PER_ENTRY) as usize);
        Self { jobs: BTreeSet::new(), max_len, end: None, unread_from: Some(Key::MIN) }
    }

    /// For each job that the scan finds, and each that enters the tree.
    pub fn offer(&mut self, job: Candidate) {
        if self.end.is_none_or(|end| job < end) && self.jobs.insert(job) && self.jobs.len() > self.max_len {
            self.end = self.jobs.pop_last();
        }
    }

    pub fn first(&self) -> Option<Candidate> {
        self.jobs.first().copied()
    }

    pub fn remove_first(&mut self) {
        self.jobs.pop_first();
    }
}
