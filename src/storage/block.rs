//! A block is one value in sled: written once, numbered, and able to vouch for itself.

use crate::model::{Reader, Result, Writer};

/// Above a quarter of a segment sled moves a node to a file that it never syncs. A node holds
/// up to 17 values, so this size keeps well clear of that.
pub(super) const MAX_BLOCK_BYTES: usize = 32 << 10;
pub(super) const HEADER_BYTES: usize = 27;
pub(super) const MAX_CONTENT_BYTES: usize = MAX_BLOCK_BYTES - HEADER_BYTES;
pub(super) const MAGIC: [u8; 4] = *b"\xF5sqB";

/// A random number for each store, so that another store's bytes never pass for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Salt(pub u64);

/// Counts up from 1. A number that a checkpoint committed is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockNo(pub u64);

impl BlockNo {
    pub(super) const FIRST: Self = Self(1);

    pub(super) fn plus(self, blocks: u64) -> Self {
        Self(self.0.saturating_add(blocks))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockKind {
    Run = 1,
    Chunk = 2,
    /// The first chunk of a catalog, marked so that a salvage can find it.
    Catalog = 3,
}

/// Bytes too long for one block, kept in a row of consecutive ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Blob {
    pub(super) first: BlockNo,
    pub(super) len: u64,
}

impl Blob {
    pub(super) fn block_count(self) -> u64 {
        self.len.div_ceil(MAX_CONTENT_BYTES as u64)
    }

    /// Joins the chunks that `append` adds, or gives `None` if their length is not the blob's.
    pub(super) fn assemble<E>(
        self,
        mut append: impl FnMut(BlockNo, &mut Vec<u8>) -> Result<(), E>,
    ) -> Result<Option<Vec<u8>>, E> {
        let mut bytes = Vec::with_capacity(self.len.min(64 << 20) as usize);
        for index in 0..self.block_count() {
            append(self.first.plus(index), &mut bytes)?;
        }
        Ok((bytes.len() as u64 == self.len).then_some(bytes))
    }

    pub(super) fn write_optional(blob: Option<Self>, out: &mut impl Writer) {
        out.u64(blob.map_or(0, |blob| blob.first.0));
        out.u64(blob.map_or(0, |blob| blob.len));
    }

    pub(super) fn read_optional(input: &mut Reader) -> Option<Option<Self>> {
        let blob = Self { first: BlockNo(input.u64()?), len: input.u64()? };
        Some((blob.first >= BlockNo::FIRST).then_some(blob))
    }
}

pub(super) struct Block<'a> {
    pub salt: Salt,
    pub number: BlockNo,
    pub kind: BlockKind,
    pub content: &'a [u8],
}

impl<'a> Block<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.bytes(&MAGIC);
        out.u32(0);
        out.u64(self.salt.0);
        out.u64(self.number.0);
        out.u8(self.kind as u8);
        out.short(self.content);
        let checksum = crc32fast::hash(&out[8..]);
        out[4..8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The block that starts `bytes`, if it is sound.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Reader::new(bytes);
        if input.array()? != MAGIC {
            return None;
        }
        let checksum = input.u32()?;
        let (salt, number) = (Salt(input.u64()?), BlockNo(input.u64()?));
        let kind = match input.u8()? {
            1 => BlockKind::Run,
            2 => BlockKind::Chunk,
            3 => BlockKind::Catalog,
            _ => return None,
        };
        let content = input.short()?;
        let sound = checksum == crc32fast::hash(&bytes[8..HEADER_BYTES + content.len()]);
        sound.then_some(Self { salt, number, kind, content })
    }
}
