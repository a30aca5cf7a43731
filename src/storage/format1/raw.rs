//! Finds blocks in sled's files by their magic and checksum alone. sled itself would write to them,
//! and cut off all that follows any damage.

use std::collections::{BTreeMap, BTreeSet};

use super::block::{Block, BlockKind, BlockNo, Chunks, MAGIC, MAX_BLOCK_BYTES};
use crate::model::Result;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::file::DiskFile;
use crate::storage::fs::scratch::Scratch;
use crate::storage::fs::sectors;
use crate::storage::index::db::{Db, LOG_FILE};
use crate::storage::position::Salt;

const SEGMENT_BYTES: u64 = 4 << 20;

pub(super) struct RawBlocks {
    files: Vec<DiskFile>,
    /// The store's, or failing that the first one met.
    pub salt: Option<Salt>,
    found: BTreeMap<BlockNo, Found>,
    /// What could not be read, in words.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy)]
struct Found {
    kind: BlockKind,
    checksum: u32,
    file: usize,
    offset: u64,
}

impl RawBlocks {
    /// Each of the `volumes` holds the blocks from its number up to the next one's.
    pub fn scan(disk: &Disk, volumes: &[u64], salt: Option<Salt>) -> Result<Self> {
        let mut raw = Self { files: Vec::new(), salt, found: BTreeMap::new(), problems: Vec::new() };
        for (index, &first) in volumes.iter().enumerate() {
            match disk.open_read_only(disk.volume_path(first).join(LOG_FILE)) {
                Ok(file) => {
                    let rivals =
                        raw.scan_file(file, first..volumes.get(index + 1).copied().unwrap_or(u64::MAX));
                    raw.ask_sled_about(&rivals, disk, first)?;
                }
                Err(error) if error.is_shortage() => return Err(error),
                Err(error) => raw.problems.push(error.to_string()),
            }
        }
        Ok(raw)
    }

    /// Returns the blocks that have the number of an earlier one and other content.
    fn scan_file(&mut self, file: DiskFile, numbers: std::ops::Range<u64>) -> Vec<(BlockNo, Found)> {
        let (mut rivals, index) = (Vec::new(), self.files.len());
        let unreadable = sectors::find(file.file(), MAGIC, MAX_BLOCK_BYTES, |offset, bytes| {
            let is_ours = |block: &Block| {
                *self.salt.get_or_insert(block.salt) == block.salt && numbers.contains(&block.number.0)
            };
            if let Some(Block { number, kind, checksum, .. }) = Block::decode(bytes).filter(is_ours) {
                let found = Found { kind, checksum, file: index, offset };
                if self.found.entry(number).or_insert(found).checksum != checksum {
                    rivals.push((number, found));
                }
            }
        });
        self.problems
            .extend(unreadable.map(|cause| format!("{:?} cannot be read whole: {cause}", file.path())));
        self.files.push(file);
        rivals
    }

    /// A number that a torn checkpoint had used was used again. Only sled knows which block counts,
    /// so it is asked, in a copy.
    fn ask_sled_about(&mut self, rivals: &[(BlockNo, Found)], disk: &Disk, volume: u64) -> Result<()> {
        if rivals.is_empty() {
            return Ok(());
        }
        let (scratch, path) = (Scratch::for_store(disk)?, disk.volume_path(volume));
        scratch.copy(&path)?;
        let checksums = Db::open(&scratch.disk, &path, SEGMENT_BYTES).and_then(|db| {
            let checksum_of = |number: BlockNo| {
                let value = db.read(|db| db.get(number.0.to_be_bytes()))?;
                Ok(value.as_deref().and_then(Block::decode).map(|block| (block.number, block.checksum)))
            };
            rivals
                .iter()
                .filter_map(|(number, _)| checksum_of(*number).transpose())
                .collect::<Result<BTreeSet<_>>>()
        });
        match checksums {
            Ok(right) => self.found.extend(
                rivals.iter().filter(|(number, found)| right.contains(&(*number, found.checksum))).copied(),
            ),
            Err(error) => self.problems.push(format!("some blocks exist in two versions, and {error}")),
        }
        Ok(())
    }

    pub fn numbers_of(&self, kind: BlockKind) -> impl DoubleEndedIterator<Item = BlockNo> {
        self.found.iter().filter(move |(_, found)| found.kind == kind).map(|(number, _)| *number)
    }

    pub fn content(&self, number: BlockNo) -> Option<Vec<u8>> {
        let found = self.found.get(&number)?;
        // The scan has reported any error.
        let (bytes, _) = sectors::read(self.files[found.file].file(), found.offset, MAX_BLOCK_BYTES as u64);
        Block::decode(&bytes).map(|block| block.content.to_vec())
    }

    pub fn join(&self, chunks: Chunks) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        for number in chunks.numbers() {
            bytes.extend(self.content(number)?);
        }
        (bytes.len() as u64 == chunks.len).then_some(bytes)
    }
}
