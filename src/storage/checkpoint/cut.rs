//! The moment that a checkpoint stores. Taking it is all that the checkpoint needs of the store's
//! mutex before it writes, and copies only what has changed.

use super::adopt::EndedJournal;
use crate::model::Result;
use crate::storage::data::files::FilePin;
use crate::storage::journal::writer::Journal;
use crate::storage::position::JournalNo;
use crate::storage::runs::flush::{CutMemtable, IndexChanges};
use crate::storage::state::Storage;

pub(super) struct Cut {
    /// The journal that continues from it.
    pub first_journal: JournalNo,
    pub ended: EndedJournal,
    /// The memtables that are not written yet.
    pub frozen: Vec<CutMemtable>,
    pub frozen_bytes: u64,
    pub changes: IndexChanges,
    pub id_ceiling: u64,
    /// A recovery needs the blobs of the ended journal until the checkpoint is committed.
    _journal_pins: Vec<FilePin>,
}

impl Cut {
    /// Ends the journal, continues in `next`, and freezes the memtables. Also returns the ended
    /// journal, to be unmapped outside the mutex. After an error the store must halt.
    pub fn take(storage: &mut Storage, next: Journal) -> Result<(Self, Journal)> {
        let ended = EndedJournal {
            shared: storage.journal.shared(),
            end: storage.position().offset,
            first_id: std::mem::replace(&mut storage.first_id_of_journal, storage.ids.next()),
            kept_as: None,
        };
        storage.journal.mark_end()?;
        let (first_journal, frozen_bytes) = (next.position().journal, storage.trees.memtable_bytes);
        let (frozen, changes) = storage.trees.cut();
        storage.admission.footprint.writing_bytes = frozen_bytes;
        storage.is_checkpoint_requested = false;
        let cut = Self {
            first_journal,
            ended,
            frozen,
            frozen_bytes,
            changes,
            id_ceiling: storage.ids.next_ceiling(),
            _journal_pins: std::mem::take(&mut storage.journal_pins),
        };
        Ok((cut, std::mem::replace(&mut storage.journal, next)))
    }
}
