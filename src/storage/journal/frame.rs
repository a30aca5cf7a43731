//! The byte layout of a journal: a header, then frames.

use super::frame_buffer::FrameBuffer;
use super::op::{FIRST_SPACE, Op, write_put, write_row};
use crate::model::{Reader, Writer};
use crate::storage::body::BodyRef;
use crate::storage::entry::{Destination, Key, Space, TreeId};
use crate::storage::head::HeadRef;
use crate::storage::position::{FrameSeed, JournalNo, Salt};

/// A frame's length and checksum.
pub(in crate::storage) const PREFIX_BYTES: usize = 8;
/// The content of a journal's last frame. Without it, no later journal follows on from this one.
pub(in crate::storage) const END_MARK: &[u8] = &[0xFF];

const JOURNAL_MAGIC: [u8; 8] = *b"sledq\0jn";

pub(in crate::storage) fn header(salt: Salt, number: JournalNo) -> Vec<u8> {
    let mut out = JOURNAL_MAGIC.to_vec();
    out.u64(salt.0);
    out.u64(number.0);
    out.u32(crc32fast::hash(&out));
    out
}

/// The salt and the number of a journal whose header is sound.
pub(in crate::storage) fn read_header(journal: &[u8]) -> Option<(Salt, JournalNo)> {
    let mut input = Reader::new(journal.get(JOURNAL_MAGIC.len()..)?);
    let (salt, number) = (Salt(input.u64()?), JournalNo(input.u64()?));
    journal.starts_with(&header(salt, number)).then_some((salt, number))
}

/// The salt, if the header is sound and that of journal `number`.
pub(in crate::storage) fn salt_in_header(journal: &[u8], number: JournalNo) -> Option<Salt> {
    read_header(journal).filter(|(_, found)| *found == number).map(|(salt, _)| salt)
}

/// Depends on the frame's place, so that stale or misplaced bytes never pass.
#[inline]
pub(in crate::storage) fn checksum(seed: FrameSeed, offset: u64, content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed.0 ^ offset as u32);
    hasher.update(content);
    hasher.finalize()
}

/// The commit being built.
pub(in crate::storage) struct Frame {
    bytes: FrameBuffer,
    /// That of its last change.
    space: Space,
}

impl Frame {
    pub fn new() -> Self {
        let mut bytes = FrameBuffer::default();
        bytes.bytes(&[0; PREFIX_BYTES]);
        Self { bytes, space: FIRST_SPACE }
    }

    pub fn end_mark() -> Self {
        let mut frame = Self::new();
        frame.bytes.bytes(END_MARK);
        frame
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.len() == PREFIX_BYTES
    }

    #[inline(always)]
    pub fn push(&mut self, op: Op) {
        op.write(&mut self.bytes, &mut self.space);
    }

    /// Returns the entry as it has written it, from its head on.
    #[inline(always)]
    pub fn push_put(&mut self, tree: TreeId, key: Key, head: HeadRef, body: BodyRef) -> &[u8] {
        let start = write_put(&mut self.bytes, &mut self.space, tree, key, head, body);
        &self.bytes.written()[start..]
    }

    #[inline(always)]
    pub fn push_row(&mut self, from: TreeId, first: Key, len: usize, to: Option<Destination>) {
        write_row(&mut self.bytes, &mut self.space, from, first, len, to);
    }

    #[inline(always)]
    pub fn reset(&mut self) {
        self.space = FIRST_SPACE;
        self.bytes.truncate(PREFIX_BYTES);
    }

    /// The bytes to write at `offset`.
    #[inline(always)]
    pub fn finish(&mut self, seed: FrameSeed, offset: u64) -> &[u8] {
        let bytes = self.bytes.written();
        let (prefix, content) = bytes.split_at_mut(PREFIX_BYTES);
        prefix[..4].copy_from_slice(&(content.len() as u32).to_le_bytes());
        prefix[4..].copy_from_slice(&checksum(seed, offset, content).to_le_bytes());
        bytes
    }
}
