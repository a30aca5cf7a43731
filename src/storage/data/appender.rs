//! Writing data files. A file is only ever appended to, and only by the owner that made it.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::files::{DataFiles, FilePin};
use crate::model::{Error, Result};
use crate::storage::extent::{Extent, FileNo};
use crate::storage::fs::file::DiskFile;

/// Comes before each run, with its length and checksum, so that a repair finds it without the index.
pub(in crate::storage) const RUN_MAGIC: [u8; 4] = *b"\xF5sqR";
pub(in crate::storage) const RUN_HEADER_BYTES: usize = 12;
/// Each holds a descriptor and dirty pages, so a writer that gets this far ahead syncs them itself.
const MAX_UNSYNCED_FILES: usize = 4;

pub(in crate::storage) struct Appender {
    files: Arc<DataFiles>,
    active: Mutex<Active>,
    unsynced: Mutex<Unsynced>,
    /// Held during a sync. It keeps the first failure, after which no sync proves anything.
    syncing: Mutex<Option<Error>>,
}

enum Active {
    /// The next write starts a file.
    None,
    File(FilePin, Arc<DiskFile>),
    Closed,
}

#[derive(Default)]
struct Unsynced {
    files: Vec<Arc<DiskFile>>,
    has_new_names: bool,
}

impl Appender {
    pub fn new(files: Arc<DataFiles>) -> Self {
        Self {
            files,
            active: Mutex::new(Active::None),
            unsynced: Mutex::default(),
            syncing: Mutex::default(),
        }
    }

    /// Starts a batch of writes to one file, which is a new one if the last has `max_file_bytes`.
    pub fn begin(&self, max_file_bytes: u64) -> Result<Append<'_>> {
        if self.unsynced.lock().files.len() >= MAX_UNSYNCED_FILES {
            self.sync()?;
        }
        self.begin_at_once(max_file_bytes)
    }

    /// Like [`begin`](Self::begin), but it never waits for a sync.
    pub fn begin_at_once(&self, max_file_bytes: u64) -> Result<Append<'_>> {
        let mut active = self.active.lock();
        let (pin, file) = match &*active {
            Active::Closed => return Err(Error::StoreClosed),
            Active::File(pin, file) if pin.len() < max_file_bytes => (pin.clone(), file.clone()),
            _ => {
                let (pin, file) = self.files.create()?;
                self.unsynced.lock().has_new_names = true;
                *active = Active::File(pin.clone(), file.clone());
                (pin, file)
            }
        };
        Ok(Append { appender: self, _active: active, end: pin.len(), pin, file, is_finished: false })
    }

    /// Ends the file being written if `is_done` says so of its number and length. Only a file that
    /// has ended can be deleted.
    pub fn end_file_if(&self, is_done: impl FnOnce(FileNo, u64) -> bool) {
        let mut active = self.active.lock();
        if matches!(&*active, Active::File(pin, _) if is_done(pin.number(), pin.len())) {
            *active = Active::None;
        }
    }

    /// Makes every finished batch survive a power cut.
    pub fn sync(&self) -> Result<()> {
        let mut failure = self.syncing.lock();
        if let Some(failure) = &*failure {
            return Err(failure.clone());
        }
        let Unsynced { files, has_new_names } = std::mem::take(&mut *self.unsynced.lock());
        files.iter().try_for_each(|file| file.sync()).inspect_err(|error| *failure = Some(error.clone()))?;
        // This one needs a descriptor, and may be tried again.
        let named = if has_new_names { self.files.disk().sync_root() } else { Ok(()) };
        named.inspect_err(|_| self.unsynced.lock().has_new_names = true)
    }

    /// Waits for the batch under way, and refuses later ones.
    pub fn close(&self) {
        *self.active.lock() = Active::Closed;
        self.unsynced.lock().files.clear();
    }
}

/// A batch of writes. One that is dropped unfinished gives its space back.
pub(in crate::storage) struct Append<'a> {
    appender: &'a Appender,
    _active: MutexGuard<'a, Active>,
    pin: FilePin,
    file: Arc<DiskFile>,
    end: u64,
    is_finished: bool,
}

impl Append<'_> {
    pub fn blob(&mut self, bytes: &[u8]) -> Result<Extent> {
        let extent = self.extent_at(self.end, bytes)?;
        self.write(bytes).map(|()| extent)
    }

    /// `block` starts with room for the header, which the extent leaves out.
    pub fn run(&mut self, block: &mut [u8]) -> Result<Extent> {
        let (header, content) = block.split_at_mut(RUN_HEADER_BYTES);
        let extent = self.extent_at(self.end + RUN_HEADER_BYTES as u64, content)?;
        header.copy_from_slice(
            [RUN_MAGIC, extent.stored_check().to_le_bytes(), extent.len.to_le_bytes()].as_flattened(),
        );
        self.write(block).map(|()| extent)
    }

    pub fn finish(mut self) -> FilePin {
        self.is_finished = true;
        self.pin.set_len(self.end);
        let unsynced = &mut self.appender.unsynced.lock().files;
        if !unsynced.last().is_some_and(|last| Arc::ptr_eq(last, &self.file)) {
            unsynced.push(self.file.clone());
        }
        self.pin.clone()
    }

    fn extent_at(&self, offset: u64, bytes: &[u8]) -> Result<Extent> {
        Error::check_size("data file", offset as usize, u32::MAX as usize, "use smaller batches")?;
        Ok(Extent::of(self.pin.number(), offset as u32, bytes))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_at(self.end, bytes)?;
        self.end += bytes.len() as u64;
        Ok(())
    }
}

impl Drop for Append<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            // If this fails the bytes stay as garbage, and the next batch writes over them.
            let _ = self.file.truncate(self.pin.len());
        }
    }
}
