//! Copies in a temporary directory, for reading what must not or cannot be written. sled writes to
//! any database that it opens.

use std::path::Path;
use std::{fs, io};

use super::disk::{Disk, required_file_error};
use crate::model::{Error, PrivateDirectory, Result};

pub(in crate::storage) struct Scratch {
    /// Has the root of the store that it stands in for, so that messages name that.
    pub disk: Disk,
    source: Disk,
    _directory: PrivateDirectory,
}

impl Scratch {
    pub fn for_store(source: &Disk) -> Result<Self> {
        let directory = PrivateDirectory::temporary()?;
        let private = directory.store();
        fs::create_dir(&private).map_err(|cause| Error::io("create", &private, cause))?;
        let disk = Disk::new(source.root(), None)?.anchored_at(&private)?;
        Ok(Self { disk, source: source.clone(), _directory: directory })
    }

    /// Copies a file or a directory of the store.
    pub fn copy(&self, path: &Path) -> Result<()> {
        let from = self.source.locate(path).map_err(|cause| required_file_error(path, cause))?;
        if from.is_dir() {
            self.make(path, |to| fs::create_dir(to))?;
            return self.source.list(path)?.iter().try_for_each(|name| self.copy(&path.join(name)));
        }
        let from = self.source.open_read_only(path.to_owned())?;
        self.make(path, |to| io::copy(&mut from.file(), &mut fs::File::create(to)?).map(drop))
    }

    /// Like [`copy`](Self::copy) for a directory, except that a file with a bad sector is cut short there.
    pub fn copy_readable(&self, directory: &Path) -> Result<()> {
        let names = self.source.list(directory)?;
        self.make(directory, |to| fs::create_dir(to))?;
        names.iter().try_for_each(|name| {
            self.copy(&directory.join(name))
                .or_else(|error| if error.is_damage() { Ok(()) } else { Err(error) })
        })
    }

    /// Like [`copy`](Self::copy), for what is large and will only be read.
    #[cfg(unix)]
    pub fn link(&self, path: &Path) -> Result<()> {
        self.make(path, |to| std::os::unix::fs::symlink(self.source.locate(path)?, to))
    }

    #[cfg(not(unix))]
    pub fn link(&self, path: &Path) -> Result<()> {
        self.copy(path)
    }

    fn make(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let made = self.disk.locate(path).and_then(|to| make(&to));
        made.map_err(|cause| Error::io("make a temporary copy of", path, cause))
    }
}
