//! Waits that take and push nothing, so a caller that vanishes meanwhile leaves nothing to undo.

use std::sync::Arc;

use parking_lot::Condvar;

use super::due::DueBudget;
use super::take::next_job;
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::engine::{Concerns, Engine};
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::model::{Condition, QueueId, Result, Wait};
use crate::storage::{LockBackoff, Room};

/// Returns once the condition holds, or the wait is over.
pub(crate) fn wait_until(engine: &Engine, id: QueueId, condition: Condition, wait: Wait) -> Result<()> {
    match condition {
        Condition::Room => wait_for_room(engine, id, wait),
        Condition::Work => wait_for_work(engine, id, false, wait),
        Condition::WorkOrFinished => wait_for_work(engine, id, true, wait),
    }
}

fn wait_for_room(engine: &Engine, id: QueueId, wait: Wait) -> Result<()> {
    engine.run_in_turn(LockBackoff::BRIEF, wait, |step, turn| {
        let queue = step.queue(id)?;
        let is_over =
            !step.may_sleep || queue.closed || queue.stopped || turn.has_room(queue, step.storage.trees(), 1);
        if is_over { Ok(Step::Done(())) } else { turn.wait(step, id, 1) }
    })
}

fn wait_for_work(engine: &Engine, id: QueueId, or_finished: bool, wait: Wait) -> Result<()> {
    let (waiter, mut budget) = (Arc::new(Condvar::new()), DueBudget::FOR_A_CALL);
    engine.adjust(id, |queue| {
        queue.waiters.watchers.push(waiter.clone());
        Concerns::Nobody
    });
    let outcome = engine.run(wait, |step| {
        let may_sleep = step.may_sleep;
        step.edit(id, Room::FOR_MOVES, |edit| {
            let next = next_job(edit, &mut budget)?;
            let (queue, trees) = (&mut *edit.queue, edit.commit.trees());
            let is_over = queue.has_ended(trees) || or_finished && queue.is_finished(trees);
            Ok(match next {
                NextJob::CommitFull => Step::Again,
                NextJob::Nothing if may_sleep && budget.renew() => Step::Again,
                NextJob::Nothing if may_sleep && !is_over => Step::Sleep(Sleep {
                    on: waiter.clone(),
                    role: Role::Worker,
                    alarm: queue.set_taker_alarm(trees),
                }),
                NextJob::Nothing | NextJob::Found(_) => Step::Done(()),
            })
        })
    });
    engine.adjust(id, |queue| {
        queue.waiters.watchers.retain(|other| !Arc::ptr_eq(other, &waiter));
        Concerns::Nobody
    });
    outcome
}
