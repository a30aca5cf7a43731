//! Bytes that are passed on without a copy.

use std::fmt;
use std::ops::{Deref, Range};

use bytes::{Bytes, BytesMut};

/// A part of a buffer that others share. It keeps the whole buffer in memory.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SharedBytes(Bytes);

impl SharedBytes {
    #[inline]
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self(self.0.slice(range))
    }

    /// Takes what `buffer` holds, and leaves it the rest of its room.
    #[inline]
    pub(crate) fn split_off(buffer: &mut BytesMut) -> Self {
        Self(buffer.split().freeze())
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for SharedBytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(Bytes::copy_from_slice(bytes))
    }
}

impl From<Vec<u8>> for SharedBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
