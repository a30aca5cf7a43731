//! The bytes of the frame that is being built.

use crate::model::Writer;

const GROWTH_BYTES: usize = 4 << 10;
/// A buffer that one large commit grew past this is given back.
const KEPT_BYTES: usize = 1 << 20;

/// Its spare room is initialised. So a change gets a window of a fixed size with one check, and fills it with plain stores.
#[derive(Default)]
pub(super) struct FrameBuffer {
    bytes: Vec<u8>,
    len: usize,
}

impl FrameBuffer {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn written(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }

    /// `write` gets the next `N` bytes, and returns how many of those it means to keep.
    #[inline(always)]
    pub fn append<const N: usize>(&mut self, write: impl FnOnce(&mut [u8; N]) -> usize) {
        let Ok(window) = self.room(N).try_into() else { unreachable!("it has that length") };
        self.len += write(window);
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = len;
        if self.bytes.len() > KEPT_BYTES {
            self.shrink();
        }
    }

    #[inline(always)]
    fn room(&mut self, bytes: usize) -> &mut [u8] {
        let (start, end) = (self.len, self.len + bytes);
        if start > end || end > self.bytes.len() {
            return self.grow(bytes);
        }
        &mut self.bytes[start..end]
    }

    #[cold]
    fn grow(&mut self, bytes: usize) -> &mut [u8] {
        // The `Vec` doubles by itself, and only what is about to be used is filled with zeros.
        self.bytes.resize(self.len + bytes + GROWTH_BYTES, 0);
        &mut self.bytes[self.len..][..bytes]
    }

    #[cold]
    fn shrink(&mut self) {
        self.bytes.truncate(KEPT_BYTES);
        self.bytes.shrink_to_fit();
    }
}

impl Writer for FrameBuffer {
    #[inline(always)]
    fn bytes(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
    }
}
