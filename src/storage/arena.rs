//! Memory for the bodies that are put. They share chunks, which spares each of them an allocation.
//!
//! A chunk lives as long as any of its bodies. Each of those is in the journal too, so a checkpoint frees them all.

use bytes::BytesMut;

use crate::model::SharedBytes;

const CHUNK_BYTES: usize = 32 << 10;
/// A longer body would leave too much of a chunk unused.
const MAX_SHARING_BYTES: usize = CHUNK_BYTES / 16;

#[derive(Default)]
pub(super) struct Arena(BytesMut);

impl Arena {
    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8]) -> SharedBytes {
        if !(1..=MAX_SHARING_BYTES).contains(&bytes.len()) {
            return bytes.into();
        }
        if self.0.capacity() < bytes.len() {
            self.renew();
        }
        self.0.extend_from_slice(bytes);
        SharedBytes::split_off(&mut self.0)
    }

    #[cold]
    fn renew(&mut self) {
        if !self.0.try_reclaim(CHUNK_BYTES) {
            self.0 = BytesMut::with_capacity(CHUNK_BYTES);
        }
    }
}
