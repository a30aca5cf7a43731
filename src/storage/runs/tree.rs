//! One ordered tree: a memtable over layers of sealed runs. An entry is in exactly one place.

use super::layer::{Layer, LayerNo, RunCursor};
use super::memtable::{Frozen, Memtable, interleave};
use super::run::{Run, RunKey};
use super::small_set::SmallSet;
use crate::model::lesser;
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Key, Size, TreeId, Value};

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

/// Where a removed entry was.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Memtable,
    /// Its bytes are in a run, or about to be, and are garbage there from now on.
    Sealed,
}

impl Tree {
    /// Boxed, since a hash map keeps spare room for as many again as it holds.
    pub fn new(id: TreeId) -> Box<Self> {
        Box::new(Self {
            id,
            len: 0,
            size: Size::default(),
            memtable: Memtable::default(),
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

    #[inline]
    pub fn first(&self) -> Option<Key> {
        let unflushed = lesser(self.memtable.first(), self.frozen.as_deref().and_then(Frozen::first));
        lesser(unflushed, self.first_keys.first().map(|(key, _)| *key))
    }

    #[inline]
    pub(super) fn unflushed(&self, key: Key) -> Option<&Value> {
        if self.is_first_sealed(key) {
            return None;
        }
        self.memtable.get(key).or_else(|| self.frozen.as_ref()?.get(key))
    }

    pub(super) fn unflushed_from(&self, key: Key) -> impl Iterator<Item = (Key, &Value)> {
        interleave(
            self.memtable.iter_from(key),
            self.frozen.iter().flat_map(move |frozen| frozen.iter_from(key)),
        )
    }

    #[inline]
    pub(super) fn is_first_sealed(&self, key: Key) -> bool {
        self.first_keys.first().is_some_and(|(first, _)| *first == key)
    }

    /// The caller knows that `key` is absent.
    #[inline]
    pub fn insert(&mut self, key: Key, value: Value) {
        self.len += 1;
        self.size += value.size();
        self.memtable.insert(key, value);
    }

    #[inline]
    pub(super) fn remove_unflushed(&mut self, key: Key) -> Option<(Value, Origin)> {
        if self.is_first_sealed(key) {
            return None;
        }
        let found = match self.memtable.remove(key) {
            Some(value) => (value, Origin::Memtable),
            None => (self.frozen.as_mut()?.remove(key)?, Origin::Sealed),
        };
        self.len -= 1;
        self.size -= found.0.size();
        Some(found)
    }

    /// Removes a sealed entry, and its run and layer if that empties them.
    #[inline]
    pub(super) fn remove_sealed(&mut self, cache: &mut RunCache, layer_index: usize, cursor: &RunCursor) {
        let layer = &mut self.layers[layer_index];
        let run = &mut layer.runs[cursor.run];
        let was_first = cursor.run == 0 && run.first == cursor.key();
        self.len -= 1;
        self.size -= run.mark_removed(&cursor.body, cursor.slot);
        if run.live() == 0 {
            cache.remove(self.id, run.extent);
            self.dropped.push(run.key(self.id));
            layer.runs.remove(cursor.run);
        } else if !std::mem::replace(&mut run.dirty, true) {
            self.changed.push((layer.number, run.last));
        }
        if was_first {
            self.note_new_first(layer_index, cursor.key());
        }
    }

    /// For a layer whose first key is no longer `old`. One that has no runs left is removed.
    #[inline]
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

    /// Adds a run to the oldest layer that it can follow. Runs arrive in order of their numbers.
    pub(super) fn place(&mut self, run: Run) -> RunPlace {
        let index = self.layers.iter().position(|layer| layer.can_append(&run)).unwrap_or_else(|| {
            let number = LayerNo(run.extent.run_number().0);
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
