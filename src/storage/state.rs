//! The part of storage that is under the store's mutex.

use std::sync::Arc;

use parking_lot::Condvar;

use super::health::Health;
use super::ids::IdAllocator;
use super::journal::frame::Frame;
use super::journal::writer::Journal;
use super::position::Position;
use super::runs::trees::Trees;
use super::space::admission::Admission;
use crate::model::Result;

/// A removed entry counts for this fraction of its size towards the next checkpoint: a moved one
/// waits in memory, and a large drain leaves garbage that only a checkpoint frees.
const REMOVED_BYTES_PER_BACKLOG_BYTE: u64 = 4;

/// The trees with their journal. Change them with a [`Commit`](super::commit::Commit).
pub(crate) struct Storage {
    pub(super) trees: Trees,
    pub(super) journal: Journal,
    /// The commit being built. It is kept here so that its buffer is reused.
    pub(super) frame: Frame,
    pub(super) ids: IdAllocator,
    pub(super) admission: Admission,
    pub(super) health: Health,
    /// What was left in the old volume when a checkpoint last looked. 0 without one.
    pub(super) old_live_bytes: u64,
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
        &mut self.trees
    }

    /// Just past the last commit.
    #[inline]
    pub fn position(&self) -> Position {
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

    /// Fails while the checkpoint lacks disk space or file descriptors.
    #[inline]
    pub fn check_no_shortage(&self) -> Result<()> {
        self.admission.shortage.as_ref().map_or(Ok(()), |shortage| Err(shortage.clone()))
    }

    /// The work that awaits a checkpoint, in bytes of journal or their equal.
    #[inline]
    pub(super) fn backlog_bytes(&self) -> u64 {
        let removed = self.trees.removed_bytes / REMOVED_BYTES_PER_BACKLOG_BYTE;
        (self.position().offset + self.trees.blocks.fresh_bytes).max(removed)
    }

    #[inline]
    pub(super) fn wants_checkpoint(&self) -> bool {
        self.backlog_bytes() >= self.admission.checkpoint_bytes() || self.may_have_drained_old_volume()
    }

    /// Whether writers should wait for the checkpoint thread.
    #[inline]
    pub(super) fn is_far_ahead(&self) -> bool {
        self.backlog_bytes() >= self.admission.stall_bytes()
    }

    /// Only a checkpoint can delete the old volume, and the end of a drain might not bring another.
    #[inline]
    fn may_have_drained_old_volume(&self) -> bool {
        // Some of it, such as a queue's settings, is never taken. That checkpoint copies the rest.
        let checkpoint_bytes = self.admission.checkpoint_bytes();
        self.old_live_bytes > checkpoint_bytes
            && self.trees.removed_bytes + checkpoint_bytes / 2 >= self.old_live_bytes
            && !self.admission.is_short_of_room()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // A snapshot may outlive us, and must not keep sled's locks from the next owner.
        self.trees.blocks.volumes.iter().for_each(|volume| volume.close());
    }
}
