//! Directories for work in progress, which do not pile up when their processes are killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use tempfile::TempDir;

use crate::model::{Error, Result};

const STORE: &str = "store";
/// Locked for as long as the directory is in use.
const LOCK: &str = "in-use";

/// Only this user can enter it. It is removed when it is dropped, or after a kill by the next one of its kind.
pub(crate) struct PrivateDirectory {
    /// Closed first, since Windows removes no file that is open.
    _lock: File,
    directory: TempDir,
}

impl PrivateDirectory {
    /// Makes one in the system's temporary directory.
    pub fn temporary() -> Result<Self> {
        const PREFIX: &str = "sledq-temporary-";
        // That directory can be large, so a process lists it only once.
        static SWEEP: Once = Once::new();
        let parent = std::env::temp_dir();
        SWEEP.call_once(|| remove_abandoned(&parent, PREFIX));
        Self::create(&parent, PREFIX)
    }

    pub fn create(parent: &Path, prefix: &str) -> Result<Self> {
        let create = || {
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let directory = builder.prefix(prefix).tempdir_in(parent)?;
            // The file gets its name once it is locked, or another process could take it for abandoned.
            let unnamed = directory.path().join("locking");
            let lock = File::create(&unnamed)?;
            lock.lock()?;
            fs::rename(unnamed, directory.path().join(LOCK))?;
            Ok(Self { _lock: lock, directory })
        };
        create().map_err(|cause: io::Error| Error::io("create a directory in", parent, cause))
    }

    /// The place for a store within it, which does not exist at first.
    pub fn store(&self) -> PathBuf {
        self.directory.path().join(STORE)
    }
}

/// Removes this user's directories with that prefix whose processes have died.
pub(crate) fn remove_abandoned(parent: &Path, prefix: &str) {
    let is_abandoned = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && is_ours(&metadata))
            && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_abandoned) {
        match fs::remove_dir_all(entry.path()) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Error::io("remove", &entry.path(), cause).report("removing what a killed process has left");
            }
            _ => {}
        }
    }
}

#[cfg(unix)]
fn is_ours(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::uid(file) == rustix::process::geteuid().as_raw()
}

#[cfg(not(unix))]
fn is_ours(_: &fs::Metadata) -> bool {
    true
}
