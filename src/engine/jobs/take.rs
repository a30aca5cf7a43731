//! Pops and claims.

use super::due::apply_due;
use super::due_budget::DueBudget;
use super::moves::{self, MovingJob};
use super::prefetch::{self, Goal};
use super::settle::fail_job;
use super::taken::Taken;
use super::tally;
use crate::engine::policy::groups::NextJob;
use crate::engine::policy::{owners, retention};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::leases::{AttemptStart, Lease, Suspicion};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::record_at;
use crate::model::{
    Encoded, Error, EventKind, Holder, LeaseNo, LeaseToken, Record, Result, SessionId, ShapeRole, State,
    TakeMode, TakeOutcome, TakeRequest, TakenJob, TakenJobs, Tick,
};
use crate::storage::{Body, Key, MAX_INLINE_BYTES, Room};

#[inline]
pub(crate) fn take(engine: &Engine, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
    // Filled in place, so that the jobs are not copied through the result of each level.
    let (mut taken, mut budget) = (Taken::default(), DueBudget::FOR_A_CALL);
    let outcome = engine.run(request.wait, |step| {
        let is_first = taken.jobs.is_empty();
        if step.queue(request.queue)?.stopped {
            return Ok(Step::Done(if is_first { TakeOutcome::Ended } else { TakeOutcome::Taken(()) }));
        }
        let may_sleep = step.may_sleep;
        step.edit(request.queue, Room::FOR_MOVES, |edit| {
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
        Some(unreadable) if taken.jobs.is_empty() => Err(unreadable.error),
        _ => Ok(outcome.map(|()| taken.jobs)),
    }
}

/// Stores a job again that a pop has removed, as failed.
pub(crate) fn restore_as_failed(engine: &Engine, job: &TakenJob, error: &str) -> Result<()> {
    let (queue, Encoded { bytes, encoding }) = (job.token.queue, &job.payload);
    engine.step(|step| {
        // A migration may have begun or ended since the pop, and have missed the job.
        let now = step.queue(queue)?;
        let is_current = now.settings.migrating_from.is_none()
            && now.shapes.contains(job.record.shape)
            && now.encoding(job.record.shape).codec() == encoding.codec();
        let shape =
            if is_current { job.record.shape } else { step.admit_shape(queue, ShapeRole::Kept, encoding)? };
        step.state.owner_sweeps.note_old_id();
        step.edit(queue, Room::to_drain(bytes.len()), |edit| {
            owners::prepare_to_list_again(edit.commit.reader(), edit.queue, job.id())?;
            retention::prefetch_evictions(edit.commit.reader(), edit.queue, TreeKind::Failed, 1)?;
            fail_job(
                edit,
                MovingJob::new(job.id(), Record { shape, ..job.record.clone() }, bytes.clone()),
                error,
            )
        })
    })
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
            NextJob::Found(key) if !ready_record(edit, key)?.is_some_and(|record| record.details.crashed) => {
                start_job(edit, key, request.mode, taken)?
            }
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
    matches!(mode, TakeMode::Lease | TakeMode::UnconfirmedLease)
        .then(|| edit.now.tick().plus(edit.queue.settings.lease))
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
    // A pop that cannot decode its job writes it back, which the journal always has room for.
    // But that would be too late for a flow, which takes the pop for a success.
    let may_write_back =
        blob.is_none() && job.record.details.flow.is_none() && !edit.commit.is_short_of_room();
    let mode = if mode == TakeMode::Pop && !may_write_back { TakeMode::DeferredPop } else { mode };
    if edit.queue.settings.limits.min_interval.is_some() {
        edit.queue.last_start = Some(edit.now.tick());
    }
    if let Some(groups) = &mut edit.queue.groups {
        groups.job_started(key, mode != TakeMode::Pop, edit.now);
    }
    let waited = tally::wait(edit, &job.record);
    if mode == TakeMode::Pop {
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
    edit.queue.leases.grant(id, Lease { number, holder, expiry, lane: key.lane, suspicion, start });
    taken.push(
        TakenJob { token: LeaseToken { queue, id, lease: number }, record, max_attempts, payload },
        blob,
    );
    Ok(())
}
