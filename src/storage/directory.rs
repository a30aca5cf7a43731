//! Telling whether a path holds a store, and making the directory for a new one.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::fs::disk::{self, Disk};
use super::fs::names::{LOCK, MANIFEST, NEW_MANIFEST, holds_data};
use super::manifest::Manifest;
use crate::model::{DiskStep, Error, Result};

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
    if names.iter().any(|name| holds_data(name)) || root.join(MANIFEST).exists() {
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
