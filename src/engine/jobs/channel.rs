//! What a channel adds to a push: ends that disconnect, and the rendezvous.

use std::sync::Arc;

use parking_lot::Condvar;

use super::moves;
use super::push::commit_step;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::{Concerns, Engine};
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::runtime::turn::Turn;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::record_at;
use crate::model::{Error, JobId, NewJob, QueueId, Result, SendMode, SendOutcome, State, Wait};
use crate::storage::{Key, LockBackoff, Room};

/// Pushes, unless no receiver is left.
#[inline]
pub(crate) fn send(engine: &Engine, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
    let wait = match mode {
        SendMode::Buffered(wait) => wait,
        SendMode::Rendezvous => Wait::Forever,
        SendMode::TryRendezvous => Wait::Never,
    };
    let mut id = None;
    let mut push = |step: &mut StepContext, turn: &mut Turn| {
        let queue = step.queue(job.queue)?;
        let has_idle_receiver =
            || queue.waiters.num_takers as u64 > queue.count(step.storage.trees(), TreeKind::Ready);
        if queue.receivers == 0 {
            Ok(Step::Done(SendOutcome::Disconnected))
        } else if mode == SendMode::TryRendezvous && !has_idle_receiver() {
            Ok(Step::Done(SendOutcome::NobodyWaiting))
        } else {
            Ok(commit_step(step, turn, std::slice::from_ref(job), &[])?.map(|pushed| {
                id = Some(pushed[0].id());
                SendOutcome::Stored
            }))
        }
    };
    let outcome = engine
        .database
        .reclaiming_space(wait == Wait::Forever, || engine.run_in_turn(LockBackoff::LONG, wait, &mut push))?;
    match id {
        Some(id) if mode == SendMode::Rendezvous => wait_until_received(engine, job.queue, id),
        _ => Ok(outcome),
    }
}

/// If the receivers go first, the message is removed again.
fn wait_until_received(engine: &Engine, id: QueueId, message: JobId) -> Result<SendOutcome> {
    let (key, on) = (Key::by_id(message.0), Arc::new(Condvar::new()));
    engine.adjust(id, |queue| {
        queue.waiters.senders.insert(message, on.clone());
        Concerns::Nobody
    });
    let waited = engine.run(Wait::Forever, |step| {
        let queue = step.state.queues.get(id)?;
        if record_at(step.storage.reader(), id.tree(TreeKind::Ready), key)?
            .is_none_or(|record| record.attempts > 0)
        {
            Ok(Step::Done(SendOutcome::Stored))
        } else if queue.receivers == 0 || queue.stopped {
            step.edit(id, Room::FOR_MOVES, |edit| {
                let unreceived = moves::leave(edit, TreeKind::Ready, key)?;
                moves::discard(edit, unreceived, State::Cancelled)
                    .map(|_| Step::Done(SendOutcome::Disconnected))
            })
        } else {
            Ok(Step::Sleep(Sleep { on: on.clone(), role: Role::Pusher(id), alarm: Alarm::default() }))
        }
    });
    engine.adjust(id, |queue| {
        queue.waiters.senders.remove(&message);
        Concerns::Nobody
    });
    // If the store closed or halted, the message is stored and comes after a reopen. Handing
    // it back too would double it, and the next call gets the error.
    waited.or_else(
        |error| if matches!(error, Error::QueueDeleted) { Err(error) } else { Ok(SendOutcome::Stored) },
    )
}
