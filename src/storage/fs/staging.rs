//! Building a new store beside its path, so that an unfinished copy never passes for a whole one.

use std::path::{Path, PathBuf};

use super::disk::{self, Disk};
use crate::model::{Error, Result};

pub(crate) struct Staging {
    target: Disk,
    path: PathBuf,
}

impl Staging {
    /// Fails unless `target` is free or an empty directory, and outside the store at `source`.
    pub fn new(source: &Path, target: &Path) -> Result<Self> {
        let target = Disk::new(target, None)?;
        let root = target.root();
        if root.exists() && !(root.is_dir() && disk::list(root)?.is_empty()) {
            return Err(Error::invalid(format!("{root:?} already exists; name a new or empty directory")));
        }
        let real = |path: &Path| path.ancestors().find_map(|path| path.canonicalize().ok());
        if let (Some(source), Some(target)) = (source.canonicalize().ok(), real(root))
            && target.starts_with(source)
        {
            return Err(Error::invalid(format!("{root:?} is inside the store; name a directory outside it")));
        }
        let mut name = root.file_name().unwrap_or_default().to_owned();
        name.push(format!(".partial-{:08x}", fastrand::u32(..)));
        Ok(Self { path: root.with_file_name(name), target })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the closed store its real name.
    pub fn publish(self) -> Result<()> {
        let root = self.target.root();
        self.target.rename(&self.path, root)?;
        root.parent().map_or(Ok(()), |parent| self.target.sync_directory(parent))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.path.exists()
            && let Err(error) = self.target.remove(&self.path)
        {
            error.report("removing an unfinished copy");
        }
    }
}
