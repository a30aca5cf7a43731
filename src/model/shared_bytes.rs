//! Bytes that are passed on without a copy.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

/// A part of a buffer that others share. It keeps the whole buffer in memory.
#[derive(Clone, Default)]
pub struct SharedBytes {
    buffer: Arc<[u8]>,
    start: u32,
    len: u32,
}

impl SharedBytes {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self { buffer: self.buffer.clone(), start: self.start + range.start as u32, len: range.len() as u32 }
    }

    /// The same bytes, in a buffer that holds nothing else.
    #[inline]
    pub(crate) fn into_own_buffer(self) -> Self {
        if self.len() == self.buffer.len() { self } else { self[..].into() }
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.start as usize..self.start as usize + self.len as usize]
    }
}

impl From<Arc<[u8]>> for SharedBytes {
    #[inline]
    fn from(buffer: Arc<[u8]>) -> Self {
        assert!(u32::try_from(buffer.len()).is_ok(), "the size limits keep every buffer below 4 GiB");
        Self { start: 0, len: buffer.len() as u32, buffer }
    }
}

impl From<&[u8]> for SharedBytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Arc::<[u8]>::from(bytes).into()
    }
}

impl From<Vec<u8>> for SharedBytes {
    fn from(bytes: Vec<u8>) -> Self {
        bytes[..].into()
    }
}

impl PartialEq for SharedBytes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for SharedBytes {}

impl Hash for SharedBytes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
