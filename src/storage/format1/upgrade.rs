//! Turning a store of format 1 into one of the present format.
//!
//! Its runs are copied to data files and an index, beside its own files, which are only read. The
//! write of the new manifest commits that; until then the first release can still open the store.

use super::runs::Format1Runs;
use crate::model::{Error, Result};
use crate::storage::data::appender::Appender;
use crate::storage::data::files::DataFiles;
use crate::storage::entry::{EntryRef, Key, Schema, TreeId};
use crate::storage::fs::disk::{Disk, MANIFEST};
use crate::storage::fs::file::DiskFile;
use crate::storage::fs::names::INDEX;
use crate::storage::index::keys::Checkpoint;
use crate::storage::index::store::Index;
use crate::storage::journal::replay::read_journals;
use crate::storage::manifest::{FORMAT_VERSION, Manifest, Sealed};
use crate::storage::position::JournalNo;
use crate::storage::runs::flush::IndexChanges;
use crate::storage::runs::pack::Packer;
use crate::storage::sealed::{Finding, Listing, LostRun, SealedRuns};
use std::io;
use std::path::Path;

/// How much is in memory at a time, unless one payload is larger.
const BATCH_BYTES: u64 = 4 << 20;
const FILE_BYTES: u64 = 32 << 20;
const RUNS_PER_TRANSACTION: usize = 2048;

/// Recovery goes on from the manifest that this leaves, and deletes the old volumes.
pub(in crate::storage) fn upgrade(
    disk: &Disk,
    manifest: &mut Manifest,
    file: &DiskFile,
    schema: Schema,
) -> Result<()> {
    read_journals(disk, manifest, |_, _| Ok(true))?;
    let old = Format1Runs::find(disk, Some(manifest), Some(manifest.salt))?;
    let damaged = |detail: &str| Error::corrupt(disk.root(), detail);
    if let Some(problem) = old.problems().first() {
        return Err(damaged(problem));
    }
    let listing = old
        .listing()
        .ok_or_else(|| Error::corrupt(&disk.root().join(MANIFEST), "its catalog is damaged or missing"))?;

    remove_new_files(disk)?;
    let has_checkpoint = manifest.first_journal > JournalNo::FIRST;
    if has_checkpoint && let Err(error) = copy_runs(disk, &old, listing, manifest, schema) {
        // That leaves the first release the room to drain the store.
        return remove_new_files(disk).and(Err(explain_full_disk(error)));
    }
    manifest.sealed = if has_checkpoint { Sealed::Index } else { Sealed::Nothing };
    manifest.write(file)
}

fn explain_full_disk(error: Error) -> Error {
    let Error::DiskFull { path, cause } = &error else { return error };
    let detail = "the upgrade from format 1 needs room for a copy of the jobs, and until then only the release \
        that wrote them can take them";
    Error::io("write", path, io::Error::new(cause.kind(), format!("{cause}; {detail}")))
}

/// Whether opening the store would upgrade it. Whatever else is wrong is left for the open to find.
pub(crate) fn needs_upgrade(path: &Path) -> bool {
    let manifest = Disk::new(path, None).and_then(|disk| Manifest::read(&disk));
    manifest.is_ok_and(|manifest| manifest.format < FORMAT_VERSION)
}

/// Removes what an upgrade that did not commit has written.
fn remove_new_files(disk: &Disk) -> Result<()> {
    let data = disk.data_files()?.into_iter().map(|number| disk.data_path(number));
    data.chain([disk.root().join(INDEX)]).try_for_each(|path| disk.remove(&path))
}

fn copy_runs(
    disk: &Disk,
    old: &Format1Runs,
    listing: &Listing,
    manifest: &Manifest,
    schema: Schema,
) -> Result<()> {
    let appender = Appender::new(DataFiles::find(disk)?);
    let mut copy = Copy {
        appender: &appender,
        index: Index::create(disk, schema)?,
        checkpoint: Checkpoint {
            salt: manifest.salt,
            first_journal: manifest.first_journal,
            id_ceiling: manifest.id_ceiling,
        },
        batch: None,
        changes: IndexChanges::default(),
    };
    old.for_each(&|_| true, &mut |finding| match finding {
        Finding::Entry { tree, key, head, body: Some(body) } => {
            copy.add(tree, EntryRef { key, head, body: body.as_ref() })
        }
        Finding::Entry { key, .. } => {
            Err(Error::corrupt(disk.root(), format!("the payload of record {} is damaged", key.id)))
        }
        Finding::LostRun(LostRun { entries, .. }) => {
            Err(Error::corrupt(disk.root(), format!("a run of {entries} records is damaged")))
        }
    })?;
    copy.end_batch()?;
    copy.changes.counters.extend(listing.counters.iter().map(|(space, values)| (*space, *values)));
    appender.sync()?;
    copy.index.commit(&copy.changes, copy.checkpoint)
}

struct Copy<'a> {
    appender: &'a Appender,
    index: Index,
    checkpoint: Checkpoint,
    batch: Option<Batch<'a>>,
    changes: IndexChanges,
}

/// Entries of one tree, in order.
struct Batch<'a> {
    packer: Packer<'a>,
    tree: TreeId,
    last: Key,
    bytes: u64,
}

impl Copy<'_> {
    fn add(&mut self, tree: TreeId, entry: EntryRef) -> Result<()> {
        if !self
            .batch
            .as_ref()
            .is_some_and(|batch| batch.tree == tree && batch.last < entry.key && batch.bytes < BATCH_BYTES)
        {
            self.end_batch()?;
        }
        let batch = match &mut self.batch {
            Some(batch) => batch,
            none => none.insert(Batch {
                packer: Packer::new(tree, self.appender.begin(FILE_BYTES)?),
                tree,
                last: entry.key,
                bytes: 0,
            }),
        };
        (batch.last, batch.bytes) = (entry.key, batch.bytes + entry.size().inline);
        batch.packer.push(entry)
    }

    fn end_batch(&mut self) -> Result<()> {
        if let Some(Batch { packer, tree, .. }) = self.batch.take() {
            self.changes.runs.extend(packer.finish()?.into_iter().map(|packed| (tree, packed.run)));
        }
        if self.changes.runs.len() >= RUNS_PER_TRANSACTION {
            self.index.commit(&std::mem::take(&mut self.changes), self.checkpoint.unfinished())?;
        }
        Ok(())
    }
}
