//! A store's directory. All work on its files passes through here, so that it stays in the directory
//! that was opened, and so that tests can watch it or make it fail.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::anchor::Anchor;
use super::quota::{Grant, Quota, allocated_bytes};
use super::{os, permissions};
use crate::model::{DiskCap, DiskObserver, DiskStep, Error, Result, lesser};

pub(in crate::storage) const MANIFEST: &str = "sledq.manifest";

/// Its methods take paths under [`root`](Self::root), which is also how messages name them.
#[derive(Clone)]
pub(crate) struct Disk {
    root: Arc<Path>,
    anchor: Option<Arc<Anchor>>,
    observer: Option<Arc<dyn DiskObserver>>,
    quota: Option<Arc<Quota>>,
    pub(in crate::storage) skips_syncs: bool,
}

impl Disk {
    pub fn new(root: &Path, observer: Option<Arc<dyn DiskObserver>>) -> Result<Self> {
        // Absolute, so that the program may change its working directory.
        let root = std::path::absolute(root).map_err(|cause| Error::io("find", root, cause))?;
        Ok(Self { root: root.into(), anchor: None, observer, quota: None, skips_syncs: false })
    }

    /// From now on the root stands for the directory that is at `directory` now.
    pub fn anchored_at(self, directory: &Path) -> Result<Self> {
        let anchor = Anchor::new(directory).map_err(|cause| Error::io("open", directory, cause))?;
        Ok(Self { anchor: Some(Arc::new(anchor)), ..self })
    }

    /// From now on the disk is full when the store's files reach `cap`.
    pub fn capped_at(self, cap: Option<DiskCap>) -> Self {
        Self { quota: cap.map(|cap| Arc::new(Quota::new(cap))), ..self }
    }

    pub fn cap(&self) -> Option<DiskCap> {
        self.quota.as_ref().map(|quota| quota.cap)
    }

    /// To hold while `path` grows by up to `bytes`.
    pub(in crate::storage) fn grant<'a>(
        &'a self,
        path: &'a Path,
        bytes: u64,
    ) -> io::Result<Option<Grant<'a>>> {
        let Some((quota, entry)) = self.quota.as_ref().zip(self.entry_of(path)) else { return Ok(None) };
        quota.grant(&self.locate_directory(&self.root)?, entry, bytes).map(Some)
    }

    /// The entry of the store's directory that `path` is, or is in.
    fn entry_of<'a>(&self, path: &'a Path) -> Option<&'a OsStr> {
        path.strip_prefix(&self.root).ok()?.iter().next()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn directory_handle(&self) -> Option<&File> {
        self.anchor.as_ref()?.handle.as_ref()
    }

    /// The path to give to the system.
    pub fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        match (&self.anchor, path.strip_prefix(&self.root)) {
            (Some(anchor), Ok(below)) => Ok(anchor.path()?.join(below)),
            _ => Ok(path.to_owned()),
        }
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.locate(path).is_ok_and(|path| path.exists())
    }

    /// Fails if the store was removed. Its open files would go on taking commits that nobody can find.
    pub fn check_present(&self) -> Result<()> {
        match self.locate(&self.root.join(MANIFEST)).and_then(fs::metadata) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(Error::StoreGone { path: self.root.to_path_buf() })
            }
            _ => Ok(()),
        }
    }

    #[inline]
    pub(super) fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    #[inline]
    pub fn step<T>(&self, step: DiskStep, path: &Path, run: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let allowed = self.observer.as_ref().map_or(Ok(()), |observer| observer.before(step, path));
        let outcome = allowed.and_then(|()| run()).map_err(|cause| Error::io(step.action(), path, cause));
        if let Some(quota) = &self.quota
            && !matches!(step, DiskStep::Read | DiskStep::SyncDirectory)
        {
            quota.note_change(self.entry_of(path).filter(|_| step != DiskStep::Rename));
        }
        outcome
    }

    pub(super) fn open_with(&self, path: &Path, options: &OpenOptions) -> io::Result<File> {
        options.open(self.locate(path)?)
    }

    /// Leaves a file that we made usable for the store's own user, and as private as the store.
    pub fn hand_over(&self, path: &Path) -> io::Result<()> {
        let root = self.locate(&self.root)?;
        permissions::match_manifest(&self.locate(path)?, &root, &root.join(MANIFEST))
    }

    /// The names in a directory.
    pub fn list(&self, directory: &Path) -> Result<Vec<String>> {
        let names = self.locate(directory).and_then(fs::read_dir).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        names.map_err(|cause| required_file_error(directory, cause))
    }

    pub fn sync_directory(&self, path: &Path) -> Result<()> {
        if self.skips_syncs {
            return Ok(());
        }
        self.step(DiskStep::SyncDirectory, path, || os::sync_directory(&self.locate(path)?))
    }

    /// Creates a directory and its missing parents so that they survive a power cut.
    pub fn create_directories(&self, path: &Path) -> Result<()> {
        let missing = path.ancestors().take_while(|path| !path.exists()).count();
        self.step(DiskStep::Create, path, || fs::create_dir_all(path))?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| self.sync_directory(parent))
    }

    pub fn sync_root(&self) -> Result<()> {
        self.sync_directory(&self.root)
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.step(DiskStep::Rename, from, || fs::rename(self.locate(from)?, self.locate(to)?))
    }

    /// Gives a file a second name.
    pub fn link(&self, file: &Path, name: &Path) -> Result<()> {
        self.step(DiskStep::Link, name, || {
            let _grant = self.grant(name, self.allocated_under(file))?;
            fs::hard_link(self.locate(file)?, self.locate(name)?)
        })
    }

    /// Removes a file or a whole directory. One that is already gone is no error.
    pub fn remove(&self, path: &Path) -> Result<()> {
        self.step(DiskStep::Remove, path, || {
            let path = self.locate(path)?;
            let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
        })
    }

    /// Bytes in a file, or in the files of a directory. One that is removed meanwhile counts as empty.
    pub fn bytes_under(&self, path: &Path) -> u64 {
        fn walk(path: &Path) -> u64 {
            match fs::read_dir(path) {
                Ok(entries) => entries.flatten().map(|entry| walk(&entry.path())).sum(),
                Err(_) => fs::metadata(path).map_or(0, |metadata| metadata.len()),
            }
        }
        self.locate(path).map_or(0, |path| walk(&path))
    }

    /// Like [`bytes_under`](Self::bytes_under), in the blocks that the files have and not in their lengths.
    pub fn allocated_under(&self, path: &Path) -> u64 {
        self.locate_directory(path).map_or(0, |path| allocated_bytes(&path))
    }

    /// The root may be reached by a symbolic link, which a last `.` makes the system follow.
    fn locate_directory(&self, path: &Path) -> io::Result<PathBuf> {
        self.locate(path).map(|located| if path == &*self.root { located.join(".") } else { located })
    }

    /// Free bytes on its file system, where the system tells, and within its cap.
    pub fn free_bytes(&self) -> Option<u64> {
        lesser(os::free_bytes(&self.locate(&self.root).ok()?), self.bytes_below_cap())
    }

    /// Whether its cap leaves it less room than its file system does.
    pub fn is_held_by_cap(&self) -> bool {
        let on_disk = || os::free_bytes(&self.locate(&self.root).ok()?);
        self.bytes_below_cap().is_some_and(|below_cap| on_disk().is_none_or(|on_disk| below_cap <= on_disk))
    }

    fn bytes_below_cap(&self) -> Option<u64> {
        Some(self.quota.as_ref()?.free_bytes(&self.locate_directory(&self.root).ok()?))
    }
}

/// A required file that is missing or too short is damage; any other failure is the system's.
pub(in crate::storage) fn required_file_error(path: &Path, cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => Error::corrupt(path, "it is missing"),
        io::ErrorKind::UnexpectedEof => Error::corrupt(path, "it is cut short"),
        _ => Error::io("read", path, cause),
    }
}
