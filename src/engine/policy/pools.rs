//! A pool in the engine: which of its queues are worth asking for a job, and whether it has ended.
//!
//! A queue that had nothing to give is *parked* until it changes or its alarm fires, so a job
//! costs the same however many idle queues the pool has.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::has_job_within_budget;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::{IN_BACKOFF, TreeKind};
use crate::engine::state::queue::QueueState;
use crate::engine::state::queues::Queues;
use crate::engine::state::waiters::IdleWorkers;
use crate::model::{
    Ending, FairScheduler, Now, PoolEnd, PoolId, PoolSource, QueueId, Result, Room, SourceNo, Tick, Timestamp,
};
use crate::storage::Trees;

pub(crate) type Pools = FxHashMap<PoolId, PoolScheduler>;

#[derive(Default)]
pub(crate) struct PoolScheduler {
    sources: Vec<SourceState>,
    by_queue: FxHashMap<QueueId, SourceNo>,
    turns: FairScheduler,
    wall_alarms: BTreeSet<(Timestamp, SourceNo)>,
    tick_alarms: BTreeSet<(Tick, SourceNo)>,
    /// Those that are parked until a queue that they feed has room, by that queue.
    held_back: FxHashMap<QueueId, FxHashSet<SourceNo>>,
    /// Those that have changed since they were last seen to be over.
    maybe_unfinished: Vec<SourceNo>,
    pub workers: Arc<IdleWorkers>,
    /// The queues that its session has stopped for itself.
    stopped: FxHashSet<QueueId>,
    pub ends: PoolEnd,
    ending: Option<Ending>,
}

struct SourceState {
    source: PoolSource,
    /// Set while it is parked.
    alarm: Option<Alarm>,
    is_maybe_unfinished: bool,
}

impl PoolScheduler {
    pub fn new(sources: Vec<PoolSource>) -> Self {
        let parked =
            |source| SourceState { source, alarm: Some(Alarm::default()), is_maybe_unfinished: false };
        let by_queue = sources.iter().map(|source| source.queue).zip(0..).collect();
        let mut pool = Self {
            turns: FairScheduler::new(&sources),
            sources: sources.into_iter().map(parked).collect(),
            by_queue,
            ..Self::default()
        };
        (0..pool.sources.len()).for_each(|number| pool.activate(number));
        pool
    }

    pub fn sources(&self) -> impl Iterator<Item = &PoolSource> {
        self.sources.iter().map(|state| &state.source)
    }

    /// For a queue that it serves or feeds.
    #[inline]
    pub fn queue_changed(&mut self, queue: QueueId) {
        self.by_queue.get(&queue).copied().into_iter().for_each(|number| self.activate(number));
        if !self.held_back.is_empty() {
            self.held_back.remove(&queue).into_iter().flatten().for_each(|number| self.activate(number));
        }
    }

    pub fn fire_alarms(&mut self, now: &Now) {
        while let Some(&(_, number)) = self.wall_alarms.first().filter(|(time, _)| *time <= now.wall()) {
            self.activate(number);
        }
        while let Some(&(_, number)) = self.tick_alarms.first().filter(|(tick, _)| *tick <= now.tick()) {
            self.activate(number);
        }
    }

    pub fn stop_queue(&mut self, queue: QueueId) {
        self.stopped.insert(queue);
        self.queue_changed(queue);
        self.workers.wake_all();
    }

    fn is_stopped(&self, queue: &QueueState) -> bool {
        queue.stopped || self.stopped.contains(&queue.id)
    }

    /// The earliest of the parked queues.
    pub fn alarm(&self) -> Alarm {
        Alarm {
            wall: self.wall_alarms.first().map(|(time, _)| *time),
            tick: self.tick_alarms.first().map(|(tick, _)| *tick),
        }
    }

    /// The queue to ask next. If it gives no job, the caller [parks](Self::park) it.
    pub fn candidate(&mut self, queues: &Queues, trees: &Trees) -> Option<&PoolSource> {
        loop {
            let number = self.turns.next().filter(|_| self.ending.is_none())?;
            let source = &self.sources[number].source;
            let is_full = |fed: &&QueueId| {
                queues
                    .get(**fed)
                    .is_ok_and(|fed| !self.is_stopped(fed) && !fed.has_room(trees, Room::FOR_ONE, 0))
            };
            if let Some(&full) = source.feeds.iter().find(is_full) {
                self.held_back.entry(full).or_default().insert(number);
            } else if self.turns.has_free_worker(number)
                && queues.get(source.queue).is_ok_and(|queue| !self.is_stopped(queue))
            {
                return Some(&self.sources[number].source);
            }
            self.park(source.queue, Alarm::default());
        }
    }

    pub fn park(&mut self, queue: QueueId, alarm: Alarm) {
        let Some(&number) = self.by_queue.get(&queue) else { return };
        self.sources[number].alarm = Some(alarm);
        self.turns.park(number);
        self.wall_alarms.extend(alarm.wall.map(|time| (time, number)));
        self.tick_alarms.extend(alarm.tick.map(|tick| (tick, number)));
    }

    pub fn job_started(&mut self, queue: QueueId) {
        self.by_queue.get(&queue).into_iter().for_each(|&number| self.turns.job_started(number));
    }

    /// For a job that a worker has from an earlier owner.
    pub fn job_resumed(&mut self, queue: QueueId) {
        self.by_queue.get(&queue).into_iter().for_each(|&number| self.turns.job_resumed(number));
    }

    pub fn job_ended(&mut self, queue: QueueId) {
        let Some(&number) = self.by_queue.get(&queue) else { return };
        let was_at_cap = !self.turns.has_free_worker(number);
        self.turns.job_ended(number);
        // The worker that is now free may go to another queue, so an idle one must look at this.
        if was_at_cap {
            self.activate(number);
            self.workers.wake_one();
        }
    }

    /// Ends the pool if no queue will give it another job.
    pub fn end_if_over(&mut self, queues: &Queues, trees: &mut Trees, now: &Now) -> Result<Option<Ending>> {
        while self.ending.is_none()
            && let Some(&number) = self.maybe_unfinished.last()
        {
            let state = &mut self.sources[number];
            if let Ok(queue) = queues.get(state.source.queue)
                && !(queue.has_ended(trees)
                    || self.stopped.contains(&queue.id)
                    || self.ends >= PoolEnd::WhenFinished && queue.is_finished(trees)
                    || self.ends >= PoolEnd::WhenIdle && is_idle(queue, trees, now)?)
            {
                return Ok(None);
            }
            state.is_maybe_unfinished = false;
            self.maybe_unfinished.pop();
        }
        self.workers.wake_all();
        let served = || self.sources().map(|source| queues.get(source.queue).ok());
        let ending = || {
            if !served().all(|queue| queue.is_some_and(|queue| !self.is_stopped(queue))) {
                Ending::Stopped
            } else if served().flatten().all(|queue| queue.is_finished(trees)) {
                Ending::Finished
            } else {
                Ending::Idle
            }
        };
        self.ending = Some(self.ending.unwrap_or_else(ending));
        Ok(self.ending)
    }

    #[inline]
    fn activate(&mut self, number: SourceNo) {
        let state = &mut self.sources[number];
        if !std::mem::replace(&mut state.is_maybe_unfinished, true) {
            self.maybe_unfinished.push(number);
        }
        let Some(alarm) = state.alarm.take() else { return };
        alarm.wall.into_iter().for_each(|time| _ = self.wall_alarms.remove(&(time, number)));
        alarm.tick.into_iter().for_each(|tick| _ = self.tick_alarms.remove(&(tick, number)));
        self.turns.activate(number);
    }
}

/// Whether none of its jobs is running, in backoff, due, or ready within its group's budget.
fn is_idle(queue: &QueueState, trees: &mut Trees, now: &Now) -> Result<bool> {
    Ok(queue.count(trees, TreeKind::Running) == queue.leases.messages_in_hand()
        && trees.counters(queue.id.space())[usize::from(IN_BACKOFF)] == 0
        && trees.first(queue.id.tree(TreeKind::Scheduled)).is_none_or(|key| Timestamp(key.rank) > now.wall())
        && !has_job_within_budget(trees, queue)?)
}
