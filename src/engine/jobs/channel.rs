//! What a channel adds to a push: ends that disconnect, and the rendezvous.

use std::sync::Arc;

use parking_lot::Condvar;

use super::push::{commit_step, push_at_once};
use super::{moves, shedding};
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::{Concerns, Engine};
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::record_at;
use crate::engine::state::waiters::Waiter;
use crate::model::{Condition, JobId, NewJob, PushResults, QueueId, Result, SendOutcome, State, Topic, Wait};
use crate::storage::{Key, LockBackoff, Reservation};

/// Pushes, unless no receiver is left.
#[inline(always)]
pub(crate) fn send(
    engine: &Engine,
    job: &NewJob,
    needs_idle_receiver: bool,
    wait: Wait,
) -> Result<SendOutcome> {
    if !needs_idle_receiver && let Some(id) = push_at_once(engine, job, wait, true)? {
        return Ok(SendOutcome::Stored(id));
    }
    send_in_turn(engine, job, needs_idle_receiver, wait)
}

#[inline(never)]
fn send_in_turn(engine: &Engine, job: &NewJob, needs_idle_receiver: bool, wait: Wait) -> Result<SendOutcome> {
    let (mut pushed, mut refusal) = (PushResults::new(), SendOutcome::Disconnected);
    shedding::making_room(
        engine,
        wait.waits_indefinitely(),
        #[inline(always)]
        || {
            engine.run_in_turn(
                LockBackoff::LONG,
                wait,
                #[inline(always)]
                |step, turn| {
                    let has_receiver = step.queue(job.queue)?.receivers > 0;
                    if (!has_receiver || needs_idle_receiver) && is_refused(step, job.queue, &mut refusal)? {
                        turn.end(step);
                        return Ok(Step::Done(()));
                    }
                    step.note_send();
                    commit_step(step, turn, std::slice::from_ref(job), &[], &mut pushed)
                },
            )
        },
    )?;
    Ok(pushed.first().map_or(refusal, |pushed| SendOutcome::Stored(pushed.id())))
}

/// For a message that finds no receiver, or that needs one which is idle.
#[inline(never)]
fn is_refused(step: &mut StepContext, id: QueueId, refusal: &mut SendOutcome) -> Result<bool> {
    if step.earlier_answer::<PushResults>()?.is_some() {
        return Ok(false);
    }
    let queue = step.queue(id)?;
    let awaits_it = queue
        .waiters
        .subscriptions
        .iter()
        .any(|subscription| subscription.topic == Topic::Queue(id, Condition::Message));
    let idle_receivers = queue.waiters.num_takers as u64 + u64::from(awaits_it);
    *refusal = if queue.receivers == 0 { SendOutcome::Disconnected } else { SendOutcome::NobodyWaiting };
    Ok(queue.receivers == 0 || idle_receivers <= queue.count(step.storage.trees(), TreeKind::Ready))
}

/// Waits until the message of a rendezvous is received. If the receivers go first or the wait is
/// over, it is removed again, unless the caller waits elsewhere.
pub(crate) fn hand_over(engine: &Engine, id: QueueId, message: JobId, wait: Wait) -> Result<SendOutcome> {
    let (on, has_thread) = (Arc::new(Condvar::new()), matches!(wait, Wait::For(_) | Wait::Forever));
    let adjust = |change: &dyn Fn(&mut rustc_hash::FxHashMap<JobId, Waiter>)| {
        if has_thread {
            engine.adjust(id, |queue| {
                change(&mut queue.waiters.senders);
                Concerns::Nobody
            });
        }
    };
    adjust(&|senders| _ = senders.insert(message, Waiter::Thread(on.clone())));
    let waited = engine.run(wait, |step| {
        let gave_up = |is_disconnected| {
            if is_disconnected { SendOutcome::Disconnected } else { SendOutcome::NobodyWaiting }
        };
        if let Some(is_disconnected) = step.earlier_answer()? {
            return Ok(Step::Done(gave_up(is_disconnected)));
        }
        match handover_outcome(step, id, message)? {
            Some(received @ SendOutcome::Stored(_)) => Ok(Step::Done(received)),
            None if step.may_sleep => {
                Ok(Step::sleep(Sleep { on: on.clone(), role: Role::Pusher(id), alarm: Alarm::default() }))
            }
            None if wait.waits_indefinitely() => Ok(Step::Done(SendOutcome::NobodyWaiting)),
            outcome => step.commit(Reservation::FOR_MOVES, |changes| {
                let mut edit = changes.queue(id)?;
                let unreceived = moves::leave(&mut edit, TreeKind::Ready, Key::by_id(message.0))?;
                moves::discard(&mut edit, unreceived, State::Cancelled)?;
                changes.keep_answer(outcome.is_some()).map(gave_up).map(Step::Done)
            }),
        }
    });
    adjust(&|senders| _ = senders.remove(&message));
    waited
}

/// `None` while the message may still be received.
pub(super) fn handover_outcome(
    step: &mut StepContext,
    id: QueueId,
    message: JobId,
) -> Result<Option<SendOutcome>> {
    let queue = step.state.queues.get(id)?;
    let record = record_at(step.storage.reader(), id.tree(TreeKind::Ready), Key::by_id(message.0))?;
    Ok(if record.is_none_or(|record| record.attempts > 0) {
        Some(SendOutcome::Stored(message))
    } else {
        (queue.receivers == 0 || queue.stopped).then_some(SendOutcome::Disconnected)
    })
}
