//! Which data files there are, and reading from them. None of this needs the store's mutex.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::run_body::RunBody;
use crate::model::{Error, Result};
use crate::storage::body::{Body, BodyRef, Part};
use crate::storage::entry::TreeId;
use crate::storage::extent::{Extent, FileNo};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::file::DiskFile;

/// A store may have thousands of files, and its process few descriptors.
const MAX_OPEN_FILES: usize = 24;

/// Keeps a data file from being deleted.
#[derive(Clone)]
pub(in crate::storage) struct FilePin(Arc<DataFile>);

struct DataFile {
    number: FileNo,
    len: AtomicU64,
}

impl FilePin {
    pub fn number(&self) -> FileNo {
        self.0.number
    }

    pub fn len(&self) -> u64 {
        self.0.len.load(Relaxed)
    }

    pub(super) fn set_len(&self, len: u64) {
        self.0.len.store(len, Relaxed);
    }
}

pub(in crate::storage) struct DataFiles {
    disk: Disk,
    registry: Mutex<Registry>,
}

struct Registry {
    files: BTreeMap<FileNo, FilePin>,
    last_number: u32,
    /// The one used last comes first.
    open: VecDeque<(FileNo, Arc<DiskFile>)>,
    is_closed: bool,
}

impl DataFiles {
    /// Takes stock of the files in the directory.
    pub fn find(disk: &Disk) -> Result<Arc<Self>> {
        let pin = |number| {
            let len = disk.bytes_under(&disk.data_path(number)).into();
            (number, FilePin(Arc::new(DataFile { number, len })))
        };
        let files: BTreeMap<_, _> = disk.data_files()?.into_iter().map(pin).collect();
        let last_number = files.last_key_value().map_or(0, |(number, _)| number.0);
        let registry = Registry { files, last_number, open: VecDeque::new(), is_closed: false };
        Ok(Arc::new(Self { disk: disk.clone(), registry: Mutex::new(registry) }))
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    pub(super) fn create(&self) -> Result<(FilePin, Arc<DiskFile>)> {
        let pin = {
            let mut registry = self.registry.lock();
            let used_up =
                || Error::invalid("the store has used up its file numbers; back it up into a new one");
            registry.last_number = registry.last_number.checked_add(1).ok_or_else(used_up)?;
            let pin = FilePin(Arc::new(DataFile { number: FileNo(registry.last_number), len: 0.into() }));
            registry.files.insert(pin.number(), pin.clone());
            pin
        };
        let file = self.disk.create(self.disk.data_path(pin.number()))?;
        Ok((pin, Arc::new(file)))
    }

    pub fn pin(&self, number: FileNo) -> Result<FilePin> {
        let pin = self.registry.lock().files.get(&number).cloned();
        pin.ok_or_else(|| Error::corrupt(&self.disk.data_path(number), "it is missing"))
    }

    pub fn pin_all(&self) -> Vec<FilePin> {
        self.registry.lock().files.values().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.registry.lock().files.is_empty()
    }

    /// The files that nothing pins, with their lengths.
    pub fn unpinned(&self) -> Vec<(FileNo, u64)> {
        let registry = self.registry.lock();
        let unpinned = registry.files.values().filter(|pin| Arc::strong_count(&pin.0) == 1);
        unpinned.map(|pin| (pin.number(), pin.len())).collect()
    }

    /// Deletes a file in which nothing is live, and which nothing pins.
    pub fn delete(&self, number: FileNo) -> Result<()> {
        self.disk.remove(&self.disk.data_path(number))?;
        let mut registry = self.registry.lock();
        registry.files.remove(&number);
        let handle =
            registry.open.iter().position(|(open, _)| *open == number).map(|at| registry.open.remove(at));
        // Closing the last handle is what frees the file's pages, which takes a while.
        drop(registry);
        drop(handle);
        Ok(())
    }

    /// Fails all reads from now on, since the files may get another owner.
    pub fn close(&self) {
        let mut registry = self.registry.lock();
        registry.is_closed = true;
        registry.open.clear();
    }

    fn handle(&self, number: FileNo) -> Result<Arc<DiskFile>> {
        let mut registry = self.registry.lock();
        if registry.is_closed {
            return Err(Error::StoreClosed);
        }
        let found = registry
            .open
            .iter()
            .position(|(open, _)| *open == number)
            .and_then(|at| registry.open.remove(at));
        let file = match found {
            Some((_, file)) => file,
            None => {
                let open = || self.disk.open_read_only(self.disk.data_path(number));
                let opened = parking_lot::MutexGuard::unlocked(&mut registry, open);
                Arc::new(opened.map_err(|error| self.disk.check_present().err().unwrap_or(error))?)
            }
        };
        registry.open.truncate(MAX_OPEN_FILES - 1);
        registry.open.push_front((number, file.clone()));
        Ok(file)
    }

    /// Fills `bytes`, which has the extent's length, and checks them.
    pub fn read_into(&self, extent: Extent, bytes: &mut [u8]) -> Result<()> {
        let file = self.handle(extent.file)?;
        file.read_at(extent.offset.into(), bytes)?;
        if !extent.matches(bytes) {
            let detail = format!("the {} bytes from byte {} fail their checksum", extent.len, extent.offset);
            return Err(Error::corrupt(file.path(), detail));
        }
        Ok(())
    }

    pub fn read(&self, extent: Extent) -> Result<Vec<u8>> {
        let mut bytes = vec![0; extent.len as usize];
        self.read_into(extent, &mut bytes).map(|()| bytes)
    }

    pub fn read_run(&self, tree: TreeId, extent: Extent) -> Result<Arc<RunBody>> {
        let body = RunBody::parse(self.read(extent)?).filter(|body| body.tree() == tree);
        body.map(Arc::new).ok_or_else(|| {
            Error::corrupt(
                &self.disk.data_path(extent.file),
                format!("the run at byte {} makes no sense", extent.offset),
            )
        })
    }

    /// A body's bytes, with its blobs read.
    pub fn read_body(&self, body: BodyRef) -> Result<Arc<[u8]>> {
        let len = |part: &Part| match part {
            Part::Bytes(bytes) => bytes.len(),
            Part::Blob(extent) => extent.len as usize,
        };
        let mut whole: Arc<[u8]> =
            std::iter::repeat_n(0, body.parts().map(|part| len(&part)).sum()).collect();
        let mut rest = Arc::make_mut(&mut whole);
        for part in body.parts() {
            let (bytes, later) = rest.split_at_mut(len(&part));
            match part {
                Part::Bytes(inline) => bytes.copy_from_slice(inline),
                Part::Blob(extent) => self.read_into(extent, bytes)?,
            }
            rest = later;
        }
        Ok(whole)
    }

    /// Like [`read_body`](Self::read_body), without a copy if it has no blobs.
    pub fn load(&self, body: &Body) -> Result<Arc<[u8]>> {
        body.as_inline().map_or_else(|| self.read_body(body.as_ref()), |bytes| Ok(bytes.clone()))
    }

    pub fn pin_body(self: &Arc<Self>, body: &Body) -> PinnedBody {
        // A file that is missing is met by the read.
        let pins = body.as_ref().blobs().filter_map(|blob| self.pin(blob.file).ok()).collect();
        PinnedBody { body: body.clone(), files: self.clone(), _pins: pins }
    }
}

/// A body that can still be read after the store's mutex is released, whatever becomes of its entry.
#[derive(Clone)]
pub(crate) struct PinnedBody {
    body: Body,
    files: Arc<DataFiles>,
    _pins: SmallVec<[FilePin; 1]>,
}

impl PinnedBody {
    /// About how long it is.
    pub fn len(&self) -> usize {
        self.body.as_ref().inline_bytes() + self.body.as_ref().blob_bytes() as usize
    }

    pub fn read(&self) -> Result<Arc<[u8]>> {
        self.files.load(&self.body)
    }
}
