//! Writing a job only once. Where the journal already holds a tree's new entries in key order, a checkpoint does not
//! pack them again. It keeps the journal as a data file, and lists each stretch of frames as a run.

use std::ops::Range;
use std::sync::Arc;

use crate::model::{Result, SharedBytes};
use crate::storage::body::MAX_INLINE_BYTES;
use crate::storage::data::files::FilePin;
use crate::storage::data::run_body::{RunBody, Slot};
use crate::storage::entry::{EntryRef, TreeId};
use crate::storage::extent::{Check, Extent, FileNo};
use crate::storage::journal::frame::{PREFIX_BYTES, frame_len};
use crate::storage::journal::writer::JournalFile;
use crate::storage::position::JOURNAL_HEADER_BYTES;
use crate::storage::runs::memtable::Entries;
use crate::storage::runs::pack::Packed;
use crate::storage::runs::run::Run;

/// Each queue that is being drained keeps one stretch in the cache. So their size follows the memory budget, as that of a
/// checkpoint does.
const STRETCHES_PER_CHECKPOINT: u64 = 64;
/// A stretch holds whole frames. A frame larger than this fraction of a checkpoint is packed.
const LARGE_FRAMES_PER_CHECKPOINT: u64 = 32;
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

/// Frames whose puts into a tree include some neighbouring entries of its memtable, just as they are.
pub(super) struct Stretch {
    /// The indexes of those.
    pub entries: Range<usize>,
    offset: u32,
    len: u32,
    body: RunBody,
    /// The other puts, whose entries have gone since.
    gone: Vec<Slot>,
    live_bytes: u64,
}

impl Stretch {
    pub fn into_run(self, journal: &JournalFile, file: FileNo) -> Packed {
        let extent = Extent { file, offset: self.offset, len: self.len, check: Check::Frames(journal.seed) };
        let mut run = Run::describe(extent, &self.body);
        self.gone.iter().for_each(|&slot| _ = run.mark_removed(&self.body, slot));
        Packed { run, body: Arc::new(self.body) }
    }
}

/// Looks for one frozen memtable in a journal that has ended.
pub(super) struct Adoption<'a> {
    pub journal: &'a EndedJournal,
    pub checkpoint_bytes: u64,
    pub tree: TreeId,
    pub entries: &'a Entries,
}

impl Adoption<'_> {
    /// In key order. There are none unless together they fill most of the journal.
    pub fn find_stretches(&self) -> Result<Vec<Stretch>> {
        let (mut stretches, mut offset) = (Vec::<Stretch>::new(), JOURNAL_HEADER_BYTES);
        if !self.is_promising() {
            return Ok(stretches);
        }
        while offset < self.journal.end {
            let (len, frames) = self.read_frames(offset)?;
            let taken = stretches.last().map_or(0, |last| last.entries.end);
            let stretch = frames.and_then(|frames| self.match_entries(frames, offset as u32));
            stretches.extend(stretch.filter(|stretch| stretch.entries.start >= taken));
            offset += len;
        }
        if !fill_most_of(stretches.iter().map(|stretch| stretch.live_bytes).sum(), self.journal.end) {
            stretches.clear();
        }
        Ok(stretches)
    }

    /// Entries of one lane and rank were put in key order, since ids rise. Any others are not worth reading the journal for.
    fn is_promising(&self) -> bool {
        let place_at = |index: usize| self.entries.get(index).map(|(key, _)| (key.lane, key.rank));
        let bytes = || self.entries.iter().map(|(_, value)| value.size().inline).sum();
        (self.checkpoint_bytes / 2..u32::MAX.into()).contains(&self.journal.end)
            && place_at(self.entries.len() / 4) == place_at(self.entries.len() / 4 * 3)
            && fill_most_of(bytes(), self.journal.end)
    }

    /// The length of the next stretch, and its frames unless that is one which is too large.
    fn read_frames(&self, offset: u64) -> Result<(u64, Option<SharedBytes>)> {
        let part = |fraction: u64| {
            (self.checkpoint_bytes / fraction).max(MIN_STRETCH_BYTES).min(self.journal.end - offset)
        };
        let read = |len: u64| self.journal.shared.file.read_shared(offset, len as usize);
        let (bytes, mut whole) = (read(part(STRETCHES_PER_CHECKPOINT))?, 0_usize);
        while let Some(len) = frame_len(&bytes[whole..]).filter(|&len| len <= bytes.len() - whole) {
            whole += len;
        }
        if whole > 0 {
            return Ok((whole as u64, Some(bytes.slice(0..whole))));
        }
        let len = frame_len(&bytes).unwrap_or(PREFIX_BYTES) as u64;
        Ok((len, (len <= part(LARGE_FRAMES_PER_CHECKPOINT)).then(|| read(len)).transpose()?))
    }

    /// `None` if an entry within their range of keys is not among the frames' puts, or has changed since.
    fn match_entries(&self, frames: SharedBytes, offset: u32) -> Option<Stretch> {
        let len = frames.len() as u32;
        let body = RunBody::parse_frames(self.tree, frames, offset, self.journal.shared.seed)?;
        let may_stay = |put: &EntryRef| {
            // Packing makes a blob of a longer body.
            put.key.id >= self.journal.first_id && put.body.inline_bytes() <= MAX_INLINE_BYTES
        };
        let start = self.entries.partition_point(|(key, _)| *key < body.key(0));
        let (mut entries, mut gone, mut live_bytes) = (self.entries.range(start..).peekable(), Vec::new(), 0);
        for slot in 0..body.len() {
            let put = body.entry(slot);
            match entries.next_if(|(key, _)| *key <= put.key).map(|(key, value)| value.with_key(*key)) {
                None => gone.push(slot),
                Some(entry) if entry == put && may_stay(&put) => live_bytes += put.size().inline,
                Some(_) => return None,
            }
        }
        let entries = start..start + body.len() - gone.len();
        fill_most_of(live_bytes, len.into()).then_some(Stretch {
            entries,
            offset,
            len,
            body,
            gone,
            live_bytes,
        })
    }
}
