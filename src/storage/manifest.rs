//! The one sector that says where recovery starts, and how much it must find.

use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;

use super::fs::disk::{Disk, MANIFEST};
use super::fs::file::DiskFile;
use super::fs::names::NEW_MANIFEST;
use super::position::{JournalNo, Position, Salt};
use crate::model::{DiskCap, Error, Reader, Result, Writer};

/// The version of everything on disk.
pub(super) const FORMAT_VERSION: u32 = 3;

const MANIFEST_MAGIC: [u8; 8] = *b"sledq\0mf";
pub(super) const SECTOR_BYTES: usize = 512;
const CHECKED_BYTES: usize = SECTOR_BYTES - 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Manifest {
    /// The format that it was read in. It is always written in the newest.
    pub format: u32,
    pub salt: Salt,
    /// No id from here up has been handed out.
    pub id_ceiling: u64,
    /// The journal that continues from the last checkpoint.
    pub first_journal: JournalNo,
    /// A journal that ends before this is damaged, not torn.
    pub synced: Position,
    pub sealed: Sealed,
    pub cap: Option<DiskCap>,
}

/// Where the entries from before the first journal are listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Sealed {
    /// There has been no checkpoint.
    Nothing,
    Index,
    /// The rest of a manifest of format 1. Such a store is upgraded before anything is written to it.
    Format1(Vec<u8>),
}

impl Manifest {
    /// Makes the directory a store. The rename is the moment it becomes one.
    pub fn create(disk: &Disk) -> Result<()> {
        let manifest = Self {
            format: FORMAT_VERSION,
            salt: Salt(RandomState::new().hash_one(std::time::SystemTime::now())),
            id_ceiling: 1,
            first_journal: JournalNo::FIRST,
            synced: Position::NOTHING,
            sealed: Sealed::Nothing,
            cap: None,
        };
        let file = disk.create(disk.root().join(NEW_MANIFEST))?;
        manifest.write(&file)?;
        disk.rename(file.path(), &disk.root().join(MANIFEST))?;
        disk.sync_root()
    }

    /// Takes note of a checkpoint that is in the index.
    pub fn advance_to(&mut self, first_journal: JournalNo, id_ceiling: u64) {
        (self.sealed, self.first_journal) = (Sealed::Index, first_journal);
        self.synced = self.synced.max(Position::start_of(first_journal));
        self.id_ceiling = self.id_ceiling.max(id_ceiling);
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
        assert!(!matches!(self.sealed, Sealed::Format1(_)), "format 1 is only read");
        out.u8((self.sealed == Sealed::Index).into());
        out.u64(self.cap.map_or(0, DiskCap::bytes));
        out.resize(CHECKED_BYTES, 0);
        out.u32(crc32fast::hash(&out));
        out
    }

    fn decode(sector: &[u8]) -> Option<Self> {
        let (version, mut input) = open_envelope(sector)?;
        Some(Self {
            format: version,
            salt: Salt(input.u64()?),
            id_ceiling: input.u64()?,
            first_journal: JournalNo(input.u64()?),
            synced: Position { journal: JournalNo(input.u64()?), offset: input.u64()? },
            sealed: match (version, input.rest()) {
                (1, rest) => Sealed::Format1(rest.to_vec()),
                (2..=FORMAT_VERSION, [0, ..]) => Sealed::Nothing,
                (2..=FORMAT_VERSION, [1, ..]) => Sealed::Index,
                _ => return None,
            },
            cap: match (version, input.u8().and_then(|_| input.u64())?) {
                (1, _) | (_, 0) => None,
                (_, bytes) => DiskCap::new(bytes).ok()?,
            },
        })
    }
}

fn read_sector(disk: &Disk) -> Result<Vec<u8>> {
    disk.open_read_only(disk.root().join(MANIFEST))?.read_up_to(SECTOR_BYTES as u64)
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
