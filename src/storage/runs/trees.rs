//! All the trees and counters, as they stand. Outside storage they can only be read: changes go
//! through a [`Commit`](crate::storage::commit::Commit), which journals them.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::tree::Tree;
use crate::model::{Error, Result};
use crate::storage::data::blocks::Blocks;
use crate::storage::entry::{Body, COUNTERS_PER_SPACE, Head, Key, Space, TreeId, Value};
use crate::storage::journal::op::Op;

#[derive(Clone, Copy, Default)]
pub(in crate::storage) struct Counters {
    pub values: [u64; COUNTERS_PER_SPACE],
    /// Changed since the last checkpoint.
    pub dirty: bool,
}

pub(crate) struct Trees {
    pub(in crate::storage) by_id: FxHashMap<TreeId, Tree>,
    pub(in crate::storage) counters: FxHashMap<Space, Counters>,
    pub(in crate::storage) blocks: Blocks,
    /// Bytes of sealed entries removed or moved since the last checkpoint.
    pub(in crate::storage) removed_bytes: u64,
}

impl Trees {
    pub(in crate::storage) fn new(blocks: Blocks) -> Self {
        Self { by_id: FxHashMap::default(), counters: FxHashMap::default(), blocks, removed_bytes: 0 }
    }

    /// A private copy of this moment. It shares the stored blocks and keeps them from deletion.
    pub(in crate::storage) fn snapshot(&self) -> Self {
        Self {
            by_id: self.by_id.clone(),
            counters: self.counters.clone(),
            ..Self::new(self.blocks.snapshot())
        }
    }

    pub fn root(&self) -> &Path {
        self.blocks.root()
    }

    /// The error for an entry that is sound as bytes and wrong as data.
    pub fn corrupt(&self, detail: impl Into<String>) -> Error {
        Error::corrupt(self.root(), detail)
    }

    /// The trees that hold something.
    pub fn tree_ids(&self) -> impl Iterator<Item = TreeId> {
        self.by_id.iter().filter(|(_, tree)| tree.len() > 0).map(|(id, _)| *id)
    }

    #[inline]
    pub fn len(&self, tree: TreeId) -> u64 {
        self.by_id.get(&tree).map_or(0, Tree::len)
    }

    #[inline]
    pub fn first(&self, tree: TreeId) -> Option<Key> {
        self.by_id.get(&tree)?.first()
    }

    pub fn counters(&self, space: Space) -> [u64; COUNTERS_PER_SPACE] {
        self.counters.get(&space).copied().unwrap_or_default().values
    }

    pub fn get(&mut self, tree: TreeId, key: Key) -> Result<Option<Value>> {
        self.read(tree, |tree, blocks| tree.get(blocks, key))
    }

    /// The first key from `from` on that is in the same lane.
    pub fn first_in_lane(&mut self, tree: TreeId, from: Key) -> Result<Option<Key>> {
        self.read(tree, |tree, blocks| tree.first_in_lane(blocks, from))
    }

    /// The key that ends in `id`.
    pub fn find_id(&mut self, tree: TreeId, id: u64) -> Result<Option<Key>> {
        self.read(tree, |tree, blocks| tree.find_id(blocks, id))
    }

    /// An entry of rank `hash` whose head `accept` takes.
    pub fn find_hash(
        &mut self,
        tree: TreeId,
        hash: i64,
        accept: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<(Key, Value)>> {
        self.read(tree, |tree, blocks| tree.find_hash(blocks, hash, accept))
    }

    /// Up to `max` entries from `from` on, fewer if they are large. Only the end gives none.
    pub fn scan(&mut self, tree: TreeId, from: Key, max: usize) -> Result<Vec<(Key, Value)>> {
        self.read(tree, |tree, blocks| tree.scan(blocks, from, max))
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

    #[inline]
    pub fn load(&self, body: &Body) -> Result<Arc<[u8]>> {
        self.blocks.body_bytes(body)
    }

    fn read<T: Default>(
        &mut self,
        tree: TreeId,
        read: impl FnOnce(&Tree, &mut Blocks) -> Result<T>,
    ) -> Result<T> {
        self.by_id.get(&tree).map_or_else(|| Ok(T::default()), |tree| read(tree, &mut self.blocks))
    }

    /// The caller knows that `key` is absent.
    #[inline]
    pub(in crate::storage) fn insert(&mut self, tree: TreeId, key: Key, value: Value) {
        self.by_id.entry(tree).or_insert_with(|| Tree::new(tree)).insert(key, value);
    }

    /// Removes an entry that must be there.
    #[inline]
    pub(in crate::storage) fn remove(&mut self, id: TreeId, key: Key) -> Result<Value> {
        if let Some(tree) = self.by_id.get_mut(&id) {
            let sealed = tree.live_bytes().sealed;
            if let Some(value) = tree.remove(&mut self.blocks, key)? {
                self.removed_bytes += sealed - tree.live_bytes().sealed;
                return Ok(value);
            }
        }
        Err(self.corrupt(format!("entry {} is missing from tree {}/{}", key.id, id.space.0, id.kind)))
    }

    pub(in crate::storage) fn extend_body(&self, body: Body, tail: &[u8]) -> Result<Body> {
        if tail.is_empty() {
            return Ok(body);
        }
        Ok(Body::Inline([&self.load(&body)?, tail].concat().into()))
    }

    pub(in crate::storage) fn clear(&mut self, id: TreeId) {
        if let Some(tree) = self.by_id.remove(&id) {
            self.removed_bytes += tree.live_bytes().sealed;
            tree.runs().for_each(|(_, run)| self.blocks.drop_run(id, run.block));
        }
    }

    pub(in crate::storage) fn drop_space(&mut self, space: Space) {
        let trees: Vec<_> = self.by_id.keys().filter(|tree| tree.space == space).copied().collect();
        trees.into_iter().for_each(|tree| self.clear(tree));
        self.counters.insert(space, Counters { dirty: true, ..Counters::default() });
    }

    #[inline]
    pub(in crate::storage) fn count(&mut self, space: Space, counter: u8, amount: u64) {
        let counters = self.counters.entry(space).or_default();
        let value = &mut counters.values[usize::from(counter)];
        *value = value.saturating_add(amount);
        counters.dirty = true;
    }

    /// Repeats a journaled change.
    pub(in crate::storage) fn replay(&mut self, op: Op) -> Result<()> {
        match op {
            Op::Put { tree, key, head, body } => {
                self.insert(
                    tree,
                    key,
                    Value { head: Head::from_slice(head), body: Body::Inline(body.into()) },
                );
            }
            Op::Remove { tree, key } => drop(self.remove(tree, key)?),
            Op::Move { from, from_key, to, key, head, tail } => {
                let body = self.remove(from, from_key)?.body;
                let body = self.extend_body(body, tail)?;
                self.insert(to, key, Value { head: Head::from_slice(head), body });
            }
            Op::Clear { tree } => self.clear(tree),
            Op::DropSpace { space } => self.drop_space(space),
            Op::Count { space, counter, amount } => self.count(space, counter, amount),
        }
        Ok(())
    }

    /// Bytes of all live entries.
    pub(in crate::storage) fn live_bytes(&self) -> u64 {
        self.by_id.values().map(|tree| tree.live_bytes().unflushed + tree.live_bytes().sealed).sum()
    }

    /// Reads every run and checks it against what is remembered of it.
    pub fn check_runs(&mut self) -> Result<()> {
        for (&id, tree) in &self.by_id {
            for (_, run) in tree.runs() {
                let body = run.body(id, &mut self.blocks)?;
                if !run.agrees_with(&body) {
                    return Err(self.corrupt(format!("the catalog misdescribes run {}", run.block.0)));
                }
            }
        }
        Ok(())
    }
}
