//! Building a new store out of the way, so that an unfinished copy never passes for a whole one.

use std::path::{Path, PathBuf};

use super::disk::{Disk, MANIFEST};
use super::permissions;
use crate::model::{Error, PrivateDirectory, Result, remove_abandoned};

pub(crate) struct Staging {
    source: PathBuf,
    target: Disk,
    /// The new store is built inside.
    private: PrivateDirectory,
    /// A directory that exists may be a mount point or a link, or have rights that its user chose.
    /// So it is filled, and not replaced.
    fills_target: bool,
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
        remove_abandoned(parent, &prefix);
        if fills_target && !(root.is_dir() && target.list(root)?.iter().all(|name| name == "lost+found")) {
            return Err(Error::invalid(format!("{root:?} already exists; name a new or empty directory")));
        }
        target.create_directories(parent)?;
        let private = PrivateDirectory::create(parent, &prefix)?;
        Ok(Self { source: source.to_owned(), target, private, fills_target })
    }

    pub fn path(&self) -> PathBuf {
        self.private.store()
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
