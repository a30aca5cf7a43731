//! One ordered tree: open entries over layers of sealed runs. An entry is in exactly one place.

mod merge;
mod read;
mod seal;

use std::collections::BTreeSet;

pub(crate) use merge::FanIn;

use super::blocks::Blocks;
use super::entry::{Key, TreeId, Value};
use super::layer::{Layer, LayerNo, Spot};
use super::open_set::{OpenSet, lesser};
use super::run::Run;
use crate::Result;

/// As a layer is eaten from its front, each stride of runs asks for the stride after the next. A
/// tree's layers share this many runs, so that what is read ahead fits the cache.
const READ_AHEAD_RUNS: usize = 384;
const MAX_READ_AHEAD_STRIDE: usize = 16;

#[derive(Clone)]
pub(super) struct Tree {
    id: TreeId,
    len: u64,
    open: OpenSet,
    /// In order of their numbers.
    layers: Vec<Layer>,
    /// Each layer's first key, so that the tree's first is known without a read.
    fronts: BTreeSet<(Key, LayerNo)>,
    /// The runs changed since the last checkpoint, by layer and last key. Some may be gone.
    changed: Vec<(LayerNo, Key)>,
    weight: Weight,
}

/// Bytes of live entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    pub open: u64,
    pub sealed: u64,
}

impl Tree {
    pub fn new(id: TreeId) -> Self {
        Self {
            id,
            len: 0,
            open: OpenSet::default(),
            layers: Vec::new(),
            fronts: BTreeSet::new(),
            changed: Vec::new(),
            weight: Weight::default(),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn weight(&self) -> Weight {
        self.weight
    }

    pub fn runs(&self) -> impl Iterator<Item = (LayerNo, &Run)> {
        self.layers.iter().flat_map(|layer| layer.runs.iter().map(|run| (layer.number, run)))
    }

    #[inline]
    pub fn first(&self) -> Option<Key> {
        lesser(self.open.first(), self.fronts.first().map(|(key, _)| *key))
    }

    /// The caller knows that `key` is absent.
    #[inline]
    pub fn insert(&mut self, key: Key, value: Value) {
        self.len += 1;
        self.weight.open += value.stored_bytes();
        self.open.insert(key, value);
    }

    #[inline]
    pub fn remove(&mut self, blocks: &mut Blocks, key: Key) -> Result<Option<Value>> {
        if self.fronts.first().is_none_or(|(front, _)| *front != key)
            && let Some(value) = self.open.remove(key)
        {
            self.len -= 1;
            self.weight.open -= value.stored_bytes();
            return Ok(Some(value));
        }
        Ok(self.locate(blocks, key)?.map(|(layer, spot)| {
            self.kill(blocks, layer, &spot);
            spot.entry().to_value()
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
    fn place(&mut self, run: Run) {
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
            self.fronts.insert((run.first, layer.number));
        }
        self.len += run.live();
        self.weight.sealed += run.live_bytes;
        layer.append(run);
    }

    /// Removes a sealed entry, and its run and layer if that empties them.
    fn kill(&mut self, blocks: &mut Blocks, layer_index: usize, spot: &Spot) {
        let stride = self.read_ahead_stride();
        let layer = &mut self.layers[layer_index];
        let run = &mut layer.runs[spot.run];
        let was_front = spot.run == 0 && run.first == spot.key();
        self.len -= 1;
        self.weight.sealed -= run.kill(&spot.body, spot.slot);
        if run.live() == 0 {
            blocks.drop_run(self.id, run.block);
            let is_stride_end = run.block.0.checked_rem(stride as u64) == Some(0);
            layer.runs.remove(spot.run);
            if was_front && is_stride_end {
                layer.runs.iter().skip(stride).take(stride).for_each(|run| blocks.expect(self.id, run.block));
            }
        } else if !std::mem::replace(&mut run.dirty, true) {
            self.changed.push((layer.number, run.last));
        }
        if was_front {
            self.fronts.remove(&(spot.key(), layer.number));
            match layer.first() {
                Some(first) => drop(self.fronts.insert((first, layer.number))),
                None => drop(self.layers.remove(layer_index)),
            }
        }
    }

    /// For a tree that has a layer.
    fn read_ahead_stride(&self) -> usize {
        (READ_AHEAD_RUNS / self.layers.len()).min(MAX_READ_AHEAD_STRIDE)
    }

    fn layer_index(&self, number: LayerNo) -> Option<usize> {
        self.layers.binary_search_by_key(&number, |layer| layer.number).ok()
    }
}
