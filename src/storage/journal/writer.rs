//! Appending to a journal. Room is allocated ahead, so a full disk shows before a commit starts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::frame::{self, Frame};
use crate::model::{Durability, Result};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::file::DiskFile;
use crate::storage::fs::os::{Fill, Mapping};
use crate::storage::position::{FrameSeed, JOURNAL_HEADER_BYTES, JournalNo, Position, Salt};

/// Address space only: pages cost nothing until they are written.
const MAPPED_BYTES: u64 = 64 << 20;
/// From this size up, one system call is cheaper than a fault for each page.
const MAX_MAPPED_FRAME_BYTES: usize = 8 << 10;
/// The mapping lets go of what is written in pieces of this size.
const RELEASED_BYTES: u64 = 1 << 20;
/// Always left free, so that the end mark cannot fail for want of room.
const END_MARK_BYTES: u64 = 16;

/// A journal is tuned anew after each stretch of this length: for syncs, if it has had that many.
const TUNING_BYTES: u64 = 64 << 10;
const FREQUENT_SYNCS: u64 = 4;

/// What a journal makes cheap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) enum JournalTuning {
    /// Small appends are a memory copy, where mapping the file is safe.
    Appends,
    /// Appends are system calls, since a mapped page faults again after each sync. Room is written with zeros, and
    /// not only allocated, so that a sync need not wait for the file system's own journal.
    Syncs,
}

impl From<Durability> for JournalTuning {
    fn from(durability: Durability) -> Self {
        match durability {
            Durability::ProcessCrash => Self::Appends,
            Durability::Accepted | Durability::PowerLoss => Self::Syncs,
        }
    }
}

/// The part of a journal that syncing threads share with its writer.
pub(in crate::storage) struct JournalFile {
    pub number: JournalNo,
    pub seed: FrameSeed,
    /// Once it is in use, it is synced only by [`sync`](Self::sync).
    pub file: DiskFile,
    written: AtomicU64,
    /// Since it was last tuned.
    syncs: AtomicU64,
}

impl JournalFile {
    pub fn sync(&self) -> Result<()> {
        self.syncs.fetch_add(1, Ordering::Relaxed);
        self.file.sync()
    }

    pub fn written(&self) -> Position {
        Position { journal: self.number, offset: self.written.load(Ordering::Acquire) }
    }
}

pub(in crate::storage) struct Journal {
    shared: Arc<JournalFile>,
    end: u64,
    /// The file's length. All of it has disk blocks, and past `end` it is zero.
    capacity: u64,
    mapping: Option<Mapping>,
    /// Up to here an append is nothing but a copy into the mapping.
    plain_until: u64,
    pub tuning: JournalTuning,
}

impl Journal {
    /// Creates an empty journal that will be there after a power cut.
    pub fn create(disk: &Disk, salt: Salt, number: JournalNo) -> Result<Self> {
        let file = disk.create(disk.journal_path(number))?;
        file.write_at(0, &frame::header(salt, number))?;
        let mut journal = Self::resume(file, salt, Position::start_of(number))?;
        journal.grow(JOURNAL_HEADER_BYTES + END_MARK_BYTES)?;
        disk.sync_root()?;
        Ok(journal)
    }

    /// Continues a journal at `end`. What lies beyond is cut off for good first, so that a
    /// stale frame can never follow a new one.
    pub fn resume(file: DiskFile, salt: Salt, end: Position) -> Result<Self> {
        file.truncate(end.offset)?;
        file.sync()?;
        let shared = Arc::new(JournalFile {
            number: end.journal,
            seed: FrameSeed::of(salt, end.journal),
            file,
            written: end.offset.into(),
            syncs: 0.into(),
        });
        let mapping = Mapping::new(shared.file.file(), MAPPED_BYTES);
        Ok(Self {
            shared,
            end: end.offset,
            capacity: end.offset,
            mapping,
            plain_until: 0,
            tuning: JournalTuning::Appends,
        })
    }

    /// Makes room before the journal is in use, so that no commit has to under the store's mutex.
    pub fn grow_ahead(&mut self, capacity: u64) -> Result<()> {
        self.grow(capacity.max(self.capacity + 1))?;
        if self.tuning == JournalTuning::Syncs { self.shared.file.sync() } else { Ok(()) }
    }

    pub fn shared(&self) -> Arc<JournalFile> {
        self.shared.clone()
    }

    #[inline]
    pub fn position(&self) -> Position {
        Position { journal: self.shared.number, offset: self.end }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// The capacity that `bytes` more would need.
    #[inline]
    pub fn capacity_for(&self, bytes: u64) -> u64 {
        self.end + bytes + END_MARK_BYTES
    }

    pub fn grow(&mut self, capacity: u64) -> Result<()> {
        let fill = if self.tuning == JournalTuning::Syncs { Fill::Written } else { Fill::Unwritten };
        self.shared.file.allocate(self.capacity..capacity, fill)?;
        self.capacity = capacity;
        Ok(())
    }

    #[inline(always)]
    pub fn append(&mut self, frame: &mut Frame) -> Result<()> {
        let bytes = frame.finish(self.shared.seed, self.end);
        let end = self.end + bytes.len() as u64;
        let is_copied = end <= self.plain_until
            && bytes.len() <= MAX_MAPPED_FRAME_BYTES
            && self.mapping.as_mut().is_some_and(|mapping| mapping.write(self.end, bytes));
        if !is_copied {
            self.write_and_tune(bytes)?;
        }
        self.end = end;
        self.shared.written.store(end, Ordering::Release);
        Ok(())
    }

    #[inline(never)]
    fn write_and_tune(&mut self, bytes: &[u8]) -> Result<()> {
        let (end, file) = (self.end + bytes.len() as u64, &self.shared.file);
        let is_mapped = self.tuning == JournalTuning::Appends
            && end <= self.capacity
            && bytes.len() <= MAX_MAPPED_FRAME_BYTES;
        file.write_through(self.mapping.as_mut().filter(|_| is_mapped), self.end, bytes)?;
        if end / TUNING_BYTES != self.end / TUNING_BYTES {
            let is_synced_often = self.shared.syncs.swap(0, Ordering::Relaxed) >= FREQUENT_SYNCS;
            self.tuning = if is_synced_often { JournalTuning::Syncs } else { JournalTuning::Appends };
        }
        let [released, filled] = [self.end, end].map(|offset| offset - offset % RELEASED_BYTES);
        if let Some(mapping) = self.mapping.as_mut().filter(|_| released < filled) {
            mapping.release(released..filled);
        }
        self.capacity = self.capacity.max(end);
        let is_plain = self.tuning == JournalTuning::Appends && !file.is_observed();
        self.plain_until = if is_plain { self.capacity.min(end | (TUNING_BYTES - 1)) } else { 0 };
        Ok(())
    }

    pub fn mark_end(&mut self) -> Result<()> {
        self.append(&mut Frame::end_mark())
    }

    /// Gives back the room that was allocated ahead.
    pub fn trim(&mut self) -> Result<()> {
        (self.capacity, self.plain_until) = (self.end, 0);
        self.shared.file.truncate(self.end)
    }
}
