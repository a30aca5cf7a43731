//! What stays in memory about a sealed run. Its body never changes: removing an entry only marks
//! its slot here.

use std::sync::Arc;

use super::filter::{Filter, read_words, write_words};
use crate::model::{Reader, Result, Writer};
use crate::storage::block::{BlockNo, MAX_CONTENT_BYTES};
use crate::storage::data::blocks::Blocks;
use crate::storage::data::run_body::{BodyRef, RunBody, Slot};
use crate::storage::entry::{Key, TreeId};

/// The smallest and largest of some ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) struct IdRange {
    pub min: u64,
    pub max: u64,
}

impl IdRange {
    pub const EMPTY: Self = Self { min: u64::MAX, max: 0 };

    pub fn of(id: u64) -> Self {
        Self { min: id, max: id }
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    pub fn contains(self, id: u64) -> bool {
        self.min <= id && id <= self.max
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::storage) struct Run {
    pub block: BlockNo,
    /// The lowest block that it needs: its own, or a chunk of one of its entries.
    pub oldest_block: BlockNo,
    /// The first key that is still live.
    pub first: Key,
    /// The last key in the body, live or not. It finds the run within its layer.
    pub last: Key,
    pub ids: IdRange,
    /// Over ranks in a hashed tree, and otherwise over ids that `ids` describes poorly.
    pub filter: Filter,
    pub live_bytes: u64,
    /// Changed since the last checkpoint.
    pub dirty: bool,
    slots: u16,
    live: u16,
    /// A bit for each removed slot. Empty until the first removal.
    removed: Box<[u64]>,
}

impl Run {
    /// Describes a body that is not empty.
    pub fn describe(block: BlockNo, body: &RunBody) -> Self {
        let (mut ids, mut oldest_block, mut live_bytes) = (IdRange::EMPTY, block, 0);
        for entry in body.entries() {
            ids = ids.union(IdRange::of(entry.key.id));
            live_bytes += entry.stored_bytes();
            if let BodyRef::Chunked(blob) = entry.body {
                oldest_block = oldest_block.min(blob.first);
            }
        }
        let keys = (0..body.len()).map(|slot| body.key(slot));
        let filter = if body.tree().is_hashed() {
            Filter::of(keys.map(|key| key.rank as u64))
        } else if ids.max - ids.min >= 4 * body.len() as u64 {
            Filter::of(keys.map(|key| key.id))
        } else {
            Filter::default()
        };
        let slots = body.len() as u16;
        let (first, last) = (body.key(0), body.key(body.len() - 1));
        Self {
            block,
            oldest_block,
            first,
            last,
            ids,
            filter,
            live_bytes,
            dirty: true,
            slots,
            live: slots,
            removed: Box::default(),
        }
    }

    #[inline]
    pub fn body(&self, tree: TreeId, blocks: &mut Blocks) -> Result<Arc<RunBody>> {
        blocks.run_body(tree, self.block, |body| self.matches(body))
    }

    pub fn matches(&self, body: &RunBody) -> bool {
        body.len() == usize::from(self.slots) && body.key(body.len() - 1) == self.last
    }

    /// Whether all that is remembered here follows from `body` and the removed slots.
    pub fn agrees_with(&self, body: &RunBody) -> bool {
        let mut expected = Self::describe(self.block, body);
        for slot in (0..body.len()).filter(|&slot| !self.is_live(slot)) {
            expected.mark_removed(body, slot);
        }
        expected.dirty = self.dirty;
        expected == *self
    }

    pub fn live(&self) -> u64 {
        self.live.into()
    }

    /// Whether the run is mostly emptied or was never filled, and so is worth packing again.
    pub fn is_sparse(&self) -> bool {
        self.live_bytes < MAX_CONTENT_BYTES as u64 / 4
    }

    pub fn is_live(&self, slot: Slot) -> bool {
        self.removed.get(slot / 64).is_none_or(|word| word >> (slot % 64) & 1 == 0)
    }

    /// The first live slot from `from` on.
    #[inline]
    pub fn next_live(&self, from: Slot) -> Option<Slot> {
        let mut slot = from;
        while let Some(word) = self.removed.get(slot / 64) {
            let skipped = (word >> (slot % 64)).trailing_ones() as usize;
            slot += skipped;
            if skipped == 0 || !slot.is_multiple_of(64) {
                break;
            }
        }
        (slot < self.slots.into()).then_some(slot)
    }

    /// The first live slot whose key is not below `key`.
    #[inline]
    pub fn seek(&self, body: &RunBody, key: Key) -> Option<Slot> {
        self.next_live(if key <= self.first { 0 } else { body.slots_below(key) })
    }

    /// Marks a live slot as removed, and returns the bytes that its entry took.
    pub fn mark_removed(&mut self, body: &RunBody, slot: Slot) -> u64 {
        debug_assert!(self.is_live(slot));
        if self.removed.is_empty() {
            self.removed = vec![0; usize::from(self.slots).div_ceil(64)].into();
        }
        self.removed[slot / 64] |= 1 << (slot % 64);
        let entry = body.entry(slot);
        self.live -= 1;
        self.live_bytes -= entry.stored_bytes();
        if entry.key == self.first
            && let Some(next) = self.next_live(slot)
        {
            self.first = body.key(next);
        }
        entry.stored_bytes()
    }

    pub fn write(&self, out: &mut impl Writer) {
        out.u64(self.block.0);
        out.u64(self.oldest_block.0);
        self.first.write(out);
        self.last.write(out);
        out.u64(self.ids.min);
        out.u64(self.ids.max);
        self.filter.write(out);
        out.u64(self.live_bytes);
        out.u16(self.slots);
        write_words(&self.removed, out);
    }

    pub fn read(input: &mut Reader) -> Option<Self> {
        let mut run = Self {
            block: BlockNo(input.u64()?),
            oldest_block: BlockNo(input.u64()?),
            first: Key::read(input)?,
            last: Key::read(input)?,
            ids: IdRange { min: input.u64()?, max: input.u64()? },
            filter: Filter::read(input)?,
            live_bytes: input.u64()?,
            dirty: false,
            slots: input.u16()?,
            live: 0,
            removed: read_words(input)?,
        };
        let removed: u32 = run.removed.iter().map(|word| word.count_ones()).sum();
        run.live = run.slots.checked_sub(removed.try_into().ok()?)?;
        let whole = run.removed.is_empty() || run.removed.len() == usize::from(run.slots).div_ceil(64);
        (whole && run.live > 0).then_some(run)
    }
}
