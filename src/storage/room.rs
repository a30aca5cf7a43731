//! Whether a commit may go ahead: room on the disk, and checkpoints keeping up.

use super::Storage;
use super::sled_log::SEGMENT_BYTES;
use crate::Result;

/// Kept free beyond what a commit announces, for the follow-on changes that it cannot foresee.
const SLACK_BYTES: u64 = 96 << 10;
/// Bulk work ends its commit at this size.
const SLICE_BYTES: usize = 64 << 10;
const MIN_GROWTH_BYTES: u64 = 128 << 10;
const MAX_GROWTH_BYTES: u64 = 2 << 20;
/// A journal shorter than this is quicker to replay than to checkpoint.
const SMALL_JOURNAL_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The commit adds data, and is refused when the reserve cannot be kept.
    Grow,
    /// The commit works off stored data, and may spend the reserve.
    Drain,
}

impl Storage {
    /// Makes sure that a commit of about `bytes` will not meet a full disk.
    #[inline]
    pub fn reserve(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        self.make_room((self.frame.len() + bytes) as u64 + SLACK_BYTES, purpose)
    }

    /// Whether bulk work should commit now, and let other threads have the mutex.
    #[inline]
    pub fn slice_is_full(&self) -> bool {
        self.frame.len() >= SLICE_BYTES || self.is_far_ahead() && !self.frame.is_empty()
    }

    #[inline]
    pub(super) fn make_room(&mut self, bytes: u64, purpose: Purpose) -> Result<()> {
        let needed = self.journal.capacity_for(bytes);
        if needed <= self.journal.capacity() && !(purpose == Purpose::Grow && self.reserve.is_spent()) {
            return Ok(());
        }
        self.grow_journal(needed, purpose)
    }

    #[cold]
    fn grow_journal(&mut self, needed: u64, purpose: Purpose) -> Result<()> {
        let capacity = self.journal.capacity();
        if purpose == Purpose::Grow {
            let roomy = needed + capacity.clamp(MIN_GROWTH_BYTES, MAX_GROWTH_BYTES);
            // The last of a disk is taken in the smallest steps.
            let held_bytes = self.reserve.held_bytes();
            return match self.grow_with_reserve(if needed > capacity { roomy } else { capacity }) {
                Err(error) if error.is_disk_full() && needed > capacity => {
                    self.reserve.trim(self.reserve_target(needed).max(held_bytes))?;
                    self.grow_with_reserve(needed)
                }
                grown => grown,
            };
        }
        // Small steps on a full disk leave more of the reserve for checkpoints.
        let step = if self.reserve.is_spent() {
            MIN_GROWTH_BYTES
        } else {
            capacity.clamp(MIN_GROWTH_BYTES, MAX_GROWTH_BYTES)
        };
        let target = needed + step;
        match self.journal.grow(target) {
            Err(error) if error.is_disk_full() && target - capacity <= self.reserve.reachable_bytes() => {
                self.reserve.spend(target - capacity)?;
                self.journal.grow(target)
            }
            grown => grown,
        }
    }

    fn grow_with_reserve(&mut self, capacity: u64) -> Result<()> {
        let more = capacity - self.journal.capacity();
        self.reserve.hold(self.reserve_target(capacity), more)?;
        if more > 0 { self.journal.grow(capacity) } else { Ok(()) }
    }

    /// Enough to checkpoint the journal and to journal the drain; to pay for the checkpoints
    /// of a whole drain, which frees nothing until a volume is empty; and for sled to open,
    /// which fills the rest of a segment in each volume.
    fn reserve_target(&self, journal_bytes: u64) -> u64 {
        let segments = match self.volumes.len() {
            0 => u64::from(journal_bytes >= SMALL_JOURNAL_BYTES / 2),
            volumes => volumes as u64,
        };
        let drain_bytes = if self.volumes.is_empty() { 0 } else { 2 * self.checkpoint_bytes_when_short() };
        2 * (journal_bytes.max(drain_bytes) + self.writing_bytes)
            + self.sealed_bytes / 16
            + segments * SEGMENT_BYTES
    }

    /// Ends a shortage of room if the disk has enough again, even though nobody pushes.
    pub fn regain_reserve(&self) {
        let target = self.reserve_target(self.journal.capacity());
        if self.is_short_of_room() && self.reserve.reachable_bytes() >= 2 * target {
            // If it fails the store stays short of room, and the next push gets the error.
            let _ = self.reserve.hold(target, 0);
        }
    }

    /// The size of the commit so far.
    pub fn commit_bytes(&self) -> usize {
        self.frame.len()
    }

    /// Sizes the reserve for the store as it is now.
    pub fn fit_reserve(&self) -> Result<()> {
        let target = self.reserve_target(self.journal.capacity() + SLACK_BYTES);
        self.reserve.trim(target)?;
        self.reserve.top_up(target)
    }

    /// The work that awaits a checkpoint, in bytes of journal or their equal.
    #[inline]
    fn backlog_bytes(&self) -> u64 {
        // Moved entries wait in memory, and a large drain leaves garbage for a checkpoint to find.
        let unsealed = self.forest.unsealed_bytes / 4;
        (self.position().offset + self.forest.blocks.fresh_bytes).max(unsealed)
    }

    #[inline]
    fn checkpoint_bytes(&self) -> u64 {
        if self.is_short_of_room() {
            self.checkpoint_bytes_when_short()
        } else {
            self.config.checkpoint_bytes
        }
    }

    /// On a full disk the journal lives off the reserve, so it is kept short. But each checkpoint
    /// leaves some garbage too, and more in a larger store.
    fn checkpoint_bytes_when_short(&self) -> u64 {
        SMALL_JOURNAL_BYTES.max(self.sealed_bytes / 64).min(self.config.checkpoint_bytes)
    }

    #[inline]
    pub fn wants_checkpoint(&self) -> bool {
        self.backlog_bytes() >= self.checkpoint_bytes() || self.may_have_drained_old_volume()
    }

    /// Only a checkpoint can delete it, and the end of a drain might not bring another.
    #[inline]
    fn may_have_drained_old_volume(&self) -> bool {
        // Some of it, such as a queue's settings, is never taken. That checkpoint copies the rest.
        self.old_live_bytes > self.config.checkpoint_bytes
            && self.forest.unsealed_bytes + self.config.checkpoint_bytes / 2 >= self.old_live_bytes
            && !self.is_short_of_room()
    }

    /// Whether the store is living off its reserve, and so should write no more than it must.
    #[inline]
    pub fn is_short_of_room(&self) -> bool {
        self.reserve.is_spent()
    }

    /// Whether writers should wait for the checkpoint thread.
    #[inline]
    pub fn is_far_ahead(&self) -> bool {
        // Running well ahead absorbs bursts, and makes fewer, larger checkpoints under full load.
        let limit = if self.is_short_of_room() {
            self.checkpoint_bytes_when_short() / 4 * 5
        } else {
            2 * self.config.checkpoint_bytes
        };
        self.backlog_bytes() >= limit
    }

    pub fn wants_checkpoint_before_closing(&self) -> bool {
        self.backlog_bytes() >= SMALL_JOURNAL_BYTES
    }

    /// Such a store would only grow by a checkpoint, which brings sled's files and their reserve.
    pub fn is_one_short_journal(&self) -> bool {
        self.forest.blocks.volumes.is_empty() && self.backlog_bytes() < self.config.checkpoint_bytes / 8
    }

    /// Whether most of the store is garbage, and there is room to copy the rest.
    pub fn can_reclaim_space(&self) -> bool {
        let used = self.disk.used_bytes().saturating_sub(self.reserve.held_bytes());
        let live = self.forest.live_bytes();
        used > 2 * live + SMALL_JOURNAL_BYTES / 2 && self.reserve.reachable_bytes() > live / 2 * 3
    }
}
