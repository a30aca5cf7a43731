//! A map for numbers that are handed out in order from zero, such as those of queues.

use rustc_hash::FxHashMap;

/// The table takes 8 bytes for each number up to the highest in it, so higher numbers are hashed.
const MAX_INDEXED: u32 = 1 << 16;

/// Each call looks its queue up several times, and this makes that an index into a table.
#[derive(Clone)]
pub(crate) struct DenseMap<V> {
    indexed: Vec<Option<Box<V>>>,
    hashed: FxHashMap<u32, Box<V>>,
}

impl<V> Default for DenseMap<V> {
    fn default() -> Self {
        Self { indexed: Vec::new(), hashed: FxHashMap::default() }
    }
}

impl<V> DenseMap<V> {
    #[inline(always)]
    pub fn get(&self, number: u32) -> Option<&V> {
        match self.indexed.get(number as usize) {
            Some(value) => value.as_deref(),
            None => find(&self.hashed, number),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: u32) -> Option<&mut V> {
        match self.indexed.get_mut(number as usize) {
            Some(value) => value.as_deref_mut(),
            None => find_mut(&mut self.hashed, number),
        }
    }

    #[inline(always)]
    pub fn get_or_insert_with(&mut self, number: u32, make: impl FnOnce() -> Box<V>) -> &mut V {
        if (number as usize) < self.indexed.len() {
            match &mut self.indexed[number as usize] {
                Some(value) => value,
                empty => fill(empty, make),
            }
        } else {
            self.beyond_the_table(number, make)
        }
    }

    #[cold]
    fn beyond_the_table(&mut self, number: u32, make: impl FnOnce() -> Box<V>) -> &mut V {
        if number >= MAX_INDEXED {
            return self.hashed.entry(number).or_insert_with(make);
        }
        self.indexed.resize_with(number as usize + 1, || None);
        self.indexed[number as usize].insert(make())
    }

    pub fn insert(&mut self, number: u32, value: V) {
        self.remove(number);
        self.get_or_insert_with(number, || Box::new(value));
    }

    pub fn remove(&mut self, number: u32) -> Option<Box<V>> {
        match self.indexed.get_mut(number as usize) {
            Some(value) => value.take(),
            None => self.hashed.remove(&number),
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.indexed.iter().flatten().chain(self.hashed.values()).map(Box::as_ref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.indexed.iter_mut().flatten().chain(self.hashed.values_mut()).map(Box::as_mut)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(u32, &mut V) -> bool) {
        for (number, value) in (0..).zip(&mut self.indexed) {
            value.take_if(|value| !keep(number, value));
        }
        self.hashed.retain(|&number, value| keep(number, value));
    }
}

#[cold]
fn fill<V>(place: &mut Option<Box<V>>, make: impl FnOnce() -> Box<V>) -> &mut V {
    place.insert(make())
}

#[cold]
fn find<V>(hashed: &FxHashMap<u32, Box<V>>, number: u32) -> Option<&V> {
    hashed.get(&number).map(Box::as_ref)
}

#[cold]
fn find_mut<V>(hashed: &mut FxHashMap<u32, Box<V>>, number: u32) -> Option<&mut V> {
    hashed.get_mut(&number).map(Box::as_mut)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_and_high_numbers_behave_alike() {
        let (mut map, numbers) = (DenseMap::default(), [u32::MAX, 7, MAX_INDEXED, 0, MAX_INDEXED - 1]);
        numbers.into_iter().for_each(|number| map.insert(number, number));
        assert!(numbers.iter().all(|number| map.get(*number) == Some(number)));
        assert_eq!((map.get(6), map.get(MAX_INDEXED + 1)), (None, None));
        map.retain(|number, value| number == *value && number % 2 == 1);
        assert_eq!((map.remove(7).as_deref(), map.remove(u32::MAX).as_deref()), (Some(&7), Some(&u32::MAX)));
        assert_eq!(Vec::from_iter(map.values()), [&(MAX_INDEXED - 1)]);
    }
}
