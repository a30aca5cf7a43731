//! Reading a store's journals from its last checkpoint on.

use super::op::Op;
use super::reader::{Frames, JournalEnd};
use crate::model::{Error, Result};
use crate::storage::fs::disk::Disk;
use crate::storage::manifest::Manifest;
use crate::storage::position::Position;

/// Shows each commit, and whether it is known to be synced. `show` returns false for one that a
/// power cut has torn. Returns where the commits of each journal end.
pub(in crate::storage) fn read_journals(
    disk: &Disk,
    manifest: &Manifest,
    mut show: impl FnMut(&[Op], bool) -> Result<bool>,
) -> Result<Vec<Position>> {
    let (mut number, mut ends) = (manifest.first_journal, Vec::new());
    if manifest.synced == Position::NOTHING {
        // The store's creation was cut short before its first journal.
        return Ok(ends);
    }
    loop {
        let path = disk.journal_path(number);
        let bytes = disk.open_read_only(path.clone())?.read_up_to(u64::MAX)?;
        let mut frames = Frames::new(&bytes, manifest.salt, number)
            .ok_or_else(|| Error::corrupt(&path, "its header is wrong"))?;
        let past = |frames: &Frames| Position { journal: number, offset: frames.offset() };
        let (mut end, mut ops) = (past(&frames), Vec::new());
        while let Some(frame) = frames.next() {
            ops.clear();
            for op in Op::read_all(frame) {
                ops.push(op.ok_or_else(|| Error::corrupt(&path, "a commit makes no sense"))?);
            }
            if !show(&ops, end < manifest.synced)? {
                break;
            }
            end = past(&frames);
        }
        if frames.end() == JournalEnd::Marked {
            ends.push(past(&frames));
            number = number.next();
        } else if end >= manifest.synced {
            ends.push(end);
            return Ok(ends);
        } else {
            return Err(Error::corrupt(
                &path,
                format!("it breaks off at byte {}, before commits that were synced", end.offset),
            ));
        }
    }
}
