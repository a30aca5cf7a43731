//! The jobs that keep their places in an ordered queue or group while they are scheduled or failed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{JobId, Record};
use crate::storage::Key;

/// Where a job stands in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub score: i64,
    pub id: JobId,
}

impl Place {
    pub fn of_ready(key: Key) -> Self {
        Self { score: key.rank, id: JobId(key.id) }
    }
}

#[derive(Clone, Default)]
pub(crate) struct KeptPlaces {
    /// Each with its group.
    all: BTreeMap<Place, Arc<str>>,
    by_group: BTreeMap<Arc<str>, BTreeSet<Place>>,
    failed: BTreeMap<JobId, Place>,
}

impl KeptPlaces {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn insert(&mut self, id: JobId, record: &Record, has_failed: bool) {
        let (place, group) =
            (Place { score: record.score, id }, record.details.group.clone().unwrap_or_default());
        self.by_group.entry(group.clone()).or_default().insert(place);
        self.all.insert(place, group);
        self.failed.extend(has_failed.then_some((id, place)));
    }

    pub fn remove(&mut self, id: JobId, record: &Record) {
        let place = Place { score: record.score, id };
        self.failed.remove(&id);
        if let Some(group) = self.all.remove(&place)
            && let Some(places) = self.by_group.get_mut(&group)
            && places.remove(&place)
            && places.is_empty()
        {
            self.by_group.remove(&group);
        }
    }

    /// Whether the ready job at `key` is behind one of them.
    pub fn hold_up(&self, key: Key) -> bool {
        self.all.first_key_value().is_some_and(|(first, _)| *first < Place::of_ready(key))
    }

    /// Whether it is behind one of this group.
    pub fn hold_up_in(&self, group: &str, key: Key) -> bool {
        self.by_group.get(group).and_then(BTreeSet::first).is_some_and(|first| *first < Place::of_ready(key))
    }

    pub fn has_failed(&self, id: JobId) -> bool {
        self.failed.contains_key(&id)
    }

    /// The failed ones with their groups, by id.
    pub fn failed(&self) -> impl Iterator<Item = (JobId, &str)> {
        self.failed.iter().filter_map(|(id, place)| Some((*id, &**self.all.get(place)?)))
    }

    pub fn first_failed_in(&self, group: &str) -> Option<JobId> {
        self.by_group.get(group)?.iter().map(|place| place.id).filter(|&id| self.has_failed(id)).min()
    }
}
