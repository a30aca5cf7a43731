//! Opening a store: the manifest, then the index, then the journals.
//!
//! No payload is cut off or deleted until all three have been found sound.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::arena::Arena;
use super::checkpoint::index_keeper::IndexKeeper;
use super::checkpoint::write::{Checkpointer, Start};
use super::data::appender::Appender;
use super::data::files::{DataFiles, FilePin};
use super::data::run_cache::{OnMiss, RunCache};
use super::directory::Directory;
use super::entry::Schema;
use super::extent::{Extent, FileNo};
use super::files::StoreFiles;
use super::format1::upgrade::upgrade;
use super::fs::disk::{Disk, MANIFEST};
use super::fs::os;
use super::health::Health;
use super::ids::IdAllocator;
use super::index::store::{Expected, Index, Opened};
use super::index::trees::Contents;
use super::index::usage::Usage;
use super::journal::frame::Frame;
use super::journal::op::Op;
use super::journal::replay::read_journals;
use super::journal::writer::Journal;
use super::manifest::{FORMAT_VERSION, Manifest, ManifestFile, SECTOR_BYTES, Sealed};
use super::position::{JournalNo, Position};
use super::runs::trees::{Counters, Trees};
use super::space::admission::{Admission, Footprint};
use super::space::cap::{self, LiveLimit};
use super::space::reserve::Reserve;
use super::state::{Need, Storage};
use super::syncer::Syncer;
use crate::model::{DiskCap, Error, OpenMode, Result, StorageConfig};

const PAGE_BYTES: u64 = 4 << 10;
const RUNS_PER_SLICE: usize = 8192;

pub(super) struct Recovered {
    /// As the store's cap has changed it.
    pub config: StorageConfig,
    pub storage: Storage,
    pub checkpointer: Checkpointer,
    pub files: Arc<StoreFiles>,
}

pub(super) fn recover(path: &Path, config: &StorageConfig, schema: Schema) -> Result<Recovered> {
    // Before a directory is made for a store that would be refused.
    config.max_disk_bytes.map(DiskCap::new).transpose()?;
    let directory = Directory::open(path, config)?;
    let mut manifest = Manifest::read(&directory.disk)?;
    let cap = cap::choose(&directory.disk, config, manifest.cap)?;
    // A scratch copy is on another disk.
    let disk = directory.disk.clone().capped_at(cap.filter(|_| config.mode != OpenMode::Scratch));
    let checkpoint_bytes = config.checkpoint_bytes.min(cap.map_or(u64::MAX, DiskCap::checkpoint_bytes));
    let config = &StorageConfig { checkpoint_bytes, ..config.clone() };
    let manifest_file = disk.open(disk.root().join(MANIFEST))?;
    // The last owner may have left it written but not synced, and we are about to act on it.
    manifest_file.write_again(0..SECTOR_BYTES as u64)?;
    manifest_file.sync()?;
    disk.sync_root()?;
    if let Sealed::Format1(_) = manifest.sealed {
        upgrade(&disk, &mut manifest, &manifest_file, schema)?;
    }
    let stored_manifest = manifest.clone();
    manifest.cap = cap;

    let (reserve, data) = (Arc::new(Reserve::open(&disk)?), DataFiles::find(&disk)?);
    cap.map_or(Ok(()), |cap| reserve.trim(cap.reserve_bytes()))?;
    let mut trees = Trees::new(RunCache::new(data.clone(), config.cache_bytes, config.key_cache_bytes()));
    let index = (manifest.sealed == Sealed::Index)
        .then(|| load_index(&mut trees, &mut manifest, &reserve, schema))
        .transpose()?;
    let usage = index.as_ref().map(|opened| opened.index.usage().clone()).unwrap_or_default();
    usage.files().try_for_each(|file| data.pin(file).map(drop))?;
    trees.live_limit = cap.map(|cap| LiveLimit::new(cap, usage.entry_bytes));
    let replayed = replay(&mut trees, &manifest)?;

    // What was found is about to be seen, so it must not vanish in a later power cut.
    if config.mode != OpenMode::Scratch {
        make_durable(&disk, &replayed, manifest.synced)?;
    }
    let mut journal = match replayed.ends.last() {
        Some(&end) => Journal::resume(disk.open(disk.journal_path(end.journal))?, manifest.salt, end)?,
        None => Journal::create(&disk, manifest.salt, JournalNo::FIRST)?,
    };
    journal.tuning = config.durability.into();
    let journals = manifest.first_journal..journal.position().journal;
    // Format 3 only adds to format 2, so saying so is the whole upgrade.
    manifest.format = FORMAT_VERSION;
    if manifest != stored_manifest {
        manifest.write(&manifest_file)?;
    }
    remove_leftovers(&data, &usage, &journals)?;
    if manifest.synced != journal.position() {
        manifest.synced = journal.position();
        manifest.write(&manifest_file)?;
    }

    let blobs = Arc::new(Appender::new(data.clone()));
    let footprint = Footprint {
        has_data_files: index.is_some() || !data.is_empty(),
        sealed_bytes: usage.live_bytes(),
        writing_bytes: 0,
    };
    let files = Arc::new(StoreFiles {
        manifest: Arc::new(ManifestFile::new(manifest.clone(), manifest_file)),
        syncer: Syncer::new(disk.clone(), journal.shared(), blobs.clone()),
        reserve: reserve.clone(),
        disk: disk.clone(),
        data,
        blobs,
    });
    let index = IndexKeeper::new(disk, schema, reserve.clone(), index);
    Ok(Recovered {
        config: config.clone(),
        storage: Storage {
            trees,
            journal,
            frame: Frame::new(),
            commits: 0,
            arena: Arena::new(),
            ids: IdAllocator::new(files.manifest.clone(), replayed.next_id, manifest.id_ceiling),
            admission: Admission::new(reserve, config.checkpoint_bytes, cap, footprint),
            health: Health::default(),
            on_miss: OnMiss::Read,
            unwritten_blobs: Vec::new(),
            journal_pins: replayed.blob_files.into_values().collect(),
            first_id_of_journal: replayed.next_id,
            is_checkpoint_requested: false,
            known_need: Need::None,
            work_wanted: Arc::default(),
        },
        checkpointer: Checkpointer::new(
            Start { index, usage, salt: manifest.salt, journals, directory },
            files.clone(),
            config,
        ),
        files,
    })
}

/// Fills the trees, and brings the manifest up to an index that is ahead of it.
fn load_index(
    trees: &mut Trees,
    manifest: &mut Manifest,
    reserve: &Reserve,
    schema: Schema,
) -> Result<Opened> {
    reserve.make_free(reserve.index_headroom_bytes())?;
    let expected = Expected { salt: Some(manifest.salt), first_journal: manifest.first_journal };
    let mut contents = Contents::default();
    let opened = Index::open(trees.cache.files.disk(), schema, expected, Some(&mut contents))?;
    opened.mended.iter().for_each(|copy| copy.report_mended(trees.cache.files.disk()));
    if opened.checkpoint.first_journal > manifest.first_journal {
        manifest.advance_to(opened.checkpoint.first_journal, opened.checkpoint.id_ceiling);
    }
    let Contents { mut runs, counters } = contents;
    counters
        .into_iter()
        .for_each(|(space, values)| trees.counters.insert(space.0, Counters { values, dirty: false }));
    if runs.len() > RUNS_PER_SLICE {
        // sled's recovery has read all of its log.
        os::release_freed_memory();
    }
    // From the end and in slices, so that the list shrinks as the trees grow.
    runs.sort_unstable_by_key(|(_, run)| Reverse(run.extent.run_number()));
    while !runs.is_empty() {
        let slice = runs.drain(runs.len().saturating_sub(RUNS_PER_SLICE)..);
        slice.rev().for_each(|(tree, run)| trees.restore(tree, run));
        runs.shrink_to_fit();
    }
    Ok(opened)
}

struct Replayed {
    /// Where the commits of each journal end.
    ends: Vec<Position>,
    next_id: u64,
    blob_files: BTreeMap<FileNo, FilePin>,
    unsynced_blobs: Vec<Extent>,
}

fn replay(trees: &mut Trees, manifest: &Manifest) -> Result<Replayed> {
    let data = trees.cache.files.clone();
    let (mut next_id, mut blob_files, mut unsynced_blobs) =
        (manifest.id_ceiling, BTreeMap::new(), Vec::new());
    let ends = read_journals(data.disk(), manifest, |ops, is_synced| {
        let blobs = || ops.iter().flat_map(|op| op.blobs());
        if !is_synced {
            // A power cut may have kept the commit and lost its blob.
            match blobs().try_for_each(|blob| data.read(blob).map(drop)) {
                Err(Error::Corrupt { .. }) => return Ok(false),
                read => read.map(|()| unsynced_blobs.extend(blobs()))?,
            }
        }
        for blob in blobs() {
            blob_files.insert(blob.file, data.pin(blob.file)?);
        }
        for &op in ops {
            if let Op::Put { key, .. } = op {
                // The ceiling covers this already, unless the manifest is an old copy.
                next_id = next_id.max(key.id.saturating_add(1));
            }
            trees.replay(op)?;
        }
        Ok(true)
    })?;
    Ok(Replayed { ends, next_id, blob_files, unsynced_blobs })
}

/// Writes all that is not known to be synced again, and syncs it. A sync alone would prove nothing
/// if the last owner's had failed.
fn make_durable(disk: &Disk, replayed: &Replayed, synced: Position) -> Result<()> {
    for blobs in replayed.unsynced_blobs.chunk_by(|a, b| a.file == b.file) {
        let file = disk.open(disk.data_path(blobs[0].file))?;
        blobs.iter().try_for_each(|blob| {
            file.write_again(blob.offset.into()..u64::from(blob.offset) + u64::from(blob.len))
        })?;
        file.sync()?;
    }
    for end in replayed.ends.iter().filter(|end| end.journal >= synced.journal) {
        // The last page is always written, which also gives a reflinked copy a block of its own.
        let from = if end.journal == synced.journal { synced.offset - synced.offset % PAGE_BYTES } else { 0 };
        let file = disk.open(disk.journal_path(end.journal))?;
        file.write_again(from..end.offset)?;
        file.sync()?;
    }
    Ok(())
}

/// Removes what a checkpoint or an upgrade had made needless or had not committed, and the journals
/// after a tear.
fn remove_leftovers(data: &DataFiles, usage: &Usage, journals: &std::ops::Range<JournalNo>) -> Result<()> {
    let disk = data.disk();
    let unused =
        Vec::from_iter(data.unpinned().into_iter().filter(|(file, _)| usage.live_bytes_in(*file) == 0));
    unused.iter().try_for_each(|(file, _)| data.delete(*file))?;
    let journals =
        disk.journals()?.into_iter().filter(|number| !(journals.start..=journals.end).contains(number));
    let volumes = disk.volumes()?.into_iter().map(|first| disk.volume_path(first));
    let others: Vec<_> = journals.map(|number| disk.journal_path(number)).chain(volumes).collect();
    others.iter().try_for_each(|path| disk.remove(path))?;
    if unused.is_empty() && others.is_empty() { Ok(()) } else { disk.sync_root() }
}
