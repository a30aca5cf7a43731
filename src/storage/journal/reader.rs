//! Reading a journal's frames back.

use super::frame::{END_MARK, PREFIX_BYTES, checksum, salt_in_header};
use super::op::Op;
use crate::model::Reader;
use crate::storage::position::{JOURNAL_HEADER_BYTES, JournalNo, Position, Salt};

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
    journal: &'a [u8],
    salt: Salt,
    at: Position,
    end: JournalEnd,
}

impl<'a> Frames<'a> {
    /// `None` unless `journal` starts with the header of this store's journal `number`.
    pub fn new(journal: &'a [u8], salt: Salt, number: JournalNo) -> Option<Self> {
        (salt_in_header(journal, number) == Some(salt)).then(|| Self::ignoring_header(journal, salt, number))
    }

    pub fn ignoring_header(journal: &'a [u8], salt: Salt, number: JournalNo) -> Self {
        Self {
            journal,
            salt,
            at: Position { journal: number, offset: JOURNAL_HEADER_BYTES },
            end: JournalEnd::Open,
        }
    }

    /// Just past the last frame that was read.
    pub fn position(&self) -> Position {
        self.at
    }

    pub fn end(&self) -> JournalEnd {
        self.end
    }

    /// Moves past damage to the next sound frame, if there is one.
    pub fn skip_damage(&mut self) -> bool {
        let mut searched = 0;
        for offset in self.at.offset + 1..self.journal.len() as u64 {
            let at = Position { offset, ..self.at };
            if let Some((expected, content)) = self.candidate_at(at) {
                if checksum(self.salt, at, content) == expected {
                    self.at = at;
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

    fn candidate_at(&self, at: Position) -> Option<(u32, &'a [u8])> {
        let mut input = Reader::new(self.journal.get(at.offset as usize..)?);
        let (len, checksum) = (input.u32()?, input.u32()?);
        let content = input.bytes(len as usize)?;
        let plausible = content == END_MARK || matches!(Op::read_all(content).next(), Some(Some(_)));
        plausible.then_some((checksum, content))
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (expected, content) = self.candidate_at(self.at)?;
        if self.end == JournalEnd::Marked || checksum(self.salt, self.at, content) != expected {
            return None;
        }
        self.at.offset += (PREFIX_BYTES + content.len()) as u64;
        if content == END_MARK {
            self.end = JournalEnd::Marked;
            return None;
        }
        Some(content)
    }
}
