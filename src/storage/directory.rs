//! The files of a store, and who owns them.

use std::fs::{self, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::block::BlockNo;
use super::disk::{self, Disk, DiskFile, DiskStep};
use super::journal::JournalNo;
use super::manifest::Manifest;
use super::os;
use crate::{Error, Result};

pub(super) const MANIFEST: &str = "sledq.manifest";
pub(super) const NEW_MANIFEST: &str = "sledq.manifest.new";
pub(super) const RESERVE: &str = "reserve";
const LOCK: &str = "sledq.lock";
const JOURNAL_PREFIX: &str = "journal-";
const VOLUME_PREFIX: &str = "sled-";
const DYING_OWNER_PATIENCE: Duration = Duration::from_secs(5);

impl Disk {
    pub(super) fn journal_path(&self, number: JournalNo) -> PathBuf {
        self.root().join(format!("{JOURNAL_PREFIX}{:012}", number.0))
    }

    pub(super) fn volume_path(&self, first: BlockNo) -> PathBuf {
        self.root().join(format!("{VOLUME_PREFIX}{:012}", first.0))
    }

    pub(super) fn journals(&self) -> Result<Vec<JournalNo>> {
        Ok(self.numbered(JOURNAL_PREFIX)?.into_iter().map(JournalNo).collect())
    }

    pub(super) fn volumes(&self) -> Result<Vec<BlockNo>> {
        Ok(self.numbered(VOLUME_PREFIX)?.into_iter().map(BlockNo).collect())
    }

    fn numbered(&self, prefix: &str) -> Result<Vec<u64>> {
        let names = disk::list(self.root())?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| number_after(prefix, name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Bytes in the store's files.
    pub fn used_bytes(&self) -> u64 {
        bytes_under(self.root())
    }
}

fn number_after(prefix: &str, name: &str) -> Option<u64> {
    name.strip_prefix(prefix).filter(|digits| digits.len() >= 12)?.parse().ok()
}

/// A file that a checkpoint removes while we look counts as empty.
fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |metadata| metadata.len()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// No directory, an empty one, or one whose creation as a store never finished.
    Nothing,
    Store,
}

/// Tells what is at the store's path without changing it.
pub(super) fn inspect(disk: &Disk) -> Result<Contents> {
    let root = disk.root();
    match fs::metadata(root) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Contents::Nothing),
        Err(cause) => return Err(Error::io("read", root, cause)),
        Ok(metadata) if !metadata.is_dir() => {
            return Err(not_a_store(root, "it is a file; name a directory"));
        }
        Ok(_) => {}
    }
    let names = disk::list(root)?;
    let is_data = |name: &String| {
        [JOURNAL_PREFIX, VOLUME_PREFIX].iter().any(|prefix| number_after(prefix, name).is_some())
    };
    if names.iter().any(is_data) || root.join(MANIFEST).exists() {
        Manifest::refuse_newer(disk)?;
        return Ok(Contents::Store);
    }
    match names.iter().find(|name| ![LOCK, NEW_MANIFEST, "lost+found"].contains(&name.as_str())) {
        Some(name) => Err(not_a_store(root, &format!("it holds {name:?}; name a new or empty directory"))),
        None => Ok(Contents::Nothing),
    }
}

fn not_a_store(path: &Path, reason: &str) -> Error {
    Error::NotAStore { path: path.to_owned(), reason: reason.to_owned() }
}

/// Fails unless there is a store, sound or not, at the path.
pub(super) fn require_store(disk: &Disk) -> Result<()> {
    match inspect(disk)? {
        Contents::Store => Ok(()),
        Contents::Nothing => Err(not_a_store(
            disk.root(),
            "there is none at that path; check it, or create one by pushing a job",
        )),
    }
}

/// Creates the directory and its missing parents so that they survive a power cut.
pub(super) fn create(disk: &Disk) -> Result<()> {
    let root = disk.root();
    let missing = root.ancestors().take_while(|path| !path.exists()).count();
    disk.step(DiskStep::Create, root, || fs::create_dir_all(root))?;
    root.ancestors().skip(1).take(missing).try_for_each(|parent| disk.sync_directory(parent))
}

/// The right to change a store. The system takes it back when its process dies.
pub(super) struct Ownership(DiskFile);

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
            if !pid.is_some_and(os::is_dying) || started.elapsed() > DYING_OWNER_PATIENCE {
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
