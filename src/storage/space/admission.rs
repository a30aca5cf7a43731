//! Whether a commit may go ahead, given the room on the disk.

use std::sync::Arc;

use super::reserve::{INDEX_HEADROOM_BYTES, Reserve};
use crate::model::{DiskCap, Error, Result};
use crate::storage::journal::writer::Journal;

/// A journal shorter than this is quicker to replay than to checkpoint.
pub(in crate::storage) const SMALL_JOURNAL_BYTES: u64 = 1 << 20;
/// Kept free beyond what a commit announces, for the follow-on changes that it cannot foresee.
pub(in crate::storage) const SLACK_BYTES: u64 = 96 << 10;
const MIN_GROWTH_BYTES: u64 = 128 << 10;
const MAX_GROWTH_BYTES: u64 = 2 << 20;
/// The checkpoints of a whole drain write at most one byte for this many that are stored.
const STORED_BYTES_PER_DRAIN_BYTE: u64 = 16;
/// On a full disk, a checkpoint starts after one byte of journal for this many that are stored.
const STORED_BYTES_PER_JOURNAL_BYTE: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) enum Purpose {
    /// The commit adds data, and is refused when the reserve cannot be kept.
    Grow,
    /// The commit works off stored data, and may spend the reserve.
    Drain,
}

/// The size of the store as of the last checkpoint, which decides the size of the reserve.
#[derive(Clone, Copy)]
pub(in crate::storage) struct Footprint {
    /// Whether a drain needs the index, to give space back.
    pub has_data_files: bool,
    pub sealed_bytes: u64,
    /// The size of the checkpoint being written.
    pub writing_bytes: u64,
}

pub(in crate::storage) struct Admission {
    reserve: Arc<Reserve>,
    checkpoint_bytes: u64,
    pub cap: Option<DiskCap>,
    /// A checkpoint is due at once when this much of the data files has died.
    pub much_garbage_bytes: u64,
    pub footprint: Footprint,
    /// The lack of space or file descriptors that holds the checkpoint up.
    pub shortage: Option<Error>,
    /// A checkpoint is spending the reserve of a capped store, which has no room for another behind it.
    pub holds_writers: bool,
    /// A close is waiting for a checkpoint, and nothing else may write any more.
    pub is_closing: bool,
}

impl Admission {
    pub fn new(
        reserve: Arc<Reserve>,
        checkpoint_bytes: u64,
        cap: Option<DiskCap>,
        footprint: Footprint,
    ) -> Self {
        let much_garbage_bytes = cap.map_or(u64::MAX, |cap| cap.file_bytes().max(cap.bytes() / 64));
        Self {
            reserve,
            checkpoint_bytes,
            cap,
            much_garbage_bytes,
            footprint,
            shortage: None,
            holds_writers: false,
            is_closing: false,
        }
    }

    /// Makes sure that `bytes` more can be appended to the journal without meeting a full disk.
    #[inline]
    pub fn make_room(&self, journal: &mut Journal, bytes: u64, purpose: Purpose) -> Result<()> {
        let needed = journal.capacity_for(bytes);
        match purpose {
            Purpose::Grow if needed > journal.capacity() || self.is_short_of_room() => {
                self.grow_keeping_reserve(journal, needed)
            }
            Purpose::Drain if needed > journal.capacity() => self.grow_spending_reserve(journal, needed),
            _ => Ok(()),
        }
    }

    #[cold]
    fn grow_keeping_reserve(&self, journal: &mut Journal, needed: u64) -> Result<()> {
        let (capacity, held_bytes) = (journal.capacity(), self.reserve.held_bytes());
        let mut grow_to = |target: u64| {
            self.reserve.hold(self.reserve_target(target), target - capacity)?;
            if target > capacity { journal.grow(target) } else { Ok(()) }
        };
        if needed <= capacity {
            return grow_to(capacity);
        }
        match grow_to(needed + self.growth_after(capacity)) {
            // A whole step does not fit, but this one commit may.
            Err(error) if error.is_disk_full() => {
                self.reserve.trim(self.reserve_target(needed).max(held_bytes))?;
                grow_to(needed)
            }
            grown => grown,
        }
    }

    #[cold]
    fn grow_spending_reserve(&self, journal: &mut Journal, needed: u64) -> Result<()> {
        let capacity = journal.capacity();
        // Small steps on a full disk leave more of the reserve for checkpoints.
        let step = if self.is_short_of_room() { MIN_GROWTH_BYTES } else { self.growth_after(capacity) };
        let target = needed + step;
        loop {
            let had_reserve = self.reserve.held_bytes() > 0;
            match journal.grow(target) {
                // More than once, since a running checkpoint may be quicker to take what was freed.
                Err(error)
                    if error.is_disk_full()
                        && had_reserve
                        && target - capacity <= self.reserve.reachable_bytes() =>
                {
                    self.reserve.spend(target - capacity)?
                }
                grown => return grown,
            }
        }
    }

    fn growth_after(&self, capacity: u64) -> u64 {
        let max = self.cap.map_or(MAX_GROWTH_BYTES, |cap| cap.checkpoint_bytes() / 2);
        capacity.clamp(MIN_GROWTH_BYTES, max)
    }

    /// What a store needs to drain itself on a full disk.
    pub fn reserve_target(&self, journal_bytes: u64) -> u64 {
        let Some(cap) = self.cap else { return self.uncapped_reserve_target(journal_bytes) };
        // Its files are small and it empties them as it goes. So only an unusually large commit needs more.
        let unusual = |bytes: u64| bytes.saturating_sub(4 * cap.checkpoint_bytes());
        let target = cap.reserve_bytes() + unusual(journal_bytes) + unusual(self.footprint.writing_bytes);
        target.min(self.uncapped_reserve_target(journal_bytes))
    }

    fn uncapped_reserve_target(&self, journal_bytes: u64) -> u64 {
        let Footprint { has_data_files, sealed_bytes, writing_bytes } = self.footprint;
        // Two journals exist while a checkpoint runs.
        let drain_journal_bytes = if has_data_files { 2 * self.checkpoint_bytes_when_short() } else { 0 };
        // Once to checkpoint what is journaled, and once to journal its removal.
        let for_journals = 2 * (journal_bytes.max(drain_journal_bytes) + writing_bytes);
        // A drain frees nothing until a data file is empty, which in score order may be at its end.
        let for_checkpoints = sealed_bytes / STORED_BYTES_PER_DRAIN_BYTE;
        let needs_index = has_data_files || journal_bytes >= SMALL_JOURNAL_BYTES / 2;
        for_journals + for_checkpoints + if needs_index { INDEX_HEADROOM_BYTES } else { 0 }
    }

    /// Fails unless the reserve is whole, as it must be before a blob takes free space.
    pub fn admit_blob(&mut self, journal: &mut Journal) -> Result<()> {
        self.footprint.has_data_files = true;
        self.grow_keeping_reserve(journal, journal.capacity())
    }

    /// Ends a shortage of room if the disk has enough again, even though nobody pushes.
    pub fn regain_reserve(&self, journal: &Journal) {
        let target = self.reserve_target(journal.capacity());
        if self.is_short_of_room() && self.reserve.reachable_bytes() >= 2 * target {
            // If it fails the store stays short of room, and the next push gets the error.
            let _ = self.reserve.hold(target, 0);
        }
    }

    /// Sizes the reserve for the store as it is now.
    pub fn fit_reserve(&self, journal: &Journal) -> Result<()> {
        let target = self.reserve_target(journal.capacity() + SLACK_BYTES);
        self.reserve.trim(target)?;
        self.reserve.top_up(target)
    }

    /// Whether the store is living off its reserve, and so should write no more than it must.
    #[inline]
    pub fn is_short_of_room(&self) -> bool {
        self.reserve.is_spent()
    }

    /// The backlog at which a checkpoint starts.
    #[inline]
    pub fn checkpoint_bytes(&self) -> u64 {
        if self.is_short_of_room() { self.checkpoint_bytes_when_short() } else { self.checkpoint_bytes }
    }

    /// The backlog at which writers wait for the checkpoint. Letting them run well ahead absorbs
    /// bursts, and makes fewer, larger checkpoints under full load.
    #[inline]
    pub fn stall_bytes(&self) -> u64 {
        if self.is_short_of_room() {
            self.checkpoint_bytes_when_short() / 4 * 5
        } else {
            self.checkpoint_bytes / 2 * 3
        }
    }

    /// On a full disk the journal lives off the reserve, so it is kept short. But each checkpoint
    /// leaves some garbage too, and more in a larger store.
    #[cold]
    fn checkpoint_bytes_when_short(&self) -> u64 {
        let in_proportion = self.footprint.sealed_bytes / STORED_BYTES_PER_JOURNAL_BYTE;
        SMALL_JOURNAL_BYTES.max(in_proportion).min(self.checkpoint_bytes)
    }

    /// Whether most of the data files and the journal is garbage, and there is room to copy the rest.
    pub fn can_reclaim_space(&self, used_bytes: u64, live_bytes: u64) -> bool {
        used_bytes > 2 * live_bytes + SMALL_JOURNAL_BYTES / 2
            && self.reserve.reachable_bytes() > live_bytes / 2 * 3
    }
}
