//! Pops and claims.

use super::done::pop_row;
use super::due::apply_due;
use super::due_budget::DueBudget;
use super::prefetch;
use super::start::{RowLimit, pop_decoded, start_row, suspicion};
use super::taken::{Taken, Unreadable};
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::leases::Suspicion;
use crate::engine::state::record_layout::{self, record_at, shape_in};
use crate::model::{
    Encoded, Error, JobId, LeaseToken, PayloadId, QueueId, Result, TakeOutcome, TakeRequest, TakenJobs, Wait,
};
use crate::storage::{Key, Locked, MAX_INLINE_BYTES, Reservation};

/// Adds the jobs to `jobs`, which is empty.
#[inline(always)]
pub(crate) fn take(engine: &Engine, request: &TakeRequest, jobs: &mut TakenJobs) -> Result<TakeOutcome<()>> {
    let mut taken = Taken::new(jobs);
    match take_into(engine, request, &mut taken) {
        Ok(outcome) if !taken.has_blobs() => Ok(outcome),
        outcome => complete_take(engine, request, taken, outcome),
    }
}

#[inline(never)]
fn take_into(engine: &Engine, request: &TakeRequest, taken: &mut Taken) -> Result<TakeOutcome<()>> {
    let mut budget = DueBudget::FOR_A_CALL;
    engine.run(request.wait, |step| {
        let is_first = taken.jobs.is_empty();
        let may_sleep = step.may_sleep;
        let changes_nothing = step.queue(request.queue)?.stopped && request.confirms.is_none();
        let room = if changes_nothing { Reservation::NONE } else { Reservation::FOR_MOVES };
        step.edit(request.queue, room, |edit| {
            if let Some(message) = request.confirms {
                confirm_message(edit, message)?;
            }
            if edit.queue.stopped {
                return Ok(Step::Done(if is_first { TakeOutcome::Ended } else { TakeOutcome::Taken(()) }));
            }
            let limit = RowLimit { jobs: request.max, bytes: engine.size_limits.commit_bytes };
            if is_first {
                let key = match next_job(edit, &mut budget)? {
                    NextJob::Found(key) => key,
                    NextJob::CommitFull => return Ok(Step::Again),
                    NextJob::Nothing if may_sleep && budget.renew() => return Ok(Step::Again),
                    NextJob::Nothing => return Ok(wait_or_give_up(edit, request, may_sleep)),
                };
                if edit.caller.is_non_blocking && !has_payload_at_hand(edit, key)? {
                    return Ok(Step::Again);
                }
                if !start_row(edit, key, limit, request.mode, taken)? {
                    return Ok(Step::Again);
                }
            }
            let is_filled = taken.jobs.len() >= request.max || fill_batch(edit, request, limit, taken)?;
            Ok(if is_filled { Step::Done(TakeOutcome::Taken(())) } else { Step::Again })
        })
    })
}

/// For a take that has failed, or whose payloads are still to be read.
#[inline(never)]
fn complete_take(
    engine: &Engine,
    request: &TakeRequest,
    mut taken: Taken,
    mut outcome: Result<TakeOutcome<()>>,
) -> Result<TakeOutcome<()>> {
    loop {
        if outcome.is_err() && !taken.jobs.is_empty() {
            // The jobs in hand are committed, so the error is left for the next call to meet.
            outcome = engine.read(|_, _| Ok(TakeOutcome::Taken(())));
        }
        let ended = outcome?;
        match taken.read_blobs(engine)?.pop() {
            // A channel cannot report one message, and must not end with others behind it.
            Some(Unreadable { error: error @ Error::Corrupt { .. }, .. }) if request.as_receiver => {
                error.report("a channel skipped a message")
            }
            Some(unreadable) if taken.jobs.is_empty() => return Err(unreadable.error),
            _ => return Ok(ended),
        }
        outcome = take_into(engine, request, &mut taken);
    }
}

/// The first ready job, if its payload is in memory and no group can come before it.
#[inline(always)]
pub(crate) fn peek(engine: &Engine, id: QueueId) -> Option<(PayloadId, Encoded)> {
    let mut guard = engine.database.lock();
    // The take that follows meets any error again.
    let Locked { storage, state } = guard.unless_halted()?;
    let queue = state.queues.get_mut(id).filter(|queue| queue.groups.is_none())?;
    let (key, entry) = storage.reader().peek(id.tree(TreeKind::Ready))?;
    let (shape, bytes) = (shape_in(entry.head())?, entry.inline_body(MAX_INLINE_BYTES)?);
    Some((PayloadId { job: JobId(key.id), shape }, Encoded { bytes, encoding: queue.encoding(shape) }))
}

/// Removes the job that was [peeked](peek) at, if it is the one to start now. Returns whether it did.
#[inline(always)]
pub(crate) fn pop_peeked(engine: &Engine, id: QueueId, peeked: PayloadId) -> Result<bool> {
    let mut budget = DueBudget::FOR_A_CALL;
    engine.run(Wait::Never, |step| {
        if step.queue(id)?.stopped {
            return Ok(Step::Done(false));
        }
        step.edit(
            id,
            Reservation::FOR_MOVES,
            #[inline(always)]
            |edit| match next_job(edit, &mut budget)? {
                NextJob::Found(key) => pop_decoded(edit, key, peeked).map(Step::Done),
                NextJob::Nothing | NextJob::CommitFull => Ok(Step::Done(false)),
            },
        )
    })
}

/// Removes a message that was in hand. It is the commit's first change, and does nothing a second time.
#[inline(never)]
fn confirm_message(edit: &mut QueueEdit, message: LeaseToken) -> Result<()> {
    if edit.queue.leases.is_held(message, || edit.now.tick())
        && prefetch::for_take(edit, TreeKind::Running, Key::by_id(message.id.0))?
    {
        pop_row(edit, message.id, 1)?;
    }
    Ok(())
}

/// What a taker does that found no job.
#[inline(never)]
fn wait_or_give_up(edit: &mut QueueEdit, request: &TakeRequest, may_sleep: bool) -> Step<TakeOutcome<()>> {
    let (queue, trees) = (&mut *edit.queue, edit.commit.trees());

    if queue.gives_no_more(trees, request.as_receiver) {
        Step::Done(TakeOutcome::Ended)
    } else if may_sleep {
        let alarm = queue.set_taker_alarm(trees);
        Step::sleep(Sleep { on: queue.waiters.takers.clone(), role: Role::Taker(queue.id), alarm })
    } else {
        Step::Done(TakeOutcome::Nothing)
    }
}

/// Applies what is due, then finds the job that may start now.
#[inline(always)]
pub(super) fn next_job(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<NextJob> {
    if apply_due(edit, budget)? { next_allowed(edit) } else { Ok(NextJob::CommitFull) }
}

#[inline(always)]
fn next_allowed(edit: &mut QueueEdit) -> Result<NextJob> {
    let queue = &*edit.queue;
    let at_limit = queue.settings.limits.max_running.is_some_and(|max| queue.leases.len() >= max as usize);
    let next = if queue.settings.paused
        || queue.is_importing
        || at_limit
        || queue.next_start().is_some_and(|start| edit.now.tick() < start)
    {
        NextJob::Nothing
    } else if queue.groups.is_some() {
        edit.groups().next_in_turn()?
    } else {
        edit.first(TreeKind::Ready).map_or(NextJob::Nothing, NextJob::Found)
    };
    Ok(match next {
        NextJob::Found(key) if !prefetch::for_take(edit, TreeKind::Ready, key)? => NextJob::CommitFull,
        next => next,
    })
}

/// Adds jobs to the first. Returns false if it needs the disk, and so must go on in another commit.
#[inline(never)]
fn fill_batch(
    edit: &mut QueueEdit,
    request: &TakeRequest,
    limit: RowLimit,
    taken: &mut Taken,
) -> Result<bool> {
    // A job that was running in a crash goes alone, so that if it kills the process again
    // it costs no other job an attempt.
    while taken.jobs.len() < request.max && !taken.jobs[0].record.details.crashed {
        if taken.bytes + edit.commit.len_bytes() > limit.bytes
            || edit.commit.make_room(Reservation::FOR_MOVES).is_err()
        {
            break;
        }
        match next_allowed(edit)? {
            NextJob::Found(key) => match has_crashed(edit, key)? {
                Some(false) => {
                    let limit = RowLimit { jobs: request.max - taken.jobs.len(), ..limit };
                    if !start_row(edit, key, limit, request.mode, taken)? {
                        return Ok(false);
                    }
                }
                Some(true) => break,
                None => return Ok(false),
            },
            NextJob::CommitFull if edit.commit.must_end() => return Ok(false),
            NextJob::CommitFull => {}
            _ => break,
        }
    }
    Ok(true)
}

/// Whether a pool must wait before it starts this ready job. Of the jobs that were running in a
/// crash, one that is on its last attempt runs apart from the others, so that only the guilty one
/// fails. `None` if the commit must end first.
#[inline]
pub(super) fn must_run_apart(edit: &mut QueueEdit, key: Key) -> Result<Option<bool>> {
    let Some(running) = edit.queue.leases.worst_suspicion() else { return Ok(Some(false)) };
    let (tree, settings) = (edit.tree(TreeKind::Ready), &edit.queue.settings);
    edit.commit.try_read(|trees| {
        let next = record_at(trees, tree, key)?
            .and_then(|record| suspicion(settings, &record, record.attempts.saturating_add(1)));
        Ok(next.is_some_and(|next| next.max(running) == Suspicion::LastAttempt))
    })
}

/// `None` if the commit must end first.
fn has_crashed(edit: &mut QueueEdit, key: Key) -> Result<Option<bool>> {
    let tree = edit.tree(TreeKind::Ready);
    edit.commit.try_read(|trees| {
        Ok(trees.look_at(tree, key, |entry| record_layout::has_crashed(entry.head()))? == Some(true))
    })
}

/// A blob is read after the commit, when it is too late to leave that to another thread.
#[inline(never)]
fn has_payload_at_hand(edit: &mut QueueEdit, key: Key) -> Result<bool> {
    let tree = edit.tree(TreeKind::Ready);
    let read = edit.commit.try_read(|trees| match trees.get(tree, key)? {
        Some(value) if value.body.as_inline().is_none() => Err(Error::WouldBlock),
        _ => Ok(()),
    });
    Ok(read?.is_some())
}
