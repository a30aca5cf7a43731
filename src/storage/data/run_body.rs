//! The content of a run: sorted entries of one tree, and where each of them lies in its bytes.

use crate::model::{Reader, SharedBytes};
use crate::storage::entry::{EntryRef, Key, Lane, TreeId};
use crate::storage::journal::reader::Frames;
use crate::storage::position::FrameSeed;
use crate::storage::stored::{EntryView, Form};

/// A run ends before it would pass this size, unless it is empty.
pub(in crate::storage) const RUN_BYTES: usize = 32 << 10;
/// A hashed tree is read one entry at a time, so its runs are smaller.
const HASHED_RUN_BYTES: usize = 8 << 10;

/// How far past a guess a search goes slot by slot.
const NEAR_SLOTS: usize = 3;
const TYPICAL_ENTRY_BYTES: usize = 128;

/// An entry's position in its run.
pub(in crate::storage) type Slot = usize;

/// The entries of a run, wherever they lie in memory.
pub(in crate::storage) trait Slots {
    fn tree(&self) -> TreeId;
    fn len(&self) -> usize;
    fn key(&self, slot: Slot) -> Key;
    fn view(&self, slot: Slot) -> EntryView<'_>;
}

/// Checked when it is made, and never changed.
pub(in crate::storage) struct RunBody {
    tree: TreeId,
    bytes: SharedBytes,
    entries: Vec<Located>,
}

/// The fields of its key stand apart, which saves their padding.
#[derive(Clone, Copy)]
struct Located {
    rank: i64,
    id: u64,
    lane: Lane,
    /// Of its head.
    start: u32,
    end: u32,
    head_len: u16,
    has_parts: bool,
}

impl Located {
    #[inline]
    fn key(&self) -> Key {
        Key { lane: self.lane, rank: self.rank, id: self.id }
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

    #[inline(always)]
    fn add(&mut self, EntryRef { key, head, body }: EntryRef<'a>) {
        self.entries.push(Located {
            rank: key.rank,
            id: key.id,
            lane: key.lane,
            start: (head.as_ptr().addr() - self.bytes.as_ptr().addr()) as u32,
            end: (body.bytes.as_ptr_range().end.addr() - self.bytes.as_ptr().addr()) as u32,
            head_len: head.len() as u16,
            has_parts: body.has_parts,
        });
    }

    /// `None` unless they are in rising order, and a run can have that many.
    fn finish(mut self) -> Option<Vec<Located>> {
        self.entries.shrink_to_fit();
        let is_rising = self.entries.is_sorted_by(|a, b| a.key() < b.key());
        (is_rising && (1..=usize::from(u16::MAX)).contains(&self.entries.len())).then_some(self.entries)
    }
}

impl RunBody {
    /// `None` unless `bytes` are a tree, and one or more whole entries in rising order.
    pub fn parse(bytes: SharedBytes) -> Option<Self> {
        let (mut input, mut finder) = (Reader::new(&bytes), Finder::new(&bytes));
        let tree = TreeId::read(&mut input)?;
        while !input.is_empty() {
            finder.add(EntryRef::read(&mut input)?);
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
            |into, entry| {
                if into == tree {
                    finder.add(entry)
                }
            },
        )?;
        Some(Self { tree, entries: finder.finish().filter(|_| frames.is_used_up())?, bytes })
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..]) + size_of::<Self>()
    }

    /// `len` entries from `first` on.
    #[inline(always)]
    pub fn row(&self, first: Slot, len: usize) -> impl Iterator<Item = (Key, EntryView<'_>)> {
        self.entries[first..first + len].iter().map(|entry| (entry.key(), self.view_of(entry)))
    }

    #[inline(always)]
    fn view_of(&self, entry: &Located) -> EntryView<'_> {
        let range = entry.start as usize..entry.end as usize;
        EntryView { buffer: &self.bytes, range, form: Form::new(entry.head_len.into(), entry.has_parts) }
    }

    #[inline]
    pub fn entry(&self, slot: Slot) -> EntryRef<'_> {
        let view = self.view(slot);
        EntryRef { key: self.key(slot), head: view.head(), body: view.body() }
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

    #[inline(always)]
    fn view(&self, slot: Slot) -> EntryView<'_> {
        self.view_of(&self.entries[slot])
    }
}
