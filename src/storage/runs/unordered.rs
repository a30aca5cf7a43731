//! The entries of a memtable that did not come in key order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::interleave::interleave;
use crate::model::lesser;
use crate::storage::entry::Key;
use crate::storage::stored::Stored;

#[derive(Clone, Default)]
pub(super) struct Unordered {
    sorted: BTreeMap<Key, Stored>,
    /// A hashed tree is probed on every unique push, and read in order only by a checkpoint or an export. So its entries
    /// are kept by their ranks, apart from those whose rank is taken.
    by_hash: FxHashMap<i64, (Key, Stored)>,
}

impl Unordered {
    pub fn len(&self) -> usize {
        self.sorted.len() + self.by_hash.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn insert(&mut self, key: Key, entry: Stored, is_hashed: bool) {
        if is_hashed && let Entry::Vacant(place) = self.by_hash.entry(key.rank) {
            place.insert((key, entry));
        } else {
            self.sorted.insert(key, entry);
        }
    }

    pub fn extend(&mut self, entries: impl Iterator<Item = (Key, Stored)>) {
        self.sorted.extend(entries);
    }

    pub fn get(&self, key: Key) -> Option<&Stored> {
        let hashed = self.by_hash.get(&key.rank).filter(|(found, _)| *found == key);
        hashed.map(|(_, entry)| entry).or_else(|| self.sorted.get(&key))
    }

    pub fn remove(&mut self, key: Key) -> Option<Stored> {
        if self.by_hash.get(&key.rank).is_some_and(|(found, _)| *found == key) {
            return self.by_hash.remove(&key.rank).map(|(_, entry)| entry);
        }
        self.sorted.remove(&key)
    }

    #[inline(never)]
    pub fn first(&self) -> Option<&Key> {
        lesser(self.sorted.keys().next(), self.by_hash.values().map(|(key, _)| key).min())
    }

    #[inline]
    pub fn find_hash<T>(&self, hash: i64, find: impl Fn((Key, &Stored)) -> Option<T>) -> Option<T> {
        let found = self.by_hash.get(&hash).and_then(|(key, entry)| find((*key, entry)));
        if found.is_some() || self.sorted.is_empty() {
            return found;
        }
        self.sorted
            .range(Key::ranked(hash, 0)..=Key::ranked(hash, u64::MAX))
            .find_map(|(key, entry)| find((*key, entry)))
    }

    pub fn iter_from(&self, from: Key) -> impl Iterator<Item = (Key, &Stored)> {
        let sorted = self.sorted.range(from..).map(|(key, entry)| (*key, entry));
        interleave(sorted, self.sort_hashed(|key| (key >= from).then_some(key)))
    }

    pub fn iter_below(&self, end: Key) -> impl Iterator<Item = (Reverse<Key>, &Stored)> {
        let sorted = self.sorted.range(..end).rev().map(|(key, entry)| (Reverse(*key), entry));
        interleave(sorted, self.sort_hashed(|key| (key < end).then_some(Reverse(key))))
    }

    /// All the keys of a tree that is not hashed.
    pub fn sorted_keys(&self) -> impl DoubleEndedIterator<Item = Key> + Clone {
        self.sorted.keys().copied()
    }

    pub fn into_sorted(self) -> impl Iterator<Item = (Key, Stored)> {
        // The entries are large, so their places are sorted in their stead.
        let mut hashed = Vec::from_iter(self.by_hash.into_values().map(Some));
        let mut order = Vec::from_iter(hashed.iter().flatten().map(|(key, _)| key.rank).zip(0_usize..));
        order.sort_unstable_by_key(|(hash, _)| *hash);
        interleave(
            self.sorted.into_iter(),
            order.into_iter().filter_map(move |(_, index)| hashed[index].take()),
        )
    }

    fn sort_hashed<K: Ord + Copy>(
        &self,
        place: impl Fn(Key) -> Option<K>,
    ) -> std::vec::IntoIter<(K, &Stored)> {
        let mut entries =
            Vec::from_iter(self.by_hash.values().filter_map(|(key, entry)| Some((place(*key)?, entry))));
        entries.sort_unstable_by_key(|(place, _)| *place);
        entries.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::body::BodyRef;

    #[test]
    fn entries_whose_hashes_collide_are_all_found_and_in_order() {
        let keys = [(5, 2), (-1, 9), (5, 1), (7, 4), (5, 3)].map(|(rank, id)| Key::ranked(rank, id));
        let (mut entries, mut sorted) = (Unordered::default(), keys);
        sorted.sort();
        keys.iter().for_each(|&key| entries.insert(key, Stored::new(&[key.id as u8], BodyRef::EMPTY), true));
        assert!(keys.iter().all(|&key| entries.get(key).unwrap().view().head() == [key.id as u8]));
        assert!(entries.iter_from(Key::MIN).map(|(key, _)| key).eq(sorted));
        assert!(entries.iter_below(sorted[3]).map(|(key, _)| key.0).eq([sorted[2], sorted[1], sorted[0]]));
        assert!(entries.clone().into_sorted().map(|(key, _)| key).eq(sorted));
        assert!(entries.remove(keys[0]).is_some() && entries.remove(keys[0]).is_none());
        let finds = |id| entries.find_hash(5, |(key, _)| (key.id == id).then_some(())).is_some();
        assert_eq!([1, 2, 3, 4].map(finds), [true, false, true, false]);
    }
}
