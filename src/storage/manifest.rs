//! The one sector that says which files make up the store. Rewriting it commits a checkpoint.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;

use parking_lot::Mutex;

use super::block::{Blob, BlockNo, Salt};
use super::data::volume::VolumeInfo;
use super::fs::disk::{Disk, DiskFile, required_file_error};
use super::fs::names::{MANIFEST, NEW_MANIFEST};
use super::position::{JournalNo, Position};
use crate::model::{Error, Reader, Result, Writer};

/// The version of everything on disk.
const FORMAT_VERSION: u32 = 1;

const MANIFEST_MAGIC: [u8; 8] = *b"sledq\0mf";
const SECTOR_BYTES: usize = 512;
const CHECKED_BYTES: usize = SECTOR_BYTES - 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Manifest {
    pub salt: Salt,
    /// No id from here up has been handed out.
    pub id_ceiling: u64,
    /// The journal that continues from the last checkpoint.
    pub first_journal: JournalNo,
    /// A journal that ends before this is damaged, not torn.
    pub synced: Position,
    /// The last checkpoint's catalog.
    pub catalog: Option<Blob>,
    /// At most two, oldest first.
    pub volumes: Vec<VolumeInfo>,
}

impl Manifest {
    /// Makes the directory a store. The rename is the moment it becomes one.
    pub fn create(disk: &Disk) -> Result<()> {
        let manifest = Self {
            salt: Salt(RandomState::new().hash_one(std::time::SystemTime::now())),
            id_ceiling: 1,
            first_journal: JournalNo::FIRST,
            synced: Position::NOTHING,
            catalog: None,
            volumes: Vec::new(),
        };
        let file = disk.create(disk.root().join(NEW_MANIFEST))?;
        manifest.write(&file)?;
        disk.rename(file.path(), &disk.root().join(MANIFEST))?;
        disk.sync_root()
    }

    pub fn write(&self, file: &DiskFile) -> Result<()> {
        file.write_at(0, &self.encode())?;
        file.sync()
    }

    pub fn read(disk: &Disk) -> Result<Self> {
        let manifest = Self::decode(&read_sector(disk)?);
        manifest.ok_or_else(|| Error::corrupt(&disk.root().join(MANIFEST), "its checksum or layout is wrong"))
    }

    /// Fails if a later release wrote the manifest. Damage is left for [`Self::read`] to find.
    pub fn refuse_newer(disk: &Disk) -> Result<()> {
        let sector = read_sector(disk).unwrap_or_default();
        match open_envelope(&sector) {
            Some((found, _)) if found > FORMAT_VERSION => {
                Err(Error::NewerFormat { path: disk.root().to_owned(), found, supported: FORMAT_VERSION })
            }
            _ => Ok(()),
        }
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = MANIFEST_MAGIC.to_vec();
        out.u32(FORMAT_VERSION);
        out.u64(self.salt.0);
        out.u64(self.id_ceiling);
        out.u64(self.first_journal.0);
        out.u64(self.synced.journal.0);
        out.u64(self.synced.offset);
        Blob::write_optional(self.catalog, &mut out);
        out.u8(self.volumes.len() as u8);
        for volume in &self.volumes {
            out.u64(volume.first.0);
            out.u64(volume.bytes);
            out.u64(volume.log_end);
        }
        out.resize(CHECKED_BYTES, 0);
        out.u32(crc32fast::hash(&out));
        out
    }

    fn decode(sector: &[u8]) -> Option<Self> {
        let (FORMAT_VERSION, mut input) = open_envelope(sector)? else { return None };
        Some(Self {
            salt: Salt(input.u64()?),
            id_ceiling: input.u64()?,
            first_journal: JournalNo(input.u64()?),
            synced: Position { journal: JournalNo(input.u64()?), offset: input.u64()? },
            catalog: Blob::read_optional(&mut input)?,
            volumes: (0..input.u8()?)
                .map(|_| {
                    Some(VolumeInfo {
                        first: BlockNo(input.u64()?),
                        bytes: input.u64()?,
                        log_end: input.u64()?,
                    })
                })
                .collect::<Option<_>>()?,
        })
    }
}

fn read_sector(disk: &Disk) -> Result<Vec<u8>> {
    let path = disk.root().join(MANIFEST);
    let mut sector = Vec::new();
    File::open(&path)
        .and_then(|file| file.take(SECTOR_BYTES as u64).read_to_end(&mut sector))
        .map_err(|cause| required_file_error(&path, cause))?;
    Ok(sector)
}

/// The magic, version and checksum keep their places in every format.
fn open_envelope(sector: &[u8]) -> Option<(u32, Reader<'_>)> {
    let (checked, checksum) = sector.split_at_checked(CHECKED_BYTES)?;
    let mut input = Reader::new(checked);
    let sound = Reader::new(checksum).u32()? == crc32fast::hash(checked) && input.array()? == MANIFEST_MAGIC;
    sound.then_some((input.u32()?, input))
}

/// The manifest of an open store, for any thread to amend.
pub(super) struct ManifestFile {
    /// The error is why it may no longer be written.
    manifest: Mutex<Result<(Manifest, DiskFile)>>,
}

impl ManifestFile {
    pub fn new(manifest: Manifest, file: DiskFile) -> Self {
        Self { manifest: Mutex::new(Ok((manifest, file))) }
    }

    /// Rewrites and syncs the manifest, if `change` changes it.
    pub fn amend(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut guard = self.manifest.lock();
        let (manifest, file) = guard.as_mut().map_err(|failure| failure.clone())?;
        let before = manifest.clone();
        change(manifest);
        if *manifest == before {
            return Ok(());
        }
        let written = manifest.write(file).map_err(Error::needing_reopen);
        // Either version may be on the disk now, and only a reopen can tell which.
        written.inspect_err(|failure| *guard = Err(failure.clone()))
    }

    /// The manifest on the disk, which must be the one that was last written.
    pub fn read_back(&self, disk: &Disk) -> Result<Manifest> {
        let guard = self.manifest.lock();
        let (expected, file) = guard.as_ref().map_err(Error::clone)?;
        let found = Manifest::read(disk)?;
        if found != *expected {
            return Err(Error::corrupt(file.path(), "it was replaced while the store was open"));
        }
        Ok(found)
    }

    /// Lets go of the file, which may have another owner from now on.
    pub fn close(&self) {
        *self.manifest.lock() = Err(Error::StoreClosed);
    }
}
