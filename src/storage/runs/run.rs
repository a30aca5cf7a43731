//! What stays in memory about a run, which is also its entry in the index. Its body never changes:
//! removing an entry only marks its slot here.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::filter::Filter;
use super::hash_search::hashes_below_within;
use super::removed::Removed;
use crate::model::{Reader, Result, Writer};
use crate::storage::data::run_body::{RunBody, Slot, Slots, run_bytes};
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Key, Size, TreeId};
use crate::storage::extent::{Extent, FileNo};

/// A run whose range of ids is this many times its entries gets a filter over them.
const SCATTERED_IDS: u64 = 4;
/// A run with less than this fraction of a full one's bytes is sparse.
const SPARSE_FRACTION: u64 = 4;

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

/// What finds a run in the index.
#[derive(Clone, Copy)]
pub(in crate::storage) struct RunKey {
    pub tree: TreeId,
    pub start: Key,
    pub extent: Extent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::storage) struct Run {
    pub extent: Extent,
    /// The first key in the body, live or not.
    pub start: Key,
    /// The first key that is still live.
    pub first: Key,
    /// The last key in the body, live or not. It finds the run within its layer.
    pub last: Key,
    pub ids: IdRange,
    /// Over ranks in a hashed tree, and otherwise over ids that `ids` describes poorly.
    pub filter: Filter,
    /// It differs from its entry in the index.
    pub dirty: bool,
    slots: u16,
    /// That of `first`.
    first_slot: u16,
    live: u16,
    /// Of the live entries, without their blobs.
    inline_bytes: u32,
    removed: Removed,
    /// The bytes of live blobs in each file, so that a file's use is known without reading runs.
    blobs: Box<[(FileNo, u64)]>,
}

impl Run {
    /// Describes a body that is not empty.
    pub fn describe(extent: Extent, body: &impl Slots) -> Self {
        let mut size = Size::default();
        (0..body.len()).for_each(|slot| size += body.view(slot).size());
        Self::describe_sized(extent, body, size)
    }

    /// `size` is that of all its entries.
    pub fn describe_sized(extent: Extent, body: &impl Slots, size: Size) -> Self {
        let (slots, start, last) = (body.len() as u16, body.key(0), body.key(body.len() - 1));
        // Within one rank the ids are in order.
        let ids = match (start.lane, start.rank) == (last.lane, last.rank) {
            true => IdRange { min: start.id, max: last.id },
            false => {
                (0..body.len()).fold(IdRange::EMPTY, |ids, slot| ids.union(IdRange::of(body.key(slot).id)))
            }
        };
        let (inline_bytes, mut blobs) = (size.inline as u32, Vec::<(FileNo, u64)>::new());
        let with_blobs = if size.blobs == 0 { 0..0 } else { 0..body.len() };
        for blob in with_blobs.flat_map(|slot| body.view(slot).body().blobs()) {
            match blobs.iter_mut().rfind(|(file, _)| *file == blob.file) {
                Some((_, bytes)) => *bytes += u64::from(blob.len),
                None => blobs.push((blob.file, blob.len.into())),
            }
        }
        let keys = (0..body.len()).map(|slot| body.key(slot));
        let filter = if body.tree().is_hashed() {
            Filter::of_hashes(keys.map(|key| key.rank as u64))
        } else if ids.max - ids.min >= SCATTERED_IDS * body.len() as u64 {
            Filter::of_ids(keys.map(|key| key.id))
        } else {
            Filter::default()
        };
        let (removed, blobs) = (Removed::default(), blobs.into());
        Self {
            extent,
            start,
            first: start,
            last,
            ids,
            filter,
            dirty: false,
            slots,
            first_slot: 0,
            live: slots,
            inline_bytes,
            removed,
            blobs,
        }
    }

    pub fn key(&self, tree: TreeId) -> RunKey {
        RunKey { tree, start: self.start, extent: self.extent }
    }

    #[inline]
    pub fn body(&self, tree: TreeId, cache: &mut RunCache) -> Result<Arc<RunBody>> {
        cache.body(tree, self.extent)
    }

    /// Whether all that is remembered here follows from `body` and the removed slots.
    pub fn agrees_with(&self, body: &RunBody) -> bool {
        let mut expected = Self::describe(self.extent, body);
        for slot in (0..body.len()).filter(|&slot| !self.is_live(slot)) {
            expected.mark_removed(body, slot);
        }
        expected.dirty = self.dirty;
        expected == *self
    }

    /// The slot of the entry with this id, if its ids rise with its slots and have no gaps.
    pub fn slot_by_id(&self, id: u64) -> Option<Slot> {
        let is_gapless = Key { id: self.start.id + u64::from(self.slots) - 1, ..self.start } == self.last;
        id.checked_sub(self.start.id).filter(|_| is_gapless).map(|slot| slot as Slot)
    }

    /// How many entries its body has, live or not.
    pub fn slots(&self) -> usize {
        self.slots.into()
    }

    #[inline]
    pub fn first_slot(&self) -> Slot {
        self.first_slot.into()
    }

    #[inline]
    pub fn live(&self) -> u64 {
        self.live.into()
    }

    /// Of its live entries.
    pub fn size(&self) -> Size {
        Size { inline: self.inline_bytes.into(), blobs: self.blobs.iter().map(|(_, bytes)| bytes).sum() }
    }

    /// The files that it needs, with the bytes that are live in each.
    pub fn live_bytes_by_file(&self) -> impl Iterator<Item = (FileNo, u64)> {
        let blobs = self.blobs.iter().copied().filter(|(_, bytes)| *bytes > 0);
        [(self.extent.file, self.inline_bytes.into())].into_iter().chain(blobs)
    }

    /// Whether the run is mostly emptied or was never filled, and so is worth packing again.
    pub fn is_sparse(&self, tree: TreeId) -> bool {
        u64::from(self.inline_bytes) < run_bytes(tree) as u64 / SPARSE_FRACTION
    }

    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        !self.removed.contains(slot)
    }

    /// The first live slot from `from` on.
    #[inline]
    pub fn next_live(&self, from: Slot) -> Option<Slot> {
        self.removed.next_live(from, self.slots.into())
    }

    pub fn live_slots(&self) -> impl Iterator<Item = Slot> {
        std::iter::successors(Some(self.first_slot()), |slot| self.next_live(slot + 1))
    }

    /// The first live slot whose key is not below `key`. `finger` is where the last search ended.
    #[inline]
    pub fn seek(&self, body: &RunBody, key: Key, finger: &Cell<Slot>) -> Option<Slot> {
        // Its own copies of its ends spare a probe two cache misses.
        let hash_at = |slot| match slot {
            0 => self.start.rank,
            _ if slot + 1 == body.len() => self.last.rank,
            _ => body.key(slot).rank,
        };
        let guess = || match body.tree().is_hashed() {
            true => hashes_below_within(key.rank, body.len(), hash_at),
            false => finger.get(),
        };
        finger.set(if key <= self.first { self.first_slot() } else { body.slots_below(key, guess()) });
        self.next_live(finger.get())
    }

    /// How many slots from the first live one on are live without a gap.
    #[inline(always)]
    pub fn live_after_first(&self) -> usize {
        if self.first_slot + self.live == self.slots {
            return self.live.into();
        }
        self.removed.next_removed(self.first_slot()).unwrap_or(self.slots()) - self.first_slot()
    }

    /// Marks a live slot as removed, and returns the size of its entry.
    pub fn mark_removed(&mut self, body: &impl Slots, slot: Slot) -> Size {
        let size = body.view(slot).size();
        self.remove_slots(body, slot..slot + 1, size);
        size
    }

    /// Removes its first `len` live entries, which have no gap between them and together have `size`.
    #[inline(always)]
    pub fn remove_first(&mut self, body: &RunBody, len: usize, size: Size) {
        self.remove_slots(body, self.first_slot()..self.first_slot() + len, size);
    }

    #[inline(always)]
    fn remove_slots(&mut self, body: &impl Slots, slots: Range<Slot>, size: Size) {
        self.removed.insert_row(slots.clone(), self.slots.into());
        self.live -= slots.len() as u16;
        self.inline_bytes -= size.inline as u32;
        if size.blobs > 0 {
            self.forget_blobs(body, slots.clone());
        }
        if slots.start == self.first_slot()
            && let Some(next) = self.next_live(slots.end)
        {
            (self.first, self.first_slot) = (body.key(next), next as u16);
        }
    }

    #[inline(never)]
    fn forget_blobs(&mut self, body: &impl Slots, slots: Range<Slot>) {
        for blob in slots.flat_map(|slot| body.view(slot).body().blobs()) {
            let in_its_file = self.blobs.iter_mut().filter(|(file, _)| *file == blob.file);
            in_its_file.for_each(|(_, bytes)| *bytes -= u64::from(blob.len));
        }
    }

    /// All but `start`, which is in the index's key.
    pub fn write(&self, out: &mut impl Writer) {
        self.extent.write(out);
        self.first.write(out);
        self.last.write(out);
        out.u64(self.ids.min);
        out.u64(self.ids.max);
        self.filter.write(out);
        out.u32(self.inline_bytes);
        out.u16(self.slots);
        self.removed.write(out);
        out.u16(self.blobs.len() as u16);
        for (file, bytes) in &self.blobs {
            out.u32(file.0);
            out.u64(*bytes);
        }
    }

    pub fn read(start: Key, input: &mut Reader) -> Option<Self> {
        let (extent, first, last) = (Extent::read(input)?, Key::read(input)?, Key::read(input)?);
        let (ids, filter) = (IdRange { min: input.u64()?, max: input.u64()? }, Filter::read(input)?);
        let (inline_bytes, slots) = (input.u32()?, input.u16()?);
        let removed = Removed::read(input, slots.into())?;
        let live = slots.checked_sub(removed.len().try_into().ok()?).filter(|&live| live > 0)?;
        let blobs =
            (0..input.u16()?).map(|_| Some((FileNo(input.u32()?), input.u64()?))).collect::<Option<_>>()?;
        Some(Self {
            extent,
            start,
            first,
            last,
            ids,
            filter,
            dirty: false,
            slots,
            first_slot: removed.next_live(0, slots.into())? as u16,
            live,
            inline_bytes,
            removed,
            blobs,
        })
    }
}
