//! Telling whether a path holds a store, and getting hold of it.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::fs::disk::{Disk, MANIFEST};
use super::fs::names::{INDEX, LOCK, NEW_MANIFEST, holds_data};
use super::fs::ownership::Ownership;
use super::fs::scratch::Scratch;
use super::manifest::Manifest;
use crate::model::{Error, OpenMode, Result, StorageConfig};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    /// No directory, an empty one, or one whose creation as a store never finished.
    Nothing,
    Store,
}

/// Tells what is at the store's path without changing it.
fn inspect(disk: &Disk) -> Result<Contents> {
    let root = disk.root();
    match disk.locate(root).and_then(fs::metadata) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Contents::Nothing),
        Err(cause) => return Err(Error::io("read", root, cause)),
        Ok(metadata) if !metadata.is_dir() => {
            return Err(not_a_store(root, "it is a file; name a directory"));
        }
        Ok(_) => {}
    }
    let names = disk.list(root)?;
    if names.iter().any(|name| holds_data(name)) || disk.exists(&root.join(MANIFEST)) {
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
fn require_store(disk: &Disk) -> Result<()> {
    match inspect(disk)? {
        Contents::Store => Ok(()),
        Contents::Nothing => Err(not_a_store(
            disk.root(),
            "there is none at that path; check it, or create one by pushing a job",
        )),
    }
}

/// Keeps other owners out of a directory for as long as it lives.
pub(super) struct Directory {
    pub disk: Disk,
    _scratch: Option<Scratch>,
    _ownership: Ownership,
}

impl Directory {
    pub fn open(path: &Path, config: &StorageConfig) -> Result<Self> {
        if config.mode == OpenMode::Scratch {
            return Self::borrow(path, config)?.with_scratch_copy();
        }
        let mut disk = Disk::new(path, config.observer.clone())?;
        disk.skips_syncs = config.skips_syncs();
        if config.mode == OpenMode::Existing {
            require_store(&disk)?;
        } else if inspect(&disk)? == Contents::Nothing {
            disk.create_directories(disk.root())?;
        }
        let disk = disk.anchored_at(path)?;
        let ownership = Ownership::acquire(&disk, config.lock_wait)?;
        // Looked at again, since another process may have made the store in the meantime.
        if inspect(&disk)? == Contents::Nothing {
            Manifest::create(&disk)?;
        }
        Ok(Self { disk, _scratch: None, _ownership: ownership })
    }

    /// For reading a store, sound or not, without writing to it.
    pub fn borrow(path: &Path, config: &StorageConfig) -> Result<Self> {
        let disk = Disk::new(path, None)?;
        require_store(&disk)?;
        let disk = disk.anchored_at(path)?;
        Ok(Self { _ownership: Ownership::borrow(&disk, config.lock_wait)?, _scratch: None, disk })
    }

    /// An open store writes to its manifest, journals and index. Data files that it finds are only
    /// read and deleted, so links will do for them.
    fn with_scratch_copy(self) -> Result<Self> {
        let (disk, scratch) = (&self.disk, Scratch::for_store(&self.disk)?);
        let named = [MANIFEST, INDEX].map(|name| disk.root().join(name));
        let journals = disk.journals()?.into_iter().map(|number| disk.journal_path(number));
        named
            .into_iter()
            .filter(|path| disk.exists(path))
            .chain(journals)
            .try_for_each(|path| scratch.copy(&path))?;
        disk.data_files()?.into_iter().try_for_each(|number| scratch.link(&disk.data_path(number)))?;
        disk.volumes()?.into_iter().try_for_each(|first| scratch.link(&disk.volume_path(first)))?;
        Ok(Self { disk: scratch.disk.clone(), _scratch: Some(scratch), ..self })
    }
}
