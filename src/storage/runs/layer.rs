//! A row of runs that do not overlap. A queue in plain push order is one layer however long.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::hash_search::hashes_below;
use super::run::{IdRange, Run};
use crate::model::Result;
use crate::storage::data::run_body::{RunBody, Slot, Slots};
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{EntryRef, Key, TreeId};
use crate::storage::extent::Check;

/// Tells a tree's layers apart. A later layer has a higher number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::storage) struct LayerNo(pub u64);

#[derive(Clone)]
pub(in crate::storage) struct Layer {
    pub number: LayerNo,
    /// In key order, each with a live entry. A layer with none is removed.
    pub runs: VecDeque<Run>,
    /// Covers every id that the layer ever held.
    pub ids: IdRange,
    /// Whether it ever held a stretch of a kept journal.
    pub has_stretches: bool,
    /// An input of the merge under way, so nothing may be added to it.
    pub merging: bool,
    /// The run and the slot where the last search ended. Groups take turns mostly in key order, so
    /// the next one tends to end there too.
    finger: Cell<usize>,
    slot_finger: Cell<Slot>,
}

/// A live entry in a layer. It is valid until the layer changes.
pub(in crate::storage) struct RunCursor {
    pub run: usize,
    pub slot: Slot,
    pub body: Arc<RunBody>,
}

impl RunCursor {
    pub fn key(&self) -> Key {
        self.body.key(self.slot)
    }

    pub fn entry(&self) -> EntryRef<'_> {
        self.body.entry(self.slot)
    }
}

impl Layer {
    pub fn new(number: LayerNo) -> Self {
        Self {
            number,
            // The layer of a small tree never gets a second run.
            runs: VecDeque::with_capacity(1),
            ids: IdRange::EMPTY,
            has_stretches: false,
            merging: false,
            finger: Cell::new(0),
            slot_finger: Cell::new(0),
        }
    }

    #[inline]
    pub fn first(&self) -> Option<Key> {
        self.runs.front().map(|run| run.first)
    }

    pub fn can_append(&self, run: &Run) -> bool {
        !self.merging && self.runs.back().is_none_or(|back| back.last < run.first)
    }

    pub fn append(&mut self, run: Run) {
        self.ids = self.ids.union(run.ids);
        self.has_stretches |= matches!(run.extent.check, Check::Frames(_));
        self.runs.push_back(run);
    }

    /// In a hashed tree. It asks only the filters, which rule out most layers.
    #[inline(always)]
    pub fn may_hold_hash(&self, hash: i64) -> bool {
        // Hardly any hash is in two runs, so one that ends a run is left to the full search.
        !self.runs.is_empty()
            && self
                .runs
                .get(self.run_reaching_hash(hash))
                .is_some_and(|run| run.last.rank == hash || run.filter.may_hold(hash as u64))
    }

    /// It leaves the finger there, for a search that may follow.
    #[inline(always)]
    fn run_reaching_hash(&self, hash: i64) -> usize {
        let index = hashes_below(hash, self.runs.len(), |index| self.runs[index].last.rank);
        self.finger.set(index);
        index
    }

    /// The index of the first run that reaches `key`.
    #[inline]
    pub fn run_reaching(&self, key: Key) -> usize {
        let finger = self.finger.get();
        let reaches = |index| self.runs.get(index).is_none_or(|run: &Run| run.last >= key);
        if reaches(0) {
            return 0;
        }
        if !((1..=self.runs.len()).contains(&finger) && reaches(finger) && !reaches(finger - 1)) {
            self.finger.set(self.runs.partition_point(|run| run.last < key));
        }
        self.finger.get()
    }

    /// The first live entry from `key` on, reading only runs that `worth_reading` accepts and
    /// giving up at one that starts above `limit`.
    #[inline]
    pub fn seek(
        &self,
        tree: TreeId,
        cache: &mut RunCache,
        key: Key,
        limit: Option<Key>,
        worth_reading: impl Fn(&Run) -> bool,
    ) -> Result<Option<RunCursor>> {
        let cursor = |run, slot, body: &Arc<RunBody>| RunCursor { run, slot, body: body.clone() };
        self.seek_with(tree, cache, key..=limit.unwrap_or(Key::MAX), worth_reading, cursor)
    }

    /// Like [`seek`](Self::seek), but it gives what `found` makes of the run's index, the slot and the body.
    #[inline]
    pub fn seek_with<T>(
        &self,
        tree: TreeId,
        cache: &mut RunCache,
        keys: RangeInclusive<Key>,
        worth_reading: impl Fn(&Run) -> bool,
        found: impl Fn(usize, Slot, &Arc<RunBody>) -> T,
    ) -> Result<Option<T>> {
        let (key, limit) = keys.into_inner();
        let start = self.run_reaching(key);
        for (index, run) in (start..).zip(self.runs.range(start..)).take_while(|(_, run)| run.first <= limit)
        {
            let look =
                |body: &Arc<RunBody>| Some(found(index, run.seek(body, key, &self.slot_finger)?, body));
            if worth_reading(run)
                && let Some(found) = look(cache.lend(tree, run.extent)?)
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Fails unless the runs of its first `count` entries are cached.
    #[inline]
    pub fn prefetch_first(&self, tree: TreeId, cache: &mut RunCache, count: u64) -> Result<()> {
        let mut covered = 0;
        for run in &self.runs {
            cache.lend(tree, run.extent)?;
            covered += run.live();
            if covered >= count {
                break;
            }
        }
        Ok(())
    }

    /// The last run that starts below `key`. Its first key is live, so it has the last entry below `key`.
    pub fn run_below(&self, key: Key) -> Option<usize> {
        self.runs.partition_point(|run| run.first < key).checked_sub(1)
    }

    /// The last live entry below `key`.
    pub fn seek_below(&self, tree: TreeId, cache: &mut RunCache, key: Key) -> Result<Option<RunCursor>> {
        let Some(run) = self.run_below(key) else { return Ok(None) };
        let body = cache.lend(tree, self.runs[run].extent)?;
        let slot = (0..body.slots_below(key, 0)).rfind(|&slot| self.runs[run].is_live(slot));
        Ok(slot.map(|slot| RunCursor { run, slot, body: body.clone() }))
    }

    /// The live entry after `cursor`.
    pub fn advance(
        &self,
        tree: TreeId,
        cache: &mut RunCache,
        cursor: RunCursor,
    ) -> Result<Option<RunCursor>> {
        match self.runs[cursor.run].next_live(cursor.slot + 1) {
            Some(slot) => Ok(Some(RunCursor { slot, ..cursor })),
            None => self.seek(tree, cache, cursor.key().successor(), None, |_| true),
        }
    }
}
