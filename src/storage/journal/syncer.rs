//! Makes journals and the manifest durable. It works outside the engine's mutex, and threads
//! that need a sync at the same time share one.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::crowd::Crowd;
use super::writer::JournalFile;
use super::{JournalNo, Position};
use crate::storage::disk::{Disk, DiskFile};
use crate::storage::manifest::Manifest;
use crate::{Error, Result};

pub(crate) struct Syncer {
    progress: Mutex<Progress>,
    advanced: Condvar,
    /// The error is why the manifest may no longer be written.
    manifest: Mutex<Result<(Manifest, DiskFile)>>,
}

struct Progress {
    /// The journals that are not wholly synced, oldest first. The last is being written.
    journals: Vec<Arc<JournalFile>>,
    synced: Position,
    syncing: bool,
    crowd: Crowd,
    /// A failed sync may have dropped the pages that it could not write, so a later one that
    /// succeeds proves nothing.
    failure: Option<Error>,
}

impl Syncer {
    /// `journal` is synced as far as it is written.
    pub(in crate::storage) fn new(manifest: Manifest, file: DiskFile, journal: Arc<JournalFile>) -> Self {
        let progress = Progress {
            synced: journal.written(),
            journals: vec![journal],
            syncing: false,
            crowd: Crowd::default(),
            failure: None,
        };
        Self {
            progress: Mutex::new(progress),
            advanced: Condvar::new(),
            manifest: Mutex::new(Ok((manifest, file))),
        }
    }

    /// Returns once every commit up to `position` would survive a power cut.
    pub fn sync_to(&self, position: Position) -> Result<()> {
        let mut progress = self.progress.lock();
        if progress.synced < position {
            progress.crowd.arrive();
        }
        while progress.synced < position {
            if let Some(failure) = &progress.failure {
                return Err(failure.clone());
            }
            if progress.syncing {
                self.advanced.wait(&mut progress);
                continue;
            }
            let now = Instant::now();
            if let Some(deadline) = progress.crowd.gathers_until(now) {
                // The last to arrive starts the sync.
                self.advanced.wait_until(&mut progress, deadline);
                continue;
            }
            let sync = progress.crowd.start_sync(now);
            progress.syncing = true;
            let journals = progress.journals.clone();
            // All but the last have ended, so each is whole before the next counts as synced.
            let outcome = MutexGuard::unlocked(&mut progress, || {
                journals.iter().try_fold(Position::NOTHING, |_, journal| {
                    let written = journal.written();
                    journal.file.sync().map(|()| written)
                })
            });
            progress.syncing = false;
            progress.crowd.end_sync(sync, Instant::now());
            match outcome {
                Ok(synced) => progress.advance(synced),
                Err(failure) => progress.failure = Some(failure),
            }
            self.advanced.notify_all();
        }
        Ok(())
    }

    /// Syncs up to `position` and says so in the manifest, after which damage there can no
    /// longer pass for a torn tail.
    pub fn sync_and_record(&self, position: Position) -> Result<()> {
        self.sync_to(position)?;
        self.amend(|manifest| manifest.synced = manifest.synced.max(position))
    }

    /// Rewrites and syncs the manifest, if `change` changes it.
    pub(in crate::storage) fn amend(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut guard = self.manifest.lock();
        let (manifest, file) = guard.as_mut().map_err(|failure| failure.clone())?;
        let before = manifest.clone();
        change(manifest);
        if *manifest == before {
            return Ok(());
        }
        let written = manifest.write(file).map_err(Error::needing_reopen);
        // Either version may be on the disk now, and only a reopen can tell which.
        written.inspect_err(|failure| *guard = Err(failure.clone()))
    }

    /// The manifest on the disk, which must be the one that was last written.
    pub(in crate::storage) fn read_back(&self, disk: &Disk) -> Result<Manifest> {
        let guard = self.manifest.lock();
        let (expected, file) = guard.as_ref().map_err(Error::clone)?;
        let found = Manifest::read(disk)?;
        if found != *expected {
            return Err(Error::corrupt(file.path(), "it was replaced while the store was open"));
        }
        Ok(found)
    }

    /// Called under the engine's mutex, after the journal before it has ended.
    pub(in crate::storage) fn follow(&self, journal: Arc<JournalFile>) {
        self.progress.lock().journals.push(journal);
    }

    /// A checkpoint has made the journals before `journal` needless.
    pub(in crate::storage) fn checkpointed(&self, journal: JournalNo) {
        self.progress.lock().advance(Position::start_of(journal));
        self.advanced.notify_all();
    }

    /// Lets go of the files, which may have another owner from now on.
    pub(in crate::storage) fn close(&self) {
        *self.manifest.lock() = Err(Error::StoreClosed);
        let mut progress = self.progress.lock();
        progress.journals.clear();
        progress.failure.get_or_insert(Error::StoreClosed);
    }
}

impl Progress {
    fn advance(&mut self, synced: Position) {
        self.synced = self.synced.max(synced);
        self.journals.retain(|journal| journal.number >= self.synced.journal);
    }
}
