//! Holding on to a directory, whatever becomes of its name.
//!
//! If the directory is moved or removed and another store is made at its path, an owner that went
//! by that path would write into the new store.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(super) struct Anchor {
    /// `None` where a directory cannot be opened. There, one with open files cannot be moved either.
    pub handle: Option<File>,
    /// Through the handle where the system offers that, and otherwise the directory's own path.
    path: PathBuf,
}

impl Anchor {
    #[cfg(unix)]
    pub fn new(directory: &Path) -> io::Result<Self> {
        use std::os::fd::AsRawFd;
        let handle = File::open(directory)?;
        let alias = Path::new("/proc/self/fd").join(handle.as_raw_fd().to_string());
        let path = if is_same_file(&handle, &alias) { alias } else { directory.to_owned() };
        Ok(Self { handle: Some(handle), path })
    }

    #[cfg(not(unix))]
    pub fn new(directory: &Path) -> io::Result<Self> {
        Ok(Self { handle: None, path: directory.to_owned() })
    }

    /// A path that leads to the directory, or `NotFound` if none does any more.
    pub fn path(&self) -> io::Result<&Path> {
        match &self.handle {
            Some(handle) if !is_same_file(handle, &self.path) => Err(io::ErrorKind::NotFound.into()),
            _ => Ok(&self.path),
        }
    }
}

#[cfg(unix)]
fn is_same_file(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()).is_some_and(|ours| identity(fs::metadata(path)) == Some(ours))
}

#[cfg(not(unix))]
fn is_same_file(_: &File, path: &Path) -> bool {
    fs::metadata(path).is_ok()
}
