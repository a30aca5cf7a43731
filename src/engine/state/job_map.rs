//! A map by job id that hashes nothing while jobs come in the order of their ids and leave from near the front, as the
//! claims on a plain queue do.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::JobId;

/// How far from the front of the deque a removal is still cheap.
const NEAR_THE_FRONT: usize = 32;

pub(super) struct JobMap<V> {
    rising: VecDeque<(JobId, V)>,
    others: FxHashMap<JobId, V>,
}

impl<V> Default for JobMap<V> {
    fn default() -> Self {
        Self { rising: VecDeque::new(), others: FxHashMap::default() }
    }
}

impl<V> JobMap<V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.rising.len() + self.others.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (JobId, &V)> {
        self.rising
            .iter()
            .map(|(id, value)| (*id, value))
            .chain(self.others.iter().map(|(id, value)| (*id, value)))
    }

    /// The caller knows that `id` is absent.
    #[inline(always)]
    pub fn insert(&mut self, id: JobId, value: V) {
        // With room at hand, the value is built in its place.
        if self.rising.len() < self.rising.capacity() && self.rising.back().is_none_or(|(last, _)| *last < id)
        {
            self.rising.push_back((id, value));
        } else {
            self.insert_anywhere(id, value);
        }
    }

    #[inline(never)]
    fn insert_anywhere(&mut self, id: JobId, value: V) {
        if self.rising.back().is_none_or(|(last, _)| *last < id) {
            self.rising.push_back((id, value));
        } else {
            self.others.insert(id, value);
        }
    }

    #[inline(always)]
    pub fn get(&self, id: JobId) -> Option<&V> {
        // Without gaps, the ids give the places.
        let guess =
            self.rising.front().and_then(|(first, _)| self.rising.get(id.0.wrapping_sub(first.0) as usize));
        match guess {
            Some((found, value)) if *found == id => Some(value),
            _ => self.search(id),
        }
    }

    #[inline(never)]
    fn search(&self, id: JobId) -> Option<&V> {
        self.position(id).map(|index| &self.rising[index].1).or_else(|| self.others.get(&id))
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut V> {
        self.position(id).map(|index| &mut self.rising[index].1).or_else(|| self.others.get_mut(&id))
    }

    #[inline(always)]
    pub fn remove(&mut self, id: JobId) -> Option<V> {
        match self.rising.pop_front_if(|(first, _)| *first == id) {
            Some((_, value)) => Some(value),
            None => self.remove_from_within(id),
        }
    }

    #[inline(never)]
    fn remove_from_within(&mut self, id: JobId) -> Option<V> {
        match self.position(id) {
            Some(index) if index <= NEAR_THE_FRONT => {
                return self.rising.remove(index).map(|(_, value)| value);
            }
            // Each is moved at most once, and is cheap to remove from then on.
            Some(index) => self.others.extend(self.rising.drain(..=index)),
            None => {}
        }
        self.others.remove(&id)
    }

    fn position(&self, id: JobId) -> Option<usize> {
        self.rising.binary_search_by_key(&id, |(id, _)| *id).ok()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_behaves_as_any_map() {
        let (mut rng, mut map, mut expected) =
            (fastrand::Rng::with_seed(1), JobMap::default(), BTreeMap::new());
        for step in 0..20_000 {
            let id = JobId(if rng.u8(..4) > 0 { step } else { step.saturating_sub(rng.u64(..300)) });
            assert_eq!(map.get(id), expected.get(&id));
            assert_eq!(map.get_mut(id), expected.get_mut(&id));
            assert_eq!(map.remove(id), expected.remove(&id));
            if id.0 == step || rng.bool() {
                map.insert(id, step);
                expected.insert(id, step);
            }
        }
        assert_eq!(map.len(), expected.len());
        assert_eq!(BTreeMap::from_iter(map.iter().map(|(id, value)| (id, *value))), expected);
    }
}
