//! All the trees and counters, as they stand. Outside storage they can only be read: changes go
//! through a [`Commit`](crate::storage::commit::Commit), which journals them.
//!
//! Under the store's mutex, a read of a run that is not cached fails with [`Error::WouldBlock`].

use std::num::NonZeroU32;
use std::path::Path;

use super::run::RunKey;
use super::tree::Tree;
use super::tree_map::TreeMap;
use crate::model::{DenseMap, DiskCap, Error, Result, SharedBytes};
use crate::storage::body::Body;
use crate::storage::data::files::PinnedBody;
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{CounterValues, Key, Lane, Size, Space, TreeId, Value};
use crate::storage::head::{Head, MAX_HEAD_BYTES};
use crate::storage::journal::op::Op;
use crate::storage::space::cap::{Live, LiveLimit};
use crate::storage::stored::{EntryView, Put, Stored};

#[derive(Clone, Copy, Default)]
pub(in crate::storage) struct Counters {
    pub values: CounterValues,
    /// Changed since the last checkpoint.
    pub dirty: bool,
}

pub(crate) struct Trees {
    pub(super) by_id: TreeMap,
    pub(in crate::storage) counters: DenseMap<Counters>,
    pub(in crate::storage) cache: RunCache,
    /// Runs that have gone since the last checkpoint and whose tree may have gone too.
    pub(super) dropped: Vec<RunKey>,
    /// The trees that last had runs in files that are being emptied. It spares each slice a search of all trees.
    pub(super) to_evacuate: Vec<TreeId>,
    /// What the next checkpoint has to pack.
    pub(in crate::storage) memtable_bytes: u64,
    /// About how much of the data files has died since the last checkpoint.
    pub(in crate::storage) garbage_bytes: u64,
    pub(in crate::storage) live_limit: Option<LiveLimit>,
}

impl Trees {
    pub(in crate::storage) fn new(cache: RunCache) -> Self {
        Self {
            by_id: TreeMap::default(),
            counters: DenseMap::default(),
            cache,
            dropped: Vec::new(),
            to_evacuate: Vec::new(),
            memtable_bytes: 0,
            garbage_bytes: 0,
            live_limit: None,
        }
    }

    /// A private copy of this moment.
    pub(in crate::storage) fn copy_with(&self, cache: RunCache) -> Self {
        Self {
            by_id: self.by_id.clone(),
            counters: self.counters.clone(),
            cache,
            dropped: Vec::new(),
            to_evacuate: Vec::new(),
            live_limit: None,
            ..*self
        }
    }

    pub fn root(&self) -> &Path {
        self.cache.files.disk().root()
    }

    /// The error for an entry that is sound as bytes and wrong as data.
    pub fn corrupt(&self, detail: impl Into<String>) -> Error {
        Error::corrupt(self.root(), detail)
    }

    /// The trees that hold something.
    pub fn tree_ids(&self) -> impl Iterator<Item = TreeId> {
        self.by_id.values().filter(|tree| tree.len > 0).map(|tree| tree.id)
    }

    #[inline(always)]
    pub fn len(&self, tree: TreeId) -> u64 {
        self.by_id.get(tree).map_or(0, |tree| tree.len)
    }

    #[inline(always)]
    pub fn first(&self, tree: TreeId) -> Option<Key> {
        self.by_id.get(tree)?.first()
    }

    pub fn counters(&self, space: Space) -> CounterValues {
        self.counters.get(space.0).copied().unwrap_or_default().values
    }

    pub fn get(&mut self, tree: TreeId, key: Key) -> Result<Option<Value>> {
        self.look_at(tree, key, |entry| entry.to_value())
    }

    /// The first entry, if that needs no disk.
    #[inline(always)]
    pub fn peek(&mut self, tree: TreeId) -> Option<(Key, EntryView<'_>)> {
        self.by_id.get(tree)?.peek(&mut self.cache)
    }

    pub fn head(&mut self, tree: TreeId, key: Key) -> Result<Option<Head>> {
        self.look_at(tree, key, |entry| entry.whole_head())
    }

    #[inline]
    pub fn look_at<T>(
        &mut self,
        tree: TreeId,
        key: Key,
        look: impl FnOnce(EntryView) -> T,
    ) -> Result<Option<T>> {
        self.read(tree, |tree, cache| tree.get(cache, key, look))
    }

    /// The first key from `from` on that is in the same lane.
    pub fn first_in_lane(&mut self, tree: TreeId, from: Key) -> Result<Option<Key>> {
        self.read(tree, |tree, cache| tree.first_in_lane(cache, from))
    }

    /// How many entries a lane has. It reads only the runs that the lane shares with another.
    pub fn len_of_lane(&mut self, tree: TreeId, lane: Lane) -> Result<u64> {
        self.read(tree, |tree, cache| tree.len_of_lane(cache, lane))
    }

    /// The key that ends in `id`.
    pub fn find_id(&mut self, tree: TreeId, id: u64) -> Result<Option<Key>> {
        self.read(tree, |tree, cache| tree.find_id(cache, id))
    }

    /// The first thing that `find` makes of the head of an entry of rank `hash`.
    pub fn find_hash<T>(
        &mut self,
        tree: TreeId,
        hash: i64,
        find: impl Fn(Key, &[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        self.read(tree, |tree, cache| tree.find_hash(cache, hash, find))
    }

    /// Up to `max` entries from `from` on, fewer if they are large. Only the end gives none.
    pub fn scan(&mut self, tree: TreeId, from: Key, max: usize) -> Result<Vec<(Key, Value)>> {
        self.read(tree, |tree, cache| tree.scan(cache, from, max))
    }

    /// Like [`scan`](Self::scan), downwards from below `end`, or from the last entry.
    pub fn scan_below(&mut self, tree: TreeId, end: Option<Key>, max: usize) -> Result<Vec<(Key, Value)>> {
        self.read(tree, |tree, cache| tree.scan_below(cache, end.unwrap_or(Key::MAX), max))
    }

    /// Shows every entry of a tree in order, holding one page at a time.
    pub fn for_each<E: From<Error>>(
        &mut self,
        tree: TreeId,
        mut show: impl FnMut(&mut Self, Key, Value) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut from = Key::MIN;
        loop {
            let page = self.scan(tree, from, 4096)?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            from = last.successor();
            page.into_iter().try_for_each(|(key, value)| show(self, key, value))?;
        }
    }

    /// The bytes of a tree's entries, blobs included.
    pub fn bytes(&self, tree: TreeId) -> u64 {
        self.by_id.get(tree).map_or(0, |tree| tree.size.total())
    }

    /// Whether any read of the tree could need the disk.
    #[inline(always)]
    pub fn has_runs(&self, tree: TreeId) -> bool {
        self.by_id.get(tree).is_some_and(|tree| !tree.layers.is_empty())
    }

    /// Fails unless the entry, if there is one, can be read and removed without the disk.
    #[inline(always)]
    pub fn prefetch(&mut self, tree: TreeId, key: Key) -> Result<()> {
        self.read(tree, |tree, cache| tree.prefetch(cache, key))
    }

    /// Like [`prefetch`](Self::prefetch), for the first `count` entries.
    #[inline]
    pub fn prefetch_first(&mut self, tree: TreeId, count: usize) -> Result<()> {
        self.read(tree, |tree, cache| tree.prefetch_first(cache, count))
    }

    /// Reads a body at once, blobs too. Under the store's mutex, [`pin`](Self::pin) it instead.
    pub fn load(&self, body: &Body) -> Result<SharedBytes> {
        self.cache.files.load(body)
    }

    pub fn pin(&self, body: &Body) -> PinnedBody {
        self.cache.files.pin_body(body)
    }

    #[inline(always)]
    fn read<T: Default>(
        &mut self,
        tree: TreeId,
        read: impl FnOnce(&Tree, &mut RunCache) -> Result<T>,
    ) -> Result<T> {
        self.by_id.get(tree).map_or_else(|| Ok(T::default()), |tree| read(tree, &mut self.cache))
    }

    /// The caller knows that `key` is absent.
    pub(in crate::storage) fn insert(&mut self, tree: TreeId, key: Key, entry: Stored) {
        let size = entry.size();
        self.memtable_bytes += size.inline;
        self.by_id.get_or_make(tree).insert(key, entry, size);
    }

    /// Like [`insert`](Self::insert), for an entry that is written whole in the frame at this offset of the journal.
    #[inline(always)]
    pub(in crate::storage) fn put(
        &mut self,
        tree: TreeId,
        key: Key,
        mut entry: Stored,
        size: Size,
        frame: u64,
    ) {
        let tree = self.by_id.get_or_make(tree);
        let serial = tree.memtable.count_put();
        entry.put = u32::try_from(frame).ok().and_then(NonZeroU32::new).map(|frame| Put { frame, serial });
        self.memtable_bytes += size.inline;
        tree.insert(key, entry, size);
    }

    /// Removes an entry that must be there. A failure changes nothing.
    pub(in crate::storage) fn remove(&mut self, id: TreeId, key: Key) -> Result<Value> {
        let mut removed = None;
        if let Some(tree) = self.by_id.get_mut(id) {
            let keep = |_, entry: &EntryView| removed.replace(entry.to_value()).is_none();
            let row = tree.take_row(&mut self.cache, key, 1, None, keep)?;
            self.note_taken(row);
        }
        removed.ok_or_else(|| self.missing(id, key))
    }

    /// For an entry that was removed and goes to no other tree.
    #[inline]
    pub(in crate::storage) fn discard(&mut self, value: &Value) {
        self.garbage_bytes += value.body.blob_bytes();
    }

    #[cold]
    pub(super) fn missing(&self, tree: TreeId, key: Key) -> Error {
        self.corrupt(format!("entry {} is missing from tree {}/{}", key.id, tree.space.0, tree.kind))
    }

    pub(in crate::storage) fn clear(&mut self, id: TreeId) {
        let Some(mut tree) = self.by_id.remove(id) else { return };
        self.memtable_bytes -= tree.memtable.size.inline;
        self.garbage_bytes += tree.size.total() - tree.memtable.size.inline;
        self.dropped.append(&mut tree.dropped);
        // The journal still has its puts, so those that follow must not count as the first.
        self.by_id.get_or_make(id).memtable.puts = tree.memtable.puts;
        for (_, run) in tree.runs() {
            self.cache.remove(id, run.extent);
            self.dropped.push(run.key(id));
        }
    }

    pub(in crate::storage) fn drop_space(&mut self, space: Space) {
        self.by_id.ids_in(space).into_iter().for_each(|tree| self.clear(tree));
        self.counters.insert(space.0, Counters { dirty: true, ..Counters::default() });
    }

    #[inline(always)]
    pub(in crate::storage) fn count(&mut self, space: Space, counter: u8, amount: i64) {
        let counters = self.counters.get_or_insert_with(space.0, Box::default);
        let value = &mut counters.values[usize::from(counter)];
        *value = value.saturating_add_signed(amount);
        counters.dirty = true;
    }

    /// Repeats a journaled change.
    pub(in crate::storage) fn replay(&mut self, op: Op) -> Result<()> {
        match op {
            Op::Put { tree, key, head, body } => {
                self.insert(tree, key, Stored::new(head, body));
            }
            Op::Row { from, first, len, to } => {
                let mut moved = 0;
                while moved < len {
                    let key = Key { id: first.id + moved as u64, ..first };
                    match self.move_row(from, key, len - moved, to, |_, value| {
                        to.is_none() || value.head().len() <= MAX_HEAD_BYTES
                    })? {
                        0 => return Err(self.corrupt(format!("the head of entry {} is too long", key.id))),
                        more => moved += more,
                    }
                }
            }
            Op::Move { from, from_key, to, key, head, tail } => {
                let body = self.remove(from, from_key)?.body.join(tail);
                self.insert(to, key, Stored::new(head, body.as_ref()));
            }
            Op::Clear { tree } => self.clear(tree),
            Op::DropSpace { space } => self.drop_space(space),
            Op::Count { space, counter, amount } => self.count(space, counter, amount),
        }
        Ok(())
    }

    #[inline]
    pub fn disk_cap(&self) -> Option<DiskCap> {
        self.live_limit.as_ref().map(|limit| limit.cap)
    }

    /// How many bytes of entries must go before the store's cap has room for `bytes` more.
    pub fn excess_over_cap(&self, bytes: u64) -> u64 {
        self.live_limit.as_ref().map_or(0, |limit| limit.excess(bytes, || self.live()))
    }

    /// Whether the store's cap has room for `bytes` that are no push, such as a result or an error.
    #[inline]
    pub fn may_grow(&self, bytes: usize) -> bool {
        self.live_limit.as_ref().is_none_or(|limit| self.is_within(limit, bytes))
    }

    #[inline(never)]
    fn is_within(&self, limit: &LiveLimit, bytes: usize) -> bool {
        limit.may_grow(bytes as u64, || self.live())
    }

    /// The error for what the store [may not grow](Self::may_grow) by.
    pub(in crate::storage) fn check_growth(&self, bytes: usize) -> Result<()> {
        match self.disk_cap().filter(|_| !self.may_grow(bytes)) {
            Some(cap) => Err(Error::io("extend", self.root(), cap.full())),
            None => Ok(()),
        }
    }

    fn live(&self) -> Live {
        Live { bytes: self.live_bytes(), entries: self.by_id.values().map(|tree| tree.len).sum() }
    }

    /// Bytes of all live entries.
    pub(in crate::storage) fn live_bytes(&self) -> u64 {
        self.by_id.values().map(|tree| tree.size.total()).sum()
    }

    /// Reads every run and checks it against what is remembered of it.
    pub fn check_runs(&mut self) -> Result<()> {
        for tree in self.by_id.values() {
            for (_, run) in tree.runs() {
                if !run.agrees_with(&*run.body(tree.id, &mut self.cache)?) {
                    return Err(
                        self.corrupt(format!("the index misdescribes run {}", run.extent.run_number().0))
                    );
                }
            }
        }
        Ok(())
    }
}
