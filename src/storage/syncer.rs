//! Makes journals durable. It works outside the store's mutex, and threads that need a sync at the
//! same time share one.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::data::appender::Appender;
use super::fs::disk::Disk;
use super::journal::writer::JournalFile;
use super::position::{JournalNo, Position};
use crate::model::{Error, GroupCommit, Result};

pub(super) struct Syncer {
    state: Mutex<SyncState>,
    advanced: Condvar,
    disk: Disk,
    /// Commits name blobs, which must be synced with them.
    blobs: Arc<Appender>,
}

struct SyncState {
    /// The journals that are not wholly synced, oldest first. The last is being written.
    journals: Vec<Arc<JournalFile>>,
    synced: Position,
    /// Where the last journal ended, once the store is closed.
    end: Position,
    syncing: bool,
    group_commit: GroupCommit,
    /// A failed sync may have dropped the pages that it could not write, so a later one that
    /// succeeds proves nothing.
    failure: Option<Error>,
}

impl Syncer {
    /// `journal` is synced as far as it is written.
    pub fn new(disk: Disk, journal: Arc<JournalFile>, blobs: Arc<Appender>) -> Self {
        let state = SyncState {
            synced: journal.written(),
            end: journal.written(),
            journals: vec![journal],
            syncing: false,
            group_commit: GroupCommit::default(),
            failure: None,
        };
        Self { state: Mutex::new(state), advanced: Condvar::new(), disk, blobs }
    }

    /// Just past the last commit.
    pub fn written(&self) -> Position {
        self.state.lock().written()
    }

    /// Returns once every commit up to `position` would survive a power cut.
    pub fn sync_to(&self, position: Position) -> Result<()> {
        let mut state = self.state.lock();
        if state.synced < position {
            state.group_commit.arrive();
        }
        while state.synced < position {
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            if state.syncing {
                self.advanced.wait(&mut state);
                continue;
            }
            let now = Instant::now();
            if let Some(deadline) = state.group_commit.gathers_until(now) {
                // The last to arrive starts the sync.
                self.advanced.wait_until(&mut state, deadline);
                continue;
            }
            let sync = state.group_commit.start_sync(now);
            state.syncing = true;
            // A checkpoint asks only for the journal that has ended. Syncing the next would slow down those who write it.
            let journals = Vec::from_iter(
                state.journals.iter().filter(|journal| journal.number <= position.journal).cloned(),
            );
            let outcome = MutexGuard::unlocked(&mut state, || self.sync(&journals));
            state.syncing = false;
            state.group_commit.end_sync(sync, Instant::now());
            match outcome {
                Ok(synced) => state.advance(synced),
                Err(failure) => state.failure = Some(failure),
            }
            self.advanced.notify_all();
        }
        Ok(())
    }

    /// All but the last journal have ended, so each is whole before the next counts as synced.
    fn sync(&self, journals: &[Arc<JournalFile>]) -> Result<Position> {
        // Read first: a blob is written before the commit that names it.
        let written = journals.last().map_or(Position::NOTHING, |journal| journal.written());
        let synced = self.blobs.sync().and_then(|()| journals.iter().try_for_each(|journal| journal.sync()));
        self.disk.check_present().and(synced).map(|()| written)
    }

    /// Called under the store's mutex, after the journal before it has ended.
    pub fn follow(&self, journal: Arc<JournalFile>) {
        self.state.lock().journals.push(journal);
    }

    /// A checkpoint has made the journals before `journal` needless.
    pub fn checkpointed(&self, journal: JournalNo) {
        self.state.lock().advance(Position::start_of(journal));
        self.advanced.notify_all();
    }

    /// Lets go of the files, which may have another owner from now on.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.end = state.written();
        state.journals.clear();
        state.failure.get_or_insert(Error::StoreClosed);
    }
}

impl SyncState {
    fn written(&self) -> Position {
        self.journals.last().map_or(self.end, |journal| journal.written())
    }

    fn advance(&mut self, synced: Position) {
        self.synced = self.synced.max(synced);
        self.journals.retain(|journal| journal.number >= self.synced.journal);
    }
}
