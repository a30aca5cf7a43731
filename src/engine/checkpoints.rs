//! Running checkpoints: in the background, and on request.

use std::time::Duration;

use parking_lot::MutexGuard;

use super::{Core, Engine};
use crate::storage::Effort;
use crate::{Error, Result};

const FULL_DISK_RETRY: Duration = Duration::from_millis(500);

impl Engine {
    /// The checkpoint thread, which reads ahead when it has nothing to write. It ends when the store halts or closes.
    pub(super) fn keep_checkpointing(&self) {
        let mut guard = self.lock();
        while let Ok(core) = guard.live() {
            if core.stalled.is_some() {
                // Writers keep asking, so only the time counts here.
                let retry_at = std::time::Instant::now() + FULL_DISK_RETRY;
                while guard.halted.is_none()
                    && !self.signals.checkpoint_wanted.wait_until(&mut guard, retry_at).timed_out()
                {
                }
            } else if core.storage.wants_read_ahead() && !core.storage.wants_checkpoint() {
                let mut runs = core.storage.start_read_ahead();
                MutexGuard::unlocked(&mut guard, || runs.read());
                if let Ok(core) = guard.live() {
                    core.storage.finish_read_ahead(runs);
                }
                continue;
            } else if !core.storage.wants_checkpoint() {
                self.signals.checkpoint_wanted.wait(&mut guard);
                continue;
            }
            // A failure has stalled or halted the store, which tells its callers.
            let _ = MutexGuard::unlocked(&mut guard, || {
                self.checkpoint(Effort::Normal).and_then(|()| self.merge())
            });
        }
    }

    /// Runs one checkpoint to its end, or the rest of one that met a full disk.
    pub(super) fn checkpoint(&self, effort: Effort) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        let checkpointer = checkpointer.as_mut().ok_or(Error::StoreClosed)?;
        let outcome = (|| {
            checkpointer.prepare()?;
            {
                let mut guard = self.lock();
                let sealed = checkpointer.seal(&mut guard.sound()?.storage, effort);
                sealed.map_err(|error| self.halt(&mut guard, error))?;
                self.signals.checkpoint_made_room.notify_all();
            }
            checkpointer.write()?;
            checkpointer.absorb(&mut self.lock().sound()?.storage);
            checkpointer.clean_up()
        })();

        let mut guard = self.lock();
        match outcome {
            Err(error) if !error.is_shortage() => Err(self.halt(&mut guard, error)),
            outcome => {
                let core = guard.sound()?;
                core.stalled = outcome.clone().err();
                core.storage.regain_reserve();
                // Either may have moved the limits that the writers and the thread wait by.
                self.signals.checkpoint_made_room.notify_all();
                self.signals.checkpoint_wanted.notify_one();
                outcome
            }
        }
    }

    /// Merges overlapping layers, in slices, until there is enough for the next checkpoint.
    fn merge(&self) -> Result<()> {
        let mut guard = self.lock();
        loop {
            let Core { storage, .. } = guard.live()?;
            match !storage.has_merged_enough()
                && storage.merge_slice().map_err(|error| self.halt(&mut guard, error))?
            {
                true => MutexGuard::bump(&mut guard),
                false => return Ok(()),
            }
        }
    }

    /// Gives back the space of what was removed.
    pub fn compact(&self) -> Result<()> {
        let is_tiny = self.lock().live()?.storage.is_one_short_journal();
        if is_tiny { Ok(()) } else { self.rewrite() }
    }

    /// Copies all that is live to a new volume and deletes the old ones.
    fn rewrite(&self) -> Result<()> {
        // This may only finish one that was sealed with less effort.
        if self.lock().live()?.stalled.is_some() {
            self.checkpoint(Effort::Normal)?;
        }
        let is_evacuating = || Ok(self.lock().live()?.storage.is_evacuating());
        // The first round only finishes what the background has begun.
        for _ in 0..1 + usize::from(is_evacuating()?) {
            self.checkpoint(Effort::Compact)?;
            while is_evacuating()? {
                self.checkpoint(Effort::Compact)?;
            }
        }
        self.lock().live()?.storage.fit_reserve()
    }

    /// Runs a call that adds data. If the disk is full of our own garbage, frees that and runs
    /// it again, so that a store that was drained takes jobs at once.
    #[inline]
    pub(super) fn with_space<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match call() {
            Err(Error::DiskFull { .. }) if self.lock().live()?.storage.can_reclaim_space() => {
                self.rewrite().and_then(|()| call())
            }
            outcome => outcome,
        }
    }

    pub fn disk_bytes(&self) -> Result<u64> {
        let disk = self.lock().live()?.storage.disk().clone();
        Ok(disk.used_bytes())
    }
}
