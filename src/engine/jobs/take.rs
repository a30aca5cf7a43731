//! Pops and claims.

use super::done::pop_row;
use super::due::apply_due;
use super::due_budget::DueBudget;
use super::start::{RowLimit, pop_decoded, start_row, suspicion};
use super::taken::{Taken, Unreadable};
use super::unstarted::Slice;
use super::{expiry, prefetch};
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::leases::Suspicion;
use crate::engine::state::record_layout::{self, parse_record, record_at, shape_in};
use crate::model::{
    Compression, CutOff, Encoded, Error, JobId, Joins, LeaseToken, PayloadId, QueueId, Result, TakeOutcome,
    TakeRequest, TakenJob, TakenJobs, Wait,
};
use crate::storage::{Key, Lane, Locked, MAX_INLINE_BYTES, Reservation};

/// A take's own commit may have this much, however few bytes of payloads it asks for.
const MIN_COMMIT_BYTES: usize = 1 << 20;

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
            let bytes =
                request.set.as_ref().map_or(engine.take_bytes, |set| set.bytes.min(engine.take_bytes));
            let limit = RowLimit { jobs: request.max.min(engine.take_jobs), bytes };
            if is_first && request.set.as_ref().is_none_or(|set| set.joins.is_none()) {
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
            let is_filled = taken.jobs.len() >= limit.jobs || fill_batch(edit, request, limit, taken)?;
            Ok(match is_filled {
                true if taken.jobs.is_empty() => Step::Done(TakeOutcome::Nothing),
                true => Step::Done(TakeOutcome::Taken(())),
                false => Step::Again,
            })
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

/// The first ready job, if its payload is in memory and plain, and no group can come before it.
#[inline(always)]
pub(crate) fn peek(engine: &Engine, id: QueueId) -> Option<(PayloadId, Encoded)> {
    let mut guard = engine.database.lock();
    // The take that follows meets any error again.
    let Locked { storage, state } = guard.unless_halted()?;
    let queue = state
        .queues
        .get_mut(id)
        .filter(|queue| queue.groups.is_none() && queue.settings.compression == Compression::None)?;
    let (key, entry) = storage.reader().peek(id.tree(TreeKind::Ready))?;
    let (shape, bytes) = (shape_in(entry.head())?, entry.inline_body(MAX_INLINE_BYTES)?);
    Some((
        PayloadId { job: JobId(key.id), shape, replacements: queue.replacements },
        Encoded { bytes, encoding: queue.encoding(shape) },
    ))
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
    if apply_due(edit, budget)? { next_allowed(edit, None) } else { Ok(NextJob::CommitFull) }
}

/// `last` is the lane of the job that the same take has started last, if it has any.
#[inline(always)]
fn next_allowed(edit: &mut QueueEdit, last: Option<Lane>) -> Result<NextJob> {
    let next = match edit.queue.expiries.are_in_use || edit.queue.settings.limits.is_ordered() {
        true => next_in_time_and_order(edit, last)?,
        false => next_within_limits(edit, last)?,
    };
    Ok(match next {
        NextJob::Found(key) if !prefetch::for_take(edit, TreeKind::Ready, key)? => NextJob::CommitFull,
        next => next,
    })
}

#[inline(always)]
fn next_within_limits(edit: &mut QueueEdit, last: Option<Lane>) -> Result<NextJob> {
    let queue = &*edit.queue;
    let at_limit = queue.settings.limits.max_running.is_some_and(|max| queue.leases.len() >= max as usize);
    if queue.settings.paused
        || queue.is_importing
        || at_limit
        || queue.next_start().is_some_and(|start| edit.now.tick() < start)
    {
        Ok(NextJob::Nothing)
    } else if queue.groups.is_none() {
        Ok(edit.first(TreeKind::Ready).map_or(NextJob::Nothing, NextJob::Found))
    } else if let Some(lane) = last {
        edit.groups().next_for_set(lane)
    } else {
        edit.groups().next_in_turn()
    }
}

#[inline(never)]
fn next_in_time_and_order(edit: &mut QueueEdit, last: Option<Lane>) -> Result<NextJob> {
    let (is_ordered, mut slice) = (edit.queue.settings.limits.is_ordered(), Slice::default());
    if is_ordered && last.is_none() && edit.queue.leases.len() > 0 {
        return Ok(NextJob::Nothing);
    }
    loop {
        let key = match next_within_limits(edit, last)? {
            NextJob::Found(key) if is_ordered && edit.queue.kept_places.hold_up(key) => {
                return Ok(NextJob::Nothing);
            }
            NextJob::Found(key) if edit.queue.expiries.are_in_use => key,
            next => return Ok(next),
        };
        match expiry::remove_if_expired(edit, key)? {
            Some(0) => return Ok(NextJob::Found(key)),
            Some(removed) if !slice.is_over(edit) => slice.add_row(removed),
            _ => {
                edit.commit.end_soon();
                return Ok(NextJob::CommitFull);
            }
        }
    }
}

/// Adds jobs to the first. Returns false if it must go on in another commit.
#[inline(never)]
fn fill_batch(
    edit: &mut QueueEdit,
    request: &TakeRequest,
    limit: RowLimit,
    taken: &mut Taken,
) -> Result<bool> {
    while taken.jobs.len() < limit.jobs {
        let joins = taken.jobs.last().map(TakenJob::joins).or(request.set.and_then(|set| set.joins));
        // Outside a set, a job that was running in a crash goes alone. So if it kills the process again, it costs no other
        // job an attempt.
        let Some(Joins { last, cut_off }) =
            joins.filter(|joins| request.set.is_some() || joins.cut_off == CutOff::Never)
        else {
            break;
        };
        // Once its last job is lost, another taker may have gone on with the order.
        let Some(lane) = edit.queue.leases.lane_of(last) else { break };
        if edit.commit.len_bytes() > limit.bytes.max(MIN_COMMIT_BYTES)
            || edit.commit.make_room(Reservation::FOR_MOVES).is_err()
        {
            break;
        }
        match next_allowed(edit, Some(lane))? {
            NextJob::Found(key) => match look_at_next(edit, key)? {
                Some((its_cut_off, bytes))
                    if its_cut_off == cut_off && taken.bytes.saturating_add(bytes) <= limit.bytes =>
                {
                    let limit = RowLimit { jobs: limit.jobs - taken.jobs.len(), ..limit };
                    if !start_row(edit, key, limit, request.mode, taken)? {
                        return Ok(false);
                    }
                }
                Some(_) => break,
                None => return Ok(false),
            },
            NextJob::CommitFull if edit.commit.must_end() => return Ok(false),
            NextJob::CommitFull => {}
            NextJob::Nothing => break,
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

/// How crashes have met a ready job, and the length of its payload. `None` if the commit must end first.
fn look_at_next(edit: &mut QueueEdit, key: Key) -> Result<Option<(CutOff, usize)>> {
    let tree = edit.tree(TreeKind::Ready);
    edit.commit.try_read(|trees| {
        let seen = trees.look_at(tree, key, |entry| {
            let crashed =
                record_layout::has_crashed(entry.head()).then(|| parse_record(entry.head())).flatten();
            (crashed.as_ref().map_or(CutOff::Never, CutOff::of_ready), entry.body_bytes())
        });
        Ok(seen?.unwrap_or((CutOff::Never, 0)))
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
