//! Reading a journal's frames back.

use super::frame::{END_MARK, PREFIX_BYTES, checksum, salt_in_header};
use super::op::Op;
use crate::model::Reader;
use crate::storage::entry::{EntryRef, TreeId};
use crate::storage::position::{FrameSeed, JOURNAL_HEADER_BYTES, JournalNo, Salt};

/// A salvage gives up the search for the next frame after checksumming this much in vain.
const MAX_SEARCH_BYTES: usize = 4 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum JournalEnd {
    /// The end mark was read: the next journal follows on.
    Marked,
    /// The frames just stop: at the tail, at a tear, or at damage.
    Open,
}

/// Yields the content of each sound frame, and stops at the first that is not.
pub(in crate::storage) struct Frames<'a> {
    /// The journal from `offset` on.
    rest: &'a [u8],
    offset: u64,
    seed: FrameSeed,
    end: JournalEnd,
}

impl<'a> Frames<'a> {
    /// `None` unless `journal` starts with the header of this store's journal `number`.
    pub fn new(journal: &'a [u8], salt: Salt, number: JournalNo) -> Option<Self> {
        (salt_in_header(journal, number) == Some(salt)).then(|| Self::ignoring_header(journal, salt, number))
    }

    pub fn ignoring_header(journal: &'a [u8], salt: Salt, number: JournalNo) -> Self {
        let frames = journal.get(JOURNAL_HEADER_BYTES as usize..).unwrap_or_default();
        Self::of_stretch(frames, JOURNAL_HEADER_BYTES, FrameSeed::of(salt, number))
    }

    /// `bytes` lie at `offset` in their journal.
    pub fn of_stretch(bytes: &'a [u8], offset: u64, seed: FrameSeed) -> Self {
        Self { rest: bytes, offset, seed, end: JournalEnd::Open }
    }

    /// Just past the last frame that was read.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether all of its bytes were sound frames.
    pub fn is_used_up(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn end(&self) -> JournalEnd {
        self.end
    }

    /// Shows the entries that its frames put, up to the first frame that is not sound. It gives `None`
    /// if a change makes no sense.
    #[inline(always)]
    pub fn for_each_put(&mut self, mut show: impl FnMut(TreeId, EntryRef<'a>)) -> Option<()> {
        for frame in self {
            Op::for_each_put(frame, &mut show)?;
        }
        Some(())
    }

    /// Moves past damage to the next sound frame, if there is one.
    pub fn skip_damage(&mut self) -> bool {
        let mut searched = 0;
        for skipped in 1..self.rest.len() {
            let (rest, offset) = (&self.rest[skipped..], self.offset + skipped as u64);
            let is_plausible =
                |content| content == END_MARK || matches!(Op::read_all(content).next(), Some(Some(_)));
            if let Some((expected, content)) = split_frame(rest).filter(|(_, content)| is_plausible(*content))
            {
                if checksum(self.seed, offset, content) == expected {
                    (self.rest, self.offset) = (rest, offset);
                    return true;
                }
                searched += content.len();
                if searched > MAX_SEARCH_BYTES {
                    break;
                }
            }
        }
        false
    }
}

/// The checksum and the content of what may be a frame. Zeros are none.
#[inline]
fn split_frame(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let mut input = Reader::new(bytes);
    let (len, checksum) = (input.u32().filter(|&len| len > 0)?, input.u32()?);
    Some((checksum, input.bytes(len as usize)?))
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (expected, content) = split_frame(self.rest)?;
        if self.end == JournalEnd::Marked || checksum(self.seed, self.offset, content) != expected {
            return None;
        }
        self.rest = &self.rest[PREFIX_BYTES + content.len()..];
        self.offset += (PREFIX_BYTES + content.len()) as u64;
        if content == END_MARK {
            self.end = JournalEnd::Marked;
            return None;
        }
        Some(content)
    }
}
