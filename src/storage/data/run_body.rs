//! The content of a run: sorted entries of one tree, packed together.

use crate::model::Reader;
use crate::storage::entry::{EntryRef, Key, TreeId};

/// A run ends before it would pass this size, unless it is empty.
pub(in crate::storage) const RUN_BYTES: usize = 32 << 10;
/// A hashed tree is read one entry at a time, so its runs are smaller.
const HASHED_RUN_BYTES: usize = 8 << 10;

/// How far past a guess a search goes slot by slot.
const NEAR_SLOTS: usize = 3;

/// An entry's position in its run.
pub(in crate::storage) type Slot = usize;

/// Checked when it is made, and never changed once it is stored.
pub(in crate::storage) struct RunBody {
    tree: TreeId,
    bytes: Vec<u8>,
    offsets: Vec<u16>,
}

pub(in crate::storage) fn run_bytes(tree: TreeId) -> usize {
    if tree.is_hashed() { HASHED_RUN_BYTES } else { RUN_BYTES }
}

#[allow(clippy::expect_used, reason = "`parse` and `push` record only the offsets of whole entries")]
impl RunBody {
    pub fn empty(tree: TreeId) -> Self {
        let mut bytes = Vec::with_capacity(run_bytes(tree));
        tree.write(&mut bytes);
        Self { tree, bytes, offsets: Vec::new() }
    }

    /// Stands in for a body that was moved away.
    pub fn nothing(tree: TreeId) -> Self {
        Self { tree, bytes: Vec::new(), offsets: Vec::new() }
    }

    /// Appends an entry that sorts after the others, or returns false if there is no room.
    #[inline]
    pub fn push(&mut self, entry: EntryRef) -> bool {
        let fits = self.offsets.is_empty()
            || self.bytes.len() + entry.size().inline as usize <= run_bytes(self.tree);
        if fits {
            self.offsets.push(self.bytes.len() as u16);
            entry.write(&mut self.bytes);
        }
        fits
    }

    pub fn shrink(&mut self) {
        if self.bytes.len() < self.bytes.capacity() / 8 * 7 {
            self.bytes.shrink_to_fit();
        }
    }

    /// `None` unless `content` is one or more whole entries in rising order.
    pub fn parse(content: Vec<u8>) -> Option<Self> {
        let mut input = Reader::new(&content);
        let tree = TreeId::read(&mut input)?;
        let (mut offsets, mut previous) = (Vec::new(), None);
        while !input.is_empty() {
            offsets.push(u16::try_from(content.len() - input.rest().len()).ok()?);
            let key = Some(EntryRef::read(&mut input)?.key);
            if std::mem::replace(&mut previous, key) >= key {
                return None;
            }
        }
        (!offsets.is_empty()).then_some(Self { tree, bytes: content, offsets })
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

    /// How many of its keys are below `key`. That is quickest if the answer is `guess` or just above.
    #[inline]
    pub fn slots_below(&self, key: Key, guess: Slot) -> Slot {
        let is_below = |&offset: &u16| self.key_at(offset) < key;
        let (before, after) = self.offsets.split_at(guess.min(self.len()));
        if before.last().is_some_and(|offset| !is_below(offset)) {
            return before.partition_point(is_below);
        }
        let near = after.iter().take(NEAR_SLOTS).position(|offset| !is_below(offset));
        before.len() + near.unwrap_or_else(|| after.partition_point(is_below))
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
