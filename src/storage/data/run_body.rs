//! The content of a run: sorted entries of one tree, and where each of them lies in its bytes.

use crate::model::{Reader, SharedBytes};
use crate::storage::body::{Body, BodyRef};
use crate::storage::entry::{EntryRef, Key, Lane, TreeId, Value};
use crate::storage::head::Head;
use crate::storage::journal::reader::Frames;
use crate::storage::position::FrameSeed;

/// A run ends before it would pass this size, unless it is empty.
pub(in crate::storage) const RUN_BYTES: usize = 32 << 10;
/// A hashed tree is read one entry at a time, so its runs are smaller.
const HASHED_RUN_BYTES: usize = 8 << 10;

/// How far past a guess a search goes slot by slot.
const NEAR_SLOTS: usize = 3;
const TYPICAL_ENTRY_BYTES: usize = 128;
/// The length that stands between a head and its body.
const BODY_PREFIX_BYTES: usize = size_of::<u32>();

/// An entry's position in its run.
pub(in crate::storage) type Slot = usize;

/// The entries of a run, wherever they lie in memory.
pub(in crate::storage) trait Slots {
    fn tree(&self) -> TreeId;
    fn len(&self) -> usize;
    fn key(&self, slot: Slot) -> Key;
    fn entry(&self, slot: Slot) -> EntryRef<'_>;
}

/// Checked when it is made, and never changed.
pub(in crate::storage) struct RunBody {
    tree: TreeId,
    bytes: SharedBytes,
    entries: Vec<Located>,
}

/// The fields of its key stand apart, which saves their padding.
#[derive(Clone, Copy)]
pub(in crate::storage) struct Located {
    rank: i64,
    id: u64,
    lane: Lane,
    head_start: u32,
    body_len: u32,
    head_len: u16,
    has_parts: bool,
}

impl Located {
    #[inline]
    pub fn key(&self) -> Key {
        Key { lane: self.lane, rank: self.rank, id: self.id }
    }

    #[inline]
    fn head(&self) -> std::ops::Range<usize> {
        self.head_start as usize..self.head_start as usize + usize::from(self.head_len)
    }

    #[inline]
    fn body(&self) -> std::ops::Range<usize> {
        let start = self.head().end + BODY_PREFIX_BYTES;
        start..start + self.body_len as usize
    }
}

pub(in crate::storage) fn run_bytes(tree: TreeId) -> usize {
    if tree.is_hashed() { HASHED_RUN_BYTES } else { RUN_BYTES }
}

/// Collects the entries of a run as they are found in its bytes.
struct Finder<'a> {
    bytes: &'a [u8],
    entries: Vec<Located>,
}

impl<'a> Finder<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, entries: Vec::with_capacity(bytes.len() / TYPICAL_ENTRY_BYTES) }
    }

    /// `None` unless it sorts after the others.
    #[inline(always)]
    fn add(&mut self, EntryRef { key, head, body }: EntryRef<'a>) -> Option<()> {
        if self.entries.last().is_some_and(|last| last.key() >= key) {
            return None;
        }
        self.entries.push(Located {
            rank: key.rank,
            id: key.id,
            lane: key.lane,
            head_start: (head.as_ptr().addr() - self.bytes.as_ptr().addr()) as u32,
            body_len: body.bytes.len() as u32,
            head_len: head.len() as u16,
            has_parts: body.has_parts,
        });
        Some(())
    }

    /// `None` unless a run can have that many.
    fn finish(mut self) -> Option<Vec<Located>> {
        self.entries.shrink_to_fit();
        (1..=usize::from(u16::MAX)).contains(&self.entries.len()).then_some(self.entries)
    }
}

impl RunBody {
    /// `None` unless `bytes` are a tree, and one or more whole entries in rising order.
    pub fn parse(bytes: SharedBytes) -> Option<Self> {
        let (mut input, mut finder) = (Reader::new(&bytes), Finder::new(&bytes));
        let tree = TreeId::read(&mut input)?;
        while !input.is_empty() {
            finder.add(EntryRef::read(&mut input)?)?;
        }
        Some(Self { tree, entries: finder.finish()?, bytes })
    }

    /// What the frames at `offset` of a journal put into `tree`. `None` unless all of them are sound, and those are one
    /// or more entries in rising order.
    pub fn parse_frames(tree: TreeId, bytes: SharedBytes, offset: u32, seed: FrameSeed) -> Option<Self> {
        let mut frames = Frames::of_stretch(&bytes, offset.into(), seed);
        let mut finder = Finder::new(&bytes);
        frames.for_each_put(
            #[inline(always)]
            |into, entry| if into == tree { finder.add(entry) } else { Some(()) },
        )?;
        Some(Self { tree, entries: finder.finish().filter(|_| frames.is_used_up())?, bytes })
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..]) + size_of::<Self>()
    }

    #[inline(always)]
    pub fn row(&self, first: Slot, len: usize) -> &[Located] {
        &self.entries[first..first + len]
    }

    /// `None` if the body has a blob.
    #[inline(always)]
    pub fn head_and_inline_body(&self, slot: Slot) -> Option<(&[u8], SharedBytes)> {
        let entry = &self.entries[slot];
        (!entry.has_parts).then(|| (&self.bytes[entry.head()], self.bytes.slice(entry.body())))
    }

    /// The entry without a copy of its body, which keeps the whole run in memory.
    #[inline(always)]
    pub fn shared_value_of(&self, entry: &Located) -> Value {
        let body = Body::shared(self.bytes.slice(entry.body()), entry.has_parts);
        Value::new(Head::from_prefix(&self.bytes[entry.head_start as usize..], entry.head_len.into()), body)
    }

    /// How many of its keys are below `key`. That is quickest if the answer is `guess` or just above.
    #[inline]
    pub fn slots_below(&self, key: Key, guess: Slot) -> Slot {
        let is_below = |entry: &Located| entry.key() < key;
        let (before, after) = self.entries.split_at(guess.min(self.len()));
        if before.last().is_some_and(|entry| !is_below(entry)) {
            return before.partition_point(is_below);
        }
        let near = after.iter().take(NEAR_SLOTS).position(|entry| !is_below(entry));
        before.len() + near.unwrap_or_else(|| after.partition_point(is_below))
    }
}

impl Slots for RunBody {
    fn tree(&self) -> TreeId {
        self.tree
    }

    #[inline]
    fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn key(&self, slot: Slot) -> Key {
        self.entries[slot].key()
    }

    #[inline]
    fn entry(&self, slot: Slot) -> EntryRef<'_> {
        let (entry, bytes) = (&self.entries[slot], &*self.bytes);
        let body = BodyRef { bytes: &bytes[entry.body()], has_parts: entry.has_parts };
        EntryRef { key: entry.key(), head: &bytes[entry.head()], body }
    }
}
