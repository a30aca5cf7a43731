//! One checkpoint from start to end.
//!
//! The order is what makes it safe: the next journal exists; the blocks are synced in sled; the
//! manifest names them; and only then is anything deleted.

use std::ops::Range;
use std::sync::Arc;

use super::plan::{Effort, Plan, Planner};
use crate::model::{Error, Result};
use crate::storage::data::sled_log::SEGMENT_BYTES;
use crate::storage::data::volume::{Volume, VolumeInfo};
use crate::storage::files::StoreFiles;
use crate::storage::fs::ownership::Ownership;
use crate::storage::journal::writer::{Journal, JournalTuning};
use crate::storage::lock::guard::{Companion, StoreLock};
use crate::storage::position::{JournalNo, Position};
use crate::storage::state::Storage;

/// A close does the replaying that sled would otherwise do while the next program starts.
const MAX_REPLAY_AFTER_CLOSE_BYTES: u64 = 8 << 20;
/// What sled needs beyond the blocks themselves, and more than a new journal does.
const MARGIN_BYTES: u64 = 256 << 10;

/// What sled may have to replay after a crash. Reads and the next checkpoint wait while it is
/// reopened to bound that, so it is done often. But each time costs more in a larger volume.
fn max_replay_bytes(volume: VolumeInfo) -> u64 {
    (volume.bytes / 16).max(64 << 20)
}

/// Runs checkpoints, one at a time.
pub(in crate::storage) struct Checkpointer {
    planner: Planner,
    files: Arc<StoreFiles>,
    tuning: JournalTuning,
    /// A checkpoint that a shortage has interrupted. The next run takes it up again.
    interrupted: Option<Plan>,
    /// The oldest journal that is not deleted, and the one being written.
    journals: Range<JournalNo>,
    /// Volumes that only a snapshot still needs.
    retired: Vec<Arc<Volume>>,
    /// Last, so that it is released when every file above is closed.
    _ownership: Ownership,
}

impl Checkpointer {
    pub fn new(
        planner: Planner,
        files: Arc<StoreFiles>,
        tuning: JournalTuning,
        journals: Range<JournalNo>,
        ownership: Ownership,
    ) -> Self {
        Self {
            planner,
            files,
            tuning,
            interrupted: None,
            journals,
            retired: Vec::new(),
            _ownership: ownership,
        }
    }

    /// Runs one checkpoint, or the rest of one that was interrupted. A shortage of space or file
    /// descriptors refuses pushes until a later run succeeds, and any other error halts the store.
    pub fn run<S: Companion>(&mut self, lock: &StoreLock<S>, effort: Effort) -> Result<()> {
        let outcome = self.try_run(lock, effort);
        let mut guard = lock.lock();
        match outcome {
            Err(error) if !error.is_shortage() => Err(guard.halt(error)),
            outcome => {
                let storage = guard.sound()?;
                storage.admission.shortage = outcome.clone().err();
                storage.admission.regain_reserve(&storage.journal);
                // A shortage or a regained reserve changes how far writers may run ahead and when
                // the next checkpoint is due, so wake both to look again.
                lock.backlog_shrank.notify_all();
                storage.work_wanted.notify_one();
                outcome
            }
        }
    }

    fn try_run<S: Companion>(&mut self, lock: &StoreLock<S>, effort: Effort) -> Result<()> {
        let is_retry = self.interrupted.is_some();
        let mut plan = self.interrupted.take().map_or_else(|| self.plan(lock, effort), Ok)?;
        if let Err(error) = self.write(&mut plan, is_retry) {
            self.interrupted = Some(plan);
            return Err(error);
        }
        let target = plan.target.clone();
        self.retired.extend(self.planner.install(lock.lock().sound()?, &plan));
        drop(plan);
        self.clean_up(&target)
    }

    fn plan<S: Companion>(&mut self, lock: &StoreLock<S>, effort: Effort) -> Result<Plan> {
        self.files.reserve.make_free(MARGIN_BYTES)?;
        let mut journal = Journal::create(&self.files.disk, self.planner.salt, self.journals.end.next())?;
        journal.tune(self.tuning);
        let shared = journal.shared();

        let mut guard = lock.lock();
        let plan = self.planner.plan(guard.sound()?, journal, effort).map_err(|error| guard.halt(error))?;
        self.files.syncer.follow(shared);
        self.journals.end = plan.first_journal;
        lock.backlog_shrank.notify_all();
        Ok(plan)
    }

    /// Writes the blocks, and commits them in the manifest.
    fn write(&self, plan: &mut Plan, is_retry: bool) -> Result<()> {
        let StoreFiles { reserve, manifest, syncer, .. } = &*self.files;
        plan.journal = None;
        let bytes: u64 = plan.blocks().map(|(_, _, content)| content.len() as u64).sum();
        let last = plan.volumes.len() - 1;

        let needed_bytes = bytes + bytes / 4 + MARGIN_BYTES;
        reserve.promise(needed_bytes)?;
        let mut written = write_blocks(plan, plan.volumes[last], is_retry);
        if written.as_ref().is_err_and(Error::is_disk_full) {
            // Another program took the free space, or a quota hides it. Opening sled again may
            // take a segment more.
            reserve.spend(needed_bytes + SEGMENT_BYTES)?;
            written = write_blocks(plan, plan.volumes[last], true);
        }
        reserve.promise(0)?;
        plan.volumes[last].log_end = written?;
        plan.volumes[last].bytes += bytes;

        manifest.amend(|manifest| {
            manifest.catalog = Some(plan.catalog);
            manifest.volumes.clone_from(&plan.volumes);
            manifest.first_journal = plan.first_journal;
            manifest.synced = manifest.synced.max(Position::start_of(plan.first_journal));
            manifest.id_ceiling = manifest.id_ceiling.max(plan.id_ceiling);
        })?;
        syncer.checkpointed(plan.first_journal);
        Ok(())
    }

    /// Deletes what the committed checkpoints have made needless.
    fn clean_up(&mut self, written: &Volume) -> Result<()> {
        let StoreFiles { disk, reserve, .. } = &*self.files;
        while self.journals.start < self.journals.end {
            disk.remove(&disk.journal_path(self.journals.start))?;
            self.journals.start = self.journals.start.next();
        }
        for volume in self.retired.extract_if(.., |volume| Arc::strong_count(volume) == 1) {
            volume.close();
            disk.remove(volume.path())?;
        }
        // Should the process be killed, sled needs this to open.
        reserve.top_up(disk.volumes()?.len() as u64 * SEGMENT_BYTES)?;
        match self.planner.volumes.last() {
            Some(&info) if reserve.has_room_to_reopen_sled() => {
                written.bound_replay(info, max_replay_bytes(info))
            }
            _ => Ok(()),
        }
    }

    /// Syncs everything, and gives back the ids and the space that were taken ahead.
    pub fn close(&self, storage: &mut Storage) -> Result<()> {
        let position = storage.position();
        storage.journal.trim()?;
        self.files.syncer.sync_to(position)?;
        self.files.manifest.amend(|manifest| {
            manifest.synced = position;
            manifest.id_ceiling = storage.next_id();
        })?;
        for (volume, info) in storage.trees.blocks.volumes.iter().zip(&self.planner.volumes) {
            if self.files.reserve.has_room_to_reopen_sled() {
                volume.bound_replay(*info, MAX_REPLAY_AFTER_CLOSE_BYTES)?;
            }
        }
        storage.admission.fit_reserve(&storage.journal)
    }
}

fn write_blocks(plan: &Plan, info: VolumeInfo, failed_before: bool) -> Result<u64> {
    if info.log_end == 0 {
        plan.target.create()?;
    } else if failed_before {
        plan.target.reopen(info)?;
    }
    plan.target.write(plan.numbers.start, plan.numbers.end, plan.blocks())
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.retired.iter().for_each(|volume| volume.close());
        self.files.syncer.close();
        self.files.manifest.close();
    }
}
