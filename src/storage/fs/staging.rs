//! Building a new store out of the way, so that an unfinished copy never passes for a whole one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::disk::{Disk, MANIFEST};
use super::permissions;
use crate::model::{Error, Result};

const STORE: &str = "store";
/// Locked by the process that builds there.
const LOCK: &str = "lock";

pub(crate) struct Staging {
    source: PathBuf,
    target: Disk,
    /// Only this user can enter it. The new store is built inside.
    private: PathBuf,
    /// A directory that exists may be a mount point or a link, or have rights that its user chose.
    /// So it is filled, and not replaced.
    fills_target: bool,
    lock: Option<File>,
}

impl Staging {
    /// Fails unless `target` is free or an empty directory, and outside the store at `source`.
    pub fn new(source: &Path, target: &Path) -> Result<Self> {
        let target = Disk::new(target, None)?;
        let root = target.root();
        let fills_target = root.symlink_metadata().is_ok();
        let real = |path: &Path| path.ancestors().find_map(|path| path.canonicalize().ok());
        if let (Some(source), Some(target)) = (source.canonicalize().ok(), real(root))
            && target.starts_with(source)
        {
            return Err(Error::invalid(format!("{root:?} is inside the store; name a directory outside it")));
        }
        let prefix = format!("{}.partial-", root.file_name().unwrap_or_default().display());
        let parent = if fills_target { root } else { root.parent().unwrap_or(root) };
        remove_abandoned(&target, parent, &prefix)?;
        if fills_target && !(root.is_dir() && target.list(root)?.iter().all(|name| name == "lost+found")) {
            return Err(Error::invalid(format!("{root:?} already exists; name a new or empty directory")));
        }
        let private = parent.join(format!("{prefix}{:08x}", fastrand::u32(..)));
        target.create_directories(parent)?;
        permissions::create_private(&private).map_err(|cause| Error::io("create", &private, cause))?;
        let path = private.join(LOCK);
        let mut staging = Self { source: source.to_owned(), target, private, fills_target, lock: None };
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        staging.lock = Some(lock.map_err(|cause| Error::io("lock", &path, cause))?);
        Ok(staging)
    }

    pub fn path(&self) -> PathBuf {
        self.private.join(STORE)
    }

    /// Moves the closed store to its place.
    pub fn publish(self) -> Result<()> {
        let (root, built) = (self.target.root(), self.path());
        let names = self.target.list(&built)?;
        for path in names.iter().map(|name| built.join(name)).chain([built.clone()]) {
            let given = if self.fills_target && path != built {
                permissions::give_to_owner_of(&path, root)
            } else {
                Ok(())
            };
            given
                .and_then(|()| permissions::hide_like(&path, &self.source, &self.source.join(MANIFEST)))
                .map_err(|cause| Error::io("set the rights of", &path, cause))?;
        }
        if !self.fills_target {
            self.target.rename(&built, root)?;
            return root.parent().map_or(Ok(()), |parent| self.target.sync_directory(parent));
        }
        // Without its manifest the directory does not open as a store, so that goes last.
        for name in names.iter().filter(|name| *name != MANIFEST) {
            self.target.rename(&built.join(name), &root.join(name))?;
        }
        self.target.sync_root()?;
        self.target.rename(&built.join(MANIFEST), &root.join(MANIFEST))?;
        self.target.sync_root()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // Windows removes no file that is open.
        self.lock = None;
        if let Err(error) = self.target.remove(&self.private) {
            error.report("removing an unfinished copy");
        }
    }
}

/// Removes the private directories that killed processes have left in `parent`. One that cannot be read is another user's.
fn remove_abandoned(disk: &Disk, parent: &Path, prefix: &str) -> Result<()> {
    let is_ours = |name: &String| {
        name.strip_prefix(prefix).is_some_and(|rest| rest.len() == 8 && u32::from_str_radix(rest, 16).is_ok())
    };
    for path in
        disk.list(parent).unwrap_or_default().into_iter().filter(is_ours).map(|name| parent.join(name))
    {
        let holds_nothing_else =
            disk.list(&path).is_ok_and(|names| names.iter().all(|name| name == STORE || name == LOCK));
        let is_in_use = File::open(path.join(LOCK)).is_ok_and(|lock| lock.try_lock().is_err());
        if holds_nothing_else && !is_in_use && fs::symlink_metadata(&path).is_ok_and(|path| path.is_dir()) {
            disk.remove(&path)?;
        }
    }
    Ok(())
}
