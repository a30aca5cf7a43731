//! Waits that take and push nothing, so a caller that vanishes meanwhile leaves nothing to undo.

use std::sync::Arc;

use parking_lot::Condvar;

use super::take::next_job;
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::model::{Condition, QueueId, Result, Wait};
use crate::storage::Room;

/// Returns once the condition holds, or the wait is over.
pub(crate) fn wait_until(engine: &Engine, id: QueueId, condition: Condition, wait: Wait) -> Result<()> {
    match condition {
        Condition::Room => wait_for_room(engine, id, wait),
        Condition::Work => wait_for_work(engine, id, false, wait),
        Condition::WorkOrFinished => wait_for_work(engine, id, true, wait),
    }
}

fn wait_for_room(engine: &Engine, id: QueueId, wait: Wait) -> Result<()> {
    engine.run(wait, |step| {
        let queue = step.queue(id)?;
        let is_over =
            !step.may_sleep || queue.closed || queue.stopped || queue.has_room(step.storage.trees(), 1);
        Ok(if is_over { Step::Done(()) } else { Step::sleep_as_pusher(queue) })
    })
}

fn wait_for_work(engine: &Engine, id: QueueId, or_finished: bool, wait: Wait) -> Result<()> {
    // It waits as a pool does, since only pools are told that a queue is finished.
    let waiter = Arc::new(Condvar::new());
    engine.adjust(id, |queue| queue.waiters.pools.push(waiter.clone()));
    let outcome = engine.run(wait, |step| {
        let may_sleep = step.may_sleep;
        step.edit(id, Room::FOR_MOVES, |edit| {
            let next = next_job(edit)?;
            let (queue, trees) = (&mut *edit.queue, edit.commit.trees());
            let is_over = queue.has_ended(trees) || or_finished && queue.is_finished(trees);
            Ok(match next {
                NextJob::CommitFull => Step::Again,
                NextJob::Nothing if may_sleep && !is_over => Step::Sleep(Sleep {
                    on: waiter.clone(),
                    role: Role::Worker,
                    alarm: queue.set_taker_alarm(trees),
                }),
                NextJob::Nothing | NextJob::Found(_) => Step::Done(()),
            })
        })
    });
    engine.adjust(id, |queue| queue.waiters.pools.retain(|pool| !Arc::ptr_eq(pool, &waiter)));
    outcome
}
