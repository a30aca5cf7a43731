//! All the queues of a store, by id and by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::queue::QueueState;
use crate::model::{Error, QueueId, Result};
use crate::storage::Trees;

#[derive(Default)]
pub(crate) struct Queues {
    by_id: FxHashMap<QueueId, QueueState>,
    by_name: BTreeMap<Arc<str>, QueueId>,
    /// Those that the current step may have changed, whose waiters and timers are looked at next.
    touched: Vec<QueueId>,
    /// Sets of queues that close once all of a set are finished.
    closing_sets: Vec<Vec<QueueId>>,
}

impl Queues {
    #[inline]
    pub fn get(&self, id: QueueId) -> Result<&QueueState> {
        // Not `ok_or`, which would build and drop an error on every call.
        let Some(queue) = self.by_id.get(&id) else { return Err(Error::QueueDeleted) };
        Ok(queue)
    }

    /// For a change that concerns no waiter and no timer.
    #[inline]
    pub fn get_mut(&mut self, id: QueueId) -> Option<&mut QueueState> {
        self.by_id.get_mut(&id)
    }

    /// For a change within a step.
    #[inline]
    pub fn touch(&mut self, id: QueueId) -> Result<&mut QueueState> {
        let Some(queue) = self.by_id.get_mut(&id) else { return Err(Error::QueueDeleted) };
        if self.touched.last() != Some(&id) {
            self.touched.push(id);
        }
        Ok(queue)
    }

    #[inline]
    pub fn pop_touched(&mut self) -> Option<QueueId> {
        self.touched.pop()
    }

    pub fn named(&self, name: &str) -> Option<&QueueState> {
        self.by_id.get(self.by_name.get(name)?)
    }

    /// In order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &QueueState> {
        self.by_name.values().filter_map(|id| self.by_id.get(id))
    }

    pub fn insert(&mut self, queue: QueueState) {
        self.by_name.insert(queue.settings.name.clone(), queue.id);
        self.by_id.insert(queue.id, queue);
    }

    pub fn remove(&mut self, id: QueueId) -> Option<QueueState> {
        self.by_id.remove(&id).inspect(|queue| _ = self.by_name.remove(&queue.settings.name))
    }

    pub fn close_when_finished(&mut self, set: Vec<QueueId>, trees: &Trees) {
        self.closing_sets.push(set);
        self.close_finished_sets(trees);
    }

    /// Closes each set of queues that was to close when finished, and is.
    #[inline]
    pub fn close_finished_sets(&mut self, trees: &Trees) {
        let Self { closing_sets, by_id, .. } = self;
        closing_sets.retain(|set| {
            let finished = set.iter().filter_map(|id| by_id.get(id)).all(|queue| queue.is_finished(trees));
            for id in set.iter().filter(|_| finished) {
                if let Some(queue) = by_id.get_mut(id) {
                    queue.closed = true;
                    queue.waiters.wake_all();
                }
            }
            !finished
        });
    }
}
