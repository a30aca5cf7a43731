//! The index as a whole: sled's trees and their backup, each of which can be made from the other.
//!
//! A transaction is synced in the backup before sled sees it, so one of the two is always whole.

use super::backup::Backup;
use super::db::SEGMENT_BYTES;
use super::keys::Checkpoint;
use super::transaction::Transaction;
use super::trees::{Contents, IndexTrees};
use super::usage::Usage;
use crate::model::{Error, Result};
use crate::storage::entry::Schema;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::{INDEX, NEW_INDEX_BACKUP};
use crate::storage::position::{JournalNo, Salt};
use crate::storage::runs::flush::IndexChanges;

/// A new database takes about this many times the bytes of its entries.
const FRESH_OVERHEAD: u64 = 6;

pub(in crate::storage) struct Index {
    disk: Disk,
    schema: Schema,
    trees: IndexTrees,
    backup: Backup,
}

/// What the rest of the store says of its index.
#[derive(Clone, Copy)]
pub(in crate::storage) struct Expected {
    /// `None` if nothing else is left to tell.
    pub salt: Option<Salt>,
    /// It may be ahead of this, by a checkpoint that was cut short.
    pub first_journal: JournalNo,
}

/// An index that was opened.
pub(in crate::storage) struct Opened {
    pub index: Index,
    pub checkpoint: Checkpoint,
    /// The copy that was damaged, and was made again from the other.
    pub mended: Option<IndexCopy>,
}

#[derive(Clone, Copy)]
pub(in crate::storage) enum IndexCopy {
    Sled,
    Backup,
}

impl IndexCopy {
    /// Tells the operator, whose disk may be failing. No call has failed, so there is no caller to tell.
    pub fn report_mended(self, disk: &Disk) {
        Error::invalid(self.describe_mending() + "; check the disk, unless the power was cut")
            .report(&format!("the index in {:?}", disk.root()));
    }

    pub fn describe_mending(self) -> String {
        let which = match self {
            Self::Sled => "sled's files",
            Self::Backup => "its backup",
        };
        format!("{which} had to be made again from the other copy, and nothing is lost")
    }
}

impl From<Checkpoint> for Expected {
    fn from(checkpoint: Checkpoint) -> Self {
        Self { salt: Some(checkpoint.salt), first_journal: checkpoint.first_journal }
    }
}

impl Expected {
    fn check(self, disk: &Disk, found: Checkpoint) -> Result<()> {
        if self.salt.is_none_or(|salt| salt == found.salt) && found.first_journal >= self.first_journal {
            return Ok(());
        }
        let detail = "it is older than the manifest, or belongs to another store";
        Err(Error::corrupt(&disk.root().join(INDEX), detail))
    }
}

impl Index {
    /// Makes an empty index, in place of whatever an unfinished checkpoint left there.
    pub fn create(disk: &Disk, schema: Schema) -> Result<Self> {
        let trees = IndexTrees::create(disk, schema)?;
        let backup = Backup::replace(disk, schema, |_| Ok(()))?;
        disk.sync_root()?;
        Ok(Self { disk: disk.clone(), schema, trees, backup })
    }

    /// The least checkpoint to accept when no journal is left to name one. It is past the backup's
    /// last if that breaks off, since any number may have followed.
    pub fn last_in_backup(disk: &Disk, schema: Schema) -> JournalNo {
        Backup::last(disk, schema)
    }

    /// Opens it, and mends one damaged copy from the other. `contents` count only if this succeeds.
    pub fn open(
        disk: &Disk,
        schema: Schema,
        expected: Expected,
        mut contents: Option<&mut Contents>,
    ) -> Result<Opened> {
        let unfinished = disk.root().join(INDEX).join(NEW_INDEX_BACKUP);
        if disk.exists(&unfinished) {
            disk.remove(&unfinished)?;
        }
        let open_trees = |contents: Option<&mut Contents>| {
            let (trees, checkpoint) = IndexTrees::open(disk, schema, contents)?;
            expected.check(disk, checkpoint).map(|()| (trees, checkpoint))
        };
        let mut mended = None;
        let (trees, checkpoint) = match open_trees(contents.as_deref_mut()) {
            Err(damage) if damage.is_damage() => {
                let both = || {
                    Error::corrupt(
                        &disk.root().join(INDEX),
                        "sled's files and their backup are both missing, out of date or unreadable",
                    )
                };
                restore_trees(disk, schema, expected)
                    .map_err(|error| if error.is_damage() { both() } else { error })?;
                mended = Some(IndexCopy::Sled);
                contents.iter_mut().for_each(|contents| **contents = Contents::default());
                open_trees(contents)?
            }
            opened => opened?,
        };
        let backup = match check_backup(disk, schema, checkpoint) {
            Err(damage) if damage.is_damage() => {
                mended = Some(IndexCopy::Backup);
                Backup::replace(disk, schema, |add| trees.copy(checkpoint, add))?
            }
            checked => checked?,
        };
        Ok(Opened { index: Self { disk: disk.clone(), schema, trees, backup }, checkpoint, mended })
    }

    pub fn usage(&self) -> &Usage {
        &self.trees.usage
    }

    /// Applies all the changes or none, and syncs. Doing it twice does no harm. After an error the
    /// index must be opened again.
    pub fn commit(&mut self, changes: &IndexChanges, checkpoint: Checkpoint) -> Result<()> {
        let transaction = Transaction::of(self.schema, changes, checkpoint)
            .ok_or_else(|| Error::corrupt(self.trees.path(), "a run belongs to no tree"))?;
        self.backup.append(&transaction)?;
        self.trees.apply(&transaction)?;
        self.trees.sync()
    }

    pub fn backup_bytes(&self) -> u64 {
        self.backup.len()
    }

    pub fn sled_bytes(&self) -> u64 {
        self.disk.bytes_under(self.trees.path()).saturating_sub(self.backup.len())
    }

    /// About how large a [rebuild](Self::rebuild) would leave sled's files.
    pub fn fresh_sled_bytes(&self) -> u64 {
        FRESH_OVERHEAD * self.usage().entry_bytes + 2 * SEGMENT_BYTES
    }

    /// Replaces the backup's history by the entries as they are. The manifest has `checkpoint` already.
    pub fn shorten_backup(mut self, checkpoint: Checkpoint) -> Result<Self> {
        self.backup = Backup::replace(&self.disk, self.schema, |add| self.trees.copy(checkpoint, add))?;
        Ok(self)
    }

    /// Makes sled's files anew, since they never shrink. It leaves the index closed.
    pub fn rebuild(self, checkpoint: Checkpoint) -> Result<()> {
        let Self { disk, schema, trees, .. } = self.shorten_backup(checkpoint)?;
        drop(trees);
        restore_trees(&disk, schema, checkpoint.into())
    }
}

/// Finds where the backup goes on from `checkpoint`.
fn check_backup(disk: &Disk, schema: Schema, checkpoint: Checkpoint) -> Result<Backup> {
    let (backup, found) = Backup::read(disk, schema, checkpoint.first_journal, |_| Ok(()))?;
    if found == checkpoint {
        Ok(backup)
    } else {
        Err(Error::corrupt(&disk.root().join(INDEX), "its backup is of another checkpoint"))
    }
}

/// Removes nothing unless the backup is whole.
fn restore_trees(disk: &Disk, schema: Schema, expected: Expected) -> Result<()> {
    expected.check(disk, Backup::read(disk, schema, expected.first_journal, |_| Ok(()))?.1)?;
    let mut trees = IndexTrees::create(disk, schema)?;
    Backup::read(disk, schema, expected.first_journal, |frame| {
        let nonsense = || Error::corrupt(trees.path(), "its backup makes no sense");
        let transaction = Transaction::read(schema, frame).ok_or_else(nonsense)?;
        trees.apply(&transaction)
    })?;
    trees.sync()
}
