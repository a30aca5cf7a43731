//! An open file of a store.

use std::fs::{File, OpenOptions};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::disk::{Disk, required_file_error};
use super::os;
use crate::model::{DiskStep, Error, Result, SharedBytes};

const REWRITE_CHUNK_BYTES: u64 = 1 << 20;

impl Disk {
    /// Opens a file for reading and writing, and creates it if it is missing.
    pub fn create(&self, path: PathBuf) -> Result<DiskFile> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        let create = || self.open_with(&path, &options).and_then(|file| self.hand_over(&path).map(|()| file));
        Ok(DiskFile { disk: self.clone(), file: self.step(DiskStep::Create, &path, create)?, path })
    }

    /// Opens a file that the store cannot do without.
    pub fn open(&self, path: PathBuf) -> Result<DiskFile> {
        self.open_required(path, OpenOptions::new().read(true).write(true))
    }

    pub fn open_read_only(&self, path: PathBuf) -> Result<DiskFile> {
        self.open_required(path, OpenOptions::new().read(true))
    }

    fn open_required(&self, path: PathBuf, options: &OpenOptions) -> Result<DiskFile> {
        let file = self.open_with(&path, options).map_err(|cause| required_file_error(&path, cause))?;
        Ok(DiskFile { disk: self.clone(), path, file })
    }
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

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.disk.step(DiskStep::Read, &self.path, || Ok(()))?;
        os::read_at(&self.file, offset, bytes).map_err(|cause| required_file_error(&self.path, cause))
    }

    pub fn read_shared(&self, offset: u64, len: usize) -> Result<SharedBytes> {
        self.disk.step(DiskStep::Read, &self.path, || Ok(()))?;
        os::read_new(&self.file, offset, len).map_err(|cause| required_file_error(&self.path, cause))
    }

    /// Its first `max_bytes`, or all of it.
    pub fn read_up_to(&self, max_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len()?.min(max_bytes) as usize];
        self.read_at(0, &mut bytes).map(|()| bytes)
    }

    /// Writes `range` as it reads now. After a failed sync, Linux keeps the pages that it could not
    /// write and marks them clean, so a later sync would pass them over.
    pub fn write_again(&self, range: Range<u64>) -> Result<()> {
        for offset in range.clone().step_by(REWRITE_CHUNK_BYTES as usize) {
            let mut chunk = vec![0; REWRITE_CHUNK_BYTES.min(range.end - offset) as usize];
            self.read_at(offset, &mut chunk)?;
            self.write_at(offset, &chunk)?;
        }
        Ok(())
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_through(None, offset, bytes)
    }

    /// Whether a test wants to see each write.
    pub(in crate::storage) fn is_observed(&self) -> bool {
        self.disk.is_observed()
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
            let end = offset + bytes.len() as u64;
            let growth =
                self.disk.cap().map(|_| self.file.metadata()).transpose()?.map(|file| file.len()..end);
            let Some(growth) = growth.filter(|growth| !growth.is_empty()) else {
                return os::write_at(&self.file, offset, bytes);
            };
            let _grant = self.disk.grant(&self.path, growth.end - growth.start)?;
            // Otherwise XFS would guess how the file goes on, and allocate more than was granted.
            os::allocate_unwritten(&self.file, &growth)?;
            os::write_at(&self.file, offset, bytes)
        })
    }

    /// Grows the file from `range.start`, its length, to `range.end`.
    pub fn allocate(&self, range: Range<u64>, fill: os::Fill) -> Result<()> {
        let len = range.start;
        self.disk.step(DiskStep::Allocate, &self.path, || {
            let _grant = self.disk.grant(&self.path, range.end.saturating_sub(len))?;
            // A failed allocation keeps what it got, which is the last of the disk's room.
            os::allocate(&self.file, range, fill).or_else(|cause| self.file.set_len(len).and(Err(cause)))
        })
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.disk.step(DiskStep::Truncate, &self.path, || self.file.set_len(len))
    }

    /// A failed sync may have dropped its pages, so it is never the kind of error to retry.
    pub fn sync(&self) -> Result<()> {
        if self.disk.skips_syncs {
            return Ok(());
        }
        self.disk.step(DiskStep::Sync, &self.path, || self.file.sync_data()).map_err(Error::needing_reopen)
    }
}
