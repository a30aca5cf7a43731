//! When checkpoints run: in the background as the journal grows, for a compaction, and at a close.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::plan::Effort;
use super::write::Checkpointer;
use crate::model::{Error, FanIn, Result, StorageConfig};
use crate::storage::lock::guard::{Companion, Locked, StoreLock};
use crate::storage::runs::trees::Trees;
use crate::storage::space::admission::SMALL_JOURNAL_BYTES;
use crate::storage::state::Storage;

const SHORTAGE_RETRY: Duration = Duration::from_millis(500);
/// A merge holds the mutex for this fraction of a checkpoint's worth of runs at a time.
const MERGE_SLICES_PER_CHECKPOINT: u64 = 8;
/// A store that is only a journal is not compacted below this fraction of a checkpoint.
const TINY_STORES_PER_CHECKPOINT: u64 = 8;

pub(in crate::storage) struct CheckpointDriver {
    /// Locked before the store's mutex, never after. `None` once the store is closed.
    checkpointer: Mutex<Option<Checkpointer>>,
    checkpoint_bytes: u64,
    fan_in: FanIn,
}

impl CheckpointDriver {
    pub fn new(checkpointer: Checkpointer, config: &StorageConfig) -> Self {
        Self {
            checkpointer: Mutex::new(Some(checkpointer)),
            checkpoint_bytes: config.checkpoint_bytes,
            fan_in: config.fan_in,
        }
    }

    /// The checkpoint thread, which reads ahead when it has nothing to write. It ends when the
    /// store halts or closes.
    pub fn run_in_background<S: Companion>(&self, lock: &StoreLock<S>) {
        let mut guard = lock.lock();
        while let Ok(Locked { storage, .. }) = guard.live() {
            let work_wanted = storage.work_wanted.clone();
            if storage.admission.shortage.is_some() {
                // Writers keep asking for a checkpoint, so only the time counts here.
                let retry_at = Instant::now() + SHORTAGE_RETRY;
                while guard.live().is_ok() && Instant::now() < retry_at {
                    guard.sleep(&work_wanted, Some(retry_at));
                }
            } else if !storage.wants_checkpoint() {
                if storage.trees.blocks.wants_read_ahead() {
                    let mut runs = storage.trees.blocks.start_read_ahead();
                    guard.unlocked(|| runs.read());
                    if let Ok(Locked { storage, .. }) = guard.live() {
                        storage.trees.blocks.finish_read_ahead(runs);
                    }
                } else {
                    guard.sleep(&work_wanted, None);
                }
                continue;
            }
            // A failure is recorded as a shortage or has halted the store, which tells its callers.
            let _ = guard.unlocked(|| self.checkpoint(lock, Effort::Normal).and_then(|()| self.merge(lock)));
        }
    }

    fn checkpoint<S: Companion>(&self, lock: &StoreLock<S>, effort: Effort) -> Result<()> {
        self.checkpointer.lock().as_mut().ok_or(Error::StoreClosed)?.run(lock, effort)
    }

    /// Merges overlapping layers, in slices, until there is enough for the next checkpoint.
    fn merge<S: Companion>(&self, lock: &StoreLock<S>) -> Result<()> {
        let mut guard = lock.lock();
        while self.merge_slice(&mut guard.live()?.storage).map_err(|error| guard.halt(error))? {
            guard.yield_to_others();
        }
        Ok(())
    }

    /// Returns false if there is no more to merge for now.
    fn merge_slice(&self, storage: &mut Storage) -> Result<bool> {
        let Trees { by_id, blocks, .. } = &mut storage.trees;
        if storage.admission.is_short_of_room() || blocks.fresh_bytes >= 2 * self.checkpoint_bytes {
            return Ok(false);
        }
        for tree in by_id.values_mut() {
            if tree.merge_slice(blocks, self.fan_in, self.checkpoint_bytes / MERGE_SLICES_PER_CHECKPOINT)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A store that is one short journal would only grow by a checkpoint, which brings sled's
    /// files and their reserve.
    pub fn is_worth_compacting(&self, storage: &Storage) -> bool {
        !storage.trees.blocks.volumes.is_empty()
            || storage.backlog_bytes() >= self.checkpoint_bytes / TINY_STORES_PER_CHECKPOINT
    }

    /// Copies all that is live to a new volume, and deletes the old ones.
    pub fn compact<S: Companion>(&self, lock: &StoreLock<S>) -> Result<()> {
        // An interrupted checkpoint was planned with less effort, so it does not count.
        if lock.lock().live()?.storage.admission.shortage.is_some() {
            self.checkpoint(lock, Effort::Normal)?;
        }
        let has_old_volume = || Ok(lock.lock().live()?.storage.admission.footprint.volumes > 1);
        // With an old volume, the first round only finishes what the background has begun.
        for _ in 0..1 + usize::from(has_old_volume()?) {
            self.checkpoint(lock, Effort::Compact)?;
            while has_old_volume()? {
                self.checkpoint(lock, Effort::Compact)?;
            }
        }
        let mut guard = lock.lock();
        let storage = &guard.live()?.storage;
        storage.admission.fit_reserve(&storage.journal)
    }

    /// Runs `work` while no checkpoint does.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _no_checkpoints = self.checkpointer.lock();
        work()
    }

    /// Checkpoints a long journal, syncs, and lets go of the files. The background thread has ended.
    pub fn close<S: Companion>(&self, lock: &StoreLock<S>) -> Result<()> {
        let is_worthwhile = |storage: &mut Storage| {
            storage.admission.shortage.is_none() && storage.backlog_bytes() >= SMALL_JOURNAL_BYTES
        };
        if lock.lock().sound().is_ok_and(is_worthwhile) {
            // On a full disk the journal stays, and holds everything. Other errors halt.
            let _ = self.checkpoint(lock, Effort::Normal);
        }
        let mut slot = self.checkpointer.lock();
        let Some(checkpointer) = slot.take() else { return Ok(()) };
        let mut guard = lock.lock();
        let outcome = guard.sound().and_then(|storage| checkpointer.close(storage));
        // The checkpointer holds the directory's lock, so it goes last.
        guard.close();
        drop(checkpointer);
        outcome
    }
}
