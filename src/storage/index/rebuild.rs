//! Giving the index's space back. sled's file does not shrink, so its entries are copied to a new
//! database, which two renames put in its place.

use super::db::{Db, SEGMENT_BYTES};
use super::store::{Index, tree_names};
use crate::model::Result;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::{INDEX, NEW_INDEX, OLD_INDEX};

/// A new database takes about this many times the bytes of its entries.
const FRESH_OVERHEAD: u64 = 6;

impl Index {
    /// About how large a rebuild would leave it.
    pub fn fresh_bytes(&self) -> u64 {
        FRESH_OVERHEAD * self.usage.entry_bytes + 2 * SEGMENT_BYTES
    }

    /// Writes the copy, and leaves this index as it is.
    pub fn write_copy(&self, disk: &Disk) -> Result<()> {
        let path = disk.root().join(NEW_INDEX);
        let copy_tree = |from: &sled::Db, to: &sled::Db, name| {
            let to = to.open_tree(name)?;
            from.open_tree(name)?
                .iter()
                .try_for_each(|entry| entry.and_then(|(key, value)| to.insert(key, value)).map(drop))
        };
        disk.remove(&path)?;
        let copy = Db::open(disk, &path, SEGMENT_BYTES)?;
        let from = self.db.read(|db| Ok(db.clone()))?;
        copy.write(|to| tree_names(self.schema).try_for_each(|name| copy_tree(&from, to, name)))?;
        disk.sync_root()
    }
}

/// Puts a whole copy in the place of the index, which is closed. From the first rename on, the copy
/// is the one that counts.
pub(in crate::storage) fn swap_in_copy(disk: &Disk) -> Result<()> {
    disk.rename(&disk.root().join(INDEX), &disk.root().join(OLD_INDEX))?;
    disk.sync_root()?;
    finish_swap(disk)
}

/// Completes a swap that was cut short, and removes a copy that never got that far.
pub(in crate::storage) fn finish_swap(disk: &Disk) -> Result<()> {
    let [index, new, old] = [INDEX, NEW_INDEX, OLD_INDEX].map(|name| disk.root().join(name));
    if !disk.exists(&index) && disk.exists(&new) {
        disk.rename(&new, &index)?;
        disk.sync_root()?;
    }
    [new, old].iter().filter(|path| disk.exists(path)).try_for_each(|path| disk.remove(path))
}
