//! One checkpoint from start to end, and the rewrites between two.
//!
//! The order is what makes it safe: the next journal exists; the runs are synced under the names of
//! data files; the index names
//! them; the manifest says so; and only then is anything deleted.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::adopt::{Adoption, EndedJournal};
use super::cut::Cut;
use super::index_keeper::IndexKeeper;
use super::reclaim::Reclaimer;
use crate::model::log::trace;
use crate::model::{DiskCap, Error, FanIn, Result, StorageConfig};
use crate::storage::data::appender::Appender;
use crate::storage::directory::Directory;
use crate::storage::extent::FileNo;
use crate::storage::files::StoreFiles;
use crate::storage::index::keys::Checkpoint;
use crate::storage::index::usage::Usage;
use crate::storage::journal::writer::Journal;
use crate::storage::lock::guard::{Companion, StoreLock};
use crate::storage::position::{JournalNo, Salt};
use crate::storage::runs::flush::CutMemtable;
use crate::storage::runs::pack::{NewRun, Packer};
use crate::storage::runs::rewrite::Rewrite;
use crate::storage::space::admission::{Footprint, SLACK_BYTES};
use crate::storage::space::reserve::INDEX_HEADROOM_BYTES;
use crate::storage::state::{Need, Storage};

/// A checkpoint that takes this long is worth a warning.
const SLOW_SECONDS: f64 = 2.0;

/// More than a new journal needs, and than the headers of a checkpoint's runs do.
const MARGIN_BYTES: u64 = 256 << 10;

/// To copy a file with less garbage than this frees nothing.
const BLOCK_BYTES: u64 = 4 << 10;

/// A journal is not kept if a file of packed runs would hold more than this many of its size. That bounds the number of
/// files in a large store with little memory.
const MAX_JOURNALS_PER_FILE: u64 = 32;

/// Runs checkpoints and rewrites, one at a time.
pub(in crate::storage) struct Checkpointer {
    pub index: IndexKeeper,
    files: Arc<StoreFiles>,
    runs: Appender,
    reclaimer: Reclaimer,
    salt: Salt,
    fan_in: FanIn,
    slice_bytes: u64,
    /// A checkpoint that a shortage has interrupted. The next run takes it up again.
    interrupted: Option<Cut>,
    /// The oldest journal that is not deleted, and the one being written.
    journals: Range<JournalNo>,
    /// The data files that are being emptied, in order.
    leaving: Vec<FileNo>,
    /// Last, so that it is released when every file above is closed.
    _directory: Directory,
}

/// Where the last checkpoint left the store.
pub(in crate::storage) struct Start {
    pub index: IndexKeeper,
    pub usage: Usage,
    pub salt: Salt,
    pub journals: Range<JournalNo>,
    pub directory: Directory,
}

impl Checkpointer {
    pub fn new(start: Start, files: Arc<StoreFiles>, config: &StorageConfig) -> Self {
        Self {
            index: start.index,
            runs: Appender::new(files.data.clone()),
            reclaimer: Reclaimer::new(config.checkpoint_bytes, files.disk.cap(), start.usage),
            files,
            salt: start.salt,
            fan_in: config.fan_in,
            slice_bytes: config.checkpoint_bytes,
            interrupted: None,
            journals: start.journals,
            leaving: Vec::new(),
            _directory: start.directory,
        }
    }

    /// Runs one checkpoint, or the rest of one that was interrupted. A shortage of space or file
    /// descriptors, or a failed read of the index, refuses pushes until a later run succeeds. Any
    /// other error halts the store.
    pub fn run<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<()> {
        let began = Instant::now();
        let outcome = self.try_run(lock);
        let seconds = began.elapsed().as_secs_f64();
        match &outcome {
            Err(Error::StoreClosed) => {}
            Err(error) => trace!(WARN, error = error.to_string(), "a checkpoint failed"),
            Ok(()) if seconds >= SLOW_SECONDS => trace!(WARN, seconds = seconds, "a checkpoint was slow"),
            Ok(()) => trace!(DEBUG, seconds = seconds, "wrote a checkpoint"),
        }
        let outcome = self.files.disk.check_present().and(outcome);
        let mut guard = lock.lock();
        match outcome {
            Err(error) if !(error.is_shortage() || error.is_failed_read()) => Err(guard.halt(error)),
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

    fn try_run<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<()> {
        let mut cut = self.interrupted.take().map_or_else(|| self.cut(lock), Ok)?;
        let needed_bytes = cut.frozen_bytes + MARGIN_BYTES;
        if let Err(error) = self.with_room(needed_bytes, |this| this.write(lock, &mut cut)) {
            self.interrupted = Some(cut);
            return Err(error);
        }
        let mut guard = lock.lock();
        let storage = guard.sound()?;
        storage.ids.ceiling_was_stored(cut.id_ceiling);
        let sealed_bytes = self.reclaimer.usage.live_bytes();
        storage.admission.footprint = Footprint { has_data_files: true, sealed_bytes, writing_bytes: 0 };
        if let Some(limit) = &mut storage.trees.live_limit {
            limit.index_entry_bytes = self.reclaimer.usage.entry_bytes;
        }
        drop(guard);
        drop(cut);
        self.clean_up()
    }

    fn cut<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<Cut> {
        let journal = self.next_journal(lock)?;
        let shared = journal.shared();
        let spare_bytes = self.bytes_beyond_reserve();
        let mut guard = lock.lock();
        let (cut, ended) = Cut::take(guard.sound()?, journal).map_err(|error| guard.halt(error))?;
        guard.sound()?.admission.holds_writers = spare_bytes.is_some_and(|spare| spare <= cut.frozen_bytes);
        self.files.syncer.follow(shared);
        lock.backlog_shrank.notify_all();
        drop(guard);
        drop(ended);
        self.journals.end = cut.first_journal;
        Ok(cut)
    }

    /// `None` unless it is a cap that limits the store's room.
    fn bytes_beyond_reserve(&self) -> Option<u64> {
        let cap = self.files.disk.cap().filter(|_| self.files.disk.is_held_by_cap())?;
        Some(self.files.reserve.reachable_bytes().saturating_sub(cap.reserve_bytes()))
    }

    fn next_journal<S: Companion>(&self, lock: &StoreLock<S>) -> Result<Journal> {
        let StoreFiles { disk, reserve, .. } = &*self.files;
        reserve.make_free(MARGIN_BYTES)?;
        let mut journal = Journal::create(disk, self.salt, self.journals.end.next())?;

        // A journal that filled up is likely to be followed by another.
        let mut guard = lock.lock();
        let Storage { admission, journal: current, .. } = guard.sound()?;
        journal.tuning = current.tuning;
        let capacity = admission.stall_bytes() + SLACK_BYTES;
        let is_busy = current.position().offset >= admission.checkpoint_bytes();
        let reserve_bytes = admission.reserve_target(2 * capacity);
        drop(guard);
        if is_busy && reserve.can_spare(reserve_bytes + 2 * capacity) {
            // On a full disk it grows as it fills, like any other.
            let grown = reserve.hold(reserve_bytes, capacity).and_then(|()| journal.grow_ahead(capacity));
            grown.or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })?;
        }
        Ok(journal)
    }

    /// Runs `write` with `bytes` set aside for it, from the reserve if need be.
    fn with_room<T>(&mut self, bytes: u64, mut write: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let reserve = self.files.reserve.clone();
        reserve.promise(bytes + self.files.disk.cap().map_or(0, DiskCap::index_step_bytes))?;
        let mut written = write(self);
        if written.as_ref().is_err_and(Error::is_disk_full) {
            // Another program took the free space, a quota hides it, or sled wanted a segment.
            written = reserve.spend(bytes + reserve.index_headroom_bytes()).and_then(|()| write(self));
        }
        reserve.promise(0).and(written)
    }

    /// Writes what is left of the cut, and commits it.
    fn write<S: Companion>(&mut self, lock: &StoreLock<S>, cut: &mut Cut) -> Result<()> {
        while let Some(memtable) = cut.frozen.last() {
            let runs = self.store_memtable(&mut cut.ended, memtable)?;
            lock.lock().sound()?.trees.install_flushed(memtable, &runs);
            cut.changes.runs.extend(runs.into_iter().map(|new| (memtable.tree, new.run)));
            cut.frozen.pop();
        }
        self.runs.sync()?;
        self.files.blobs.sync()?;
        let checkpoint =
            Checkpoint { salt: self.salt, first_journal: cut.first_journal, id_ceiling: cut.id_ceiling };
        let usage = self.index.commit(&cut.changes, checkpoint)?;
        self.files.manifest.amend(|manifest| manifest.advance_to(cut.first_journal, cut.id_ceiling))?;
        self.files.syncer.checkpointed(cut.first_journal);
        self.reclaimer.note_checkpoint(usage);
        Ok(())
    }

    /// Adopts what the journal holds in key order, and packs the rest.
    fn store_memtable(&self, journal: &mut EndedJournal, memtable: &CutMemtable) -> Result<Vec<NewRun>> {
        let (CutMemtable { tree, entries, .. }, mut stretches) = (memtable, Vec::new());
        // Takers may be at one run of each layer. A stretch is four times a packed run, so few of those may need the cache.
        let has_few_layers = memtable.other_kept_layers < (self.fan_in.plain / 8).max(FanIn::EAGER.plain);
        if has_few_layers && journal.end * MAX_JOURNALS_PER_FILE >= self.reclaimer.max_file_bytes() {
            stretches = Adoption { journal, checkpoint_bytes: self.slice_bytes, memtable }.find_stretches();
        }
        if !stretches.is_empty() {
            self.keep(journal)?;
        }

        let (mut packer, mut next) =
            (Packer::new(*tree, self.runs.begin(self.reclaimer.max_file_bytes())?), 0);
        let pack = |packer: &mut Packer, range: Range<usize>| {
            entries[range].iter().try_for_each(|(key, value)| value.show(*key, |entry| packer.push(entry)))
        };
        for (stretch, file) in stretches.into_iter().zip(journal.kept_as.iter().cycle()) {
            pack(&mut packer, next..stretch.entries.start)?;
            next = stretch.entries.end;
            packer.push_run(stretch.describe(memtable, &journal.shared, file.number()))?;
        }
        pack(&mut packer, next..entries.len())?;
        packer.finish()
    }

    /// Makes it a data file too, if the file system can.
    fn keep(&self, journal: &mut EndedJournal) -> Result<()> {
        if journal.kept_as.is_none() {
            let (file, end) = (&journal.shared.file, journal.shared.written());
            // That gives back the room that was allocated ahead.
            file.truncate(end.offset)?;
            self.files.syncer.sync_to(end)?;
            // File systems without hard links refuse in many ways. If the disk is failing, the packing will say so.
            journal.kept_as = self.files.data.keep_journal(file.path(), end.offset).ok();
        }
        if journal.kept_as.is_some() { self.files.disk.sync_root() } else { Ok(()) }
    }

    /// Deletes what the committed checkpoints have made needless.
    fn clean_up(&mut self) -> Result<()> {
        let StoreFiles { disk, reserve, data, blobs, .. } = &*self.files;
        while self.journals.start < self.journals.end {
            disk.remove(&disk.journal_path(self.journals.start))?;
            self.journals.start = self.journals.start.next();
        }
        let reclaimer = &self.reclaimer;
        self.runs
            .end_file_if(|file, len| len >= reclaimer.max_file_bytes() || reclaimer.should_end(file, len));
        blobs.end_file_if(|file, len| reclaimer.should_end(file, len));
        let (dead, live): (Vec<_>, Vec<_>) =
            data.unpinned().into_iter().partition(|(file, _)| reclaimer.usage.live_bytes_in(*file) == 0);
        dead.into_iter().try_for_each(|(file, _)| data.delete(file))?;
        self.leaving = reclaimer.worth_emptying(&live, reserve.is_spent());
        // Should the process be killed, sled needs this to open.
        reserve.top_up(INDEX_HEADROOM_BYTES)?;
        // Tidying can wait. The next checkpoint opens the index anew, and mends it if need be.
        self.index
            .tidy(self.slice_bytes)
            .or_else(|error| if error.is_failed_read() { Ok(()) } else { Err(error) })
    }

    /// Does one slice of emptying files or of merging. Returns false if there was none to do.
    pub fn rewrite_slice<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<bool> {
        // Near a cap there is no room for copies that may stay for a while. `squeeze` does what must be done.
        let is_near =
            |cap: DiskCap| !self.files.reserve.can_spare(4 * self.slice_bytes + cap.index_step_bytes());
        if self.interrupted.is_some() || self.files.disk.cap().is_some_and(is_near) {
            return Ok(false);
        }
        let mut guard = lock.lock();
        let storage = &mut guard.live()?.storage;
        let mut planned = None;
        if !self.leaving.is_empty() {
            planned = storage.trees.plan_evacuation(&self.leaving, self.slice_bytes);
            if planned.is_none() {
                self.leaving.clear();
                storage.is_checkpoint_requested = true;
            }
        } else if !storage.admission.is_short_of_room() {
            planned = storage.trees.plan_merge(self.fan_in, self.slice_bytes);
        }
        drop(guard);
        planned.map_or(Ok(false), |rewrite| self.rewrite(lock, rewrite).map(|()| true))
    }

    /// A failure leaves the trees as they were.
    fn rewrite<S: Companion>(&mut self, lock: &StoreLock<S>, rewrite: Rewrite) -> Result<()> {
        let done = self.with_room(rewrite.bytes() + MARGIN_BYTES, |this| {
            rewrite.write(&this.files.data, this.runs.begin(this.reclaimer.max_file_bytes())?)
        })?;
        lock.lock().sound()?.trees.install_rewritten(&done);
        Ok(())
    }

    /// Empties every data file that holds garbage, and rebuilds the index.
    pub fn compact<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<()> {
        self.catch_up(lock)?;
        let files = self.files_with_garbage();
        if self.files.disk.cap().is_some() {
            self.empty_few_at_a_time(lock, files, u64::MAX)?;
        } else {
            self.empty(lock, &files)?;
        }
        self.index.compact()
    }

    /// For a store at its cap. Frees a few data files' worth of garbage, and returns whether there was any.
    pub fn squeeze<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<bool> {
        let (before, goal) = (self.garbage_bytes(), 2 * self.reclaimer.max_file_bytes());
        self.catch_up(lock)?;
        let files = self.files_with_garbage();
        let freed = before.saturating_sub(self.garbage_bytes());
        Ok(freed + self.empty_few_at_a_time(lock, files, goal.saturating_sub(freed))? > 0)
    }

    /// For after a checkpoint. Moves leave garbage too and are never refused, so a store at its cap frees some before the next.
    pub fn regain_room<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<()> {
        let mut reachable = None;
        while let Some(cap) = self.files.disk.cap()
            && self.bytes_beyond_reserve() == Some(0)
            && let now = self.files.reserve.reachable_bytes()
            && reachable.replace(now).is_none_or(|before| before < now)
        {
            let files = self.files_with_garbage();
            self.empty_few_at_a_time(lock, files, cap.working_bytes().saturating_sub(now))?;
        }
        Ok(())
    }

    /// As of the last checkpoint.
    fn garbage_bytes(&self) -> u64 {
        let files = self.files.data.pin_all();
        files
            .iter()
            .map(|file| file.len().saturating_sub(self.reclaimer.usage.live_bytes_in(file.number())))
            .sum()
    }

    /// Checkpoints all that is written so far.
    fn catch_up<S: Companion>(&mut self, lock: &StoreLock<S>) -> Result<()> {
        // An interrupted checkpoint was cut earlier, so it does not count.
        (0..1 + usize::from(self.interrupted.is_some())).try_for_each(|_| self.run(lock))
    }

    /// It ends the files that are being written if they have any.
    fn files_with_garbage(&mut self) -> Vec<FileNo> {
        let has_garbage = |file, len| !self.reclaimer.with_garbage(&[(file, len)]).is_empty();
        [&self.runs, &self.files.blobs].into_iter().for_each(|appender| appender.end_file_if(has_garbage));
        self.reclaimer.with_garbage(&self.files.data.unpinned())
    }

    fn empty<S: Companion>(&mut self, lock: &StoreLock<S>, files: &[FileNo]) -> Result<()> {
        let slice_bytes = self.slice_bytes;
        let plan = || Ok::<_, Error>(lock.lock().live()?.storage.trees.plan_evacuation(files, slice_bytes));
        while let Some(rewrite) = plan()? {
            self.rewrite(lock, rewrite)?;
            // Checkpoints on the way give space back, and let writers go on.
            if lock.lock().live()?.storage.checkpoint_need() == Need::Now {
                self.run(lock)?;
            }
        }
        if files.is_empty() { Ok(()) } else { self.run(lock) }
    }

    /// Empties the emptiest files until `goal` bytes are freed, and returns how many are. Each few are deleted before the
    /// next are copied, so the reserve is enough for it.
    fn empty_few_at_a_time<S: Companion>(
        &mut self,
        lock: &StoreLock<S>,
        files: Vec<FileNo>,
        goal: u64,
    ) -> Result<u64> {
        let size = |file| {
            (self.files.data.pin(file).map_or(0, |pin| pin.len()), self.reclaimer.usage.live_bytes_in(file))
        };
        let mut files = Vec::from_iter(files.into_iter().map(|file| (file, size(file))));
        files.retain(|&(_, (len, live))| len >= live + BLOCK_BYTES);
        files.sort_by_key(|&(_, (len, live))| live * 1024 / len.max(1));
        let (mut files, mut freed) = (files.into_iter().peekable(), 0);
        while freed < goal && files.peek().is_some() {
            let (mut few, mut copied, mut garbage) = (Vec::new(), 0, 0);
            while let Some((file, (len, live))) =
                files.next_if(|(_, (_, live))| few.is_empty() || copied + live <= self.slice_bytes)
            {
                few.push(file);
                (copied, garbage) = (copied + live, garbage + len.saturating_sub(live));
            }
            few.sort();
            // A large blob may have no room for its copy.
            if copied + MARGIN_BYTES + self.files.reserve.index_headroom_bytes()
                <= self.files.reserve.reachable_bytes()
            {
                self.empty(lock, &few)?;
                freed += garbage;
            }
        }
        Ok(freed)
    }

    /// Syncs everything, and gives back the ids and the space that were taken ahead.
    pub fn close(&self, storage: &mut Storage) -> Result<()> {
        let position = storage.position();
        self.files.disk.check_present()?;
        storage.journal.trim()?;
        self.files.syncer.sync_to(position)?;
        self.files.manifest.amend(|manifest| {
            manifest.synced = position;
            manifest.id_ceiling = storage.next_id();
        })?;
        storage.admission.fit_reserve(&storage.journal)
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        // Calls and snapshots may outlive us, and must not touch the next owner's files.
        self.files.blobs.close();
        self.files.data.close();
        self.files.syncer.close();
        self.files.manifest.close();
    }
}
