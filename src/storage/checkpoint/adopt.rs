//! Writing a job only once. Where the journal already holds a tree's new entries in key order, a checkpoint does not
//! pack them again. It keeps the journal as a data file, and lists each stretch of frames as a run.

use std::ops::Range;
use std::sync::Arc;

use crate::storage::body::MAX_INLINE_BYTES;
use crate::storage::data::files::FilePin;
use crate::storage::extent::{Check, Extent, FileNo};
use crate::storage::journal::writer::JournalFile;
use crate::storage::runs::flush::CutMemtable;
use crate::storage::runs::run::Run;
use crate::storage::stored::Put;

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

/// Frames whose puts into a tree are some neighbouring entries of its memtable: all of those, and no others.
pub(super) struct Stretch {
    /// The indexes of those.
    pub entries: Range<usize>,
    bytes: Range<u32>,
    live_bytes: u64,
}

impl Stretch {
    pub fn describe(&self, memtable: &CutMemtable, journal: &JournalFile, file: FileNo) -> Run {
        let extent =
            Extent { file, offset: self.bytes.start, len: self.len(), check: Check::Frames(journal.seed) };
        Run::describe(extent, &memtable.part(self.entries.clone()))
    }

    fn len(&self) -> u32 {
        self.bytes.end - self.bytes.start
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
        let mut stretches = Vec::<Stretch>::new();
        if !(self.checkpoint_bytes / 2..u32::MAX.into()).contains(&self.journal.end) {
            return stretches;
        }
        let part = |fraction: u64| (self.checkpoint_bytes / fraction).max(MIN_STRETCH_BYTES) as u32;
        let (usual_bytes, max_bytes) = (part(STRETCHES_PER_CHECKPOINT), part(LARGE_FRAMES_PER_CHECKPOINT));
        self.for_each_whole_frame(|frame| match stretches.last_mut() {
            Some(last)
                if last.bytes.end == frame.bytes.start
                    && last.entries.end == frame.entries.start
                    && last.len() + frame.len() <= usual_bytes =>
            {
                (last.entries.end, last.bytes.end) = (frame.entries.end, frame.bytes.end);
                last.live_bytes += frame.live_bytes;
            }
            _ if frame.len() <= max_bytes => stretches.push(frame),
            _ => {}
        });
        stretches.retain(|stretch| fill_most_of(stretch.live_bytes, stretch.len().into()));
        if !fill_most_of(stretches.iter().map(|stretch| stretch.live_bytes).sum(), self.journal.end) {
            stretches.clear();
        }
        stretches
    }

    /// Shows each frame whose puts are all still there, in order. It reaches to the next frame that puts into the tree.
    ///
    /// That is known from the puts' serial numbers: the entries just before and after are the puts just before and
    /// after, or there are none.
    fn for_each_whole_frame(&self, mut show: impl FnMut(Stretch)) {
        let CutMemtable { entries, puts, .. } = self.memtable;
        let (mut open, mut last) = (None::<Stretch>, None::<Put>);
        for (index, (key, value)) in entries.iter().enumerate() {
            // Packing makes a blob of a longer body.
            let bytes = value.size().inline;
            let may_stay = key.id >= self.journal.first_id
                && (bytes <= MAX_INLINE_BYTES as u64
                    || value.view().body().inline_bytes() <= MAX_INLINE_BYTES);
            let put = value.put.filter(|_| may_stay);
            let before = std::mem::replace(&mut last, put);
            let Some(put) = put else {
                open = None;
                continue;
            };
            let frame = put.frame.get();
            let before = before.filter(|before| before.serial + 1 == put.serial);
            if before.is_some_and(|before| before.frame == put.frame) {
                open.iter_mut().for_each(|open| open.live_bytes += bytes);
                continue;
            }
            if let Some(open) = open.take().filter(|_| before.is_some()) {
                show(Stretch { entries: open.entries.start..index, bytes: open.bytes.start..frame, ..open });
            }
            if before.is_some() || put.serial == 0 {
                open = Some(Stretch { entries: index..index, bytes: frame..frame, live_bytes: bytes });
            }
        }
        if let Some(open) = open.filter(|_| last.is_some_and(|last| last.serial + 1 == *puts)) {
            let (entries, bytes) =
                (open.entries.start..entries.len(), open.bytes.start..self.journal.end as u32);
            show(Stretch { entries, bytes, ..open });
        }
    }
}
