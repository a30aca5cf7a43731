//! The index over a store's life: made by the first checkpoint, opened again after a failure, and
//! rewritten when its files have grown.

use std::sync::Arc;

use crate::model::{DiskCap, Error, Result};
use crate::storage::entry::Schema;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::INDEX;
use crate::storage::index::keys::Checkpoint;
use crate::storage::index::store::{Index, IndexCopy, Opened};
use crate::storage::index::usage::Usage;
use crate::storage::runs::flush::IndexChanges;
use crate::storage::space::reserve::{INDEX_HEADROOM_BYTES, Reserve};

/// Without being asked, sled's files are rebuilt at this many times their fresh size.
const SLED_BLOAT: u64 = 8;
/// The backup is shortened at this many times the bytes of the entries, unless it is small.
const BACKUP_BLOAT: u64 = 4;
/// A small backup holds at most this fraction of a checkpoint's bytes.
const SMALL_BACKUP: u64 = 8;

pub(in crate::storage) struct IndexKeeper {
    disk: Disk,
    schema: Schema,
    reserve: Arc<Reserve>,
    /// `None` before the first checkpoint, and after a failure.
    index: Option<Index>,
    /// That of its last transaction, if it has had one.
    checkpoint: Option<Checkpoint>,
}

impl IndexKeeper {
    pub fn new(disk: Disk, schema: Schema, reserve: Arc<Reserve>, found: Option<Opened>) -> Self {
        let (index, checkpoint) = found.map(|found| (found.index, found.checkpoint)).unzip();
        Self { disk, schema, reserve, index, checkpoint }
    }

    /// Returns how the data files are used as of this checkpoint.
    pub fn commit(&mut self, changes: &IndexChanges, checkpoint: Checkpoint) -> Result<Usage> {
        if self.index.is_none() {
            self.reopen()?;
        }
        let mut index = self.index.take().map_or_else(|| Index::create(&self.disk, self.schema), Ok)?;
        index.commit(changes, checkpoint)?;
        self.checkpoint = Some(checkpoint);
        Ok(self.index.insert(index).usage().clone())
    }

    /// Opens it anew, which checks both of its copies. Damage is an error even though it is mended,
    /// because no crash explains it.
    pub fn read_back(&mut self) -> Result<()> {
        let Some(copy) = self.checkpoint.map(|_| self.open_again()).transpose()?.flatten() else {
            return Ok(());
        };
        let detail = format!(
            "{}, so check the disk and verify again, and go further only if that fails",
            copy.describe_mending()
        );
        Err(Error::corrupt(&self.disk.root().join(INDEX), detail))
    }

    /// For after a checkpoint that has reached the manifest.
    pub fn tidy(&mut self, checkpoint_bytes: u64) -> Result<()> {
        if let Some((cap, checkpoint)) = self.disk.cap().zip(self.checkpoint) {
            return self.fit_into(cap, checkpoint);
        }
        self.rewrite_above(SLED_BLOAT, checkpoint_bytes / SMALL_BACKUP)
    }

    pub fn compact(&mut self) -> Result<()> {
        self.rewrite_above(1, 0)
    }

    /// Rebuilds it if it has outgrown its share. sled's old files go first, so that needs little room.
    fn fit_into(&mut self, cap: DiskCap, checkpoint: Checkpoint) -> Result<()> {
        let allocated = self.disk.allocated_under(&self.disk.root().join(INDEX));
        let Some(index) = self.index.take_if(|index| allocated > cap.index_bytes(index.usage().entry_bytes))
        else {
            return Ok(());
        };
        self.reserve.make_free(2 * index.usage().entry_bytes + cap.index_step_bytes())?;
        index.rebuild(checkpoint)?;
        self.reopen()
    }

    fn rewrite_above(&mut self, sled_bloat: u64, small_backup_bytes: u64) -> Result<()> {
        let Some(checkpoint) = self.checkpoint else { return Ok(()) };
        let can_spare = |bytes| self.reserve.can_spare(2 * bytes + INDEX_HEADROOM_BYTES);
        let is_sled_bloated = |index: &mut Index| {
            index.sled_bytes() > sled_bloat * index.fresh_sled_bytes() && can_spare(index.fresh_sled_bytes())
        };
        let is_backup_bloated = |index: &mut Index| {
            let entry_bytes = index.usage().entry_bytes;
            index.backup_bytes() > small_backup_bytes.max(BACKUP_BLOAT * entry_bytes)
                && can_spare(entry_bytes)
        };
        if let Some(index) = self.index.take_if(is_sled_bloated) {
            index.rebuild(checkpoint)?;
            self.reopen()?;
        } else if let Some(index) = self.index.take_if(is_backup_bloated) {
            self.index = Some(index.shorten_backup(checkpoint)?);
        }
        Ok(())
    }

    fn reopen(&mut self) -> Result<()> {
        self.open_again().map(|mended| mended.iter().for_each(|copy| copy.report_mended(&self.disk)))
    }

    /// Returns the copy that it mended.
    fn open_again(&mut self) -> Result<Option<IndexCopy>> {
        self.index = None;
        self.reserve.make_free(self.reserve.index_headroom_bytes())?;
        let Some(expected) = self.checkpoint else { return Ok(None) };
        let Opened { index, checkpoint, mended } =
            Index::open(&self.disk, self.schema, expected.into(), None)?;
        (self.index, self.checkpoint) = (Some(index), Some(checkpoint));
        Ok(mended)
    }
}
