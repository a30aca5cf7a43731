//! When checkpoints run: in the background as the journal grows, for a compaction, and at a close.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::write::Checkpointer;
use crate::model::{Error, Result, StorageConfig};
use crate::storage::fs::os;
use crate::storage::lock::guard::{Companion, Locked, StoreLock};
use crate::storage::space::admission::{Footprint, SMALL_JOURNAL_BYTES};
use crate::storage::state::{Need, Storage};

const SHORTAGE_RETRY: Duration = Duration::from_millis(500);
/// How long a little garbage waits for a checkpoint that would come anyway.
const GARBAGE_DELAY: Duration = Duration::from_secs(1);
/// A store that is only a journal is not compacted below this fraction of a checkpoint.
const TINY_STORES_PER_CHECKPOINT: u64 = 4;

pub(in crate::storage) struct CheckpointDriver {
    /// Locked before the store's mutex, never after. `None` once the store is closed.
    checkpointer: Mutex<Option<Checkpointer>>,
    checkpoint_bytes: u64,
}

impl CheckpointDriver {
    pub fn new(checkpointer: Checkpointer, config: &StorageConfig) -> Self {
        Self { checkpointer: Mutex::new(Some(checkpointer)), checkpoint_bytes: config.checkpoint_bytes }
    }

    /// The checkpoint thread. It ends when the store halts or closes.
    pub fn run_in_background<S: Companion>(&self, lock: &StoreLock<S>) {
        while wait_until_due(lock).is_ok() {
            // A failure is recorded as a shortage or has halted the store, which tells its callers.
            if self.write(lock, |checkpointer| checkpointer.run(lock)).is_ok() {
                self.rewrite_until_due(lock);
            }
        }
    }

    /// Does at least one slice, so that merges go on under full load.
    fn rewrite_until_due<S: Companion>(&self, lock: &StoreLock<S>) {
        let is_due =
            || lock.lock().live().map_or(true, |locked| locked.storage.checkpoint_need() == Need::Now);
        loop {
            match self.paused(|checkpointer| checkpointer.rewrite_slice(lock)) {
                Ok(true) if !is_due() => {}
                // It has changed nothing, and is tried again after the next checkpoint. Calls meet a shortage or a halt themselves.
                Err(error)
                    if !error.is_shortage()
                        && lock.lock().sound().is_ok()
                        && !matches!(error, Error::StoreClosed) =>
                {
                    return error.report("rewriting runs");
                }
                _ => return,
            }
        }
    }

    /// A store that is one short journal would only grow by a checkpoint, which brings sled's
    /// files and their reserve.
    pub fn is_worth_compacting(&self, storage: &Storage) -> bool {
        let Footprint { has_data_files, writing_bytes, .. } = storage.admission.footprint;
        has_data_files
            || writing_bytes > 0
            || storage.backlog_bytes() >= self.checkpoint_bytes / TINY_STORES_PER_CHECKPOINT
    }

    /// Gives back the space of all that was removed.
    pub fn compact<S: Companion>(&self, lock: &StoreLock<S>) -> Result<()> {
        self.write(lock, |checkpointer| checkpointer.compact(lock))?;
        let mut guard = lock.lock();
        let storage = &guard.live()?.storage;
        storage.admission.fit_reserve(&storage.journal)
    }

    /// Like [`paused`](Self::paused), for `work` that checkpoints. Writers that it has held go on once they have room.
    pub fn write<S: Companion, T>(
        &self,
        lock: &StoreLock<S>,
        work: impl FnOnce(&mut Checkpointer) -> Result<T>,
    ) -> Result<T> {
        self.paused(|checkpointer| {
            let done = work(checkpointer).and_then(|value| checkpointer.regain_room(lock).map(|()| value));
            if lock.lock().sound().is_ok_and(|storage| std::mem::take(&mut storage.admission.holds_writers)) {
                lock.backlog_shrank.notify_all();
            }
            done
        })
    }

    /// Runs `work` while the checkpoint thread waits.
    pub fn paused<T>(&self, work: impl FnOnce(&mut Checkpointer) -> Result<T>) -> Result<T> {
        work(self.checkpointer.lock().as_mut().ok_or(Error::StoreClosed)?)
    }

    /// Checkpoints a long journal, syncs, and lets go of the files. The background thread has ended.
    pub fn close<S: Companion>(&self, lock: &StoreLock<S>) -> Result<()> {
        let mut slot = self.checkpointer.lock();
        let Some(mut checkpointer) = slot.take() else { return Ok(()) };
        let is_worthwhile = |storage: &mut Storage| {
            let has_work =
                storage.backlog_bytes() >= SMALL_JOURNAL_BYTES || storage.checkpoint_need() > Need::None;
            has_work && storage.admission.shortage.is_none()
        };
        if lock.lock().sound().is_ok_and(is_worthwhile) {
            // On a full disk the journal stays, and holds everything. Other errors halt.
            let _ = checkpointer.run(lock);
        }
        let mut guard = lock.lock();
        let was_large = guard.sound().is_ok_and(|storage| storage.admission.footprint.has_data_files);
        let outcome = guard.sound().and_then(|storage| checkpointer.close(storage));
        // The checkpointer holds the directory's lock, so it goes last.
        guard.close();
        drop(guard);
        drop(checkpointer);
        if was_large {
            os::release_freed_memory();
        }
        outcome
    }
}

/// Fails if the store halts or closes first.
fn wait_until_due<S: Companion>(lock: &StoreLock<S>) -> Result<()> {
    let mut guard = lock.lock();
    let mut due_at = None;
    loop {
        let Locked { storage, .. } = guard.live()?;
        storage.known_need = storage.checkpoint_need();
        match storage.known_need {
            // During a shortage writers keep asking for a checkpoint, so only the time counts.
            _ if storage.admission.shortage.is_some() => {
                _ = due_at.get_or_insert_with(|| Instant::now() + SHORTAGE_RETRY)
            }
            Need::Now => return Ok(()),
            Need::Soon => _ = due_at.get_or_insert_with(|| Instant::now() + GARBAGE_DELAY),
            Need::None => due_at = None,
        }
        if due_at.is_some_and(|due_at| due_at <= Instant::now()) {
            return Ok(());
        }
        let work_wanted = storage.work_wanted.clone();
        guard.sleep(&work_wanted, due_at);
    }
}
