//! The lock that gives a store one owner.

use std::fs::{self, TryLockError};
use std::time::{Duration, Instant};

use super::disk::{Disk, DiskFile};
use super::names::LOCK;
use super::os;
use crate::model::{Error, Result};

const DYING_OWNER_WAIT: Duration = Duration::from_secs(5);

/// The right to change a store. The system takes it back when its process dies.
pub(in crate::storage) struct Ownership(DiskFile);

impl Ownership {
    pub fn acquire(disk: &Disk) -> Result<Self> {
        let owner = Self::lock(disk.create(disk.root().join(LOCK))?, disk)?;
        // The id only improves a message, and a full disk must not stop the store from opening.
        let _ = owner.0.write_at(0, format!("{:<10}\n", std::process::id()).as_bytes());
        Ok(owner)
    }

    /// Keeps owners out without writing anything. A store with no lock file has no owner.
    pub fn borrow(disk: &Disk) -> Result<Option<Self>> {
        let path = disk.root().join(LOCK);
        path.exists().then(|| Self::lock(disk.open_read_only(path)?, disk)).transpose()
    }

    fn lock(file: DiskFile, disk: &Disk) -> Result<Self> {
        let started = Instant::now();
        loop {
            let pid = match file.file().try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", file.path(), cause)),
                Err(TryLockError::WouldBlock) => {
                    fs::read_to_string(file.path()).ok().and_then(|text| text.trim().parse().ok())
                }
            };
            // A killed owner keeps its lock until the disk has answered it, and a supervisor may
            // restart it sooner than that.
            if !pid.is_some_and(os::is_dying) || started.elapsed() > DYING_OWNER_WAIT {
                return Err(Error::Locked { path: disk.root().to_owned(), pid });
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        // A child between fork and exec shares the descriptor, so closing ours is not enough.
        // If this fails, the close that follows still releases the lock.
        let _ = self.0.file().unlock();
    }
}
