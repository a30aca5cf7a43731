//! Where bytes lie in the data files.

use super::position::FrameSeed;
use crate::model::{Reader, Writer};

/// Names a data file. Later files have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileNo(pub u32);

/// Names a run by its file and offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RunNo(pub u64);

/// Set in an extent's stored length when it is a stretch of frames.
const IS_FRAMES: u32 = 1 << 31;

/// A range of a data file, with what is needed to check its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(super) file: FileNo,
    pub(super) offset: u32,
    pub(super) len: u32,
    pub(super) check: Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    /// The checksum of all of it.
    Whole(u32),
    /// The file was a journal, and these are frames of it. Each has a checksum, which starts from this seed.
    Frames(FrameSeed),
}

impl Extent {
    pub(super) fn of(file: FileNo, offset: u32, bytes: &[u8]) -> Self {
        // The place is part of it, so that a payload which holds a copy of a run never passes for one.
        let mut hasher = crc32fast::Hasher::new_with_initial(file.0.wrapping_mul(0x9E37_79B9) ^ offset);
        hasher.update(bytes);
        Self { file, offset, len: bytes.len() as u32, check: Check::Whole(hasher.finalize()) }
    }

    pub(super) fn matches(self, bytes: &[u8]) -> bool {
        self == Self::of(self.file, self.offset, bytes)
    }

    /// Its checksum or its seed.
    pub(super) fn stored_check(self) -> u32 {
        let (Check::Whole(number) | Check::Frames(FrameSeed(number))) = self.check;
        number
    }

    #[inline]
    pub(super) fn run_number(self) -> RunNo {
        RunNo(u64::from(self.file.0) << 32 | u64::from(self.offset))
    }

    pub(super) fn write(self, out: &mut impl Writer) {
        let len = self.len | if matches!(self.check, Check::Frames(_)) { IS_FRAMES } else { 0 };
        [self.file.0, self.offset, len, self.stored_check()].into_iter().for_each(|field| out.u32(field));
    }

    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        let (file, offset, len, check) = (FileNo(input.u32()?), input.u32()?, input.u32()?, input.u32()?);
        let check = if len & IS_FRAMES == 0 { Check::Whole(check) } else { Check::Frames(FrameSeed(check)) };
        Some(Self { file, offset, len: len & !IS_FRAMES, check })
    }
}
