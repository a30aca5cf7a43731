//! What the engine keeps in memory for one queue.

use std::sync::Arc;

use parking_lot::Condvar;

use super::groups::Groups;
use super::leases::Leases;
use super::schedules::Schedules;
use super::trees::{Kind, QueueId};
use super::wake::Alarm;
use crate::job::QueueSettings;
use crate::storage::{Forest, lesser};
use crate::time::{Tick, Timestamp};

pub(super) struct Queue {
    pub id: QueueId,
    pub settings: QueueSettings,
    pub bound: Option<usize>,
    pub closed: bool,
    pub stopped: bool,
    pub leases: Leases,
    /// `None` until a job names a group or a group limit is set.
    pub groups: Option<Box<Groups>>,
    pub schedules: Schedules,
    /// Kept only while the queue has a least interval.
    pub last_start: Option<Tick>,
    pub senders: usize,
    pub receivers: usize,
    pub waiters: Waiters,
    /// False only when it is known that no chore can come up.
    pub may_have_chores: bool,
    /// Its entry in the agenda.
    pub chore_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Waiters {
    /// Woken one at a time. Each wakes the next as it leaves, so one of them always knows the
    /// queue's next alarm.
    pub takers: Arc<Condvar>,
    /// Woken together, as each waits for something else: room for its batch, or its receiver.
    pub pushers: Arc<Condvar>,
    /// Pools that take from this queue, woken like `takers`.
    pub pools: Vec<Arc<Condvar>>,
    /// Pools that hold back while this queue is full.
    pub feeders: Vec<Arc<Condvar>>,
    pub num_takers: usize,
    pub num_pushers: usize,
    /// The alarm that the last taker to fall asleep was given.
    pub alarm: Alarm,
}

impl Queue {
    pub fn new(id: QueueId, settings: QueueSettings) -> Self {
        Self {
            id,
            settings,
            bound: None,
            closed: false,
            stopped: false,
            leases: Leases::default(),
            groups: None,
            schedules: Schedules::default(),
            last_start: None,
            senders: 0,
            receivers: 0,
            waiters: Waiters::default(),
            may_have_chores: true,
            chore_at: None,
        }
    }

    pub fn name(&self) -> String {
        self.settings.name.to_string()
    }

    #[inline]
    pub fn count(&self, forest: &Forest, kind: Kind) -> u64 {
        forest.len(self.id.tree(kind))
    }

    /// Ready plus scheduled: what a bound limits.
    pub fn len(&self, forest: &Forest) -> usize {
        (self.count(forest, Kind::Ready) + self.count(forest, Kind::Scheduled))
            .try_into()
            .unwrap_or(usize::MAX)
    }

    pub fn is_finished(&self, forest: &Forest) -> bool {
        self.len(forest) == 0 && self.count(forest, Kind::Running) == 0
    }

    /// Whether no taker will ever get a job again.
    pub fn has_ended(&self, forest: &Forest) -> bool {
        self.stopped || self.closed && self.is_finished(forest)
    }

    pub fn has_room(&self, forest: &Forest, jobs: usize) -> bool {
        self.bound.is_none_or(|max| self.len(forest).saturating_add(jobs) <= max)
    }

    /// When the queue's own least interval lets the next job start.
    pub fn next_start(&self) -> Option<Tick> {
        Some(self.last_start?.plus(self.settings.limits.min_interval?))
    }

    /// The next moment at which time alone could give a taker a job. Times that have passed were
    /// dealt with by the taker that asks, so they must not appear here or it would never sleep.
    pub fn alarm(&self, forest: &Forest) -> Alarm {
        let due = forest.first(self.id.tree(Kind::Scheduled)).map(|key| Timestamp(key.rank));
        let groups = self.groups.as_ref().map(|groups| groups.alarm()).unwrap_or_default();
        groups.or_sooner(Alarm {
            wall: due,
            tick: lesser(self.leases.next_expiry().map(|(tick, _)| tick), self.next_start()),
        })
    }
}
