//! One ordered tree: a memtable over layers of sealed runs. An entry is in exactly one place.

use super::interleave::interleave;
use super::layer::{Layer, LayerNo};
use super::memtable::{Frozen, Memtable};
use super::run::{Run, RunKey};
use super::small_set::SmallSet;
use crate::model::lesser;
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Key, Size, TreeId};
use crate::storage::stored::Stored;

#[derive(Clone)]
pub(in crate::storage) struct Tree {
    pub(super) id: TreeId,
    pub(super) len: u64,
    /// Of all its entries.
    pub(super) size: Size,
    pub(super) memtable: Memtable,
    /// The memtable that the running checkpoint took over.
    pub(super) frozen: Option<Box<Frozen>>,
    /// In order of their numbers.
    pub(super) layers: Vec<Layer>,
    /// Each layer's first key, so that the tree's first is known without a read.
    pub(super) first_keys: SmallSet<(Key, LayerNo)>,
    /// The runs that changed since the last checkpoint. Some may be gone.
    pub(super) changed: Vec<RunPlace>,
    /// The runs that were emptied since the last checkpoint.
    pub(super) dropped: Vec<RunKey>,
    /// Runs that may be worth packing again. Some may be gone.
    pub(super) sparse: SmallSet<RunPlace>,
}

/// Finds a run in memory: its layer and last key.
pub(super) type RunPlace = (LayerNo, Key);

impl Tree {
    #[cold]
    pub fn new(id: TreeId) -> Box<Self> {
        Box::new(Self {
            id,
            len: 0,
            size: Size::default(),
            memtable: Memtable::new(id.is_hashed()),
            frozen: None,
            layers: Vec::new(),
            first_keys: SmallSet::new(),
            changed: Vec::new(),
            dropped: Vec::new(),
            sparse: SmallSet::new(),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = (LayerNo, &Run)> {
        self.layers.iter().flat_map(|layer| layer.runs.iter().map(|run| (layer.number, run)))
    }

    #[inline(always)]
    pub fn first(&self) -> Option<Key> {
        let (unflushed, sealed) = (self.memtable.first(), self.first_keys.first().map(|(key, _)| key));
        match (unflushed, &self.frozen) {
            (first, None) => lesser(first, sealed).copied(),
            (first, Some(frozen)) => lesser(lesser(first, frozen.first()), sealed).copied(),
        }
    }

    #[inline(always)]
    pub(super) fn unflushed(&self, key: Key) -> Option<&Stored> {
        self.memtable.get(key).or_else(|| self.frozen.as_ref()?.get(key))
    }

    pub(super) fn unflushed_from(&self, key: Key) -> impl Iterator<Item = (Key, &Stored)> {
        interleave(
            self.memtable.iter_from(key),
            self.frozen.iter().flat_map(move |frozen| frozen.iter_from(key)),
        )
    }

    /// The layer that starts with `key`, if that is the least of all sealed keys.
    #[inline(always)]
    pub(super) fn layer_led_by(&self, key: Key) -> Option<usize> {
        let (_, layer) = self.first_keys.first().filter(|(first, _)| *first == key)?;
        if self.layers.len() == 1 { Some(0) } else { self.layer_index(*layer) }
    }

    /// The caller knows that `key` is absent.
    #[inline(always)]
    pub fn insert(&mut self, key: Key, value: Stored, size: Size) {
        self.count_inserted(1, size);
        self.memtable.insert_uncounted(key, value);
    }

    #[inline(always)]
    pub(super) fn count_inserted(&mut self, entries: usize, size: Size) {
        self.len += entries as u64;
        self.size += size;
        self.memtable.size += size;
    }

    /// For a run that has lost entries. `old_first` is its layer's first key, if that was among them.
    #[inline(never)]
    pub(super) fn note_removal(
        &mut self,
        cache: &mut RunCache,
        layer: usize,
        index: usize,
        old_first: Option<Key>,
    ) {
        let run = &self.layers[layer].runs[index];
        if run.live() == 0 || !run.dirty {
            self.note_changed_run(cache, layer, index);
        }
        old_first.into_iter().for_each(|old| self.note_new_first(layer, old));
    }

    /// Removes a run that is empty. The index must hear of it either way.
    #[inline(never)]
    fn note_changed_run(&mut self, cache: &mut RunCache, layer: usize, index: usize) {
        let layer = &mut self.layers[layer];
        let run = &mut layer.runs[index];
        if run.live() == 0 {
            cache.remove(self.id, run.extent);
            self.dropped.push(run.key(self.id));
            layer.runs.remove(index);
        } else {
            run.dirty = true;
            self.changed.push((layer.number, run.last));
        }
    }

    /// For a layer whose first key is no longer `old`. One that has no runs left is removed.
    pub(super) fn note_new_first(&mut self, layer_index: usize, old: Key) {
        let layer = &self.layers[layer_index];
        let old = (old, layer.number);
        match layer.first() {
            Some(first) => self.first_keys.replace(&old, (first, layer.number)),
            None => {
                self.first_keys.remove(&old);
                self.layers.remove(layer_index);
            }
        }
    }

    /// Adds a run to the oldest layer that it can follow.
    pub(super) fn place(&mut self, run: Run) -> RunPlace {
        let index = self.layers.iter().position(|layer| layer.can_append(&run)).unwrap_or_else(|| {
            let number =
                self.layers.last().map_or(0, |last| last.number.0 + 1).max(run.extent.run_number().0);
            let number = LayerNo(number);
            self.first_keys.insert((run.first, number));
            self.layers.reserve_exact(1);
            self.layers.push(Layer::new(number));
            self.layers.len() - 1
        });
        let place = (self.layers[index].number, run.last);
        if run.dirty {
            self.changed.push(place);
        }
        self.len += run.live();
        self.size += run.size();
        self.layers[index].append(run);
        place
    }

    pub(super) fn layer_index(&self, number: LayerNo) -> Option<usize> {
        self.layers.binary_search_by_key(&number, |layer| layer.number).ok()
    }

    /// The indexes of the run's layer and of the run in it, unless it is gone.
    pub(super) fn find_run(&self, (layer, last): RunPlace) -> Option<(usize, usize)> {
        let layer = self.layer_index(layer)?;
        let run = self.layers[layer].run_reaching(last);
        (self.layers[layer].runs.get(run)?.last == last).then_some((layer, run))
    }
}
