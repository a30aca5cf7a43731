//! What the trees hold, and how it is addressed.

use std::ops::{AddAssign, SubAssign};

use super::body::{Body, BodyRef};
use super::head::{Head, Stamp};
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

    /// How many kinds there can be, not counting the flag above.
    pub(super) const KINDS: usize = 32;

    /// `None` unless `kind` is one that there can be.
    #[inline]
    pub(super) fn checked(space: Space, kind: u8) -> Option<Self> {
        (usize::from(kind & !Self::HASHED) < Self::KINDS).then_some(Self { space, kind })
    }

    /// Among the trees of its space.
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        debug_assert!(Self::checked(self.space, self.kind).is_some());
        usize::from(self.kind) % Self::KINDS
    }

    #[inline]
    pub(super) fn is_hashed(self) -> bool {
        self.kind & Self::HASHED != 0
    }

    #[inline]
    pub(super) fn write(self, out: &mut impl Writer) {
        out.u32(self.space.0);
        out.u8(self.kind);
    }

    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        Self::checked(Space(input.u32()?), input.u8()?)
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
    pub(super) const MAX: Self = Self { lane: Lane(u32::MAX), rank: i64::MAX, id: u64::MAX };
    pub(super) const BYTES: usize = 20;

    pub const fn ranked(rank: i64, id: u64) -> Self {
        Self { lane: Lane(0), rank, id }
    }

    pub const fn by_id(id: u64) -> Self {
        Self::ranked(0, id)
    }

    /// The smallest key above this one. No id reaches `u64::MAX`.
    #[inline]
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

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub head: Head,
    pub body: Body,
}

impl Value {
    pub(super) fn size(&self) -> Size {
        Size::of(self.head.len() + self.body.inline_bytes(), self.body.blob_bytes())
    }
}

/// Where a move takes entries, within their space. They keep their ids and bodies, and their heads get the stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub kind: u8,
    /// Whether their rank there is the stamp's time, or else 0.
    pub is_ranked_by_time: bool,
    pub stamp: Stamp,
}

impl Destination {
    #[inline(always)]
    pub(super) fn tree(self, from: TreeId) -> TreeId {
        TreeId { kind: self.kind, ..from }
    }

    #[inline(always)]
    pub(super) fn key(self, from: Key) -> Key {
        Key::ranked(if self.is_ranked_by_time { self.stamp.time } else { 0 }, from.id)
    }
}

/// An entry as a frame or a run has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EntryRef<'a> {
    pub key: Key,
    pub head: &'a [u8],
    pub body: BodyRef<'a>,
}

impl<'a> EntryRef<'a> {
    /// Copies the entry out, so that it does not keep its whole run in memory.
    #[inline]
    pub fn to_value(self) -> Value {
        Value { head: Head::from_slice(self.head), body: self.body.to_body() }
    }

    #[inline]
    pub fn size(self) -> Size {
        Size::of(self.head.len() + self.body.inline_bytes(), self.body.blob_bytes())
    }

    #[inline]
    pub fn write(self, out: &mut impl Writer) {
        self.key.write(out);
        out.short(self.head);
        self.body.write(out);
    }

    #[inline]
    pub fn read(input: &mut Reader<'a>) -> Option<Self> {
        Some(Self { key: Key::read(input)?, head: input.short()?, body: BodyRef::read(input)? })
    }
}

/// The bytes of one or more entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// In memory or in a run.
    pub inline: u64,
    pub blobs: u64,
}

impl Size {
    /// The key, and the lengths of the head and the body.
    const OVERHEAD_BYTES: usize = Key::BYTES + size_of::<u16>() + size_of::<u32>();

    /// Of one entry, whose head and body take `inline_bytes`.
    #[inline]
    pub fn of(inline_bytes: usize, blobs: u64) -> Self {
        Self { inline: (Self::OVERHEAD_BYTES + inline_bytes) as u64, blobs }
    }

    /// After that many of the entries have got a stamp.
    #[inline]
    pub fn with_stamps(self, stamps: usize) -> Self {
        Self { inline: self.inline + (stamps * Stamp::BYTES) as u64, ..self }
    }

    #[inline]
    pub fn total(self) -> u64 {
        self.inline + self.blobs
    }
}

impl AddAssign for Size {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self { inline: self.inline + other.inline, blobs: self.blobs + other.blobs };
    }
}

impl SubAssign for Size {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = Self { inline: self.inline - other.inline, blobs: self.blobs - other.blobs };
    }
}

pub(crate) const COUNTERS_PER_SPACE: usize = 16;

pub(crate) type CounterValues = [u64; COUNTERS_PER_SPACE];

/// How the layer above names its kinds of tree. Each kind is one tree in sled.
pub(crate) type Schema = &'static [KindName];

pub(crate) struct KindName {
    pub kind: u8,
    pub name: &'static str,
    /// Whether its keys have lanes other than 0.
    pub has_lanes: bool,
}
