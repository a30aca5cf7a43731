//! Finding entries. Each search reads as few runs as their key ranges, id ranges and filters allow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::interleave::interleave;
use super::layer::RunCursor;
use super::run::{IdRange, Run};
use super::tree::Tree;
use crate::model::Result;
use crate::storage::data::run_body::{RunBody, Slots};
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Key, Lane, Value};
use crate::storage::stored::{EntryView, Stored};

/// A page of a scan ends once it holds this much.
const PAGE_BYTES: u64 = 1 << 20;

impl Tree {
    /// What `look` makes of the entry, if there is one.
    #[inline]
    pub fn get<T>(
        &self,
        cache: &mut RunCache,
        key: Key,
        look: impl FnOnce(EntryView) -> T,
    ) -> Result<Option<T>> {
        if let Some(layer) = self.layer_led_by(key) {
            let run = &self.layers[layer].runs[0];
            return Ok(Some(look(cache.lend(self.id, run.extent)?.view(run.first_slot()))));
        }
        match self.unflushed(key) {
            Some(entry) => Ok(Some(look(entry.view()))),
            None => Ok(self.locate(cache, key)?.map(|(_, cursor)| look(cursor.body.view(cursor.slot)))),
        }
    }

    /// Makes sure that the entry, if there is one, can be read and removed without the disk.
    #[inline]
    pub fn prefetch(&self, cache: &mut RunCache, key: Key) -> Result<()> {
        if let Some(layer) = self.layer_led_by(key) {
            return cache.lend(self.id, self.layers[layer].runs[0].extent).map(drop);
        }
        if self.layers.is_empty() { Ok(()) } else { self.prefetch_within(cache, key) }
    }

    #[inline(never)]
    fn prefetch_within(&self, cache: &mut RunCache, key: Key) -> Result<()> {
        if self.unflushed(key).is_some() {
            return Ok(());
        }
        self.locate(cache, key).map(drop)
    }

    #[inline]
    pub fn prefetch_first(&self, cache: &mut RunCache, count: usize) -> Result<()> {
        if self.layers.is_empty() {
            return Ok(());
        } else if count == 1 {
            return self.first().map_or(Ok(()), |first| self.prefetch(cache, first));
        }
        self.layers.iter().try_for_each(|layer| layer.prefetch_first(self.id, cache, count as u64))
    }

    #[inline(always)]
    pub fn peek<'a>(&'a self, cache: &'a mut RunCache) -> Option<(Key, EntryView<'a>)> {
        let key = self.first()?;
        let Some(layer) = self.layer_led_by(key) else { return Some((key, self.unflushed(key)?.view())) };
        let run = &self.layers[layer].runs[0];
        Some((key, cache.lend_cached(self.id, run.extent)?.view(run.first_slot())))
    }

    /// The layer and cursor of a sealed entry.
    pub(in crate::storage) fn locate(
        &self,
        cache: &mut RunCache,
        key: Key,
    ) -> Result<Option<(usize, RunCursor)>> {
        let probe = if self.id.is_hashed() { key.rank as u64 } else { key.id };
        let may_hold = |run: &Run| run.first == key || run.ids.contains(key.id) && run.filter.may_hold(probe);
        for (index, layer) in self.layers.iter().enumerate() {
            if layer.ids.contains(key.id)
                && let Some(cursor) = layer.seek(self.id, cache, key, Some(key), may_hold)?
                && cursor.key() == key
            {
                return Ok(Some((index, cursor)));
            }
        }
        Ok(None)
    }

    /// The first key from `from` on that is in the same lane.
    pub fn first_in_lane(&self, cache: &mut RunCache, from: Key) -> Result<Option<Key>> {
        let in_lane = |key: &Key| key.lane == from.lane;
        if self.first().is_none_or(|first| first >= from) {
            return Ok(self.first().filter(in_lane));
        }
        let lane_end = Key { rank: i64::MAX, id: u64::MAX, ..from };
        let mut best = self.unflushed_from(from).next().map(|(key, _)| key).filter(in_lane);
        // Within one rank the ids are in order, so once a key of `from`'s rank is found, only
        // ids between the two can better it. Layers of ids that are all too low come last.
        for too_low in [false, true] {
            for layer in self.layers.iter().filter(|layer| (layer.ids.max < from.id) == too_low) {
                let could_better = |ids: IdRange| match best {
                    Some(best) if best.rank == from.rank => ids.min < best.id && ids.max >= from.id,
                    _ => true,
                };
                if could_better(layer.ids) {
                    let limit = best.unwrap_or(lane_end);
                    let key = |_, slot, body: &Arc<RunBody>| body.key(slot);
                    let found =
                        layer.seek_with(self.id, cache, from..=limit, |run| could_better(run.ids), key)?;
                    best = found.filter(|key| *key <= limit).or(best);
                }
            }
        }
        Ok(best)
    }

    pub fn len_of_lane(&self, cache: &mut RunCache, lane: Lane) -> Result<u64> {
        let from = Key { lane, ..Key::MIN };
        let mut len = self.unflushed_from(from).take_while(|(key, _)| key.lane == lane).count() as u64;
        for layer in &self.layers {
            for run in layer.runs.range(layer.run_reaching(from)..).take_while(|run| run.first.lane <= lane) {
                len += if run.first.lane == run.last.lane {
                    run.live()
                } else {
                    let body = run.body(self.id, cache)?;
                    run.live_slots().filter(|&slot| body.key(slot).lane == lane).count() as u64
                };
            }
        }
        Ok(len)
    }

    /// The key that ends in `id`, in a tree that is not hashed.
    pub fn find_id(&self, cache: &mut RunCache, id: u64) -> Result<Option<Key>> {
        let layers = self.layers.iter().filter(|layer| layer.ids.contains(id));
        for run in layers.flat_map(|layer| &layer.runs) {
            if run.ids.contains(id) && run.filter.may_hold(id) {
                let body = run.body(self.id, cache)?;
                if let Some(slot) = (0..body.len()).find(|&slot| body.key(slot).id == id && run.is_live(slot))
                {
                    return Ok(Some(body.key(slot)));
                }
            }
        }
        Ok(self.memtable.find_id(id).or_else(|| self.frozen.as_ref()?.find_id(id)))
    }

    /// The first thing that `find` makes of the head of an entry of rank `hash`, in a hashed tree.
    pub fn find_hash<T>(
        &self,
        cache: &mut RunCache,
        hash: i64,
        find: impl Fn(Key, &[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let (from, last) = (Key::ranked(hash, 0), Key::ranked(hash, u64::MAX));
        let find_in = |(key, entry): (Key, &Stored)| find(key, entry.view().head());
        let in_frozen = || self.frozen.as_ref()?.with_hash(hash).find_map(find_in);
        if let Some(found) = self.memtable.find_hash(hash, find_in).or_else(in_frozen) {
            return Ok(Some(found));
        }
        for layer in self.layers.iter().filter(|layer| layer.may_hold_hash(hash)) {
            let mut from = from;
            while let Some(cursor) =
                layer.seek(self.id, cache, from, Some(last), |run| run.filter.may_hold(hash as u64))?
                && cursor.key() <= last
            {
                if let Some(found) = find(cursor.key(), cursor.entry().head) {
                    return Ok(Some(found));
                }
                from = cursor.key().successor();
            }
        }
        Ok(None)
    }

    /// Up to `max` entries from `from` on, in order. Only the end of the tree gives none.
    pub fn scan(&self, cache: &mut RunCache, from: Key, max: usize) -> Result<Vec<(Key, Value)>> {
        // A layer waits under a lower bound of its next key, and is read only when that comes up.
        let mut cursors: Vec<Option<RunCursor>> = self.layers.iter().map(|_| None).collect();
        let mut waiting: BinaryHeap<_> = (self.layers.iter().enumerate())
            .filter_map(|(index, layer)| {
                Some(Reverse((layer.runs.get(layer.run_reaching(from))?.first, index)))
            })
            .collect();
        let mut unflushed = self.unflushed_from(from).peekable();
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < max && bytes < PAGE_BYTES {
            let sealed = waiting.peek().map(|Reverse((key, _))| *key);
            let entry = if let Some((key, value)) =
                unflushed.next_if(|(key, _)| sealed.is_none_or(|sealed| *key < sealed))
            {
                Some((key, value.to_value()))
            } else if let Some(Reverse((_, index))) = waiting.pop() {
                let (layer, cursor) = (&self.layers[index], cursors[index].take());
                let entry = cursor.as_ref().map(|cursor| (cursor.key(), cursor.entry().to_value()));
                cursors[index] = match cursor {
                    Some(cursor) => layer.advance(self.id, cache, cursor)?,
                    None => layer.seek(self.id, cache, from, None, |_| true)?,
                };
                waiting.extend(cursors[index].as_ref().map(|cursor| Reverse((cursor.key(), index))));
                entry
            } else {
                break;
            };
            bytes += entry.as_ref().map_or(0, |(_, value)| value.size().total());
            page.extend(entry);
        }
        Ok(page)
    }

    /// Like [`scan`](Self::scan), downwards from below `end`.
    pub fn scan_below(&self, cache: &mut RunCache, end: Key, max: usize) -> Result<Vec<(Key, Value)>> {
        // A layer waits under an upper bound of its next key, and is read only when that comes up.
        let mut cursors: Vec<Option<RunCursor>> = self.layers.iter().map(|_| None).collect();
        let mut waiting: BinaryHeap<_> = (self.layers.iter().enumerate())
            .filter_map(|(index, layer)| Some((layer.runs[layer.run_below(end)?].last, index)))
            .collect();
        let frozen = self.frozen.iter().flat_map(|frozen| frozen.iter_below(end));
        let mut unflushed = interleave(self.memtable.iter_below(end), frozen).peekable();
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < max && bytes < PAGE_BYTES {
            let sealed = waiting.peek().map(|(key, _)| *key);
            let entry = if let Some((Reverse(key), value)) =
                unflushed.next_if(|(Reverse(key), _)| Some(*key) > sealed)
            {
                Some((key, value.to_value()))
            } else if let Some((_, index)) = waiting.pop() {
                let entry = cursors[index].take().map(|cursor| (cursor.key(), cursor.entry().to_value()));
                cursors[index] = self.layers[index].seek_below(
                    self.id,
                    cache,
                    entry.as_ref().map_or(end, |(key, _)| *key),
                )?;
                waiting.extend(cursors[index].as_ref().map(|cursor| (cursor.key(), index)));
                entry
            } else {
                break;
            };
            bytes += entry.as_ref().map_or(0, |(_, value)| value.size().total());
            page.extend(entry);
        }
        Ok(page)
    }
}
