//! The one sector that says which files make up the store. Rewriting it commits a checkpoint.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;

use super::block::{Blob, BlockNo, Salt};
use super::directory::{MANIFEST, NEW_MANIFEST};
use super::disk::{Disk, DiskFile, required_file_error};
use super::journal::{JournalNo, Position};
use crate::wire::{Reader, Writer};
use crate::{Error, Result};

/// The version of everything on disk.
pub(crate) const FORMAT_VERSION: u32 = 1;

const MAGIC: [u8; 8] = *b"sledq\0mf";
const SECTOR_BYTES: usize = 512;
const CHECKED_BYTES: usize = SECTOR_BYTES - 4;

/// What must be found in one sled database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct VolumeInfo {
    /// It holds the blocks from this one up to the next volume's first.
    pub first: BlockNo,
    /// Bytes of blocks written to it, dead or alive.
    pub bytes: u64,
    /// How far sled's own log is synced.
    pub log_end: u64,
}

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
        let mut out = MAGIC.to_vec();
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
    let sound = Reader::new(checksum).u32()? == crc32fast::hash(checked) && input.array()? == MAGIC;
    sound.then_some((input.u32()?, input))
}
