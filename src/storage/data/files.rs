//! Which data files there are, and reading from them. None of this needs the store's mutex.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::run_body::{RunBody, Slots};
use crate::model::{Error, Result, SharedBytes};
use crate::storage::body::{Body, BodyRef, Part};
use crate::storage::entry::TreeId;
use crate::storage::extent::{Check, Extent, FileNo};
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
        let pin = self.register()?;
        let file = self.disk.create(self.disk.data_path(pin.number()))?;
        Ok((pin, Arc::new(file)))
    }

    /// Gives a journal that has ended a second name, that of a data file. The directory is not synced.
    pub fn keep_journal(&self, journal: &Path, len: u64) -> Result<FilePin> {
        let pin = self.register()?;
        self.disk.link(journal, &self.disk.data_path(pin.number()))?;
        pin.set_len(len);
        Ok(pin)
    }

    /// If the file never comes to be, the next checkpoint forgets it as one that is empty.
    fn register(&self) -> Result<FilePin> {
        let mut registry = self.registry.lock();
        let used_up = || Error::invalid("the store has used up its file numbers; back it up into a new one");
        registry.last_number = registry.last_number.checked_add(1).ok_or_else(used_up)?;
        let pin = FilePin(Arc::new(DataFile { number: FileNo(registry.last_number), len: 0.into() }));
        registry.files.insert(pin.number(), pin.clone());
        Ok(pin)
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

    /// The bytes of a blob or of a packed run, checked.
    pub fn read(&self, extent: Extent) -> Result<SharedBytes> {
        Some(self.read_unchecked(extent)?)
            .filter(|bytes| extent.matches(bytes))
            .ok_or_else(|| self.damage_in(extent))
    }

    fn read_unchecked(&self, extent: Extent) -> Result<SharedBytes> {
        self.handle(extent.file)?.read_shared(extent.offset.into(), extent.len as usize)
    }

    fn damage_in(&self, extent: Extent) -> Error {
        let detail = format!("the {} bytes from byte {} fail their checksum", extent.len, extent.offset);
        Error::corrupt(&self.disk.data_path(extent.file), detail)
    }

    pub fn read_run(&self, tree: TreeId, extent: Extent) -> Result<Arc<RunBody>> {
        let body = match extent.check {
            Check::Frames(seed) => {
                RunBody::parse_frames(tree, self.read_unchecked(extent)?, extent.offset, seed)
                    .ok_or_else(|| self.damage_in(extent))
            }
            Check::Whole(_) => {
                RunBody::parse(self.read(extent)?).filter(|body| body.tree() == tree).ok_or_else(|| {
                    let detail = format!("the run at byte {} makes no sense", extent.offset);
                    Error::corrupt(&self.disk.data_path(extent.file), detail)
                })
            }
        };
        body.map(Arc::new)
    }

    /// A body's bytes, with its blobs read.
    pub fn read_body(&self, body: BodyRef) -> Result<SharedBytes> {
        let read = |part| match part {
            Part::Bytes(bytes) => Ok(bytes.into()),
            Part::Blob(extent) => self.read(extent),
        };
        Ok(match &body.parts().map(read).collect::<Result<SmallVec<[SharedBytes; 2]>>>()?[..] {
            [whole] => whole.clone(),
            parts => Vec::from_iter(parts.iter().map(|part| &part[..])).concat().into(),
        })
    }

    /// Like [`read_body`](Self::read_body). A user may keep the bytes, so they share no buffer with other entries.
    pub fn load(&self, body: &Body) -> Result<SharedBytes> {
        body.as_inline().map_or_else(|| self.read_body(body.as_ref()), |bytes| Ok(bytes.to_own_chunk()))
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
        self.body.inline_bytes() + self.body.blob_bytes() as usize
    }

    pub fn read(&self) -> Result<SharedBytes> {
        self.files.load(&self.body)
    }
}
