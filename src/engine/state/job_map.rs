//! A map by job id that hashes nothing while jobs come in the order of their ids, as the claims on a plain queue do.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::JobId;

/// So many holes are never worth closing.
const FEW_HOLES: usize = 32;

pub(super) struct JobMap<V> {
    /// A removal behind the front leaves a hole, so that nothing has to move.
    rising: VecDeque<(JobId, Option<V>)>,
    others: FxHashMap<JobId, V>,
    len: usize,
}

impl<V> Default for JobMap<V> {
    fn default() -> Self {
        Self { rising: VecDeque::new(), others: FxHashMap::default(), len: 0 }
    }
}

impl<V> JobMap<V> {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = (JobId, &V)> {
        self.rising
            .iter()
            .filter_map(|(id, value)| Some((*id, value.as_ref()?)))
            .chain(self.others.iter().map(|(id, value)| (*id, value)))
    }

    /// The caller knows that `id` is absent.
    #[inline(always)]
    pub fn insert(&mut self, id: JobId, value: V) {
        self.len += 1;
        // With room at hand, the value is built in its place.
        if self.rising.len() < self.rising.capacity() && self.rising.back().is_none_or(|(last, _)| *last < id)
        {
            self.rising.push_back((id, Some(value)));
        } else {
            self.insert_anywhere(id, value);
        }
    }

    #[inline(never)]
    fn insert_anywhere(&mut self, id: JobId, value: V) {
        if self.rising.back().is_none_or(|(last, _)| *last < id) {
            self.rising.push_back((id, Some(value)));
        } else {
            self.others.insert(id, value);
        }
    }

    #[inline(always)]
    pub fn get(&self, id: JobId) -> Option<&V> {
        match self.guess(id).and_then(|index| self.rising.get(index)) {
            Some((found, Some(value))) if *found == id => Some(value),
            _ => self.search(id),
        }
    }

    #[inline(never)]
    fn search(&self, id: JobId) -> Option<&V> {
        self.position(id).and_then(|index| self.rising[index].1.as_ref()).or_else(|| self.others.get(&id))
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut V> {
        self.position(id).and_then(|index| self.rising[index].1.as_mut()).or_else(|| self.others.get_mut(&id))
    }

    #[inline(always)]
    pub fn remove(&mut self, id: JobId) -> Option<V> {
        let removed = match self.rising.pop_front_if(|(first, _)| *first == id) {
            Some((_, Some(value))) => value,
            _ => self.remove_from_within(id)?,
        };
        self.len -= 1;
        Some(removed)
    }

    #[inline(never)]
    fn remove_from_within(&mut self, id: JobId) -> Option<V> {
        let removed = self.position(id).and_then(|index| self.rising[index].1.take());
        while self.rising.pop_front_if(|(_, value)| value.is_none()).is_some() {}
        if self.rising.len() > 2 * self.len + FEW_HOLES {
            self.rising.retain(|(_, value)| value.is_some());
        }
        removed.or_else(|| self.others.remove(&id))
    }

    /// Without gaps, the ids give the places.
    #[inline(always)]
    fn guess(&self, id: JobId) -> Option<usize> {
        self.rising.front().map(|(first, _)| id.0.wrapping_sub(first.0) as usize)
    }

    fn position(&self, id: JobId) -> Option<usize> {
        let guess =
            self.guess(id).filter(|&index| self.rising.get(index).is_some_and(|(found, _)| *found == id));
        guess.or_else(|| self.rising.binary_search_by_key(&id, |(id, _)| *id).ok())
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

    #[test]
    fn holes_do_not_pile_up_behind_an_old_job() {
        let mut map = JobMap::default();
        map.insert(JobId(0), ());
        for id in (1..1000).map(JobId) {
            map.insert(id, ());
            assert_eq!(map.remove(id), Some(()));
            assert!(map.rising.len() < 2 * FEW_HOLES);
        }
    }
}
