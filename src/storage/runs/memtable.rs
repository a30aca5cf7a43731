//! A tree's unflushed entries, which are on disk only in the journal.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{Result, lesser};
use crate::storage::entry::{Key, Value};

/// How far from either end of the deque a removal is still cheap.
const NEAR_AN_END: usize = 64;

/// A sorted map that costs no more than a deque while keys rise and leave from near the ends.
#[derive(Clone, Default)]
pub(in crate::storage) struct Memtable {
    rising: VecDeque<(Key, Value)>,
    others: BTreeMap<Key, Value>,
}

impl Memtable {
    pub fn is_empty(&self) -> bool {
        self.rising.is_empty() && self.others.is_empty()
    }

    /// The caller knows that `key` is absent.
    #[inline]
    pub fn insert(&mut self, key: Key, value: Value) {
        if self.rising.back().is_none_or(|(last, _)| *last < key) {
            self.rising.push_back((key, value));
        } else {
            self.others.insert(key, value);
        }
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<Value> {
        if self.rising.front().is_some_and(|(first, _)| *first == key) {
            return self.rising.pop_front().map(|(_, value)| value);
        }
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

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.position(key).ok().map(|index| &self.rising[index].1).or_else(|| self.others.get(&key))
    }

    #[inline]
    pub fn first(&self) -> Option<Key> {
        lesser(self.rising.front().map(|(key, _)| *key), self.others.first_key_value().map(|(key, _)| *key))
    }

    /// The entries from `key` on, in order.
    pub fn iter_from(&self, key: Key) -> impl Iterator<Item = (Key, &Value)> {
        let start = self.position(key).unwrap_or_else(|index| index);
        let mut rising = self.rising.range(start..).map(|(key, value)| (*key, value)).peekable();
        let mut others = self.others.range(key..).map(|(key, value)| (*key, value)).peekable();
        std::iter::from_fn(move || match (rising.peek(), others.peek()) {
            (Some(a), Some(b)) if b.0 < a.0 => others.next(),
            (Some(_), _) => rising.next(),
            (None, _) => others.next(),
        })
    }

    pub fn find_id(&self, id: u64) -> Option<Key> {
        self.rising.iter().map(|(key, _)| key).chain(self.others.keys()).find(|key| key.id == id).copied()
    }

    fn position(&self, key: Key) -> Result<usize, usize> {
        self.rising.binary_search_by_key(&key, |(key, _)| *key)
    }
}
