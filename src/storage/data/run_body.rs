//! The content of a run: sorted entries of one tree, packed into one block.

use crate::model::{Reader, Writer};
use crate::storage::block::{Blob, BlockNo, MAX_CONTENT_BYTES};
use crate::storage::entry::{Body, Head, Key, TreeId, Value};

const TREE_ID_BYTES: usize = 5;
/// Set in a body's length when a block number stands in place of its bytes.
const CHUNKED: u32 = 1 << 31;

/// An entry's position in its run.
pub(in crate::storage) type Slot = usize;

/// Checked when it is made, and never changed.
pub(in crate::storage) struct RunBody {
    tree: TreeId,
    bytes: Vec<u8>,
    offsets: Vec<u16>,
}

#[derive(Clone, Copy)]
pub(in crate::storage) enum BodyRef<'a> {
    Inline(&'a [u8]),
    Chunked(Blob),
}

#[derive(Clone, Copy)]
pub(in crate::storage) struct EntryRef<'a> {
    pub key: Key,
    pub head: &'a [u8],
    pub body: BodyRef<'a>,
}

impl<'a> EntryRef<'a> {
    pub fn of(key: Key, value: &'a Value) -> Self {
        let body = match &value.body {
            Body::Inline(bytes) => BodyRef::Inline(bytes),
            Body::Chunked(blob) => BodyRef::Chunked(*blob),
        };
        Self { key, head: &value.head, body }
    }

    /// Copies the entry out, so that it does not keep its whole run in memory.
    pub fn to_value(self) -> Value {
        let body = match self.body {
            BodyRef::Inline(bytes) => Body::Inline(bytes.into()),
            BodyRef::Chunked(blob) => Body::Chunked(blob),
        };
        Value { head: Head::from_slice(self.head), body }
    }

    /// What the entry costs on disk, chunks included.
    pub fn stored_bytes(&self) -> u64 {
        let body = match self.body {
            BodyRef::Inline(bytes) => bytes.len() as u64,
            BodyRef::Chunked(blob) => blob.len,
        };
        (Value::OVERHEAD + self.head.len()) as u64 + body
    }

    /// Whether a run can hold the entry as it is.
    pub fn fits_a_run(&self) -> bool {
        TREE_ID_BYTES + self.packed_bytes() <= MAX_CONTENT_BYTES
    }

    fn packed_bytes(&self) -> usize {
        let body = match self.body {
            BodyRef::Inline(bytes) => bytes.len(),
            BodyRef::Chunked(_) => size_of::<BlockNo>(),
        };
        Value::OVERHEAD + self.head.len() + body
    }

    fn write(&self, out: &mut Vec<u8>) {
        self.key.write(out);
        out.short(self.head);
        match self.body {
            BodyRef::Inline(bytes) => out.long(bytes),
            BodyRef::Chunked(blob) => {
                out.u32(blob.len as u32 | CHUNKED);
                out.u64(blob.first.0);
            }
        }
    }

    #[inline]
    fn read(input: &mut Reader<'a>) -> Option<Self> {
        let (key, head, len) = (Key::read(input)?, input.short()?, input.u32()?);
        let body = match len & CHUNKED {
            0 => BodyRef::Inline(input.bytes(len as usize)?),
            _ => BodyRef::Chunked(Blob { first: BlockNo(input.u64()?), len: (len & !CHUNKED).into() }),
        };
        Some(Self { key, head, body })
    }
}

#[allow(clippy::expect_used, reason = "`parse` and `push` record only the offsets of whole entries")]
impl RunBody {
    pub fn empty(tree: TreeId) -> Self {
        let mut bytes = Vec::with_capacity(MAX_CONTENT_BYTES);
        tree.write(&mut bytes);
        Self { tree, bytes, offsets: Vec::new() }
    }

    /// Appends an entry that sorts after the others, or returns false if there is no room.
    pub fn push(&mut self, entry: EntryRef) -> bool {
        let fits = self.bytes.len() + entry.packed_bytes() <= MAX_CONTENT_BYTES;
        if fits {
            self.offsets.push(self.bytes.len() as u16);
            entry.write(&mut self.bytes);
        }
        fits
    }

    pub fn shrink(&mut self) {
        if self.bytes.len() < MAX_CONTENT_BYTES / 8 * 7 {
            self.bytes.shrink_to_fit();
        }
    }

    /// `None` unless `content` is one or more whole entries in rising order.
    pub fn parse(content: &[u8]) -> Option<Self> {
        let mut input = Reader::new(content);
        let tree = TreeId::read(&mut input)?;
        let (mut offsets, mut previous) = (Vec::new(), None);
        while !input.is_empty() {
            offsets.push(u16::try_from(content.len() - input.rest().len()).ok()?);
            let key = Some(EntryRef::read(&mut input)?.key);
            if std::mem::replace(&mut previous, key) >= key {
                return None;
            }
        }
        (!offsets.is_empty()).then(|| Self { tree, bytes: content.to_vec(), offsets })
    }

    pub fn tree(&self) -> TreeId {
        self.tree
    }

    pub fn content(&self) -> &[u8] {
        &self.bytes
    }

    pub fn len(&self) -> usize {
        self.offsets.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + 2 * self.offsets.capacity() + size_of::<Self>()
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> EntryRef<'_> {
        EntryRef::read(&mut self.reader_at(self.offsets[slot])).expect("a whole entry")
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> Key {
        self.key_at(self.offsets[slot])
    }

    /// How many of its keys are below `key`.
    #[inline]
    pub fn slots_below(&self, key: Key) -> Slot {
        self.offsets.partition_point(|&offset| self.key_at(offset) < key)
    }

    #[inline]
    fn key_at(&self, offset: u16) -> Key {
        Key::read(&mut self.reader_at(offset)).expect("a whole entry")
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = EntryRef<'_>> {
        (0..self.len()).map(|slot| self.entry(slot))
    }

    #[inline]
    fn reader_at(&self, offset: u16) -> Reader<'_> {
        Reader::new(&self.bytes[offset.into()..])
    }
}
