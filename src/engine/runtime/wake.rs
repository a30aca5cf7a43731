//! Who is woken by what. Waking is decided from the state after a commit, not by each move, so
//! a new move cannot forget it.

use super::engine_state::EngineState;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::storage::Trees;

/// Follows every step. One that commits nothing can still arm a schedule, and so move a timer.
#[inline]
pub(super) fn after_step(state: &mut EngineState, trees: &Trees, has_committed: bool) {
    while let Some(id) = state.queues.pop_touched() {
        let Some(queue) = state.queues.get_mut(id) else { continue };
        if has_committed {
            wake_concerned(queue, trees);
        }
        state.timers.update(queue, trees);
    }
    if has_committed {
        state.queues.close_finished_sets(trees);
        state.events.publish();
        state.timers.note_commit();
    }
}

/// Wakes those whom the queue's state may now serve.
#[inline]
fn wake_concerned(queue: &QueueState, trees: &Trees) {
    let waiters = &queue.waiters;
    if waiters.num_takers > 0 || !waiters.pools.is_empty() {
        let may_serve = queue.count(trees, TreeKind::Ready) > 0 && !queue.settings.paused;
        let may_end = queue.closed || queue.receivers > 0 && queue.senders == 0 || !waiters.pools.is_empty();
        if may_serve
            || may_end && queue.is_finished(trees)
            || queue.alarm(trees).or_sooner(waiters.alarm) != waiters.alarm
        {
            waiters.pools.iter().chain([&waiters.takers]).for_each(|takers| _ = takers.notify_one());
        }
    }
    if (waiters.num_pushers > 0 || !waiters.feeders.is_empty()) && queue.has_room(trees, 1) {
        waiters.pushers.notify_all();
        waiters.feeders.iter().for_each(|pool| _ = pool.notify_one());
    }
}
