//! Who is woken by what. Waking is decided from the state after a commit, not by each move, so
//! a new move cannot forget it.

use super::engine_state::EngineState;
use crate::engine::policy::pools::Pools;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::engine::state::waiters::PoolLink;
use crate::model::{Condition, QueueId, Room, Subscription, Topic};
use crate::storage::Trees;

/// Follows every step. One that commits nothing can still arm a schedule, and so move a timer.
#[inline(always)]
pub(crate) fn after_step(state: &mut EngineState, trees: &Trees, has_committed: bool) {
    let EngineState { queues, timers, .. } = state;
    if let Some(id) = queues.take_only_touched()
        && let Some(queue) = queues.get_mut(id)
    {
        timers.update(queue, trees);
        if has_committed && !queue.waiters.is_empty() {
            wake_concerned(queue, &mut state.pools, trees);
        }
    } else {
        follow_all_touched(state, trees, has_committed);
    }
    if has_committed {
        if trees.disk_cap().is_some() {
            wake_for_disk_room(state, trees);
        }
        state.events.publish();
        state.timers.note_commit();
    }
}

/// Under a cap on the store, a commit on any queue can make room for the pushers of another.
#[inline(never)]
fn wake_for_disk_room(EngineState { queues, pools, short_of_room, .. }: &mut EngineState, trees: &Trees) {
    short_of_room.retain(|&id| {
        let Ok(queue) = queues.get(id) else { return false };
        wake_pushers(queue, pools, trees);
        queue.waiters.line.first().is_some() || !queue.waiters.feeders.is_empty()
    });
}

#[inline(never)]
fn follow_all_touched(state: &mut EngineState, trees: &Trees, has_committed: bool) {
    while let Some(id) = state.queues.pop_touched() {
        let Some(queue) = state.queues.get_mut(id) else { continue };
        state.timers.update(queue, trees);
        if has_committed {
            wake_concerned(queue, &mut state.pools, trees);
            state.close_finished_sets(id, trees);
        }
    }
}

impl EngineState {
    /// For a change that is no commit, and may concern any who wait on the queue.
    pub fn wake_everyone_on(&mut self, id: QueueId) {
        let Ok(QueueState { waiters, .. }) = self.queues.get(id) else { return };
        waiters.wake_all();
        note_change(&mut self.pools, waiters.pools.iter().chain(&waiters.feeders), id);
    }

    /// Closes the sets of queues that were only waiting for this one to be finished.
    pub fn close_finished_sets(&mut self, id: QueueId, trees: &Trees) {
        for set in self.queues.take_finished_sets(id, trees) {
            for id in set.queues {
                self.queues.get_mut(id).into_iter().for_each(|queue| queue.close(set.closer));
                self.wake_everyone_on(id);
            }
        }
    }
}

/// Wakes those whom the queue's state may now serve.
#[inline(never)]
fn wake_concerned(queue: &QueueState, pools: &mut Pools, trees: &Trees) {
    let waiters = &queue.waiters;
    let has_watchers = !(waiters.pools.is_empty() && waiters.subscriptions.is_empty());
    if waiters.num_takers > 0 || has_watchers {
        note_change(pools, waiters.pools.iter(), queue.id);
        let may_serve = queue.count(trees, TreeKind::Ready) > 0 && !queue.settings.paused;
        let may_end = queue.is_closed() || queue.receivers > 0 && queue.senders == 0 || has_watchers;
        let may_be_idle =
            !waiters.pools.is_empty() && queue.leases.len() as u64 == queue.leases.messages_in_hand();
        if may_serve
            || may_end && queue.is_finished(trees)
            || may_be_idle
            || queue.alarm(trees).or_sooner(waiters.alarm) != waiters.alarm
        {
            waiters.takers.notify_one();
            waiters.pools.iter().for_each(|pool| pool.workers.wake_one());
            // A stop wakes everyone by itself.
            waiters
                .subscriptions
                .iter()
                .filter(|subscription| subscription.topic != Topic::Queue(queue.id, Condition::Stopped))
                .for_each(Subscription::notify);
        }
    }
    wake_pushers(queue, pools, trees);
}

#[inline(always)]
fn wake_pushers(queue: &QueueState, pools: &mut Pools, trees: &Trees) {
    let waiters = &queue.waiters;
    queue.wake_first_pusher(trees);
    if !waiters.feeders.is_empty() && queue.has_room(trees, Room::FOR_ONE, 0) {
        note_change(pools, waiters.feeders.iter(), queue.id);
        waiters.feeders.iter().for_each(|pool| pool.workers.wake_one());
    }
}

#[inline]
fn note_change<'a>(pools: &mut Pools, links: impl Iterator<Item = &'a PoolLink>, queue: QueueId) {
    for link in links {
        pools.get_mut(&link.id).into_iter().for_each(|pool| pool.queue_changed(queue));
    }
}
