//! What the trees hold, and how it is addressed.

use std::sync::Arc;

use smallvec::SmallVec;

use super::block::Blob;
use crate::model::{Reader, Writer};

/// A family of trees that share counters and are dropped together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Space(pub u32);

/// Names one ordered tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TreeId {
    pub space: Space,
    pub kind: u8,
}

impl TreeId {
    /// Set in `kind` when the tree's ranks are hashes, so that it is probed by rank, not by id.
    pub const HASHED: u8 = 0x80;

    pub(super) fn is_hashed(self) -> bool {
        self.kind & Self::HASHED != 0
    }

    #[inline]
    pub(super) fn write(self, out: &mut impl Writer) {
        out.u32(self.space.0);
        out.u8(self.kind);
    }

    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        Some(Self { space: Space(input.u32()?), kind: input.u8()? })
    }
}

/// The first part of a key. The entries of one lane lie together, and are taken from the lane's
/// own start, whatever the other lanes hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Lane(pub u32);

/// An entry's place in its tree: `lane / rank / id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub lane: Lane,
    pub rank: i64,
    pub id: u64,
}

impl Key {
    pub const MIN: Self = Self::ranked(i64::MIN, 0);
    pub(super) const BYTES: usize = 20;

    pub const fn ranked(rank: i64, id: u64) -> Self {
        Self { lane: Lane(0), rank, id }
    }

    pub const fn by_id(id: u64) -> Self {
        Self::ranked(0, id)
    }

    /// The smallest key above this one. No id reaches `u64::MAX`.
    pub fn successor(self) -> Self {
        Self { id: self.id.saturating_add(1), ..self }
    }

    #[inline]
    pub(super) fn write(self, out: &mut impl Writer) {
        // Put together first, so that `out` checks for room once.
        let mut bytes = [0; Self::BYTES];
        bytes[..4].copy_from_slice(&self.lane.0.to_le_bytes());
        bytes[4..12].copy_from_slice(&self.rank.to_le_bytes());
        bytes[12..].copy_from_slice(&self.id.to_le_bytes());
        out.bytes(&bytes);
    }

    #[inline]
    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        Some(Self { lane: Lane(input.u32()?), rank: input.i64()?, id: input.u64()? })
    }
}

/// The small part of a value, which a move replaces.
pub(crate) type Head = SmallVec<[u8; INLINE_HEAD_BYTES]>;

/// A head up to this long needs no allocation.
pub(crate) const INLINE_HEAD_BYTES: usize = 40;

/// The longest head: with a key and a blob reference it still fits one run.
pub(crate) const MAX_HEAD_BYTES: usize = 24 << 10;

/// The large part of a value, which a move carries along without journaling it again.
#[derive(Clone, Debug)]
pub(crate) enum Body {
    Inline(Arc<[u8]>),
    Chunked(Blob),
}

impl Body {
    pub fn len(&self) -> usize {
        match self {
            Self::Inline(bytes) => bytes.len(),
            Self::Chunked(blob) => blob.len as usize,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub head: Head,
    pub body: Body,
}

impl Value {
    /// Bytes of key and lengths that a run spends on each entry.
    pub(super) const OVERHEAD: usize = Key::BYTES + 6;

    /// What the entry costs on disk, chunks included.
    pub(super) fn stored_bytes(&self) -> u64 {
        (Self::OVERHEAD + self.head.len() + self.body.len()) as u64
    }
}

pub(crate) const COUNTERS_PER_SPACE: usize = 8;
