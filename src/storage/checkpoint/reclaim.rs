//! Which data files to delete, and which to empty by copying what is live in them.
//!
//! A queue in push order empties its files by itself. Copying is for the few entries that stay
//! behind, and for queues that are taken in another order.

use crate::model::DiskCap;
use crate::storage::extent::FileNo;
use crate::storage::index::usage::Usage;

/// A file is nearly empty when at most this fraction of it is live.
const NEARLY_EMPTY: u64 = 16;
/// A compaction leaves a file alone that has less than this fraction of garbage.
const NEARLY_FULL: u64 = 64;
/// Up to this many checkpoints' worth of garbage is never worth copying for.
const TOLERATED_CHECKPOINTS: u64 = 4;
/// A file of runs ends at this fraction of the store, within the bounds below.
const FILES_PER_STORE: u64 = 16;
const MAX_FILE_BYTES: u64 = 64 << 20;

pub(super) struct Reclaimer {
    checkpoint_bytes: u64,
    largest_file_bytes: u64,
    /// As of the last checkpoint.
    pub usage: Usage,
    /// Takers are emptying the store faster than it would be copied.
    is_draining: bool,
}

impl Reclaimer {
    pub fn new(checkpoint_bytes: u64, cap: Option<DiskCap>, usage: Usage) -> Self {
        let largest_file_bytes = cap.map_or(MAX_FILE_BYTES, DiskCap::file_bytes);
        Self { checkpoint_bytes, largest_file_bytes, usage, is_draining: false }
    }

    pub fn note_checkpoint(&mut self, usage: Usage) {
        self.is_draining = usage.live_bytes() + self.checkpoint_bytes / 2 < self.usage.live_bytes();
        self.usage = usage;
    }

    /// Small files give a small store its space back soon, and large ones keep their number down.
    pub fn max_file_bytes(&self) -> u64 {
        (self.usage.live_bytes() / FILES_PER_STORE).min(self.largest_file_bytes).max(self.checkpoint_bytes)
    }

    /// Whether to stop appending to a file, so that it can be deleted.
    pub fn should_end(&self, file: FileNo, len: u64) -> bool {
        len >= self.little_bytes() && self.usage.live_bytes_in(file) <= len / NEARLY_EMPTY
    }

    /// Those of `files` that are worth emptying now.
    pub fn worth_emptying(&self, files: &[(FileNo, u64)], is_short_of_room: bool) -> Vec<FileNo> {
        let garbage_bytes: u64 =
            files.iter().map(|&(file, len)| len.saturating_sub(self.usage.live_bytes_in(file))).sum();
        let is_half_garbage =
            garbage_bytes > self.usage.live_bytes().max(TOLERATED_CHECKPOINTS * self.checkpoint_bytes);
        let may_copy_much = !self.is_draining && !is_short_of_room;
        self.pick(files, |live, len| {
            live <= len / NEARLY_EMPTY && (may_copy_much || live <= self.little_bytes())
                || live <= len / 2 && may_copy_much && is_half_garbage
        })
    }

    /// Those of `files` that a compaction empties.
    pub fn with_garbage(&self, files: &[(FileNo, u64)]) -> Vec<FileNo> {
        self.pick(files, |live, len| live + len / NEARLY_FULL < len)
    }

    fn pick(&self, files: &[(FileNo, u64)], is_worthwhile: impl Fn(u64, u64) -> bool) -> Vec<FileNo> {
        let picked = files.iter().filter(|&&(file, len)| is_worthwhile(self.usage.live_bytes_in(file), len));
        picked.map(|(file, _)| *file).collect()
    }

    fn little_bytes(&self) -> u64 {
        self.checkpoint_bytes / 4
    }
}
