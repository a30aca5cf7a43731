//! The locks that give a store one owner.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::file::DiskFile;
use super::names::LOCK;
use super::os;
use crate::model::{Error, Result};

const DYING_OWNER_WAIT: Duration = Duration::from_secs(5);
/// The system's locks cannot be awaited with a timeout.
const RETRY_INTERVAL: Duration = Duration::from_millis(5);
const MAX_PID_BYTES: u64 = 32;

/// The right to change a store. The system takes it back when its process dies.
///
/// It locks the directory, since a lock file can be deleted under its holder. It also locks that
/// file, which names the owner, and is all that Windows and the first release have.
pub(in crate::storage) struct Ownership {
    disk: Disk,
    file: Option<DiskFile>,
}

impl Ownership {
    pub fn acquire(disk: &Disk, wait: Duration) -> Result<Self> {
        let owner = Self { disk: disk.clone(), file: Some(disk.create(disk.root().join(LOCK))?) };
        owner.lock(wait, File::try_lock)?;
        // The id only improves a message, and a full disk must not stop the store from opening.
        let _ = owner
            .file
            .as_ref()
            .map(|file| file.write_at(0, format!("{:<10}\n", std::process::id()).as_bytes()));
        Ok(owner)
    }

    /// Keeps owners out without writing anything.
    pub fn borrow(disk: &Disk, wait: Duration) -> Result<Self> {
        let path = disk.root().join(LOCK);
        let file = disk.exists(&path).then(|| disk.open_read_only(path)).transpose()?;
        let reader = Self { disk: disk.clone(), file };
        reader.lock(wait, File::try_lock_shared).map(|()| reader)
    }

    fn handles(&self) -> impl Iterator<Item = &File> {
        self.disk.directory_handle().into_iter().chain(self.file.as_ref().map(DiskFile::file))
    }

    fn lock(&self, wait: Duration, try_lock: fn(&File) -> Result<(), TryLockError>) -> Result<()> {
        let started = Instant::now();
        loop {
            match self.handles().try_for_each(try_lock) {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(cause)) => return Err(Error::io("lock", self.disk.root(), cause)),
                Err(TryLockError::WouldBlock) => {}
            }
            let text = self.file.as_ref().and_then(|file| file.read_up_to(MAX_PID_BYTES).ok());
            let pid = text.and_then(|text| str::from_utf8(&text).ok()?.trim().parse().ok());
            // A killed owner keeps its lock until the disk has answered it, and a supervisor may
            // restart it sooner than that.
            let wait = if pid.is_some_and(os::is_dying) { wait.max(DYING_OWNER_WAIT) } else { wait };
            if started.elapsed() >= wait {
                return Err(Error::Locked { path: self.disk.root().to_owned(), pid });
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        // A child between fork and exec shares the descriptors, so closing ours is not enough.
        // If this fails, the close that follows still releases the lock.
        self.handles().for_each(|handle| _ = handle.unlock());
    }
}
