//! Bytes that are passed on without a copy, and the buffer that they are split off.
//!
//! Many jobs share one allocation, a *chunk*. Only its [`SharedBuffer`] writes to it, and only behind all that it has
//! split off. So a byte that a [`SharedBytes`] covers is initialised and never changes.
//!
//! The `bytes` crate does the same more generally, at about 200 more instructions for each job.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut, Range};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::model::Writer;

#[derive(Clone, Default)]
struct Chunk(Arc<[MaybeUninit<UnsafeCell<u8>>]>);

// SAFETY: no byte is written while anybody else can read it.
unsafe impl Send for Chunk {}
// SAFETY: as above.
unsafe impl Sync for Chunk {}
impl UnwindSafe for Chunk {}
impl RefUnwindSafe for Chunk {}

impl Chunk {
    fn new(bytes: usize) -> Self {
        assert!(u32::try_from(bytes).is_ok(), "the size limits keep every buffer below 4 GiB");
        Self(Arc::new_uninit_slice(bytes))
    }

    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        UnsafeCell::raw_get(self.0.as_ptr().cast::<UnsafeCell<u8>>()).wrapping_add(offset)
    }
}

/// A part of a chunk. It keeps the whole chunk in memory.
#[derive(Clone, Default)]
pub struct SharedBytes {
    chunk: Chunk,
    start: u32,
    len: u32,
}

impl SharedBytes {
    #[inline(always)]
    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len as usize);
        Self {
            chunk: self.chunk.clone(),
            start: self.start + range.start as u32,
            len: (range.end - range.start) as u32,
        }
    }

    /// The same bytes in a chunk that holds nothing else, for keeping.
    pub(crate) fn to_own_chunk(&self) -> Self {
        if self.len() == self.chunk.0.len() { self.clone() } else { self[..].into() }
    }

    /// `len` bytes, which `read` supplies a part at a time. It is given the room that is left, and returns the start
    /// of that room which it has filled.
    #[cfg(unix)]
    pub(crate) fn read<E>(
        len: usize,
        mut read: impl FnMut(&mut [MaybeUninit<u8>]) -> Result<&mut [u8], E>,
    ) -> Result<Self, E> {
        let mut buffer = SharedBuffer::with_capacity(len);
        while buffer.end < len {
            let (start, left) = (buffer.chunk.at(buffer.end), len - buffer.end);
            // SAFETY: it lies within the chunk, to which nothing else refers.
            let filled = read(unsafe { std::slice::from_raw_parts_mut(start.cast(), left) })?;
            assert!(filled.is_empty() || filled.as_ptr() == start && filled.len() <= left);
            buffer.end += filled.len();
        }
        Ok(buffer.split())
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: its buffer had written this range when it split it off, and never writes there again.
        unsafe { std::slice::from_raw_parts(self.chunk.at(self.start as usize), self.len as usize) }
    }
}

impl From<&[u8]> for SharedBytes {
    fn from(bytes: &[u8]) -> Self {
        let mut buffer = SharedBuffer::with_capacity(bytes.len());
        buffer.extend(bytes);
        Self { start: 0, len: buffer.end as u32, chunk: buffer.chunk }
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

/// It dereferences to what was written since the last [`split`](Self::split).
#[derive(Default)]
pub(crate) struct SharedBuffer {
    chunk: Chunk,
    start: usize,
    end: usize,
}

impl SharedBuffer {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { chunk: Chunk::new(bytes), start: 0, end: 0 }
    }

    /// That of its whole chunk.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.chunk.0.len()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.end = self.start;
    }

    #[inline(always)]
    pub fn extend(&mut self, bytes: &[u8]) {
        if bytes.len() > self.capacity() - self.end {
            self.make_room(bytes.len());
        }
        // SAFETY: the range lies within the chunk and behind all that can be read, so it does not overlap `bytes`.
        unsafe { self.chunk.at(self.end).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.end += bytes.len();
    }

    #[inline(always)]
    pub fn split(&mut self) -> SharedBytes {
        let start = std::mem::replace(&mut self.start, self.end);
        SharedBytes { chunk: self.chunk.clone(), start: start as u32, len: (self.end - start) as u32 }
    }

    /// Goes on at the start of its chunk if nobody shares that any more, and otherwise in a new one.
    #[cold]
    fn make_room(&mut self, more: usize) {
        let (len, needed) = (self.len(), self.len() + more);
        if needed <= self.capacity() && Arc::get_mut(&mut self.chunk.0).is_some() {
            // SAFETY: both ranges lie within the chunk, to which nothing else refers.
            unsafe { self.chunk.at(0).copy_from(self.chunk.at(self.start), len) };
            (self.start, self.end) = (0, len);
            return;
        }
        let capacity = if needed <= self.capacity() {
            self.capacity()
        } else {
            needed.max(len.saturating_mul(2).min(u32::MAX as usize))
        };
        let old = std::mem::replace(self, Self::with_capacity(capacity));
        self.extend(&old);
    }
}

impl Deref for SharedBuffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: this range has been written, and writing again needs `&mut self`.
        unsafe { std::slice::from_raw_parts(self.chunk.at(self.start), self.end - self.start) }
    }
}

impl DerefMut for SharedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: this range has been written, and no part of it has been split off.
        unsafe { std::slice::from_raw_parts_mut(self.chunk.at(self.start), self.end - self.start) }
    }
}

impl Writer for SharedBuffer {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.extend(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_split_off_never_changes_while_the_buffer_goes_on() {
        let (mut rng, mut buffer) = (fastrand::Rng::with_seed(1), SharedBuffer::with_capacity(64));
        let (mut held, mut written) = (Vec::<(SharedBytes, Vec<u8>)>::new(), Vec::new());
        for _ in 0..20_000 {
            let more = Vec::from_iter((0..rng.usize(..40)).map(|_| rng.u8(..)));
            buffer.extend(&more);
            written.extend(more);
            assert_eq!(*buffer, written);
            match rng.u8(..8) {
                0 => _ = (buffer.clear(), written.clear()),
                1 => held.clear(),
                2..6 => held.push((buffer.split(), std::mem::take(&mut written))),
                _ => {}
            }
            assert!(held.iter().all(|(bytes, expected)| **bytes == **expected));
        }
    }
}
