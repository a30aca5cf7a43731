use std::collections::BTreeSet;

use super::events::Events;
use super::timers::TimerQueue;
use crate::engine::policy::id_index::IdIndexSweeps;
use crate::engine::policy::pools::Pools;
use crate::engine::state::flows::Flows;
use crate::engine::state::queues::Queues;
use crate::engine::state::sessions::Sessions;
use crate::model::QueueId;
use crate::storage::Companion;

/// All that the engine keeps in memory. It is under the same mutex as the trees.
#[derive(Default)]
pub(crate) struct EngineState {
    pub queues: Queues,
    pub events: Events,
    pub flows: Flows,
    pub timers: TimerQueue,
    pub pools: Pools,
    pub sessions: Sessions,
    /// The queues on which pushers or pools may be waiting for room.
    pub short_of_room: BTreeSet<QueueId>,
    pub id_index_sweeps: IdIndexSweeps,
    /// An import replaces queues and undoes itself by deleting them, so nothing else may be added.
    pub is_importing: bool,
}

impl EngineState {
    /// Whether the last step has left outcomes to propagate or failures to log.
    #[inline]
    pub(super) fn has_follow_ups(&self) -> bool {
        #[cfg(feature = "tracing")]
        if !self.events.to_log.is_empty() {
            return true;
        }
        self.flows.has_outcome_changes
    }
}

impl Companion for EngineState {
    fn wake_all(&self) {
        self.queues.iter().for_each(|queue| queue.waiters.wake_all());
        self.timers.changed.notify_all();
        self.events.job_ended(None);
    }
}
