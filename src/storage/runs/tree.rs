//! One ordered tree: a memtable over layers of sealed runs. An entry is in exactly one place.

use std::collections::BTreeSet;

use super::layer::{Layer, LayerNo, RunCursor};
use super::memtable::Memtable;
use super::run::Run;
use crate::model::{Result, lesser};
use crate::storage::data::blocks::Blocks;
use crate::storage::entry::{Key, TreeId, Value};

/// Runs are read ahead in strides: whenever takers have emptied one stride at the start of a layer,
/// the stride after the next is requested. A tree's layers share this many runs, so that what is
/// read ahead fits the cache.
const READ_AHEAD_RUNS: usize = 384;
const MAX_READ_AHEAD_STRIDE: usize = 16;

#[derive(Clone)]
pub(in crate::storage) struct Tree {
    pub(super) id: TreeId,
    pub(super) len: u64,
    pub(super) memtable: Memtable,
    /// In order of their numbers.
    pub(super) layers: Vec<Layer>,
    /// Each layer's first key, so that the tree's first is known without a read.
    pub(super) first_keys: BTreeSet<(Key, LayerNo)>,
    /// The runs changed since the last checkpoint, by layer and last key. Some may be gone.
    pub(super) changed: Vec<(LayerNo, Key)>,
    pub(super) live_bytes: LiveBytes,
}

/// Bytes of live entries.
#[derive(Clone, Copy, Default)]
pub(in crate::storage) struct LiveBytes {
    pub unflushed: u64,
    pub sealed: u64,
}

impl Tree {
    pub fn new(id: TreeId) -> Self {
        Self {
            id,
            len: 0,
            memtable: Memtable::default(),
            layers: Vec::new(),
            first_keys: BTreeSet::new(),
            changed: Vec::new(),
            live_bytes: LiveBytes::default(),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn live_bytes(&self) -> LiveBytes {
        self.live_bytes
    }

    pub fn runs(&self) -> impl Iterator<Item = (LayerNo, &Run)> {
        self.layers.iter().flat_map(|layer| layer.runs.iter().map(|run| (layer.number, run)))
    }

    #[inline]
    pub fn first(&self) -> Option<Key> {
        lesser(self.memtable.first(), self.first_keys.first().map(|(key, _)| *key))
    }

    /// The caller knows that `key` is absent.
    #[inline]
    pub fn insert(&mut self, key: Key, value: Value) {
        self.len += 1;
        self.live_bytes.unflushed += value.stored_bytes();
        self.memtable.insert(key, value);
    }

    #[inline]
    pub fn remove(&mut self, blocks: &mut Blocks, key: Key) -> Result<Option<Value>> {
        if self.first_keys.first().is_none_or(|(front, _)| *front != key)
            && let Some(value) = self.memtable.remove(key)
        {
            self.len -= 1;
            self.live_bytes.unflushed -= value.stored_bytes();
            return Ok(Some(value));
        }
        Ok(self.locate(blocks, key)?.map(|(layer, cursor)| {
            self.mark_removed(blocks, layer, &cursor);
            cursor.entry().to_value()
        }))
    }

    /// Adds a layer from the catalog. Layers arrive in order of their numbers, and runs of their keys.
    pub fn restore(&mut self, number: LayerNo, runs: impl ExactSizeIterator<Item = Run>) {
        let mut layer = Layer::new(number);
        layer.runs.reserve_exact(runs.len());
        self.layers.push(layer);
        runs.for_each(|run| self.append(self.layers.len() - 1, run));
    }

    /// Adds a new run to the oldest layer that it can follow.
    pub(super) fn place(&mut self, run: Run) {
        let layer = self.layers.iter().position(|layer| layer.can_append(&run)).unwrap_or_else(|| {
            // Block numbers only rise, so they serve as layer numbers too.
            self.layers.push(Layer::new(LayerNo(run.block.0)));
            self.layers.len() - 1
        });
        self.changed.push((self.layers[layer].number, run.last));
        self.append(layer, run);
    }

    fn append(&mut self, layer: usize, run: Run) {
        let layer = &mut self.layers[layer];
        if layer.runs.is_empty() {
            self.first_keys.insert((run.first, layer.number));
        }
        self.len += run.live();
        self.live_bytes.sealed += run.live_bytes;
        layer.append(run);
    }

    /// Removes a sealed entry, and its run and layer if that empties them.
    pub(super) fn mark_removed(&mut self, blocks: &mut Blocks, layer_index: usize, cursor: &RunCursor) {
        let stride = self.read_ahead_stride();
        let layer = &mut self.layers[layer_index];
        let run = &mut layer.runs[cursor.run];
        let was_front = cursor.run == 0 && run.first == cursor.key();
        self.len -= 1;
        self.live_bytes.sealed -= run.mark_removed(&cursor.body, cursor.slot);
        if run.live() == 0 {
            blocks.drop_run(self.id, run.block);
            let is_stride_end = run.block.0.checked_rem(stride as u64) == Some(0);
            layer.runs.remove(cursor.run);
            if was_front && is_stride_end {
                layer
                    .runs
                    .iter()
                    .skip(stride)
                    .take(stride)
                    .for_each(|run| blocks.request_read_ahead(self.id, run.block));
            }
        } else if !std::mem::replace(&mut run.dirty, true) {
            self.changed.push((layer.number, run.last));
        }
        if was_front {
            self.first_keys.remove(&(cursor.key(), layer.number));
            match layer.first() {
                Some(first) => drop(self.first_keys.insert((first, layer.number))),
                None => drop(self.layers.remove(layer_index)),
            }
        }
    }

    /// The tree must have a layer.
    pub(super) fn read_ahead_stride(&self) -> usize {
        (READ_AHEAD_RUNS / self.layers.len()).min(MAX_READ_AHEAD_STRIDE)
    }

    pub(super) fn layer_index(&self, number: LayerNo) -> Option<usize> {
        self.layers.binary_search_by_key(&number, |layer| layer.number).ok()
    }
}
