//! Writing a job only once. Where the journal already holds a tree's new entries in key order, a checkpoint does not
//! pack them again. It keeps the journal as a data file, and lists each stretch of frames as a run.

use std::ops::Range;
use std::sync::Arc;

use crate::storage::body::MAX_INLINE_BYTES;
use crate::storage::data::files::FilePin;
use crate::storage::entry::{Key, Size};
use crate::storage::extent::{Check, Extent, FileNo};
use crate::storage::journal::writer::JournalFile;
use crate::storage::runs::flush::CutMemtable;
use crate::storage::runs::run::Run;
use crate::storage::stored::Stored;

/// Each queue that is being drained keeps one stretch in the cache. So their size follows the memory budget, as that of a
/// checkpoint does.
const STRETCHES_PER_CHECKPOINT: u64 = 32;
/// A stretch holds whole frames. A frame larger than this fraction of a checkpoint is packed.
const LARGE_FRAMES_PER_CHECKPOINT: u64 = 8;
/// So is a stretch shorter than this fraction of the usual length, since each costs an entry in the index.
const SHORT_STRETCHES_PER_USUAL: u32 = 4;
/// The usual length is at least this, however small the budget.
const MIN_STRETCH_BYTES: u64 = 16 << 10;

/// Whether so many bytes of live entries are worth keeping `file_bytes` for.
fn fill_most_of(live_bytes: u64, file_bytes: u64) -> bool {
    3 * live_bytes >= 2 * file_bytes
}

/// The journal that a checkpoint has ended.
pub(super) struct EndedJournal {
    pub shared: Arc<JournalFile>,
    /// Just past its last commit.
    pub end: u64,
    /// Entries with lower ids were put again, as a migration does. They are packed, so that a repair without the
    /// index can take any packed copy of an entry for newer than a kept one.
    pub first_id: u64,
    /// A checkpoint that is taken up again finds it here.
    pub kept_as: Option<FilePin>,
}

/// Frames whose puts into a tree are some neighbouring entries of its memtable: all of those, and no others.
pub(super) struct Stretch {
    /// The indexes of those.
    pub entries: Range<usize>,
    bytes: Range<u32>,
    size: Size,
}

impl Stretch {
    pub fn describe(&self, memtable: &CutMemtable, journal: &JournalFile, file: FileNo) -> Run {
        let extent = Extent {
            file,
            offset: self.bytes.start,
            len: self.bytes.len() as u32,
            check: Check::Frames(journal.seed),
        };
        Run::describe_sized(extent, &memtable.part(self.entries.clone()), self.size)
    }
}

/// Looks for one frozen memtable in a journal that has ended. Each entry knows its put, so nothing is read.
pub(super) struct Adoption<'a> {
    pub journal: &'a EndedJournal,
    pub checkpoint_bytes: u64,
    pub memtable: &'a CutMemtable,
}

impl Adoption<'_> {
    /// In key order. There are none unless together they fill most of the journal.
    pub fn find_stretches(&self) -> Vec<Stretch> {
        let (mut stretches, entries) = (Vec::new(), &*self.memtable.entries);
        if !(self.checkpoint_bytes / 2..u32::MAX.into()).contains(&self.journal.end) {
            return stretches;
        }
        let follows = |(_, a): &(Key, Stored), (_, b): &(Key, Stored)| {
            a.put.zip(b.put).is_some_and(|(a, b)| a.serial + 1 == b.serial)
        };
        let mut start = 0;
        for chain in entries.chunk_by(follows) {
            self.cut_up(chain, start, &mut stretches);
            start += chain.len();
        }
        if !fill_most_of(stretches.iter().map(|stretch| stretch.size.inline).sum(), self.journal.end) {
            stretches.clear();
        }
        stretches
    }

    /// A *chain* is entries that were put one after the other, with no put into their tree between them. `start` is
    /// its index in the memtable.
    fn cut_up(&self, chain: &[(Key, Stored)], start: usize, stretches: &mut Vec<Stretch>) {
        let Some((first, last)) = chain[0].1.put.zip(chain[chain.len() - 1].1.put) else { return };
        let frame_of = |(_, entry): &(Key, Stored)| entry.put.map_or(0, |put| put.frame.get());
        let first_from = |offset: u32| chain.partition_point(|entry| frame_of(entry) < offset);
        // The frames at its ends may have further puts, unless there are none before it or after it.
        let mut from = if first.serial == 0 { 0 } else { first_from(first.frame.get() + 1) };
        let (end, end_offset) = match last.serial + 1 == self.memtable.puts {
            true => (chain.len(), self.journal.end as u32),
            false => (first_from(last.frame.get()), last.frame.get()),
        };
        let offset_of = |index: usize| if index < end { frame_of(&chain[index]) } else { end_offset };
        let part = |fraction: u64| (self.checkpoint_bytes / fraction).max(MIN_STRETCH_BYTES) as u32;
        while from < end {
            // It ends where a frame starts: the last within the usual length, or else the next.
            let limit = offset_of(from).saturating_add(part(STRETCHES_PER_CHECKPOINT));
            let last_within =
                if end_offset <= limit { end } else { first_from(offset_of(first_from(limit) - 1)) };
            let to = last_within.max(first_from(offset_of(from) + 1)).min(end);
            let bytes = offset_of(from)..offset_of(to);
            let lengths = part(STRETCHES_PER_CHECKPOINT) / SHORT_STRETCHES_PER_USUAL
                ..=part(LARGE_FRAMES_PER_CHECKPOINT);
            if lengths.contains(&(bytes.end - bytes.start))
                && let Some(size) = self.size_if_all_may_stay(&chain[from..to])
                && fill_most_of(size.inline, bytes.len() as u64)
            {
                stretches.push(Stretch { entries: start + from..start + to, bytes, size });
            }
            from = to;
        }
    }

    fn size_if_all_may_stay(&self, entries: &[(Key, Stored)]) -> Option<Size> {
        let mut size = Size::default();
        for (key, entry) in entries {
            // Packing makes a blob of a longer body.
            if key.id < self.journal.first_id || entry.view().body_len() > MAX_INLINE_BYTES {
                return None;
            }
            size += entry.size();
        }
        Some(size)
    }
}
