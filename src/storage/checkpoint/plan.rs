//! The parts of a checkpoint that run under the store's mutex: deciding what to write, and
//! installing the result. They copy memory and read a bounded amount, and never sync.

use std::ops::Range;
use std::sync::Arc;

use crate::model::Result;
use crate::storage::block::{Blob, BlockKind, BlockNo, MAX_CONTENT_BYTES, Salt};
use crate::storage::data::blocks::Unwritten;
use crate::storage::data::volume::{Volume, VolumeInfo};
use crate::storage::fs::disk::Disk;
use crate::storage::index::catalog::Chain;
use crate::storage::journal::writer::Journal;
use crate::storage::position::JournalNo;
use crate::storage::runs::trees::Trees;
use crate::storage::space::admission::Footprint;
use crate::storage::state::Storage;

/// How hard a checkpoint works to give space back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) enum Effort {
    /// Start a volume when half of the newest is garbage, and empty the old one when that is cheap.
    Normal,
    /// Start a volume unless there are two, and empty the old one.
    Compact,
}

/// Everything that one checkpoint has to write.
pub(super) struct Plan {
    /// The journal that it replaces, here so that it is unmapped outside the mutex.
    pub journal: Option<Journal>,
    pub first_journal: JournalNo,
    pub numbers: Range<BlockNo>,
    pub unwritten: Vec<(BlockNo, Unwritten)>,
    pub catalog: Blob,
    pub target: Arc<Volume>,
    /// The volumes that will remain. The last is `target`, as it was before this checkpoint
    /// until that is written.
    pub volumes: Vec<VolumeInfo>,
    pub id_ceiling: u64,
}

impl Plan {
    pub fn blocks(&self) -> impl Iterator<Item = (BlockNo, BlockKind, &[u8])> {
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

/// What the last committed checkpoint left, which the next one builds on.
pub(in crate::storage) struct Planner {
    pub disk: Disk,
    pub salt: Salt,
    pub checkpoint_bytes: u64,
    pub chain: Chain,
    pub volumes: Vec<VolumeInfo>,
    pub written_until: BlockNo,
}

impl Planner {
    /// Ends the journal, continues in `next`, and flushes the memtables into runs. After an error
    /// the store must halt.
    pub(super) fn plan(&mut self, storage: &mut Storage, next: Journal, effort: Effort) -> Result<Plan> {
        let Trees { by_id, blocks, .. } = &mut storage.trees;
        if !storage.admission.is_short_of_room() {
            by_id.values_mut().try_for_each(|tree| tree.unpack_sparse_runs(blocks))?;
        }
        flush_memtables(&mut storage.trees);
        let mut volumes = self.volumes.clone();
        if self.wants_new_volume(&storage.trees, effort) {
            volumes.push(VolumeInfo { first: self.written_until, bytes: 0, log_end: 0 });
            storage.trees.blocks.volumes.push(Arc::new(Volume::new(
                &self.disk,
                self.salt,
                self.written_until,
            )));
        }
        let retires_old = match volumes[..] {
            [old, young] => self.evacuate(storage, old, young, effort)?,
            _ => false,
        };
        if retires_old {
            volumes.remove(0);
            storage.old_live_bytes = 0;
        }

        let first_journal = next.position().journal;
        let catalog = self.chain.append(&mut storage.trees, first_journal, retires_old);
        storage.journal.mark_end()?;
        let journal = std::mem::replace(&mut storage.journal, next);

        let blocks = &mut storage.trees.blocks;
        storage.admission.footprint.writing_bytes = std::mem::take(&mut blocks.fresh_bytes);
        storage.trees.removed_bytes = 0;
        let mut unwritten: Vec<_> =
            blocks.unwritten.iter().map(|(number, bytes)| (*number, bytes.clone())).collect();
        unwritten.sort_unstable_by_key(|(number, _)| *number);
        Ok(Plan {
            journal: Some(journal),
            first_journal,
            numbers: self.written_until..blocks.next,
            unwritten,
            catalog,
            target: blocks.volumes[blocks.volumes.len() - 1].clone(),
            volumes,
            id_ceiling: storage.ids.next_ceiling(),
        })
    }

    /// Takes note of a plan that is committed. Returns the volume that it made needless.
    pub(super) fn install(&mut self, storage: &mut Storage, plan: &Plan) -> Option<Arc<Volume>> {
        (self.written_until, self.volumes) = (plan.numbers.end, plan.volumes.clone());
        storage.ids.ceiling_was_stored(plan.id_ceiling);
        storage.admission.footprint = Footprint {
            volumes: self.volumes.len() as u64,
            sealed_bytes: storage.trees.live_bytes(),
            writing_bytes: 0,
        };
        let blocks = &mut storage.trees.blocks;
        blocks.mark_written(self.written_until);
        (blocks.volumes.len() > self.volumes.len()).then(|| blocks.volumes.remove(0))
    }

    fn wants_new_volume(&self, trees: &Trees, effort: Effort) -> bool {
        match self.volumes[..] {
            [] => true,
            [only] => {
                effort == Effort::Compact
                    || self.is_half_garbage(only, live_bytes_below(trees, self.written_until))
            }
            _ => false,
        }
    }

    fn is_half_garbage(&self, volume: VolumeInfo, live_bytes: u64) -> bool {
        volume.bytes.saturating_sub(live_bytes) > live_bytes.max(2 * self.checkpoint_bytes)
    }

    /// Copies a slice of the old volume's entries forward, if it is time to. A queue usually
    /// empties the old volume by itself, so that time comes late. Returns whether none are left.
    fn evacuate(
        &self,
        storage: &mut Storage,
        old: VolumeInfo,
        young: VolumeInfo,
        effort: Effort,
    ) -> Result<bool> {
        let trees = &mut storage.trees;
        let old_live = live_bytes_below(trees, young.first);
        let young_live = live_bytes_below(trees, self.written_until) - old_live;
        let drained_bytes = std::mem::replace(&mut storage.old_live_bytes, old_live).saturating_sub(old_live);
        // Takers that empty it faster than it would be copied are left to it.
        let is_draining = drained_bytes > 2 * self.checkpoint_bytes && old_live > self.checkpoint_bytes;
        let worthwhile = old_live <= old.bytes / 4 && !is_draining || self.is_half_garbage(young, young_live);
        if old_live == 0
            || !(effort == Effort::Compact || worthwhile && !storage.admission.is_short_of_room())
        {
            return Ok(old_live == 0);
        }
        let mut budget_bytes = self.checkpoint_bytes;
        for tree in trees.by_id.values_mut() {
            tree.evacuate(&mut trees.blocks, young.first, &mut budget_bytes)?;
        }
        flush_memtables(trees);
        Ok(live_bytes_below(trees, young.first) == 0)
    }
}

fn flush_memtables(Trees { by_id, blocks, .. }: &mut Trees) {
    by_id.retain(|_, tree| {
        tree.flush(blocks);
        tree.len() > 0
    });
}

/// Bytes of the runs that need a block below `boundary`.
fn live_bytes_below(trees: &Trees, boundary: BlockNo) -> u64 {
    let runs = trees.by_id.values().flat_map(|tree| tree.runs());
    runs.filter(|(_, run)| run.oldest_block < boundary).map(|(_, run)| run.live_bytes).sum()
}
