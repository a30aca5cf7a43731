//! Places in the sequence of commits.

/// A journal's frames start after this much.
pub(super) const JOURNAL_HEADER_BYTES: u64 = 28;

/// A random number for each store, so that another store's files never pass for its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Salt(pub u64);

/// Each checkpoint starts the next journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JournalNo(pub u64);

impl JournalNo {
    pub const FIRST: Self = Self(1);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// What the checksums of one journal's frames start from, so that a frame of another never passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameSeed(pub u32);

impl FrameSeed {
    pub fn of(salt: Salt, journal: JournalNo) -> Self {
        Self((salt.0 ^ journal.0.wrapping_mul(0x9E37_79B9)) as u32)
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
        Self { journal, offset: JOURNAL_HEADER_BYTES }
    }
}
