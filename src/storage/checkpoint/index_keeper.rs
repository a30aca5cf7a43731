//! The index over a store's life: made by the first checkpoint, opened again after a failure, and
//! rebuilt when its file has grown.

use std::sync::Arc;

use crate::model::{Error, Result};
use crate::storage::entry::Schema;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::{INDEX, NEW_INDEX};
use crate::storage::index::keys::Checkpoint;
use crate::storage::index::rebuild::{finish_swap, swap_in_copy};
use crate::storage::index::store::Index;
use crate::storage::index::usage::Usage;
use crate::storage::position::JournalNo;
use crate::storage::runs::flush::IndexChanges;
use crate::storage::space::admission::INDEX_HEADROOM_BYTES;
use crate::storage::space::reserve::Reserve;

/// Without being asked, the index is rebuilt at this many times the size of a fresh one.
const BLOAT: u64 = 8;

pub(in crate::storage) struct IndexKeeper {
    disk: Disk,
    schema: Schema,
    reserve: Arc<Reserve>,
    /// `None` before the first checkpoint, and after a failure.
    index: Option<Index>,
    /// The journal that continues from its last transaction, if it has had one.
    checkpoint: Option<JournalNo>,
}

impl IndexKeeper {
    pub fn new(disk: Disk, schema: Schema, reserve: Arc<Reserve>, found: Option<(Index, JournalNo)>) -> Self {
        let (index, checkpoint) = found.unzip();
        Self { disk, schema, reserve, index, checkpoint }
    }

    /// Returns how the data files are used as of this checkpoint.
    pub fn commit(&mut self, changes: &IndexChanges, checkpoint: Checkpoint) -> Result<Usage> {
        let mut index = self.take_open()?;
        index.commit(changes, checkpoint)?;
        self.checkpoint = Some(checkpoint.first_journal);
        Ok(self.index.insert(index).usage.clone())
    }

    /// Opens it anew, which checks it against its digest.
    pub fn read_back(&mut self) -> Result<()> {
        if self.checkpoint.is_some() {
            self.index = None;
            self.index = Some(self.take_open()?);
        }
        Ok(())
    }

    pub fn rebuild_if_bloated(&mut self) -> Result<()> {
        self.rebuild_above(BLOAT)
    }

    pub fn compact(&mut self) -> Result<()> {
        self.rebuild_above(1)
    }

    fn rebuild_above(&mut self, times_fresh: u64) -> Result<()> {
        let Some(index) = &self.index else { return Ok(()) };
        let (bytes, fresh_bytes) =
            (self.disk.bytes_under(&self.disk.root().join(INDEX)), index.fresh_bytes());
        if bytes <= times_fresh * fresh_bytes
            || !self.reserve.can_spare(2 * fresh_bytes + INDEX_HEADROOM_BYTES)
        {
            return Ok(());
        }
        if let Err(error) = index.write_copy(&self.disk) {
            return self.disk.remove(&self.disk.root().join(NEW_INDEX)).and(Err(error));
        }
        self.index = None;
        swap_in_copy(&self.disk)?;
        self.read_back()
    }

    fn take_open(&mut self) -> Result<Index> {
        if let Some(index) = self.index.take() {
            return Ok(index);
        }
        self.reserve.make_free(INDEX_HEADROOM_BYTES)?;
        let Some(expected) = self.checkpoint else { return Index::create(&self.disk, self.schema) };
        finish_swap(&self.disk)?;
        let (index, found) = Index::open(&self.disk, self.schema, drop)?;
        // It may be ahead, by a transaction whose error came after it had been written.
        if found.first_journal < expected {
            return Err(Error::corrupt(&self.disk.root().join(INDEX), "it has lost its last checkpoint"));
        }
        Ok(index)
    }
}
