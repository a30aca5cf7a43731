//! All the queues of a store, by id and by name.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::queue::QueueState;
use crate::model::{DenseMap, Error, QueueId, Result, SessionId};
use crate::storage::Trees;

#[derive(Default)]
pub(crate) struct Queues {
    by_id: DenseMap<QueueState>,
    by_name: BTreeMap<Arc<str>, QueueId>,
    /// Those that the current step may have changed, whose waiters and timers are looked at next.
    touched: Vec<QueueId>,
    /// The last of them, and mostly the only one. It is not in the list.
    last_touched: Option<QueueId>,
    /// Sets of queues that close once all of a set are finished. Each is kept under one member that
    /// is not, so that commits on the others need not look at it.
    closing_sets: FxHashMap<QueueId, Vec<ClosingSet>>,
}

pub(crate) struct ClosingSet {
    pub closer: Option<SessionId>,
    pub queues: VecDeque<QueueId>,
}

impl Queues {
    #[inline(always)]
    pub fn get(&self, id: QueueId) -> Result<&QueueState> {
        // Not `ok_or`, which would build and drop an error on every call.
        let Some(queue) = self.by_id.get(id.0) else { return Err(Error::QueueDeleted) };
        Ok(queue)
    }

    /// For a change that concerns no waiter and no timer.
    #[inline]
    pub fn get_mut(&mut self, id: QueueId) -> Option<&mut QueueState> {
        self.by_id.get_mut(id.0)
    }

    /// For a change within a step.
    #[inline(always)]
    pub fn touch(&mut self, id: QueueId) -> Result<&mut QueueState> {
        let Some(queue) = self.by_id.get_mut(id.0) else { return Err(Error::QueueDeleted) };
        if let Some(other) = self.last_touched.replace(id).filter(|last| *last != id) {
            self.touched.push(other);
        }
        Ok(queue)
    }

    #[inline]
    pub fn pop_touched(&mut self) -> Option<QueueId> {
        self.last_touched.take().or_else(|| self.touched.pop())
    }

    pub fn named(&self, name: &str) -> Option<&QueueState> {
        self.by_id.get(self.by_name.get(name)?.0)
    }

    /// In order of their names.
    pub fn iter(&self) -> impl Iterator<Item = &QueueState> {
        self.by_name.values().filter_map(|id| self.by_id.get(id.0))
    }

    pub fn insert(&mut self, queue: QueueState) {
        self.by_name.insert(queue.settings.name.clone(), queue.id);
        self.by_id.insert(queue.id.0, queue);
    }

    pub fn remove(&mut self, id: QueueId) -> Option<Box<QueueState>> {
        self.by_id.remove(id.0).inspect(|queue| _ = self.by_name.remove(&queue.settings.name))
    }

    /// Returns the member whose sets must be [looked at](Self::take_finished_sets) next.
    pub fn add_closing_set(&mut self, set: ClosingSet) -> Option<QueueId> {
        let first = *set.queues.front()?;
        self.closing_sets.entry(first).or_default().push(set);
        Some(first)
    }

    pub fn remove_closing_sets(&mut self, session: SessionId) {
        self.closing_sets.values_mut().for_each(|sets| sets.retain(|set| set.closer != Some(session)));
    }

    /// The queue that the step has touched, if that is all there is to look at.
    #[inline(always)]
    pub fn take_only_touched(&mut self) -> Option<QueueId> {
        if self.touched.is_empty() && self.closing_sets.is_empty() { self.last_touched.take() } else { None }
    }

    /// The sets that are finished now, of those kept under `id`.
    pub fn take_finished_sets(&mut self, id: QueueId, trees: &Trees) -> Vec<ClosingSet> {
        let is_unfinished =
            |id: &QueueId| self.by_id.get(id.0).is_some_and(|queue| !queue.is_finished(trees));
        let mut finished = Vec::new();
        if !self.closing_sets.contains_key(&id) || is_unfinished(&id) {
            return finished;
        }
        for mut set in self.closing_sets.remove(&id).unwrap_or_default() {
            match set.queues.iter().position(is_unfinished) {
                Some(index) => {
                    set.queues.rotate_left(index);
                    self.closing_sets.entry(set.queues[0]).or_default().push(set);
                }
                None => finished.push(set),
            }
        }
        finished
    }
}
