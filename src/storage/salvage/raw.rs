//! Finds blocks in sled's files by their magic and checksum alone.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::sectors;
use crate::model::{Reader, Result};
use crate::storage::block::{Blob, Block, BlockKind, BlockNo, HEADER_BYTES, MAGIC, MAX_BLOCK_BYTES, Salt};
use crate::storage::fs::disk::Disk;

const WINDOW_BYTES: usize = 1 << 20;

pub(in crate::storage) struct RawBlocks {
    files: Vec<File>,
    /// The store's, or failing that the first one met.
    salt: Option<Salt>,
    found: BTreeMap<BlockNo, Found>,
}

struct Found {
    kind: BlockKind,
    file: usize,
    offset: u64,
}

impl RawBlocks {
    pub fn scan(disk: &Disk, salt: Option<Salt>, problems: &mut Vec<String>) -> Result<Self> {
        let mut raw = Self { files: Vec::new(), salt, found: BTreeMap::new() };
        for volume in disk.volumes()? {
            let path = disk.volume_path(volume).join("db");
            if let Err(cause) = File::open(&path).and_then(|file| raw.scan_file(file)) {
                problems.push(format!("{path:?} cannot be read whole: {cause}"));
            }
        }
        Ok(raw)
    }

    /// Carries on past what the disk cannot read, and returns the last such error.
    fn scan_file(&mut self, file: File) -> io::Result<()> {
        let (index, len) = (self.files.len(), file.metadata()?.len());
        self.files.push(file);
        let mut outcome = Ok(());
        for start in (0..len).step_by(WINDOW_BYTES) {
            let (window, error) =
                sectors::read(&self.files[index], start, (WINDOW_BYTES + MAX_BLOCK_BYTES) as u64);
            self.scan_window(index, start, &window);
            outcome = error.map_or(outcome, Err);
        }
        outcome
    }

    fn scan_window(&mut self, file: usize, start: u64, window: &[u8]) {
        let mut at = 0;
        while at < window.len().min(WINDOW_BYTES) {
            let block = if window[at] == MAGIC[0] { Block::decode(&window[at..]) } else { None };
            match block.filter(|block| *self.salt.get_or_insert(block.salt) == block.salt) {
                Some(block) => {
                    self.found
                        .insert(block.number, Found { kind: block.kind, file, offset: start + at as u64 });
                    at += HEADER_BYTES + block.content.len();
                }
                None => at += 1,
            }
        }
    }

    pub fn salt(&self) -> Option<Salt> {
        self.salt
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn numbers_of(&self, kind: BlockKind) -> impl DoubleEndedIterator<Item = BlockNo> {
        self.found.iter().filter(move |(_, found)| found.kind == kind).map(|(number, _)| *number)
    }

    pub fn content(&self, number: BlockNo) -> Option<Vec<u8>> {
        let found = self.found.get(&number)?;
        // The scan has reported any error.
        let (bytes, _) = sectors::read(&self.files[found.file], found.offset, MAX_BLOCK_BYTES as u64);
        Block::decode(&bytes).map(|block| block.content.to_vec())
    }

    pub fn blob(&self, blob: Blob) -> Option<Arc<[u8]>> {
        let bytes =
            blob.assemble(|number, out| self.content(number).map(|content| out.extend(content)).ok_or(()));
        bytes.ok().flatten().map(Arc::from)
    }

    pub fn newest_catalog(&self) -> Option<Blob> {
        let first = self.numbers_of(BlockKind::Catalog).next_back()?;
        Some(Blob { first, len: Reader::new(&self.content(first)?).u64()? })
    }
}
