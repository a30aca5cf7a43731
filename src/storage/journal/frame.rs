//! The byte layout of a journal: a header, then frames.

use super::op::Op;
use crate::model::{Reader, Writer};
use crate::storage::position::{JournalNo, Position, Salt};

/// A frame's length and checksum.
pub(in crate::storage) const PREFIX_BYTES: usize = 8;
/// The content of a journal's last frame. Without it, no later journal follows on from this one.
pub(in crate::storage) const END_MARK: &[u8] = &[0xFF];

const JOURNAL_MAGIC: [u8; 8] = *b"sledq\0jn";
/// A buffer that one large commit grew past this is given back.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub(in crate::storage) fn header(salt: Salt, number: JournalNo) -> Vec<u8> {
    let mut out = JOURNAL_MAGIC.to_vec();
    out.u64(salt.0);
    out.u64(number.0);
    out.u32(crc32fast::hash(&out));
    out
}

/// The salt of a journal whose header is sound.
pub(in crate::storage) fn salt_in_header(journal: &[u8], number: JournalNo) -> Option<Salt> {
    let salt = Salt(Reader::new(journal.get(JOURNAL_MAGIC.len()..)?).u64()?);
    journal.starts_with(&header(salt, number)).then_some(salt)
}

/// Depends on the store and the frame's place, so that stale or misplaced bytes never pass.
#[inline]
pub(in crate::storage) fn checksum(salt: Salt, at: Position, content: &[u8]) -> u32 {
    let seed = salt.0 ^ at.journal.0.wrapping_mul(0x9E37_79B9) ^ at.offset;
    let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
    hasher.update(content);
    hasher.finalize()
}

/// The commit being built.
pub(in crate::storage) struct Frame(Vec<u8>);

impl Frame {
    pub fn new() -> Self {
        Self(vec![0; PREFIX_BYTES])
    }

    pub(in crate::storage) fn end_mark() -> Self {
        Self([&[0; PREFIX_BYTES], END_MARK].concat())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == PREFIX_BYTES
    }

    #[inline(always)]
    pub fn push(&mut self, op: Op) {
        op.write(&mut self.0);
    }

    #[inline]
    pub fn reset(&mut self) {
        self.0.truncate(PREFIX_BYTES);
        if self.0.capacity() > KEPT_BUFFER_BYTES {
            self.0.shrink_to(KEPT_BUFFER_BYTES);
        }
    }

    /// The bytes to write at `at`.
    #[inline]
    pub(in crate::storage) fn finish(&mut self, salt: Salt, at: Position) -> &[u8] {
        let (prefix, content) = self.0.split_at_mut(PREFIX_BYTES);
        prefix[..4].copy_from_slice(&(content.len() as u32).to_le_bytes());
        prefix[4..].copy_from_slice(&checksum(salt, at, content).to_le_bytes());
        &self.0
    }
}
