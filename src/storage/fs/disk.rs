//! Every change to a file passes through here, so that tests can watch it or make it fail.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::os;
use crate::model::{DiskObserver, DiskStep, Error, Result};

/// A store's directory.
#[derive(Clone)]
pub(crate) struct Disk {
    root: Arc<Path>,
    observer: Option<Arc<dyn DiskObserver>>,
}

impl Disk {
    pub fn new(root: &Path, observer: Option<Arc<dyn DiskObserver>>) -> Result<Self> {
        // Absolute, so that the program may change its working directory.
        let root = std::path::absolute(root).map_err(|cause| Error::io("find", root, cause))?;
        Ok(Self { root: root.into(), observer })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    #[inline]
    pub fn step<T>(&self, step: DiskStep, path: &Path, run: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let allowed = self.observer.as_ref().map_or(Ok(()), |observer| observer.before(step, path));
        allowed.and_then(|()| run()).map_err(|cause| Error::io(step.action(), path, cause))
    }

    /// Opens a file for reading and writing, and creates it if it is missing.
    pub fn create(&self, path: PathBuf) -> Result<DiskFile> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        let file = self.step(DiskStep::Create, &path, || options.open(&path))?;
        Ok(DiskFile { disk: self.clone(), path, file })
    }

    /// Opens a file that the store cannot do without.
    pub fn open(&self, path: PathBuf) -> Result<DiskFile> {
        self.open_with(path, OpenOptions::new().read(true).write(true))
    }

    pub fn open_read_only(&self, path: PathBuf) -> Result<DiskFile> {
        self.open_with(path, OpenOptions::new().read(true))
    }

    fn open_with(&self, path: PathBuf, options: &OpenOptions) -> Result<DiskFile> {
        let file = options.open(&path).map_err(|cause| required_file_error(&path, cause))?;
        Ok(DiskFile { disk: self.clone(), path, file })
    }

    pub fn sync_directory(&self, path: &Path) -> Result<()> {
        self.step(DiskStep::SyncDirectory, path, || os::sync_directory(path))
    }

    pub fn sync_root(&self) -> Result<()> {
        self.sync_directory(&self.root)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.step(DiskStep::Rename, from, || fs::rename(from, to))
    }

    /// Removes a file or a whole directory. One that is already gone is no error.
    pub fn remove(&self, path: &Path) -> Result<()> {
        self.step(DiskStep::Remove, path, || {
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
        })
    }
}

/// A required file that is missing is damage; any other failure is the system's.
pub(in crate::storage) fn required_file_error(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => Error::corrupt(path, "it is missing"),
        _ => Error::io("read", path, cause),
    }
}

/// The names in a directory.
pub(in crate::storage) fn list(directory: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(directory).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.map_err(|cause| required_file_error(directory, cause))
}

pub(crate) struct DiskFile {
    disk: Disk,
    path: PathBuf,
    file: File,
}

impl DiskFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn len(&self) -> Result<u64> {
        let metadata = self.file.metadata().map_err(|cause| Error::io("read", &self.path, cause))?;
        Ok(metadata.len())
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_through(None, offset, bytes)
    }

    /// Writes through `mapping` if it covers the range, and with a system call otherwise.
    pub(in crate::storage) fn write_through(
        &self,
        mapping: Option<&mut os::Mapping>,
        offset: u64,
        bytes: &[u8],
    ) -> Result<()> {
        self.disk.step(DiskStep::Write, &self.path, || {
            if mapping.is_some_and(|mapping| mapping.write(offset, bytes)) {
                return Ok(());
            }
            os::write_at(&self.file, offset, bytes)
        })
    }

    /// Grows the file from `range.start`, its length, to `range.end`.
    pub fn allocate(&self, range: Range<u64>, fill: os::Fill) -> Result<()> {
        let len = range.start;
        self.disk.step(DiskStep::Allocate, &self.path, || {
            // A failed allocation keeps what it got, which is the last of the disk's room.
            os::allocate(&self.file, range, fill).or_else(|cause| self.file.set_len(len).and(Err(cause)))
        })
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.disk.step(DiskStep::Truncate, &self.path, || self.file.set_len(len))
    }

    /// A failed sync may have dropped its pages, so it is never the kind of error to retry.
    pub fn sync(&self) -> Result<()> {
        self.disk.step(DiskStep::Sync, &self.path, || self.file.sync_data()).map_err(Error::needing_reopen)
    }
}
