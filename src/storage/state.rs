//! The part of storage that is under the store's mutex.

use std::sync::Arc;

use parking_lot::Condvar;

use super::arena::Arena;
use super::data::files::FilePin;
use super::data::run_cache::OnMiss;
use super::health::Health;
use super::ids::IdAllocator;
use super::journal::frame::Frame;
use super::journal::writer::Journal;
use super::position::Position;
use super::runs::trees::Trees;
use super::space::admission::Admission;
use crate::model::{Error, Result, SharedBytes};

/// Only a checkpoint can delete data files, so garbage brings one on: much of it at once, and a
/// little, as the end of a drain leaves, after a while.
const MUCH_GARBAGE_PER_CHECKPOINT_BYTE: u64 = 8;
const CHECKPOINT_BYTES_PER_LITTLE_GARBAGE: u64 = 4;

/// How urgent the next checkpoint is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    None,
    Soon,
    Now,
}

/// The trees with their journal. Change them with a [`Commit`](super::commit::Commit).
pub(crate) struct Storage {
    pub(super) trees: Trees,
    pub(super) journal: Journal,
    /// The commit being built. It is kept here so that its buffer is reused.
    pub(super) frame: Frame,
    pub(super) commits: u64,
    pub(super) arena: Arena,
    pub(super) ids: IdAllocator,
    pub(super) admission: Admission,
    pub(super) health: Health,
    /// What a read does before its commit has changed anything.
    pub(super) on_miss: OnMiss,
    /// The payloads that the current step wants written as blobs.
    pub(super) unwritten_blobs: Vec<SharedBytes>,
    /// The files of the blobs that this journal names. A recovery would need them.
    pub(super) journal_pins: Vec<FilePin>,
    /// Ids from here on were handed out in this journal.
    pub(super) first_id_of_journal: u64,
    pub(super) is_checkpoint_requested: bool,
    /// The need that the checkpoint thread knows of. Commits wake it only for a greater one.
    pub(super) known_need: Need,
    /// What the checkpoint thread sleeps on.
    pub(super) work_wanted: Arc<Condvar>,
}

impl Storage {
    #[inline]
    pub fn trees(&self) -> &Trees {
        &self.trees
    }

    /// For reads, which fill the cache.
    #[inline]
    pub fn reader(&mut self) -> &mut Trees {
        self.trees.cache.on_miss = self.on_miss;
        &mut self.trees
    }

    /// How many there have been since the open.
    #[inline]
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Just past the last commit.
    #[inline]
    pub(super) fn position(&self) -> Position {
        self.journal.position()
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.health.is_halted()
    }

    pub fn next_id(&self) -> u64 {
        self.ids.next()
    }

    /// Never hands out an id below `next_id` from now on.
    pub fn skip_ids_to(&mut self, next_id: u64) -> Result<()> {
        self.ids.skip_to(next_id)
    }

    /// The lack of disk space or of file descriptors that holds the checkpoint up.
    #[inline]
    pub fn shortage(&self) -> Option<&Error> {
        self.admission.shortage.as_ref()
    }

    /// Lets reads go to the disk under the mutex from now on, for a close.
    pub fn allow_blocking_reads(&mut self) {
        self.on_miss = OnMiss::Read;
    }

    /// Forgets what an earlier step wanted from the disk and did not wait for. Returns the [commits](Self::commits) so far.
    #[inline(always)]
    pub fn begin_step(&mut self) -> u64 {
        if !(self.trees.cache.missed.is_empty() && self.unwritten_blobs.is_empty()) {
            self.forget_requests();
        }
        self.commits
    }

    #[cold]
    fn forget_requests(&mut self) {
        self.trees.cache.missed.clear();
        self.unwritten_blobs.clear();
    }

    /// What awaits a checkpoint: the journal, or the memtables if moves have made those larger.
    #[inline]
    pub(super) fn backlog_bytes(&self) -> u64 {
        self.position().offset.max(self.trees.memtable_bytes)
    }

    #[inline]
    pub(super) fn checkpoint_need(&self) -> Need {
        let (checkpoint_bytes, garbage_bytes) = (self.admission.checkpoint_bytes(), self.trees.garbage_bytes);
        let has_garbage = garbage_bytes >= checkpoint_bytes / CHECKPOINT_BYTES_PER_LITTLE_GARBAGE;
        let has_much_garbage = has_garbage
            && garbage_bytes
                >= self.admission.much_garbage_bytes.min(MUCH_GARBAGE_PER_CHECKPOINT_BYTE * checkpoint_bytes);
        if self.backlog_bytes() >= checkpoint_bytes || has_much_garbage || self.is_checkpoint_requested {
            Need::Now
        } else if has_garbage {
            Need::Soon
        } else {
            Need::None
        }
    }

    /// Whether writers should wait for the checkpoint thread.
    #[inline]
    pub fn is_far_ahead(&self) -> bool {
        self.is_behind() || self.admission.is_closing
    }

    /// Whether the checkpoint thread has to catch up.
    #[inline]
    pub(super) fn is_behind(&self) -> bool {
        self.backlog_bytes() >= self.admission.stall_bytes() || self.admission.holds_writers
    }
}
