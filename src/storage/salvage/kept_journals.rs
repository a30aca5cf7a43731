//! Saving what is sound in the data files that were journals. Each frame has a checksum of its own, so damage
//! costs only the commits that it touches.

use crate::model::Result;
use crate::storage::entry::{EntryRef, TreeId};
use crate::storage::extent::FileNo;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::sectors;
use crate::storage::journal::frame::read_header;
use crate::storage::journal::reader::{Frames, JournalEnd};
use crate::storage::position::FrameSeed;
use crate::storage::runs::run::Run;

/// Up to `len` bytes from `offset`, with zeros for those that cannot be read.
pub(super) fn read(disk: &Disk, file: FileNo, offset: u64, len: u64) -> Result<Vec<u8>> {
    match disk.open_read_only(disk.data_path(file)) {
        Ok(file) => Ok(sectors::read(file.file(), offset, len).0),
        Err(error) if error.is_shortage() => Err(error),
        Err(_) => Ok(Vec::new()),
    }
}

/// The live entries that are left of a damaged run, whose frames are `bytes`.
pub(super) fn entries_of_run<'a>(
    bytes: &'a [u8],
    seed: FrameSeed,
    tree: TreeId,
    run: &Run,
) -> Vec<EntryRef<'a>> {
    let start = u64::from(run.extent.offset);
    let (mut frames, mut saved) = (Frames::of_stretch(bytes, start, seed), Vec::new());
    loop {
        let (is_at_start, mut puts) = (frames.offset() == start, Vec::new());
        frames.for_each_put(|into, entry| puts.extend((into == tree).then_some(entry)));
        // The index marks removed entries by their slots. Between two damaged places, only ids without gaps tell those.
        let first_slot = match frames.offset() - start == u64::from(run.extent.len) {
            _ if is_at_start => Some(0),
            true => run.slots().checked_sub(puts.len()),
            false => puts.first().and_then(|first| run.slot_by_id(first.key.id)),
        };
        let slots = first_slot.map_or(0..0, |first| first..run.slots());
        saved.extend(slots.zip(puts).filter(|(slot, _)| run.is_live(*slot)).map(|(_, entry)| entry));
        if !frames.skip_damage() {
            return saved;
        }
    }
}

/// For when the index is lost: all that a journal has put, newest first.
pub(super) fn entries_of_file(bytes: &[u8]) -> Vec<(TreeId, EntryRef<'_>)> {
    let Some((salt, number)) = read_header(bytes) else { return Vec::new() };
    let (mut frames, mut puts) = (Frames::ignoring_header(bytes, salt, number), Vec::new());
    loop {
        frames.for_each_put(|tree, entry| puts.push((tree, entry)));
        if frames.end() == JournalEnd::Marked || !frames.skip_damage() {
            puts.reverse();
            return puts;
        }
    }
}
