//! A tree's unflushed entries, which are on disk only in the journal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::removed::Removed;
use crate::model::lesser;
use crate::storage::entry::{Key, Size, Value};

/// How far from either end of the deque a removal is still cheap.
const NEAR_AN_END: usize = 64;

/// In key order.
pub(in crate::storage) type Entries = VecDeque<(Key, Value)>;

/// A sorted map that costs no more than a deque while keys rise and leave from near the ends.
#[derive(Clone, Default)]
pub(in crate::storage) struct Memtable {
    rising: Entries,
    others: BTreeMap<Key, Value>,
    pub size: Size,
    /// How many puts into its tree the current journal has.
    pub puts: u32,
}

impl Memtable {
    /// The caller knows that `key` is absent, and adds to the size.
    #[inline(always)]
    pub fn insert_uncounted(&mut self, key: Key, value: Value) {
        if self.rising.back().is_none_or(|(last, _)| *last < key) {
            self.rising.push_back((key, value));
        } else {
            self.insert_out_of_order(key, value);
        }
    }

    #[inline(never)]
    fn insert_out_of_order(&mut self, key: Key, value: Value) {
        self.others.insert(key, value);
    }

    /// Returns how many came before it.
    #[inline(always)]
    pub fn count_put(&mut self) -> u32 {
        self.puts = self.puts.wrapping_add(1);
        self.puts.wrapping_sub(1)
    }

    /// Whether `key` is the first of those that came in order.
    #[inline(always)]
    pub fn is_led_by(&self, key: Key) -> bool {
        self.rising.front().is_some_and(|(first, _)| *first == key)
    }

    /// The caller subtracts from the size.
    #[inline(always)]
    pub fn pop_front_if(&mut self, key: Key, accept: &mut impl FnMut(Key, &Value) -> bool) -> Option<Value> {
        let (first, value) = self.rising.front()?;
        if *first == key && accept(key, value) {
            self.rising.pop_front().map(|(_, value)| value)
        } else {
            None
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<Value> {
        self.take_from_within(key).inspect(|value| self.size -= value.size())
    }

    fn take_from_within(&mut self, key: Key) -> Option<Value> {
        match self.position(key) {
            Ok(index) if index.min(self.rising.len() - index) <= NEAR_AN_END => {
                return self.rising.remove(index).map(|(_, value)| value);
            }
            // A removal from the middle shifts the deque. Moving all of it to the map costs
            // each entry once, and makes later removals cheap.
            Ok(_) => self.others.extend(self.rising.drain(..)),
            Err(_) => {}
        }
        self.others.remove(&key)
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&Value> {
        match self.rising.front() {
            Some((first, value)) if *first == key => Some(value),
            _ => self.search(key),
        }
    }

    #[inline(never)]
    fn search(&self, key: Key) -> Option<&Value> {
        self.position(key).ok().map(|index| &self.rising[index].1).or_else(|| self.others.get(&key))
    }

    #[inline]
    pub fn first(&self) -> Option<&Key> {
        let rising = self.rising.front().map(|(key, _)| key);
        if self.others.is_empty() { rising } else { lesser(rising, self.others.keys().next()) }
    }

    /// The entries from `key` on, in order.
    pub fn iter_from(&self, key: Key) -> impl Iterator<Item = (Key, &Value)> {
        let start = self.position(key).unwrap_or_else(|index| index);
        let rising = self.rising.range(start..).map(|(key, value)| (*key, value));
        interleave(rising, self.others.range(key..).map(|(key, value)| (*key, value)))
    }

    /// The entries below `key`, highest first.
    pub fn iter_below(&self, key: Key) -> impl Iterator<Item = (Reverse<Key>, &Value)> {
        let end = self.position(key).unwrap_or_else(|index| index);
        let rising = self.rising.range(..end).rev().map(|(key, value)| (Reverse(*key), value));
        interleave(rising, self.others.range(..key).rev().map(|(key, value)| (Reverse(*key), value)))
    }

    /// Takes out all entries. That copies nothing if they came in order.
    pub fn freeze(&mut self) -> Option<Frozen> {
        let Self { mut rising, others, size, puts } = std::mem::take(self);
        if !others.is_empty() {
            let mut merged = Entries::with_capacity(rising.len() + others.len());
            merged.extend(interleave(rising.into_iter(), others.into_iter()));
            rising = merged;
        }
        (!rising.is_empty()).then(|| Frozen {
            len: rising.len() as u64,
            size,
            entries: Arc::new(rising),
            puts,
            removed: Removed::default(),
            front: 0,
        })
    }

    pub fn find_id(&self, id: u64) -> Option<Key> {
        if self.get(Key::by_id(id)).is_some() {
            return Some(Key::by_id(id));
        }
        search_ranked(self.rising.iter().map(|(key, _)| *key), id)
            .or_else(|| search_ranked(self.others.keys().copied(), id))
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

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.position(key).map(|index| &self.entries[index].1)
    }

    pub fn find_id(&self, id: u64) -> Option<Key> {
        let is_live = |key: &Key| self.position(*key).is_some();
        Some(Key::by_id(id))
            .filter(is_live)
            .or_else(|| search_ranked(self.entries.iter().map(|(key, _)| *key), id).filter(is_live))
    }

    pub fn remove(&mut self, key: Key) -> Option<Value> {
        let (index, len) = (self.position(key)?, self.entries.len());
        self.removed.insert(index, len);
        self.len -= 1;
        self.size -= self.entries[index].1.size();
        self.front = self.removed.next_live(self.front, len).unwrap_or(len);
        Some(self.entries[index].1.clone())
    }

    /// The entries from `key` on, in order.
    pub fn iter_from(&self, key: Key) -> impl Iterator<Item = (Key, &Value)> {
        let next_live = |from| self.removed.next_live(from, self.entries.len());
        let start = self.entries.partition_point(|(other, _)| *other < key).max(self.front);
        std::iter::successors(next_live(start), move |index| next_live(index + 1))
            .map(|index| (self.entries[index].0, &self.entries[index].1))
    }

    /// The entries below `key`, highest first.
    pub fn iter_below(&self, key: Key) -> impl Iterator<Item = (Reverse<Key>, &Value)> {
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
            std::cmp::Ordering::Less if self.entries.back()?.0 < key => None,
            std::cmp::Ordering::Less => self
                .entries
                .binary_search_by_key(&key, |(key, _)| *key)
                .ok()
                .filter(|&index| !self.removed.contains(index)),
        }
    }
}

/// Merges two sorted sequences.
pub(super) fn interleave<K: Ord, V>(
    a: impl Iterator<Item = (K, V)>,
    b: impl Iterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, V)> {
    let (mut a, mut b) = (a.peekable(), b.peekable());
    std::iter::from_fn(move || match (a.peek(), b.peek()) {
        (Some(from_a), Some(from_b)) if from_b.0 < from_a.0 => b.next(),
        (Some(_), _) => a.next(),
        (None, _) => b.next(),
    })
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
