//! The small part of a value. A move either replaces it, or adds a stamp to it.

use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::model::{Reader, Writer};

/// The longest head.
pub(crate) const MAX_HEAD_BYTES: usize = 24 << 10;

/// A head up to this long needs no allocation. A plain job's has room for a score and two stamps.
pub(super) const SHORT_BYTES: usize = 46;

/// Unlike a `SmallVec`, it is copied and extended with moves of a fixed size, and so without a call.
#[derive(Clone)]
pub(crate) enum Head {
    Short { len: u8, bytes: [u8; SHORT_BYTES] },
    Long(Vec<u8>),
}

impl Head {
    #[inline]
    pub const fn new() -> Self {
        Self::Short { len: 0, bytes: [0; SHORT_BYTES] }
    }

    #[inline]
    pub fn with_capacity(bytes: usize) -> Self {
        if bytes <= SHORT_BYTES { Self::new() } else { Self::Long(Vec::with_capacity(bytes)) }
    }

    pub fn from_slice(bytes: &[u8]) -> Self {
        let mut head = Self::with_capacity(bytes.len());
        head.bytes(bytes);
        head
    }

    /// The first `len` of `array`.
    #[inline(always)]
    pub fn from_array<const N: usize>(array: [u8; N], len: usize) -> Self {
        let mut bytes = [0; SHORT_BYTES];
        bytes[..N].copy_from_slice(&array);
        Self::Short { len: len.min(N) as u8, bytes }
    }

    #[inline(always)]
    pub(super) fn as_ref(&self) -> HeadRef<'_> {
        match self {
            Self::Short { len, bytes } => HeadRef::Short(bytes, usize::from(*len).min(SHORT_BYTES)),
            Self::Long(bytes) => HeadRef::Slice(bytes),
        }
    }

    #[inline(never)]
    fn extend_long(&mut self, more: &[u8]) {
        match self {
            Self::Long(bytes) => bytes.bytes(more),
            Self::Short { .. } => {
                let mut bytes = Vec::with_capacity(2 * SHORT_BYTES + more.len());
                bytes.bytes(self);
                bytes.bytes(more);
                *self = Self::Long(bytes);
            }
        }
    }
}

/// A head to be written. A short one is copied whole and then cut, which needs no call.
#[derive(Clone, Copy)]
pub(super) enum HeadRef<'a> {
    Short(&'a [u8; SHORT_BYTES], usize),
    Slice(&'a [u8]),
}

impl HeadRef<'_> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self {
            Self::Short(_, len) => len,
            Self::Slice(bytes) => bytes.len(),
        }
    }
}

impl From<Vec<u8>> for Head {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Long(bytes)
    }
}

impl Writer for Head {
    #[inline(always)]
    fn bytes(&mut self, more: &[u8]) {
        if let Self::Short { len, bytes } = self
            && let Some(room) = bytes.get_mut(usize::from(*len)..usize::from(*len) + more.len())
        {
            room.copy_from_slice(more);
            *len += more.len() as u8;
        } else {
            self.extend_long(more);
        }
    }
}

impl Deref for Head {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short { len, bytes } => &bytes[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl DerefMut for Head {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Short { len, bytes } => &mut bytes[..usize::from(*len)],
            Self::Long(bytes) => bytes,
        }
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// What a move adds to the end of a head. The layer above gives the label its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub label: u16,
    pub time: i64,
}

impl Stamp {
    pub const BYTES: usize = 10;

    #[inline(always)]
    pub fn write(self, out: &mut impl Writer) {
        let mut bytes = [0; Self::BYTES];
        bytes[..2].copy_from_slice(&self.label.to_le_bytes());
        bytes[2..].copy_from_slice(&self.time.to_le_bytes());
        out.bytes(&bytes);
    }

    #[inline(always)]
    pub fn read(input: &mut Reader) -> Option<Self> {
        let [low, high, time @ ..] = input.array::<{ Self::BYTES }>()?;
        Some(Self { label: u16::from_le_bytes([low, high]), time: i64::from_le_bytes(time) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_head_holds_what_was_written_at_every_length() {
        let all = Vec::from_iter(0..=200_u8);
        for (first, more) in (0..60).flat_map(|first| (0..60).map(move |more| (first, more))) {
            let mut head = Head::from_slice(&all[..first]);
            head.bytes(&all[first..first + more]);
            assert_eq!(*head, all[..first + more]);
        }
    }
}
