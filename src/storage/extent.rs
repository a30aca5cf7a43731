//! Where bytes lie in the data files.

use crate::model::{Reader, Writer};

/// Names a data file. Later files have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileNo(pub u32);

/// Names a run by its file and offset, so a later run has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RunNo(pub u64);

/// A range of a data file, with the checksum that its bytes must have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(super) file: FileNo,
    pub(super) offset: u32,
    pub(super) len: u32,
    pub(super) checksum: u32,
}

impl Extent {
    pub(super) fn of(file: FileNo, offset: u32, bytes: &[u8]) -> Self {
        // The place is part of it, so that a payload which holds a copy of a run never passes for one.
        let mut hasher = crc32fast::Hasher::new_with_initial(file.0.wrapping_mul(0x9E37_79B9) ^ offset);
        hasher.update(bytes);
        Self { file, offset, len: bytes.len() as u32, checksum: hasher.finalize() }
    }

    pub(super) fn matches(self, bytes: &[u8]) -> bool {
        self == Self::of(self.file, self.offset, bytes)
    }

    #[inline]
    pub(super) fn run_number(self) -> RunNo {
        RunNo(u64::from(self.file.0) << 32 | u64::from(self.offset))
    }

    pub(super) fn write(self, out: &mut impl Writer) {
        [self.file.0, self.offset, self.len, self.checksum].into_iter().for_each(|field| out.u32(field));
    }

    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        Some(Self {
            file: FileNo(input.u32()?),
            offset: input.u32()?,
            len: input.u32()?,
            checksum: input.u32()?,
        })
    }
}
