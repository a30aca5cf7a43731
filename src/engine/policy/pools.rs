//! Which of a pool's queues its next job comes from. Weights are kept by stride scheduling: each
//! queue has a *pass*, the lowest goes first, and each job adds to it in inverse to the weight.

use std::sync::Arc;

use parking_lot::Condvar;
use smallvec::SmallVec;

use crate::engine::state::queue::QueueState;
use crate::engine::state::queues::Queues;
use crate::model::{PoolSource, QueueId};
use crate::storage::Trees;

/// What a job adds to the pass of a queue with a weight of 1.
const STRIDE: u128 = 1 << 40;

pub(crate) struct PoolScheduler {
    sources: Vec<SourceState>,
    /// What its idle workers sleep on.
    pub workers: Arc<Condvar>,
    pub ends_when_finished: bool,
    has_ended: bool,
}

struct SourceState {
    source: PoolSource,
    busy_workers: usize,
    /// It stays 0 in strict order.
    pass: u128,
}

impl PoolScheduler {
    pub fn new(sources: Vec<PoolSource>) -> Self {
        Self {
            sources: sources
                .into_iter()
                .map(|source| SourceState { source, busy_workers: 0, pass: 0 })
                .collect(),
            workers: Arc::default(),
            ends_when_finished: false,
            has_ended: false,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &PoolSource> {
        self.sources.iter().map(|state| &state.source)
    }

    /// The queues that may give a job now, in the order in which to ask them.
    pub fn candidates(&self, queues: &Queues, trees: &Trees) -> SmallVec<[QueueId; 8]> {
        let mut allowed: SmallVec<[&SourceState; 8]> =
            self.sources.iter().filter(|state| !self.has_ended && state.may_take(queues, trees)).collect();
        allowed.sort_by_key(|state| state.pass);
        allowed.iter().map(|state| state.source.queue).collect()
    }

    pub fn job_started(&mut self, queue: QueueId) {
        let Some(state) = self.source_mut(queue) else { return };
        let pass = state.pass;
        state.busy_workers += 1;
        state.pass += state.source.weight.map_or(0, |weight| STRIDE / u128::from(weight));
        // A queue that was passed over for having no job must not save up turns for later.
        self.sources.iter_mut().for_each(|state| state.pass = state.pass.max(pass));
    }

    pub fn job_ended(&mut self, queue: QueueId) {
        let Some(state) = self.source_mut(queue) else { return };
        let was_at_cap = state.busy_workers == state.source.max_workers;
        state.busy_workers = state.busy_workers.saturating_sub(1);
        // The worker that is now free may go to another queue, so an idle one must look at this.
        if was_at_cap {
            self.workers.notify_one();
        }
    }

    /// Ends the pool if no queue will give it another job. Returns whether it has ended.
    pub fn end_if_over(&mut self, queues: &Queues, trees: &Trees) -> bool {
        let is_over = |queue: &QueueState| {
            queue.has_ended(trees) || self.ends_when_finished && queue.is_finished(trees)
        };
        let all_are_over = self.sources().filter_map(|source| queues.get(source.queue).ok()).all(is_over);
        self.has_ended |= all_are_over;
        if self.has_ended {
            self.workers.notify_all();
        }
        self.has_ended
    }

    fn source_mut(&mut self, queue: QueueId) -> Option<&mut SourceState> {
        self.sources.iter_mut().find(|state| state.source.queue == queue)
    }
}

impl SourceState {
    fn may_take(&self, queues: &Queues, trees: &Trees) -> bool {
        let mut fed = self.source.feeds.iter().filter_map(|&id| queues.get(id).ok());
        self.busy_workers < self.source.max_workers
            && queues.get(self.source.queue).is_ok_and(|queue| !queue.stopped)
            && fed.all(|queue| queue.stopped || queue.has_room(trees, 1))
    }
}
