use rustc_hash::FxHashMap;

use super::events::Events;
use super::timers::TimerQueue;
use crate::engine::policy::pools::PoolScheduler;
use crate::engine::state::queues::Queues;
use crate::model::PoolId;
use crate::storage::Companion;

/// All that the engine keeps in memory. It is under the same mutex as the trees.
#[derive(Default)]
pub(crate) struct EngineState {
    pub queues: Queues,
    pub events: Events,
    pub timers: TimerQueue,
    pub pools: FxHashMap<PoolId, PoolScheduler>,
    pub pools_made: u64,
    /// An import replaces queues and undoes itself by deleting them, so nothing else may be added.
    pub is_importing: bool,
}

impl Companion for EngineState {
    fn wake_all(&self) {
        self.queues.iter().for_each(|queue| queue.waiters.wake_all());
        self.timers.changed.notify_all();
        self.events.watchers.notify_all();
    }
}
