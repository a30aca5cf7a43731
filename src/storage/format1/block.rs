//! A block is one value in sled: numbered, and able to vouch for itself.

use crate::model::Reader;
use crate::storage::position::Salt;

pub(super) const MAX_BLOCK_BYTES: usize = 32 << 10;
pub(super) const HEADER_BYTES: usize = 27;
pub(super) const MAGIC: [u8; 4] = *b"\xF5sqB";
/// The magic and the checksum.
const UNCHECKED_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BlockNo(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BlockKind {
    Run,
    Chunk,
    /// The first chunk of a catalog.
    Catalog,
}

/// Bytes too long for one block, kept in a row of consecutive ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Chunks {
    pub first: BlockNo,
    pub len: u64,
}

impl Chunks {
    pub fn numbers(self) -> impl Iterator<Item = BlockNo> {
        let count = self.len.div_ceil((MAX_BLOCK_BYTES - HEADER_BYTES) as u64);
        (self.first.0..self.first.0.saturating_add(count)).map(BlockNo)
    }

    /// The inner `None` is stored as zeros.
    pub fn read_optional(input: &mut Reader) -> Option<Option<Self>> {
        let chunks = Self { first: BlockNo(input.u64()?), len: input.u64()? };
        Some((chunks.first.0 > 0).then_some(chunks))
    }
}

pub(super) struct Block<'a> {
    pub checksum: u32,
    pub salt: Salt,
    pub number: BlockNo,
    pub kind: BlockKind,
    pub content: &'a [u8],
}

impl<'a> Block<'a> {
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
        let sound = checksum == crc32fast::hash(&bytes[UNCHECKED_BYTES..HEADER_BYTES + content.len()]);
        sound.then_some(Self { checksum, salt, number, kind, content })
    }
}
