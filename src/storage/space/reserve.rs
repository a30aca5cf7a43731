//! Disk space held back, so that a store on a full disk can still open, checkpoint and drain.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::model::{Error, Result};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::file::DiskFile;
use crate::storage::fs::names::RESERVE;
use crate::storage::fs::os;

/// What sled may need to open and to take a transaction, since it allocates by the segment.
pub(in crate::storage) const INDEX_HEADROOM_BYTES: u64 = 3 << 20;
/// Growing in steps keeps it from costing a system call for each journal extension.
const STEP_BYTES: u64 = 256 << 10;

pub(in crate::storage) struct Reserve {
    disk: Disk,
    held: Mutex<ReserveFile>,
    /// Some of it was given up or the disk is full, and the store may not grow until it is held again.
    spent: AtomicBool,
}

struct ReserveFile {
    file: DiskFile,
    bytes: u64,
    /// Free space that a running checkpoint counts on.
    promised_bytes: u64,
}

impl Reserve {
    pub fn open(disk: &Disk) -> Result<Self> {
        let file = disk.create(disk.root().join(RESERVE))?;
        // `cp` leaves holes for its zeros, and those hold no space back.
        let (bytes, has_holes) = (file.len()?, os::has_holes(file.file()));
        let held = ReserveFile { bytes, file, promised_bytes: 0 };
        let is_full = disk.free_bytes().is_some_and(|free| free < STEP_BYTES);
        let reserve = Self { disk: disk.clone(), held: Mutex::new(held), spent: AtomicBool::new(is_full) };
        if has_holes {
            reserve.trim(0)?;
            reserve.top_up(bytes)?;
        }
        Ok(reserve)
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.spent.load(Relaxed)
    }

    /// For a write that met a full disk without asking the reserve, as that of a blob does.
    pub fn note_full_disk(&self) {
        self.spent.store(true, Relaxed);
    }

    /// Holds at least `target_bytes`, provided that `spare_bytes` then remain free.
    pub fn hold(&self, target_bytes: u64, spare_bytes: u64) -> Result<()> {
        let mut held = self.held.lock();
        let target_bytes = target_bytes.next_multiple_of(STEP_BYTES);
        if held.promised_bytes > 0 {
            let wanted = target_bytes.saturating_sub(held.bytes) + spare_bytes + held.promised_bytes;
            if self.free_bytes() < wanted {
                return Err(Error::io("extend", held.file.path(), std::io::ErrorKind::StorageFull.into()));
            }
        }
        if held.bytes < target_bytes {
            held.file.allocate(held.bytes..target_bytes, os::Fill::Unwritten)?;
            held.bytes = target_bytes;
        }
        self.spent.store(false, Relaxed);
        Ok(())
    }

    /// Gives up just enough to leave `bytes` free: what is freed, any program may take.
    pub fn make_free(&self, bytes: u64) -> Result<()> {
        self.spend(bytes.saturating_sub(self.free_bytes()))
    }

    /// Gives up `bytes`, or all that is left.
    pub fn spend(&self, bytes: u64) -> Result<()> {
        if bytes > 0 {
            self.spent.store(true, Relaxed);
            self.shrink(|held| held.saturating_sub(bytes.saturating_add(STEP_BYTES)))?;
        }
        Ok(())
    }

    /// Frees `bytes` for a checkpoint and keeps pushes from taking them. Zero ends the promise.
    pub fn promise(&self, bytes: u64) -> Result<()> {
        self.held.lock().promised_bytes = bytes;
        self.make_free(bytes)
    }

    /// Gives back what a store that has shrunk no longer needs.
    pub fn trim(&self, target_bytes: u64) -> Result<()> {
        self.shrink(|_| target_bytes.next_multiple_of(STEP_BYTES))
    }

    /// Grows towards `target_bytes` as far as the disk allows. Pushes keep the reserve whole, but
    /// a store that only drains grows too.
    pub fn top_up(&self, target_bytes: u64) -> Result<()> {
        let mut held = self.held.lock();
        let bytes = target_bytes.min(held.bytes.saturating_add(self.free_bytes().saturating_sub(STEP_BYTES)));
        if held.bytes < bytes {
            match held.file.allocate(held.bytes..bytes, os::Fill::Unwritten) {
                Err(error) if error.is_disk_full() => {}
                allocated => allocated.map(|()| held.bytes = bytes)?,
            }
        }
        Ok(())
    }

    /// Whether `bytes` could be written for work that can wait, without touching the reserve.
    pub fn can_spare(&self, bytes: u64) -> bool {
        !self.is_spent() && self.free_bytes() >= bytes
    }

    /// What must be free for sled to open or to take a transaction.
    pub fn index_headroom_bytes(&self) -> u64 {
        let within_cap = self.disk.cap().filter(|_| self.disk.is_held_by_cap());
        within_cap.map_or(INDEX_HEADROOM_BYTES, |cap| cap.index_step_bytes() + STEP_BYTES)
    }

    pub fn held_bytes(&self) -> u64 {
        self.held.lock().bytes
    }

    /// The most that could be written: free space and the reserve together.
    pub fn reachable_bytes(&self) -> u64 {
        self.free_bytes().saturating_add(self.held_bytes())
    }

    fn shrink(&self, new_len: impl FnOnce(u64) -> u64) -> Result<()> {
        let mut held = self.held.lock();
        let bytes = new_len(held.bytes);
        if bytes < held.bytes {
            held.file.truncate(bytes)?;
            held.bytes = bytes;
        }
        Ok(())
    }

    fn free_bytes(&self) -> u64 {
        self.disk.free_bytes().unwrap_or(u64::MAX)
    }
}
