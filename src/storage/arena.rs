//! Memory for the entries that are put. They share chunks, which spares each of them an allocation.
//!
//! A chunk lives as long as any of its entries. Each of those is in the journal too, so a checkpoint frees them all.

use crate::model::{SharedBuffer, SharedBytes};

const CHUNK_BYTES: usize = 32 << 10;
/// A longer entry would leave too much of a chunk unused.
const MAX_SHARING_BYTES: usize = CHUNK_BYTES / 16;

pub(super) struct Arena(SharedBuffer);

impl Arena {
    pub fn new() -> Self {
        Self(SharedBuffer::with_capacity(CHUNK_BYTES))
    }

    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8]) -> SharedBytes {
        if bytes.len() > MAX_SHARING_BYTES {
            return bytes.into();
        }
        self.0.extend(bytes);
        self.0.split()
    }
}
