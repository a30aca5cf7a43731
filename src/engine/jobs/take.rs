//! Pops and claims.

use super::due::apply_due;
use super::due_budget::DueBudget;
use super::moves;
use super::prefetch::{self, Goal};
use super::settle::settle_job;
use super::taken::{Taken, Unreadable};
use super::tally;
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::leases::{AttemptStart, Lease, Suspicion};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::{self, parse_record, record_at};
use crate::model::{
    Encoded, Error, EventKind, Holder, JobId, LeaseNo, LeaseToken, PayloadId, QueueId, Record, Result,
    SessionId, Settlement, State, TakeMode, TakeOutcome, TakeRequest, TakenJob, TakenJobs, Tick,
};
use crate::storage::{Body, Key, Locked, MAX_INLINE_BYTES, Room};

#[inline]
pub(crate) fn take(engine: &Engine, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
    loop {
        if let Some(outcome) = take_or_skip(engine, request)? {
            return Ok(outcome);
        }
    }
}

/// `None` if it has only set a damaged message aside.
#[inline]
fn take_or_skip(engine: &Engine, request: TakeRequest) -> Result<Option<TakeOutcome<TakenJobs>>> {
    // Filled in place, so that the jobs are not copied through the result of each level.
    let (mut taken, mut budget) = (Taken::default(), DueBudget::FOR_A_CALL);
    taken.decoded = request.decoded;
    let outcome = engine.run(request.wait, |step| {
        let is_first = taken.jobs.is_empty();
        let may_sleep = step.may_sleep;
        let changes_nothing = step.queue(request.queue)?.stopped && request.confirms.is_none();
        let room = if changes_nothing { Room::NONE } else { Room::FOR_MOVES };
        step.edit(request.queue, room, |edit| {
            request.confirms.map_or(Ok(()), |message| confirm_message(edit, message))?;
            if edit.queue.stopped {
                return Ok(Step::Done(if is_first { TakeOutcome::Ended } else { TakeOutcome::Taken(()) }));
            }
            if is_first {
                match next_job(edit, &mut budget)? {
                    NextJob::Found(key) if edit.caller.is_prompt && !has_payload_at_hand(edit, key)? => {
                        return Ok(Step::Again);
                    }
                    NextJob::Found(key) => start_job(edit, key, request.mode, &mut taken)?,
                    NextJob::CommitFull => return Ok(Step::Again),
                    NextJob::Nothing if may_sleep && budget.renew() => return Ok(Step::Again),
                    NextJob::Nothing => return Ok(wait_or_give_up(edit, request, may_sleep)),
                }
            }
            Ok(fill_batch(edit, request, engine.size_limits.commit_bytes, &mut taken)?
                .map(TakeOutcome::Taken))
        })
    });
    let outcome = match outcome {
        // The jobs in hand are committed, so the error is left for the next call to meet.
        Err(_) if !taken.jobs.is_empty() => engine.read(|_, _| Ok(TakeOutcome::Taken(())))?,
        outcome => outcome?,
    };
    match taken.read_blobs(engine)?.pop() {
        // A channel cannot report one message, and must not end with others behind it.
        Some(Unreadable { error: error @ Error::Corrupt { .. }, .. }) if request.as_receiver => {
            error.report("a channel skipped a message");
            Ok(None)
        }
        Some(unreadable) if taken.jobs.is_empty() => Err(unreadable.error),
        _ => Ok(Some(outcome.map(|()| taken.jobs))),
    }
}

/// The first ready job, if its payload is in memory and no group can come before it.
#[inline]
pub(crate) fn peek(engine: &Engine, id: QueueId) -> Option<(PayloadId, Encoded)> {
    let mut guard = engine.database.lock();
    // The take that follows meets any error again.
    let Locked { storage, state } = guard.live().ok()?;
    let (queue, tree) = (state.queues.get(id).ok()?, id.tree(TreeKind::Ready));
    let (key, value) = queue.groups.is_none().then(|| storage.reader().peek(tree))?.ok()??;
    let (bytes, shape) = (value.body.as_inline()?.clone(), parse_record(&value.head)?.shape);
    Some((PayloadId { job: JobId(key.id), shape }, Encoded { bytes, encoding: queue.encoding(shape) }))
}

/// Removes a message that was in hand. It is the commit's first change, and does nothing a second time.
#[inline]
fn confirm_message(edit: &mut QueueEdit, message: LeaseToken) -> Result<()> {
    if edit.queue.leases.is_held(message, || edit.now.tick())
        && prefetch::for_move(edit, TreeKind::Running, Key::by_id(message.id.0), Goal::RunningOrGone)?
    {
        settle_job(edit, message.id, Settlement::Pop)?;
    }
    Ok(())
}

/// What a taker does that found no job.
fn wait_or_give_up(edit: &mut QueueEdit, request: TakeRequest, may_sleep: bool) -> Step<TakeOutcome<()>> {
    let (queue, trees) = (&mut *edit.queue, edit.commit.trees());

    if queue.gives_no_more(trees, request.as_receiver) {
        Step::Done(TakeOutcome::Ended)
    } else if may_sleep {
        let alarm = queue.set_taker_alarm(trees);
        Step::Sleep(Sleep { on: queue.waiters.takers.clone(), role: Role::Taker(queue.id), alarm })
    } else {
        Step::Done(TakeOutcome::Nothing)
    }
}

/// Applies what is due, then finds the job that may start now.
#[inline]
pub(super) fn next_job(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<NextJob> {
    if apply_due(edit, budget)? { next_allowed(edit) } else { Ok(NextJob::CommitFull) }
}

#[inline]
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
        NextJob::Found(key) if !prefetch::for_move(edit, TreeKind::Ready, key, Goal::RunningOrGone)? => {
            NextJob::CommitFull
        }
        next => next,
    })
}

/// Adds jobs to the first. Where it needs the disk, the batch goes on in another commit.
#[inline]
fn fill_batch(
    edit: &mut QueueEdit,
    request: TakeRequest,
    max_bytes: usize,
    taken: &mut Taken,
) -> Result<Step<()>> {
    // A job that was running in a crash goes alone, so that if it kills the process again
    // it costs no other job an attempt.
    while taken.jobs.len() < request.max && !taken.jobs[0].record.details.crashed {
        if taken.bytes + edit.commit.len_bytes() > max_bytes
            || edit.commit.make_room(Room::FOR_MOVES).is_err()
        {
            break;
        }
        match next_allowed(edit)? {
            NextJob::Found(key) if !has_crashed(edit, key)? => start_job(edit, key, request.mode, taken)?,
            NextJob::CommitFull if edit.commit.must_end() => return Ok(Step::Again),
            NextJob::CommitFull => {}
            _ => break,
        }
    }
    Ok(Step::Done(()))
}

/// Whether a pool must wait before it starts this ready job. Of the jobs that were running in a
/// crash, one that is on its last attempt runs apart from the others, so that only the guilty one
/// fails.
#[inline]
pub(super) fn must_run_apart(edit: &mut QueueEdit, key: Key) -> Result<bool> {
    let Some(running) = edit.queue.leases.worst_suspicion() else { return Ok(false) };
    let next = ready_record(edit, key)?
        .and_then(|record| suspicion(edit.queue, &record, record.attempts.saturating_add(1)));
    Ok(next.is_some_and(|next| next.max(running) == Suspicion::LastAttempt))
}

#[inline]
pub(super) fn suspicion(queue: &QueueState, record: &Record, attempt: u32) -> Option<Suspicion> {
    let is_last = || attempt >= queue.max_attempts(record);
    record.details.crashed.then(|| if is_last() { Suspicion::LastAttempt } else { Suspicion::Crashed })
}

#[inline]
fn has_crashed(edit: &mut QueueEdit, key: Key) -> Result<bool> {
    let tree = edit.tree(TreeKind::Ready);
    Ok(edit.commit.reader().look_at_head(tree, key, record_layout::has_crashed)? == Some(true))
}

fn ready_record(edit: &mut QueueEdit, key: Key) -> Result<Option<Record>> {
    let tree = edit.tree(TreeKind::Ready);
    record_at(edit.commit.reader(), tree, key)
}

/// A blob is read after the commit, when it is too late to leave that to another thread.
fn has_payload_at_hand(edit: &mut QueueEdit, key: Key) -> Result<bool> {
    let tree = edit.tree(TreeKind::Ready);
    let read = edit.commit.try_read(|trees| match trees.get(tree, key)? {
        Some(value) if value.body.as_inline().is_none() => Err(Error::NeedsDisk),
        _ => Ok(()),
    });
    Ok(read?.is_some())
}

#[inline]
pub(super) fn first_expiry(edit: &QueueEdit, mode: TakeMode) -> Option<Tick> {
    let lease =
        edit.queue.settings.lease.filter(|_| matches!(mode, TakeMode::Lease | TakeMode::UnconfirmedLease));
    lease.map(|lease| edit.now.tick().plus(lease))
}

/// Starts the ready job that [`next_job`] found.
#[inline]
pub(super) fn start_job(edit: &mut QueueEdit, key: Key, mode: TakeMode, taken: &mut Taken) -> Result<()> {
    let mut job = moves::leave(edit, TreeKind::Ready, key)?;
    let (queue, id, body) = (edit.queue.id, job.id, job.stored_body());
    let inline = body.and_then(Body::as_inline).filter(|payload| payload.len() <= MAX_INLINE_BYTES);
    let blob = body.filter(|_| inline.is_none()).map(|body| edit.commit.trees().pin(body));
    let payload = Encoded {
        bytes: inline.cloned().unwrap_or_default(),
        encoding: edit.queue.encoding(job.record.shape),
    };
    let max_attempts = edit.queue.max_attempts(&job.record);
    let is_popped = taken.decoded == Some(PayloadId { job: id, shape: job.record.shape }) && blob.is_none();
    if edit.queue.settings.limits.min_interval.is_some() {
        edit.queue.last_start = Some(edit.now.tick());
    }
    if let Some(groups) = &mut edit.queue.groups {
        groups.job_started(key, !is_popped, edit.now);
    }
    let waited = tally::wait(edit, &job.record);
    if is_popped {
        tally::event(edit, EventKind::Popped, id);
        let token = LeaseToken { queue, id, lease: LeaseNo::NONE };
        taken.push(
            TakenJob { token, record: moves::discard(edit, job, State::Completed)?, max_attempts, payload },
            None,
        );
        return Ok(());
    }

    job.record.attempts = job.record.attempts.saturating_add(1);
    job.record.updated = edit.now.wall();
    if job.record.details.progress.is_some() {
        job.record.details.progress = None;
    }
    if job.record.details.key_until_start {
        job.record.details.key_until_start = false;
        edit.keys().release(id, &mut job.record, false)?;
    }
    let (record, number) = (job.record.clone(), edit.queue.leases.next_number());
    let holder = edit.caller.session.map(|session| Holder { session, lease: number, mode });
    // Without a session, it is only stored so that the next open knows to give the attempt back.
    let stored = holder.or((mode == TakeMode::Blameless).then_some(Holder {
        session: SessionId(0),
        lease: number,
        mode,
    }));
    if stored.is_some() {
        job.record.details.holder = stored;
    }
    moves::enter(edit, job, TreeKind::Running, None)?;
    let start = AttemptStart { at: record.updated, number: record.attempts, waited: Some(waited) };
    if matches!(mode, TakeMode::Lease | TakeMode::UntilSettled | TakeMode::Blameless) {
        tally::claim(edit, id, Some(start));
    }
    let (expiry, suspicion) = (first_expiry(edit, mode), suspicion(edit.queue, &record, record.attempts));
    edit.queue.leases.grant(id, Lease { number, holder, mode, expiry, lane: key.lane, suspicion, start });
    taken.push(
        TakenJob { token: LeaseToken { queue, id, lease: number }, record, max_attempts, payload },
        blob,
    );
    Ok(())
}
