//! An open store, as the layers above see it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::checkpoint::driver::CheckpointDriver;
use super::data::files::FilePin;
use super::data::run_cache::OnMiss;
use super::entry::Schema;
use super::fetch::Fetched;
use super::files::StoreFiles;
use super::journal::replay::read_journals;
use super::lock::backoff::LockBackoff;
use super::lock::guard::{Companion, Locked, StoreGuard, StoreLock};
use super::recovery::{self, Recovered};
use super::runs::trees::Trees;
use crate::model::{Error, Result, StorageConfig, Wait};

/// Ordered trees that survive their process, with a companion state `S` under the same mutex.
pub(crate) struct Database<S> {
    lock: StoreLock<S>,
    files: Arc<StoreFiles>,
    checkpoints: CheckpointDriver,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl<S: Companion> Database<S> {
    /// Opens or makes the store, and has `load` build the companion from what it holds. It keeps
    /// running until it is [closed](Self::close).
    pub fn open(
        path: &Path,
        config: &StorageConfig,
        schema: Schema,
        load: impl FnOnce(&mut Trees) -> Result<S>,
    ) -> Result<Arc<Self>> {
        let Recovered { config, mut storage, checkpointer, files } = recovery::recover(path, config, schema)?;
        let state = match load(storage.reader()) {
            Ok(state) => state,
            Err(error) => {
                // The checkpointer holds the directory's lock, so it goes last.
                drop(storage);
                return Err(error);
            }
        };
        storage.on_miss = OnMiss::Defer;
        let database = Arc::new(Self {
            lock: StoreLock::new(Locked { storage, state }),
            files,
            checkpoints: CheckpointDriver::new(checkpointer, &config),
            threads: Mutex::default(),
        });
        let this = database.clone();
        database.spawn("sledq-checkpoint", move || this.checkpoints.run_in_background(&this.lock))?;
        Ok(database)
    }

    /// Starts a thread that ends once the store halts, and that a close waits for.
    pub fn spawn(self: &Arc<Self>, name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
        let this = self.clone();
        let thread = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            // Writers wait for these threads, so a bug in one must not pass in silence.
            if catch_unwind(AssertUnwindSafe(body)).is_err() {
                let cause = std::io::Error::other("a background thread panicked");
                this.lock().halt(Error::io("maintain", this.path(), cause));
            }
        });
        self.threads
            .lock()
            .push(thread.map_err(|cause| Error::io("start a thread for", self.path(), cause))?);
        Ok(())
    }

    /// The store's directory, as an absolute path.
    pub fn path(&self) -> &Path {
        self.files.disk.root()
    }

    #[inline]
    pub fn lock(&self) -> StoreGuard<'_, S> {
        self.lock.lock()
    }

    #[inline]
    pub fn lock_with(&self, backoff: LockBackoff) -> StoreGuard<'_, S> {
        self.lock.lock_with(backoff)
    }

    /// `None` if the mutex stays taken for longer than commits take.
    #[inline(never)]
    pub fn lock_without_blocking(&self) -> Option<StoreGuard<'_, S>> {
        self.lock.lock_without_blocking()
    }

    /// Does the work on the disk that made the last step end with [`Error::WouldBlock`]. The mutex is
    /// released meanwhile.
    pub fn fetch(&self, guard: &mut StoreGuard<S>, fetched: &mut Fetched, wait: Wait) -> Result<()> {
        fetched.fetch(guard, &self.files, wait)
    }

    /// Releases the mutex, and waits until all that the caller wrote or saw is synced.
    pub fn unlock_durably(&self, mut guard: StoreGuard<S>) -> Result<()> {
        let Some(position) = guard.unless_closed().map(|locked| locked.storage.position()) else {
            return Ok(());
        };
        drop(guard);
        self.files.syncer.sync_to(position).map_err(|error| self.lock().halt(error))
    }

    /// Waits until every commit so far is synced, also if a close has done that meanwhile.
    pub fn sync_commits(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(Error::Forked);
        }
        let syncer = &self.files.syncer;
        syncer.sync_to(syncer.written()).map_err(|error| self.lock().halt(error))
    }

    /// Syncs every commit so far, and records that in the manifest.
    pub fn sync(&self) -> Result<()> {
        let position = self.lock().live()?.storage.position();
        self.files.sync_and_record(position).map_err(|error| self.lock().halt(error))
    }

    /// Gives back the space of what was removed.
    pub fn compact(&self) -> Result<()> {
        let is_worthwhile = self.checkpoints.is_worth_compacting(&self.lock().live()?.storage);
        if is_worthwhile { self.checkpoints.compact(&self.lock) } else { Ok(()) }
    }

    /// If a full disk is full of our own garbage, frees that and returns true, so that a store that was drained takes
    /// jobs at once. A call that may not wait for that leaves it to the checkpoint thread.
    pub fn reclaim_space(&self, may_wait: bool) -> Result<bool> {
        if self.should_reclaim_space(may_wait)? {
            self.checkpoints.compact(&self.lock).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// Whether it is the store's cap, and not its disk, that leaves it short of room.
    pub fn is_held_by_cap(&self) -> bool {
        self.files.disk.is_held_by_cap()
    }

    /// Frees some of the garbage of a store that is at its cap. Returns whether there was any.
    pub fn squeeze(&self) -> Result<bool> {
        self.checkpoints.write(&self.lock, |checkpointer| checkpointer.squeeze(&self.lock))
    }

    fn should_reclaim_space(&self, may_wait: bool) -> Result<bool> {
        let mut guard = self.lock();
        let storage = &mut guard.live()?.storage;
        let used_bytes =
            self.files.data.pin_all().iter().map(FilePin::len).sum::<u64>() + storage.journal.capacity();
        let has_garbage = storage.admission.can_reclaim_space(used_bytes, storage.trees.live_bytes());
        if has_garbage && !may_wait {
            storage.is_checkpoint_requested = true;
            storage.work_wanted.notify_one();
        }
        Ok(has_garbage && may_wait)
    }

    pub fn disk_bytes(&self) -> Result<u64> {
        self.lock().live()?;
        Ok(self.files.disk.bytes_under(self.path()))
    }

    /// Checks the manifest, the journals and the index as they are on the disk, past every cache.
    pub fn check_files(&self) -> Result<()> {
        self.sync()?;
        // A checkpoint at the same time would make sound files look damaged.
        self.checkpoints.paused(|checkpointer| {
            let manifest = self.files.manifest.read_back(&self.files.disk)?;
            read_journals(&self.files.disk, &manifest, |_, _| Ok(true))?;
            checkpointer.index.read_back()
        })
    }

    /// Whether this process was forked from the one that opened it.
    pub fn is_inherited(&self) -> bool {
        self.lock.is_in_child()
    }

    /// Ends the threads, syncs, and lets go of the directory. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        if self.lock.is_in_child() {
            return Err(Error::Forked);
        }
        // Locked throughout, so that a second caller returns only when the store is closed.
        let mut threads = self.threads.lock();
        self.lock().halt(Error::StoreClosed);
        // They catch their own panics.
        threads.drain(..).for_each(|thread| drop(thread.join()));
        self.checkpoints.close(&self.lock)
    }
}
