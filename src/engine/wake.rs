//! Who is woken by what. Waking is decided from the state after a commit, not by each move, so
//! a new move cannot forget it.

use std::time::Instant;

use super::queue::Queue;
use super::trees::Kind;
use super::{Core, Engine, Guarded, QueueId};
use crate::storage::{Forest, lesser};
use crate::time::{Tick, Timestamp};

/// A moment to wake at, on either clock or both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Alarm {
    pub wall: Option<Timestamp>,
    pub tick: Option<Tick>,
}

impl Alarm {
    pub fn or_sooner(self, other: Self) -> Self {
        Self { wall: lesser(self.wall, other.wall), tick: lesser(self.tick, other.tick) }
    }
}

impl Queue {
    /// Wakes those whom the queue's state may now serve.
    #[inline]
    fn wake_concerned(&self, forest: &Forest) {
        let waiters = &self.waiters;
        if waiters.num_takers > 0 || !waiters.pools.is_empty() {
            let may_serve = self.count(forest, Kind::Ready) > 0 && !self.settings.paused;
            let may_end = self.closed || self.receivers > 0 && self.senders == 0 || !waiters.pools.is_empty();
            if may_serve
                || may_end && self.is_finished(forest)
                || self.alarm(forest).or_sooner(waiters.alarm) != waiters.alarm
            {
                waiters.pools.iter().chain([&waiters.takers]).for_each(|takers| _ = takers.notify_one());
            }
        }
        if (waiters.num_pushers > 0 || !waiters.feeders.is_empty()) && self.has_room(forest, 1) {
            waiters.pushers.notify_all();
            waiters.feeders.iter().for_each(|pool| _ = pool.notify_one());
        }
    }

    pub fn wake_all(&self) {
        let waiters = &self.waiters;
        let all =
            [&waiters.takers, &waiters.pushers].into_iter().chain(&waiters.pools).chain(&waiters.feeders);
        all.for_each(|sleepers| _ = sleepers.notify_all());
    }
}

impl Core {
    /// Closes each set of queues that was to close when finished, and is.
    pub fn close_finished_sets(&mut self) {
        let Self { endings, queues, storage, .. } = self;
        endings.retain(|set| {
            let finished =
                set.iter().filter_map(|id| queues.get(id)).all(|queue| queue.is_finished(storage.forest()));
            for id in set.iter().filter(|_| finished) {
                if let Some(queue) = queues.get_mut(id) {
                    queue.closed = true;
                    queue.wake_all();
                }
            }
            !finished
        });
    }
}

impl Engine {
    /// Follows every commit.
    #[inline]
    pub(super) fn announce(&self, core: &mut Core) {
        while let Some(id) = core.touched.pop() {
            let Some(queue) = core.queues.get(&id) else { continue };
            queue.wake_concerned(core.storage.forest());
            if queue.may_have_chores {
                self.plan_chores(core, id);
            }
        }
        if !core.endings.is_empty() {
            core.close_finished_sets();
        }
        if core.bulletin.publish() {
            self.signals.awaited_job_ended.notify_all();
        }
        if core.storage.wants_checkpoint() || core.storage.wants_read_ahead() {
            self.signals.checkpoint_wanted.notify_one();
        }
        if core.unsynced_since.is_none() {
            core.unsynced_since = Some(Instant::now());
            self.signals.timekeeper.notify_one();
        }
    }

    /// Changes something about a queue that is not stored, and wakes all who wait on it.
    pub(super) fn adjust(&self, id: QueueId, adjust: impl FnOnce(&mut Queue)) {
        if let Some(queue) = self.lock().core.as_mut().and_then(|core| core.queues.get_mut(&id)) {
            adjust(queue);
            queue.wake_all();
        }
    }

    pub(super) fn wake_everyone(&self, guard: &Guarded) {
        guard.core.iter().flat_map(|core| core.queues.values()).for_each(Queue::wake_all);
        let signals = &self.signals;
        for sleepers in [
            &signals.checkpoint_wanted,
            &signals.checkpoint_made_room,
            &signals.timekeeper,
            &signals.awaited_job_ended,
        ] {
            sleepers.notify_all();
        }
    }
}
