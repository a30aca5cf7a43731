//! A tree's unflushed entries, which are on disk only in the journal.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use super::hash_search::hashes_below;
use super::interleave::interleave;
use super::removed::Removed;
use super::unordered::Unordered;
use crate::model::lesser;
use crate::storage::entry::{Key, Size};
use crate::storage::stored::Stored;

/// How far from either end of the deque a removal is still cheap.
const NEAR_AN_END: usize = 64;

/// In key order.
pub(in crate::storage) type Entries = Vec<(Key, Stored)>;

/// A sorted map that costs no more than a deque while keys rise and leave from near the ends.
#[derive(Clone)]
pub(in crate::storage) struct Memtable {
    rising: VecDeque<(Key, Stored)>,
    /// `None` if there are none.
    others: Option<Box<Unordered>>,
    is_hashed: bool,
    pub size: Size,
    /// How many puts into its tree the current journal has.
    pub puts: u32,
}

impl Memtable {
    pub fn new(is_hashed: bool) -> Self {
        Self { rising: VecDeque::new(), others: None, is_hashed, size: Size::default(), puts: 0 }
    }

    /// The caller knows that `key` is absent, and adds to the size.
    #[inline(always)]
    pub fn insert_uncounted(&mut self, key: Key, entry: Stored) {
        // With room at hand, the entry is built in its place.
        if self.rising.len() < self.rising.capacity()
            && self.rising.back().is_none_or(|(last, _)| *last < key)
        {
            self.rising.push_back((key, entry));
        } else {
            self.insert_anywhere(key, entry);
        }
    }

    #[inline(never)]
    fn insert_anywhere(&mut self, key: Key, entry: Stored) {
        if !self.is_hashed && self.rising.back().is_none_or(|(last, _)| *last < key) {
            self.rising.push_back((key, entry));
        } else {
            self.others.get_or_insert_default().insert(key, entry, self.is_hashed);
        }
    }

    /// Returns how many came before it.
    #[inline(always)]
    pub fn count_put(&mut self) -> u32 {
        self.puts = self.puts.wrapping_add(1);
        self.puts.wrapping_sub(1)
    }

    /// The first of those that came in order, if it has this key.
    #[inline(always)]
    pub fn front_at(&self, key: Key) -> Option<&Stored> {
        self.rising.front().filter(|(first, _)| *first == key).map(|(_, entry)| entry)
    }

    /// Removes the first of those that came in order, if it has this key and is accepted. The outer `None` says that it
    /// has not. The caller subtracts from the size.
    #[inline(always)]
    pub fn pop_front_if(&mut self, key: Key, accept: impl FnOnce(&Stored) -> bool) -> Option<Option<Stored>> {
        let is_accepted = accept(self.front_at(key)?);
        Some(if is_accepted { self.rising.pop_front().map(|(_, entry)| entry) } else { None })
    }

    /// The caller subtracts from the size.
    pub fn remove(&mut self, key: Key) -> Option<Stored> {
        match self.position(key) {
            Ok(index) if index.min(self.rising.len() - index) <= NEAR_AN_END => {
                return self.rising.remove(index).map(|(_, entry)| entry);
            }
            // A removal from the middle shifts the deque. Moving all of it to the map costs
            // each entry once, and makes later removals cheap.
            Ok(_) => self.others.get_or_insert_default().extend(self.rising.drain(..)),
            Err(_) => {}
        }
        let removed = self.others.as_mut()?.remove(key);
        self.others.take_if(|others| others.is_empty());
        removed
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&Stored> {
        self.front_at(key).or_else(|| self.search(key))
    }

    #[inline(never)]
    fn search(&self, key: Key) -> Option<&Stored> {
        self.position(key).ok().map(|index| &self.rising[index].1).or_else(|| self.others.as_ref()?.get(key))
    }

    #[inline(always)]
    pub fn first(&self) -> Option<&Key> {
        let rising = self.rising.front().map(|(key, _)| key);
        self.others.as_ref().map_or(rising, |others| lesser(rising, others.first()))
    }

    /// The first thing that `find` makes of an entry with this hash for its rank, in a hashed tree.
    #[inline]
    pub fn find_hash<T>(&self, hash: i64, find: impl Fn((Key, &Stored)) -> Option<T>) -> Option<T> {
        self.others.as_ref()?.find_hash(hash, find)
    }

    /// The entries from `key` on, in order.
    pub fn iter_from(&self, key: Key) -> impl Iterator<Item = (Key, &Stored)> {
        let start = self.position(key).unwrap_or_else(|index| index);
        let rising = self.rising.range(start..).map(|(key, entry)| (*key, entry));
        interleave(rising, self.others.iter().flat_map(move |others| others.iter_from(key)))
    }

    /// The entries below `key`, highest first.
    pub fn iter_below(&self, key: Key) -> impl Iterator<Item = (Reverse<Key>, &Stored)> {
        let end = self.position(key).unwrap_or_else(|index| index);
        let rising = self.rising.range(..end).rev().map(|(key, entry)| (Reverse(*key), entry));
        interleave(rising, self.others.iter().flat_map(move |others| others.iter_below(key)))
    }

    /// Takes out all entries. That copies nothing if they came in order.
    pub fn freeze(&mut self) -> Option<Frozen> {
        // The next memtable is likely to be as long, and growing it would copy it.
        let next = Self { rising: VecDeque::with_capacity(self.rising.len()), ..Self::new(self.is_hashed) };
        let Self { rising, others, size, puts, .. } = std::mem::replace(self, next);
        let entries = match others {
            None => Entries::from(rising),
            Some(others) => {
                let mut merged = Entries::with_capacity(rising.len() + others.len());
                merged.extend(interleave(rising.into_iter(), others.into_sorted()));
                merged
            }
        };
        (!entries.is_empty()).then(|| Frozen {
            len: entries.len() as u64,
            size,
            entries: Arc::new(entries),
            puts,
            removed: Removed::default(),
            front: 0,
        })
    }

    /// In a tree that is not hashed.
    pub fn find_id(&self, id: u64) -> Option<Key> {
        if self.get(Key::by_id(id)).is_some() {
            return Some(Key::by_id(id));
        }
        search_ranked(self.rising.iter().map(|(key, _)| *key), id)
            .or_else(|| search_ranked(self.others.as_ref()?.sorted_keys(), id))
    }

    fn position(&self, key: Key) -> Result<usize, usize> {
        self.rising.binary_search_by_key(&key, |(key, _)| *key)
    }
}

/// A memtable that a checkpoint is packing outside the store's mutex. Entries can still leave it.
#[derive(Clone)]
pub(in crate::storage) struct Frozen {
    pub entries: Arc<Entries>,
    /// As for the memtable.
    pub puts: u32,
    pub removed: Removed,
    /// Of the entries that are not removed, like `size`.
    pub len: u64,
    pub size: Size,
    /// The index of the first entry that is not removed.
    front: usize,
}

impl Frozen {
    #[inline]
    pub fn first(&self) -> Option<&Key> {
        self.entries.get(self.front).map(|(key, _)| key)
    }

    pub fn get(&self, key: Key) -> Option<&Stored> {
        self.position(key).map(|index| &self.entries[index].1)
    }

    pub fn find_id(&self, id: u64) -> Option<Key> {
        let is_live = |key: &Key| self.position(*key).is_some();
        Some(Key::by_id(id))
            .filter(is_live)
            .or_else(|| search_ranked(self.entries.iter().map(|(key, _)| *key), id).filter(is_live))
    }

    pub fn remove(&mut self, key: Key) {
        let (Some(index), len) = (self.position(key), self.entries.len()) else { return };
        self.removed.insert(index, len);
        self.len -= 1;
        self.size -= self.entries[index].1.size();
        self.front = self.removed.next_live(self.front, len).unwrap_or(len);
    }

    /// The entries with this hash for their rank, in a hashed tree.
    pub fn with_hash(&self, hash: i64) -> impl Iterator<Item = (Key, &Stored)> {
        let entries = &self.entries[..];
        let start = hashes_below(hash, entries.len(), |index| entries[index].0.rank);
        let found = (start..).zip(&entries[start..]).take_while(move |(_, (key, _))| key.rank == hash);
        found.filter(|(index, _)| !self.removed.contains(*index)).map(|(_, (key, entry))| (*key, entry))
    }

    /// The entries from `key` on, in order.
    pub fn iter_from(&self, key: Key) -> impl Iterator<Item = (Key, &Stored)> {
        let next_live = |from| self.removed.next_live(from, self.entries.len());
        let start = self.entries.partition_point(|(other, _)| *other < key).max(self.front);
        std::iter::successors(next_live(start), move |index| next_live(index + 1))
            .map(|index| (self.entries[index].0, &self.entries[index].1))
    }

    /// The entries below `key`, highest first.
    pub fn iter_below(&self, key: Key) -> impl Iterator<Item = (Reverse<Key>, &Stored)> {
        let indexes = (self.front..self.entries.partition_point(|(other, _)| *other < key)).rev();
        indexes
            .filter(|&index| !self.removed.contains(index))
            .map(|index| (Reverse(self.entries[index].0), &self.entries[index].1))
    }

    #[inline]
    fn position(&self, key: Key) -> Option<usize> {
        match self.first()?.cmp(&key) {
            std::cmp::Ordering::Equal => Some(self.front),
            std::cmp::Ordering::Greater => None,
            std::cmp::Ordering::Less if self.entries.last()?.0 < key => None,
            std::cmp::Ordering::Less => self
                .entries
                .binary_search_by_key(&key, |(key, _)| *key)
                .ok()
                .filter(|&index| !self.removed.contains(index)),
        }
    }
}

/// Finds `id` among sorted keys, where the caller has tried it without a rank. If they have no
/// ranks, as most do not, there is nothing to search.
fn search_ranked(keys: impl DoubleEndedIterator<Item = Key> + Clone, id: u64) -> Option<Key> {
    let has_rank = |key: Key| key != Key::by_id(key.id);
    let has_ranks =
        keys.clone().next().is_some_and(has_rank) || keys.clone().next_back().is_some_and(has_rank);
    // From the back, where what has just finished is.
    has_ranks.then(|| keys.rev().find(|key| key.id == id))?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::body::BodyRef;

    #[test]
    fn a_frozen_memtable_finds_hashes_however_they_are_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (len, shift) in [1, 2, 9, 3000].into_iter().flat_map(|len| [(len, 0), (len, 55)]) {
            let keys = Vec::from_iter((0..len).map(|id| Key::ranked(rng.i64(..) >> shift, id)));
            let mut memtable = Memtable::new(true);
            keys.iter().for_each(|&key| memtable.insert_uncounted(key, Stored::new(&[], BodyRef::EMPTY)));
            memtable.size = Size { inline: u64::MAX, blobs: 0 };
            let mut frozen = memtable.freeze().unwrap();
            frozen.remove(keys[0]);
            for hash in keys.iter().map(|key| key.rank).chain([i64::MIN, 0, i64::MAX]) {
                let expected = keys[1..].iter().copied().filter(|key| key.rank == hash);
                assert!(frozen.with_hash(hash).map(|(key, _)| key).eq(expected));
            }
        }
    }
}
