//! Opening a store: the manifest, then the catalog in sled, then the journals.
//!
//! Nothing is cut off or deleted until all three have been found sound.

use std::path::Path;
use std::sync::Arc;

use super::block::BlockNo;
use super::blocks::Blocks;
use super::catalog::{Catalog, Chain};
use super::directory::{self, Contents, MANIFEST, Ownership};
use super::disk::required_file_error;
use super::journal::{Ending, Frame, Frames, Journal, JournalNo, Op, Position, Syncer};
use super::manifest::Manifest;
use super::reserve::Reserve;
use super::sled_log::{self, SEGMENT_BYTES};
use super::volume::Volume;
use super::{Checkpointer, Config, Disk, Forest, Storage};
use crate::{Error, Result};

pub(crate) fn open(path: &Path, config: Config) -> Result<(Storage, Checkpointer, Arc<Syncer>)> {
    let disk = Disk::new(path, config.observer.clone())?;
    let ownership = take_ownership(&disk, config.create)?;
    let mut manifest = Manifest::read(&disk)?;
    let manifest_file = disk.open(disk.root().join(MANIFEST))?;
    // A killed owner may have left it written but not synced, and we are about to act on it.
    manifest_file.sync()?;
    disk.sync_root()?;

    let reserve = Arc::new(Reserve::open(&disk)?);
    let mut forest = Forest::new(Blocks::new(&disk, open_volumes(&disk, &manifest, &reserve)?, &config));
    let chain = load_catalog(&mut forest, &manifest)?;
    let written_until = forest.blocks.next;
    let sealed_bytes = forest.live_bytes();

    let mut next_id = manifest.id_ceiling;
    let mut journal = if manifest.synced == Position::NOTHING {
        Journal::create(&disk, manifest.salt, JournalNo::FIRST)?
    } else {
        let end = read_journals(&disk, &manifest, |op| {
            if let Op::Put { key, .. } = op {
                // The ceiling covers this already, unless the manifest is an old copy.
                next_id = next_id.max(key.id.saturating_add(1));
            }
            forest.replay(op)
        })?;
        for ended in manifest.first_journal.0..end.journal.0 {
            disk.open(disk.journal_path(JournalNo(ended)))?.sync()?;
        }
        remove_leftovers(&disk, &manifest, end.journal)?;
        Journal::resume(disk.open(disk.journal_path(end.journal))?, manifest.salt, end)?
    };
    journal.tune(config.journal_tuning());
    // What was found is about to be seen, so it must not vanish in a later power cut.
    if manifest.synced != journal.position() {
        manifest.synced = journal.position();
        manifest.write(&manifest_file)?;
    }

    let syncer = Arc::new(Syncer::new(manifest.clone(), manifest_file, journal.shared()));
    let storage = Storage {
        forest,
        frame: Frame::new(),
        uncommitted: false,
        journal,
        syncer: syncer.clone(),
        reserve,
        disk,
        config,
        salt: manifest.salt,
        next_id,
        id_ceiling: manifest.id_ceiling,
        chain,
        volumes: manifest.volumes,
        written_until,
        sealed_bytes,
        old_live_bytes: 0,
        writing_bytes: 0,
    };
    let checkpointer = Checkpointer::new(&storage, manifest.first_journal, ownership);
    Ok((storage, checkpointer, syncer))
}

fn take_ownership(disk: &Disk, create: bool) -> Result<Ownership> {
    if !create {
        directory::require_store(disk)?;
    } else if directory::inspect(disk)? == Contents::Nothing {
        directory::create(disk)?;
    }
    let ownership = Ownership::acquire(disk)?;
    // Looked at again, since another process may have made the store in the meantime.
    if directory::inspect(disk)? == Contents::Nothing {
        Manifest::create(disk)?;
    }
    Ok(ownership)
}

fn open_volumes(disk: &Disk, manifest: &Manifest, reserve: &Reserve) -> Result<Vec<Arc<Volume>>> {
    let mut volumes = Vec::new();
    for &info in &manifest.volumes {
        // sled fills the rest of its last segment and writes a snapshot.
        reserve.make_free(SEGMENT_BYTES + info.bytes / 1024)?;
        let volume = Volume::new(disk, manifest.salt, info.first);
        volume.reopen(info)?;
        volumes.push(Arc::new(volume));
    }
    Ok(volumes)
}

fn load_catalog(forest: &mut Forest, manifest: &Manifest) -> Result<Chain> {
    let Some(newest) = manifest.catalog else { return Ok(Chain::default()) };
    let catalog = Catalog::load(newest, |blob| forest.blocks.blob(blob))?
        .filter(|catalog| catalog.first_journal == manifest.first_journal)
        .ok_or_else(|| forest.corrupt("the catalog does not match the manifest"))?;
    let chain = catalog.chain;
    catalog.plant(forest);

    // The catalog is a checkpoint's last blob, but an unfinished one may have written more.
    let committed: BlockNo = newest.first.plus(newest.block_count());
    forest.blocks.next =
        forest.blocks.volumes.last().map_or(Ok(committed), |volume| volume.first_unused(committed))?;
    Ok(chain)
}

/// Shows each change since the last checkpoint, and returns where the commits end.
fn read_journals(
    disk: &Disk,
    manifest: &Manifest,
    mut show: impl FnMut(Op) -> Result<()>,
) -> Result<Position> {
    let mut number = manifest.first_journal;
    loop {
        let path = disk.journal_path(number);
        let bytes = std::fs::read(&path).map_err(|cause| required_file_error(&path, cause))?;
        let mut frames = Frames::new(&bytes, manifest.salt, number)
            .ok_or_else(|| Error::corrupt(&path, "its header is wrong"))?;
        for op in frames.by_ref().flat_map(Op::read_all) {
            show(op.ok_or_else(|| Error::corrupt(&path, "a commit makes no sense"))?)?;
        }
        let end = frames.position();
        match frames.ending() {
            Ending::Marked => number = number.next(),
            Ending::Open if end >= manifest.synced => return Ok(end),
            Ending::Open => {
                return Err(Error::corrupt(
                    &path,
                    format!("it breaks off at byte {}, before commits that were synced", end.offset),
                ));
            }
        }
    }
}

/// Checks the manifest, sled's logs and the journals of an open store as they are on the disk,
/// past every cache. A checkpoint at the same time can make sound files look damaged.
pub(crate) fn check_files(disk: &Disk, syncer: &Syncer) -> Result<()> {
    let manifest = syncer.read_back(disk)?;
    read_journals(disk, &manifest, |_| Ok(()))?;
    manifest
        .volumes
        .iter()
        .try_for_each(|info| sled_log::check_from(&disk.volume_path(info.first), 0, info.log_end))
}

/// Removes what a checkpoint had made needless or had not committed, and the journals after a tear.
fn remove_leftovers(disk: &Disk, manifest: &Manifest, last_journal: JournalNo) -> Result<()> {
    let journals = disk
        .journals()?
        .into_iter()
        .filter(|number| !(manifest.first_journal..=last_journal).contains(number));
    let volumes =
        disk.volumes()?.into_iter().filter(|&first| manifest.volumes.iter().all(|info| info.first != first));
    let leftovers: Vec<_> = journals
        .map(|number| disk.journal_path(number))
        .chain(volumes.map(|first| disk.volume_path(first)))
        .collect();
    leftovers.iter().try_for_each(|path| disk.remove(path))?;
    if leftovers.is_empty() { Ok(()) } else { disk.sync_root() }
}
