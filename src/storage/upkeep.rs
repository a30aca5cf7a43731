//! The parts of a checkpoint that run under the engine's mutex: deciding, sealing, and taking
//! the result back. They copy memory and read a bounded amount, and never write or sync.

use std::sync::Arc;

use super::block::BlockNo;
use super::checkpoint::{Committed, Sealed};
use super::journal::Journal;
use super::manifest::VolumeInfo;
use super::volume::Volume;
use super::{ID_BLOCK, Storage};
use crate::Result;

/// How hard a checkpoint works to give space back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Start a volume when half of the newest is garbage, and empty the old one when that is cheap.
    Normal,
    /// Start a volume unless there are two, and empty the old one.
    Compact,
}

impl Storage {
    /// Ends the journal, continues in `next`, and packs all that is open for a checkpoint.
    /// After an error the store must not be used again.
    pub(super) fn seal(&mut self, next: Journal, effort: Effort) -> Result<Sealed> {
        for tree in self.forest.trees.values_mut().filter(|_| !self.reserve.is_spent()) {
            tree.tidy(&mut self.forest.blocks)?;
        }
        self.seal_trees();
        let mut volumes = self.volumes.clone();
        if self.wants_new_volume(effort) {
            volumes.push(VolumeInfo { first: self.written_until, bytes: 0, log_end: 0 });
            self.forest.blocks.volumes.push(Arc::new(Volume::new(&self.disk, self.salt, self.written_until)));
        }
        let retires_old = match volumes[..] {
            [old, young] => self.evacuate(old, young, effort)?,
            _ => false,
        };
        if retires_old {
            volumes.remove(0);
            self.old_live_bytes = 0;
        }

        let first_journal = next.position().journal;
        let catalog = self.chain.append(&mut self.forest, first_journal, retires_old);
        self.journal.mark_end()?;
        self.syncer.follow(next.shared());
        let journal = std::mem::replace(&mut self.journal, next);

        let blocks = &mut self.forest.blocks;
        self.writing_bytes = std::mem::take(&mut blocks.fresh_bytes);
        self.forest.unsealed_bytes = 0;
        let mut unwritten: Vec<_> =
            blocks.unwritten.iter().map(|(number, bytes)| (*number, bytes.clone())).collect();
        unwritten.sort_unstable_by_key(|(number, _)| *number);
        Ok(Sealed {
            journal: Some(journal),
            first_journal,
            numbers: self.written_until..blocks.next,
            unwritten,
            catalog,
            target: blocks.volumes[blocks.volumes.len() - 1].clone(),
            volumes,
            id_ceiling: self.id_ceiling.max(self.next_id + ID_BLOCK),
        })
    }

    /// Takes note of a committed checkpoint. Returns the volume that it made needless.
    pub(super) fn absorb(&mut self, committed: Committed) -> Option<Arc<Volume>> {
        self.id_ceiling = self.id_ceiling.max(committed.id_ceiling);
        self.written_until = committed.written_until;
        self.volumes = committed.volumes;
        self.sealed_bytes = self.forest.live_bytes();
        self.writing_bytes = 0;
        let blocks = &mut self.forest.blocks;
        blocks.mark_written(self.written_until);
        (blocks.volumes.len() > self.volumes.len()).then(|| blocks.volumes.remove(0))
    }

    /// Whether there is an old volume still to be emptied.
    pub fn is_evacuating(&self) -> bool {
        self.volumes.len() > 1
    }

    /// Merges one slice of one tree. Returns false if no tree needs it.
    pub fn merge_slice(&mut self) -> Result<bool> {
        if self.reserve.is_spent() {
            return Ok(false);
        }
        for tree in self.forest.trees.values_mut() {
            if tree.merge_slice(
                &mut self.forest.blocks,
                self.config.fan_in,
                self.config.checkpoint_bytes / 8,
            )? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether merging has produced a checkpoint's worth of runs.
    pub fn has_merged_enough(&self) -> bool {
        self.forest.blocks.fresh_bytes >= 2 * self.config.checkpoint_bytes
    }

    fn seal_trees(&mut self) {
        let blocks = &mut self.forest.blocks;
        self.forest.trees.retain(|_, tree| {
            tree.seal(blocks);
            tree.len() > 0
        });
    }

    fn wants_new_volume(&self, effort: Effort) -> bool {
        match self.volumes[..] {
            [] => true,
            [only] => {
                effort == Effort::Compact
                    || self.is_half_garbage(only, self.live_bytes_below(self.written_until))
            }
            _ => false,
        }
    }

    fn is_half_garbage(&self, volume: VolumeInfo, live_bytes: u64) -> bool {
        volume.bytes.saturating_sub(live_bytes) > live_bytes.max(2 * self.config.checkpoint_bytes)
    }

    /// Bytes of the runs that need a block below `boundary`.
    fn live_bytes_below(&self, boundary: BlockNo) -> u64 {
        let runs = self.forest.trees.values().flat_map(|tree| tree.runs());
        runs.filter(|(_, run)| run.oldest_block < boundary).map(|(_, run)| run.live_bytes).sum()
    }

    /// Copies a slice of the old volume's entries forward, if it is time to. A queue usually
    /// empties the old volume by itself, so that time comes late. Returns whether none are left.
    fn evacuate(&mut self, old: VolumeInfo, young: VolumeInfo, effort: Effort) -> Result<bool> {
        let old_live = self.live_bytes_below(young.first);
        let young_live = self.live_bytes_below(self.written_until) - old_live;
        let drained_bytes = std::mem::replace(&mut self.old_live_bytes, old_live).saturating_sub(old_live);
        // Takers that empty it faster than it would be copied are left to it.
        let is_draining =
            drained_bytes > 2 * self.config.checkpoint_bytes && old_live > self.config.checkpoint_bytes;
        let worthwhile = old_live <= old.bytes / 4 && !is_draining || self.is_half_garbage(young, young_live);
        if old_live == 0 || !(effort == Effort::Compact || worthwhile && !self.reserve.is_spent()) {
            return Ok(old_live == 0);
        }
        let mut budget_bytes = self.config.checkpoint_bytes;
        for tree in self.forest.trees.values_mut() {
            tree.evacuate(&mut self.forest.blocks, young.first, &mut budget_bytes)?;
        }
        self.seal_trees();
        Ok(self.live_bytes_below(young.first) == 0)
    }
}
