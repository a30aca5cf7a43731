//! Finding entries. Each search reads as few runs as their key ranges, id ranges and filters allow.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::layer::RunCursor;
use super::run::{IdRange, Run};
use super::tree::Tree;
use crate::model::Result;
use crate::storage::data::blocks::Blocks;
use crate::storage::entry::{Key, Value};

/// A page of a scan ends once it holds this much.
const PAGE_BYTES: u64 = 1 << 20;

impl Tree {
    pub fn get(&self, blocks: &mut Blocks, key: Key) -> Result<Option<Value>> {
        match self.memtable.get(key) {
            Some(value) => Ok(Some(value.clone())),
            None => Ok(self.locate(blocks, key)?.map(|(_, cursor)| cursor.entry().to_value())),
        }
    }

    /// The layer and cursor of a sealed entry.
    #[inline]
    pub(in crate::storage) fn locate(
        &self,
        blocks: &mut Blocks,
        key: Key,
    ) -> Result<Option<(usize, RunCursor)>> {
        let front = self.first_keys.first().filter(|(front, _)| *front == key);
        let candidates = match front.and_then(|(_, layer)| self.layer_index(*layer)) {
            Some(index) => index..index + 1,
            None => 0..self.layers.len(),
        };
        let probe = if self.id.is_hashed() { key.rank as u64 } else { key.id };
        let may_hold = |run: &Run| run.first == key || run.ids.contains(key.id) && run.filter.may_hold(probe);
        for index in candidates {
            let layer = &self.layers[index];
            if layer.ids.contains(key.id)
                && let Some(cursor) = layer.seek(self.id, blocks, key, Some(key), may_hold)?
                && cursor.key() == key
            {
                return Ok(Some((index, cursor)));
            }
        }
        Ok(None)
    }

    /// The first key from `from` on that is in the same lane.
    pub fn first_in_lane(&self, blocks: &mut Blocks, from: Key) -> Result<Option<Key>> {
        let in_lane = |key: &Key| key.lane == from.lane;
        if self.first().is_none_or(|first| first >= from) {
            return Ok(self.first().filter(in_lane));
        }
        let lane_end = Key { rank: i64::MAX, id: u64::MAX, ..from };
        let mut best = self.memtable.iter_from(from).next().map(|(key, _)| key).filter(in_lane);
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
                    layer.follow(self.id, blocks, from, self.read_ahead_stride() / 2);
                    let found =
                        layer.seek(self.id, blocks, from, Some(limit), |run| could_better(run.ids))?;
                    best = found.map(|cursor| cursor.key()).filter(|key| *key <= limit).or(best);
                }
            }
        }
        Ok(best)
    }

    /// The key that ends in `id`, in a tree that is not hashed.
    pub fn find_id(&self, blocks: &mut Blocks, id: u64) -> Result<Option<Key>> {
        let layers = self.layers.iter().filter(|layer| layer.ids.contains(id));
        for run in layers.flat_map(|layer| &layer.runs) {
            if run.ids.contains(id) && run.filter.may_hold(id) {
                let body = run.body(self.id, blocks)?;
                if let Some(slot) = (0..body.len()).find(|&slot| body.key(slot).id == id && run.is_live(slot))
                {
                    return Ok(Some(body.key(slot)));
                }
            }
        }
        Ok(self.memtable.find_id(id))
    }

    /// An entry of rank `hash` whose head `accept` takes, in a hashed tree.
    pub fn find_hash(
        &self,
        blocks: &mut Blocks,
        hash: i64,
        accept: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<(Key, Value)>> {
        let (from, last) = (Key::ranked(hash, 0), Key::ranked(hash, u64::MAX));
        let mut unflushed = self.memtable.iter_from(from).take_while(|(key, _)| *key <= last);
        if let Some((key, value)) = unflushed.find(|(_, value)| accept(&value.head)) {
            return Ok(Some((key, value.clone())));
        }
        for layer in &self.layers {
            let mut from = from;
            while let Some(cursor) =
                layer.seek(self.id, blocks, from, Some(last), |run| run.filter.may_hold(hash as u64))?
                && cursor.key() <= last
            {
                if accept(cursor.entry().head) {
                    return Ok(Some((cursor.key(), cursor.entry().to_value())));
                }
                from = cursor.key().successor();
            }
        }
        Ok(None)
    }

    /// Up to `max` entries from `from` on, in order. Only the end of the tree gives none.
    pub fn scan(&self, blocks: &mut Blocks, from: Key, max: usize) -> Result<Vec<(Key, Value)>> {
        // A layer waits under a lower bound of its next key, and is read only when that comes up.
        let mut cursors: Vec<Option<RunCursor>> = self.layers.iter().map(|_| None).collect();
        let mut waiting: BinaryHeap<_> = (self.layers.iter().enumerate())
            .filter_map(|(index, layer)| {
                Some(Reverse((layer.runs.get(layer.run_reaching(from))?.first, index)))
            })
            .collect();
        let mut unflushed = self.memtable.iter_from(from).peekable();
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < max && bytes < PAGE_BYTES {
            let sealed = waiting.peek().map(|Reverse((key, _))| *key);
            let entry = if let Some((key, value)) =
                unflushed.next_if(|(key, _)| sealed.is_none_or(|sealed| *key < sealed))
            {
                Some((key, value.clone()))
            } else if let Some(Reverse((_, index))) = waiting.pop() {
                let (layer, cursor) = (&self.layers[index], cursors[index].take());
                let entry = cursor.as_ref().map(|cursor| (cursor.key(), cursor.entry().to_value()));
                cursors[index] = match cursor {
                    Some(cursor) => layer.advance(self.id, blocks, cursor)?,
                    None => layer.seek(self.id, blocks, from, None, |_| true)?,
                };
                waiting.extend(cursors[index].as_ref().map(|cursor| Reverse((cursor.key(), index))));
                entry
            } else {
                break;
            };
            bytes += entry.as_ref().map_or(0, |(_, value)| value.stored_bytes());
            page.extend(entry);
        }
        Ok(page)
    }
}
