//! Opening a store: the manifest, then the catalog in sled, then the journals.
//!
//! Nothing is cut off or deleted until all three have been found sound.

use std::path::Path;
use std::sync::Arc;

use super::block::BlockNo;
use super::checkpoint::plan::Planner;
use super::checkpoint::write::Checkpointer;
use super::data::blocks::Blocks;
use super::data::sled_log::{self, SEGMENT_BYTES};
use super::data::volume::Volume;
use super::directory::{self, Contents};
use super::files::StoreFiles;
use super::fs::disk::{Disk, required_file_error};
use super::fs::names::MANIFEST;
use super::fs::ownership::Ownership;
use super::health::Health;
use super::ids::IdAllocator;
use super::index::catalog::{Catalog, Chain};
use super::journal::frame::Frame;
use super::journal::op::Op;
use super::journal::reader::{Frames, JournalEnd};
use super::journal::syncer::Syncer;
use super::journal::writer::{Journal, JournalTuning};
use super::manifest::{Manifest, ManifestFile};
use super::position::{JournalNo, Position};
use super::runs::trees::Trees;
use super::space::admission::{Admission, Footprint};
use super::space::reserve::Reserve;
use super::state::Storage;
use crate::model::{Durability, Error, Result, StorageConfig};

pub(super) struct Recovered {
    pub storage: Storage,
    pub checkpointer: Checkpointer,
    pub files: Arc<StoreFiles>,
}

pub(super) fn recover(path: &Path, config: &StorageConfig) -> Result<Recovered> {
    let disk = Disk::new(path, config.observer.clone())?;
    let ownership = take_ownership(&disk, config.create)?;
    let mut manifest = Manifest::read(&disk)?;
    let manifest_file = disk.open(disk.root().join(MANIFEST))?;
    // A killed owner may have left it written but not synced, and we are about to act on it.
    manifest_file.sync()?;
    disk.sync_root()?;

    let reserve = Arc::new(Reserve::open(&disk)?);
    let mut trees = Trees::new(Blocks::new(&disk, open_volumes(&disk, &manifest, &reserve)?, config));
    let chain = load_catalog(&mut trees, &manifest)?;
    let written_until = trees.blocks.next;
    let sealed_bytes = trees.live_bytes();

    let mut next_id = manifest.id_ceiling;
    let mut journal = if manifest.synced == Position::NOTHING {
        Journal::create(&disk, manifest.salt, JournalNo::FIRST)?
    } else {
        let end = read_journals(&disk, &manifest, |op| {
            if let Op::Put { key, .. } = op {
                // The ceiling covers this already, unless the manifest is an old copy.
                next_id = next_id.max(key.id.saturating_add(1));
            }
            trees.replay(op)
        })?;
        for ended in manifest.first_journal.0..end.journal.0 {
            disk.open(disk.journal_path(JournalNo(ended)))?.sync()?;
        }
        remove_leftovers(&disk, &manifest, end.journal)?;
        Journal::resume(disk.open(disk.journal_path(end.journal))?, manifest.salt, end)?
    };
    let tuning = match config.durability {
        Durability::ProcessCrash => JournalTuning::Appends,
        Durability::PowerLoss => JournalTuning::Syncs,
    };
    journal.tune(tuning);
    // What was found is about to be seen, so it must not vanish in a later power cut.
    if manifest.synced != journal.position() {
        manifest.synced = journal.position();
        manifest.write(&manifest_file)?;
    }

    let files = Arc::new(StoreFiles {
        disk: disk.clone(),
        manifest: Arc::new(ManifestFile::new(manifest.clone(), manifest_file)),
        syncer: Syncer::new(journal.shared()),
        reserve: reserve.clone(),
    });
    let footprint = Footprint { volumes: manifest.volumes.len() as u64, sealed_bytes, writing_bytes: 0 };
    let (checkpoint_bytes, journals) =
        (config.checkpoint_bytes, manifest.first_journal..journal.position().journal);
    let planner = Planner {
        disk,
        salt: manifest.salt,
        checkpoint_bytes,
        chain,
        volumes: manifest.volumes,
        written_until,
    };
    Ok(Recovered {
        storage: Storage {
            trees,
            journal,
            frame: Frame::new(),
            ids: IdAllocator::new(files.manifest.clone(), next_id, manifest.id_ceiling),
            admission: Admission::new(reserve, checkpoint_bytes, footprint),
            health: Health::default(),
            old_live_bytes: 0,
            work_wanted: Arc::default(),
        },
        checkpointer: Checkpointer::new(planner, files.clone(), tuning, journals, ownership),
        files,
    })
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

fn load_catalog(trees: &mut Trees, manifest: &Manifest) -> Result<Chain> {
    let Some(newest) = manifest.catalog else { return Ok(Chain::default()) };
    let catalog = Catalog::load(newest, |blob| trees.blocks.blob(blob))?
        .filter(|catalog| catalog.first_journal == manifest.first_journal)
        .ok_or_else(|| trees.corrupt("the catalog does not match the manifest"))?;
    let chain = catalog.chain;
    catalog.load_into(trees);

    // The catalog is a checkpoint's last blob, but an unfinished one may have written more.
    let committed: BlockNo = newest.first.plus(newest.block_count());
    trees.blocks.next =
        trees.blocks.volumes.last().map_or(Ok(committed), |volume| volume.first_unused(committed))?;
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
        match frames.end() {
            JournalEnd::Marked => number = number.next(),
            JournalEnd::Open if end >= manifest.synced => return Ok(end),
            JournalEnd::Open => {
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
pub(super) fn check_files(StoreFiles { disk, manifest, .. }: &StoreFiles) -> Result<()> {
    let manifest = manifest.read_back(disk)?;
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
