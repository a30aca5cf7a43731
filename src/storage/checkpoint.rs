//! The part of a checkpoint that writes, outside the engine's mutex.
//!
//! The order is what makes it safe: the next journal exists; the blocks are synced in sled; the
//! manifest names them; and only then is anything deleted.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Blob, BlockKind, BlockNo, MAX_CONTENT_BYTES, Salt};
use super::blocks::Unwritten;
use super::directory::Ownership;
use super::journal::{Journal, JournalNo, Position, Syncer, Tuning};
use super::manifest::VolumeInfo;
use super::reserve::Reserve;
use super::sled_log::SEGMENT_BYTES;
use super::volume::Volume;
use super::{Disk, Effort, Storage};
use crate::Result;

/// What sled needs beyond the blocks themselves, and more than a new journal does.
const MARGIN_BYTES: u64 = 256 << 10;

/// What sled may have to replay after a crash. Reads and the next checkpoint wait while it is
/// reopened to bound that, so it is done often. But each time costs more in a larger volume.
fn max_replay_bytes(volume: VolumeInfo) -> u64 {
    (volume.bytes / 16).max(64 << 20)
}

/// Everything that one checkpoint has to write.
pub(super) struct Sealed {
    /// The journal that it replaces, here so that it is unmapped outside the mutex.
    pub journal: Option<Journal>,
    pub first_journal: JournalNo,
    pub numbers: Range<BlockNo>,
    pub unwritten: Vec<(BlockNo, Unwritten)>,
    pub catalog: Blob,
    pub target: Arc<Volume>,
    /// The volumes that will remain. The last is `target`, as it was before this checkpoint.
    pub volumes: Vec<VolumeInfo>,
    pub id_ceiling: u64,
}

pub(super) struct Committed {
    pub volumes: Vec<VolumeInfo>,
    pub written_until: BlockNo,
    pub id_ceiling: u64,
}

impl Sealed {
    fn blocks(&self) -> impl Iterator<Item = (BlockNo, BlockKind, &[u8])> {
        self.unwritten.iter().flat_map(|(first, unwritten)| {
            let (kind, bytes) = match unwritten {
                Unwritten::Run(body) => (BlockKind::Run, body.content()),
                Unwritten::Blob(bytes) if *first == self.catalog.first => (BlockKind::Catalog, &bytes[..]),
                Unwritten::Blob(bytes) => (BlockKind::Chunk, &bytes[..]),
            };
            (0..).zip(bytes.chunks(MAX_CONTENT_BYTES)).map(move |(index, content)| {
                (first.plus(index), if index == 0 { kind } else { BlockKind::Chunk }, content)
            })
        })
    }
}

enum Stage {
    Idle,
    Prepared(Journal),
    Sealed { sealed: Sealed, tried: bool },
    Committed(Committed),
}

/// Runs checkpoints, one at a time, in five steps that alternate between the disk and the
/// engine's mutex: [`prepare`](Self::prepare), [`seal`](Self::seal), [`write`](Self::write),
/// [`absorb`](Self::absorb), [`clean_up`](Self::clean_up).
///
/// A step that is already done does nothing, so after a full disk all five can be run again.
pub(crate) struct Checkpointer {
    disk: Disk,
    salt: Salt,
    tuning: Tuning,
    syncer: Arc<Syncer>,
    reserve: Arc<Reserve>,
    stage: Stage,
    /// The oldest journal that is not deleted, and the one being written.
    journals: Range<JournalNo>,
    /// Volumes that only a snapshot still needs.
    retired: Vec<Arc<Volume>>,
    /// The volume that the last checkpoint wrote to.
    written: Option<(Arc<Volume>, VolumeInfo)>,
    /// Last, so that it is released when every file above is closed.
    _ownership: Ownership,
}

impl Checkpointer {
    pub(super) fn new(storage: &Storage, first_journal: JournalNo, ownership: Ownership) -> Self {
        Self {
            disk: storage.disk.clone(),
            salt: storage.salt,
            tuning: storage.config.journal_tuning(),
            syncer: storage.syncer.clone(),
            reserve: storage.reserve.clone(),
            stage: Stage::Idle,
            journals: first_journal..storage.position().journal,
            retired: Vec::new(),
            written: None,
            _ownership: ownership,
        }
    }

    /// Creates the next journal.
    pub fn prepare(&mut self) -> Result<()> {
        if let Stage::Idle = self.stage {
            self.reserve.make_free(MARGIN_BYTES)?;
            let mut journal = Journal::create(&self.disk, self.salt, self.journals.end.next())?;
            journal.tune(self.tuning);
            self.stage = Stage::Prepared(journal);
        }
        Ok(())
    }

    /// After an error the store must not be used again.
    pub fn seal(&mut self, storage: &mut Storage, effort: Effort) -> Result<()> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Idle) {
            Stage::Prepared(journal) => {
                self.journals.end = journal.position().journal;
                Stage::Sealed { sealed: storage.seal(journal, effort)?, tried: false }
            }
            other => other,
        };
        Ok(())
    }

    /// Writes the blocks, and commits them in the manifest.
    pub fn write(&mut self) -> Result<()> {
        let Stage::Sealed { sealed, tried } = &mut self.stage else { return Ok(()) };
        sealed.journal = None;
        let bytes: u64 = sealed.blocks().map(|(_, _, content)| content.len() as u64).sum();
        let mut volumes = sealed.volumes.clone();
        let last = volumes.len() - 1;

        let needed_bytes = bytes + bytes / 4 + MARGIN_BYTES;
        self.reserve.promise(needed_bytes)?;
        let mut written = write_blocks(sealed, volumes[last], std::mem::replace(tried, true));
        if written.as_ref().is_err_and(crate::Error::is_disk_full) {
            // Another program took the free space, or a quota hides it. Opening sled again may
            // take a segment more.
            self.reserve.spend(needed_bytes + SEGMENT_BYTES)?;
            written = write_blocks(sealed, volumes[last], true);
        }
        self.reserve.promise(0)?;
        volumes[last].log_end = written?;
        volumes[last].bytes += bytes;

        self.syncer.amend(|manifest| {
            manifest.catalog = Some(sealed.catalog);
            manifest.volumes.clone_from(&volumes);
            manifest.first_journal = sealed.first_journal;
            manifest.synced = manifest.synced.max(Position::start_of(sealed.first_journal));
            manifest.id_ceiling = manifest.id_ceiling.max(sealed.id_ceiling);
        })?;
        self.syncer.checkpointed(sealed.first_journal);
        self.written = Some((sealed.target.clone(), volumes[last]));
        self.stage = Stage::Committed(Committed {
            volumes,
            written_until: sealed.numbers.end,
            id_ceiling: sealed.id_ceiling,
        });
        Ok(())
    }

    pub fn absorb(&mut self, storage: &mut Storage) {
        if let Stage::Committed(committed) = std::mem::replace(&mut self.stage, Stage::Idle) {
            self.retired.extend(storage.absorb(committed));
        }
    }

    /// Deletes what the committed checkpoints have made needless.
    pub fn clean_up(&mut self) -> Result<()> {
        while self.journals.start < self.journals.end {
            self.disk.remove(&self.disk.journal_path(self.journals.start))?;
            self.journals.start = self.journals.start.next();
        }
        let written = self.written.take();
        for volume in self.retired.extract_if(.., |volume| Arc::strong_count(volume) == 1) {
            volume.close();
            self.disk.remove(volume.path())?;
        }
        // Should the process be killed, sled needs this to open.
        self.reserve.top_up(self.disk.volumes()?.len() as u64 * SEGMENT_BYTES)?;
        match written {
            Some((volume, info)) if self.reserve.has_room_to_reopen_sled() => {
                volume.bound_replay(info, max_replay_bytes(info))
            }
            _ => Ok(()),
        }
    }
}

fn write_blocks(sealed: &Sealed, info: VolumeInfo, failed_before: bool) -> Result<u64> {
    if info.log_end == 0 {
        sealed.target.create()?;
    } else if failed_before {
        sealed.target.reopen(info)?;
    }
    sealed.target.write(sealed.numbers.start, sealed.numbers.end, sealed.blocks())
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.retired.iter().for_each(|volume| volume.close());
    }
}
