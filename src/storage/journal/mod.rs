//! The journal is the commit point: a commit is one checksummed frame, appended before its call
//! returns.

mod crowd;
mod frame;
mod op;
mod reader;
mod syncer;
mod writer;

pub(super) use frame::{Frame, HEADER_BYTES, salt_in_header};
pub(super) use op::Op;
pub(super) use reader::{Ending, Frames};
pub(crate) use syncer::Syncer;
pub(super) use writer::{Journal, Tuning};

/// Each checkpoint starts the next journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JournalNo(pub u64);

impl JournalNo {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A point between two commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(super) journal: JournalNo,
    pub(super) offset: u64,
}

impl Position {
    /// Before the first journal exists.
    pub(super) const NOTHING: Self = Self { journal: JournalNo::FIRST, offset: 0 };

    pub(super) fn start_of(journal: JournalNo) -> Self {
        Self { journal, offset: HEADER_BYTES }
    }
}
