//! The ways a claim ends, and what its holder can do before that.

use std::time::Duration;

use super::done::{self, complete_row, pop_row};
use super::moves::{self, MovingJob};
use super::prefetch::{self, Goal};
use super::tally;
use crate::engine::runtime::context::{QueueEdit, StepContext};
use crate::engine::runtime::engine::{Concerns, Engine};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::decode_record;
use crate::model::{
    Backoff, CRASH_ERROR, Error, EventKind, JobId, LeaseToken, LostClaims, QueueId, Record, Result,
    Settlement,
};
use crate::storage::{Key, Reservation};

/// An estimate of what settling one claim adds to a commit.
const SETTLEMENT_BYTES: usize = 160;
const SLICE_JOBS: usize = 512;

/// Ends claims in one commit, passing over those that are lost already. Even if that cannot be
/// written, their jobs do not stay running.
#[inline]
pub(crate) fn settle(engine: &Engine, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
    let settled = engine.step(|step| {
        if let Some(lost) = step.earlier_answer()? {
            return Ok(lost);
        }
        let mut held = 0;
        for (token, _) in claims {
            held += usize::from(step.holds(*token)?);
        }
        let room = if held == 0 { Reservation::NONE } else { Reservation::to_drain(held * SETTLEMENT_BYTES) };
        step.commit(room, |changes| {
            let goal = |settlement| match settlement {
                Settlement::Pop => Goal::RunningOrGone,
                Settlement::Complete => Goal::Finished(TreeKind::Completed),
                _ => Goal::Requeued,
            };
            prefetch::for_claims(changes, claims, |&(token, settlement)| (token, goal(settlement)))?;
            let mut lost = LostClaims::default();
            let are_in_a_row = |(a, first): &(LeaseToken, _), (b, second): &(LeaseToken, _)| {
                held == claims.len()
                    && matches!(
                        (first, second),
                        (Settlement::Pop, Settlement::Pop) | (Settlement::Complete, Settlement::Complete)
                    )
                    && b.follows(*a)
            };
            for row in claims.chunk_by(are_in_a_row) {
                let (token, settlement) = row[0];
                let mut edit = changes.queue(token.queue)?;
                match settlement {
                    _ if !edit.queue.leases.is_held(token, || edit.now.tick()) => lost.0.push(token.id),
                    Settlement::Pop => pop_row(&mut edit, token.id, row.len())?,
                    Settlement::Complete => complete_row(&mut edit, token.id, row.len())?,
                    _ => settle_job(&mut edit, token.id, settlement)?,
                }
            }
            changes.keep_answer(lost)
        })
    });
    if settled.as_ref().is_err_and(|error| !matches!(error, Error::WouldBlock | Error::StoreClosed)) {
        claims.iter().for_each(|(token, _)| expire_lease(engine, *token));
    }
    settled
}

/// Ends a lease without writing, for when writing has failed. The next take moves the job.
fn expire_lease(engine: &Engine, token: LeaseToken) {
    let now = engine.clock.tick();
    engine.adjust(token.queue, |queue| {
        if queue.leases.is_held(token, || now) {
            queue.leases.change_expiry(token.id, |_| Some(now));
        }
        Concerns::Everyone
    });
}

/// Makes the leases last at least `duration` from now. A claim that had no deadline gets that one.
pub(crate) fn extend(engine: &Engine, tokens: &[LeaseToken], duration: Duration) -> Result<LostClaims> {
    engine.step(|step| {
        let (until, mut lost) = (step.now.tick().plus(duration), LostClaims::default());
        for &token in tokens {
            if step.holds(token)? {
                let leases = &mut step.state.queues.touch(token.queue)?.leases;
                leases.change_expiry(token.id, |expiry| expiry.max(Some(until)));
            } else {
                lost.0.push(token.id);
            }
        }
        Ok(lost)
    })
}

/// Counts claims that were taken as [`UnconfirmedLease`](crate::model::TakeMode::UnconfirmedLease).
pub(crate) fn confirm(engine: &Engine, tokens: &[LeaseToken]) -> Result<()> {
    engine.step(|step| {
        if step.earlier_answer::<bool>()?.is_some() {
            return Ok(());
        }
        let by_queue = Vec::from_iter(tokens.chunk_by(|a, b| a.queue == b.queue));
        by_queue.iter().try_for_each(|tokens| step.queue(tokens[0].queue).map(drop))?;
        step.commit(Reservation::to_drain(by_queue.len() * SETTLEMENT_BYTES), |changes| {
            for tokens in by_queue {
                let mut edit = changes.queue(tokens[0].queue)?;
                tally::count(&mut edit, EventKind::Claimed, tokens.len());
                tokens.iter().for_each(|token| tally::tell_of_claim(&mut edit, token.id));
            }
            changes.keep_answer(true).map(drop)
        })
    })
}

/// Moves a running job on.
#[inline(never)]
pub(super) fn settle_job(edit: &mut QueueEdit, id: JobId, settlement: Settlement) -> Result<()> {
    let mut job = moves::leave(edit, TreeKind::Running, Key::by_id(id.0))?;
    let has_attempts_left = job.record.attempts < edit.queue.max_attempts(&job.record);
    if matches!(
        settlement,
        Settlement::Retry { .. } | Settlement::Fail { .. } | Settlement::Lost { crashed: false }
    ) {
        tally::run(edit, job.record.updated);
    }
    match settlement {
        Settlement::Pop => done::pop(edit, job),
        Settlement::Complete => done::complete_moving(edit, job, None),
        Settlement::Retry { error, after } if has_attempts_left => {
            moves::record_end(edit, EventKind::Retried, &job, Some(error));
            let backoff = job.record.details.backoff.unwrap_or(edit.queue.settings.backoff);
            // Jitter would spread an ordered set over time, and its first jobs would come back without the rest.
            let is_ordered = edit.queue.is_ordered(job.record.details.group.as_deref().unwrap_or_default());
            let delay = if is_ordered { Backoff::full_delay } else { Backoff::delay };
            let due = edit.now.wall().plus(after.unwrap_or_else(|| delay(backoff, job.record.attempts)));
            job.add_error(edit, error);
            (job.record.details.crashed, job.record.details.crashed_again) = (false, false);
            job.record.details.in_backoff = true;
            moves::enqueue(edit, job, Some(due))
        }
        Settlement::Retry { error, .. } | Settlement::Fail { error } => fail_job(edit, job, error),
        Settlement::Release => give_back(edit, job, Duration::ZERO),
        Settlement::Snooze(delay) => give_back(edit, job, delay),
        Settlement::Lost { crashed } => {
            job.record.details.crashed_again |= crashed && job.record.details.crashed;
            job.record.details.crashed |= crashed;
            // When a killed attempt ended is not known, so its start would suggest a wrong duration.
            job.record.started.take_if(|_| crashed);
            let error = if crashed { CRASH_ERROR } else { "the lease ran out" };
            moves::record_end(edit, EventKind::LeaseLost, &job, Some(error));
            if !has_attempts_left {
                return fail_job(edit, job, error);
            }
            job.add_error(edit, error);
            moves::enqueue(edit, job, None)
        }
    }
}

pub(super) fn fail_job(edit: &mut QueueEdit, mut job: MovingJob, error: &str) -> Result<()> {
    moves::record_end(edit, EventKind::Failed, &job, Some(error));
    job.add_error(edit, error);
    done::finish(edit, job, TreeKind::Failed, None)
}

fn give_back(edit: &mut QueueEdit, mut job: MovingJob, delay: Duration) -> Result<()> {
    job.record.attempts = job.record.attempts.saturating_sub(1);
    moves::enqueue(edit, job, Some(edit.now.wall().plus(delay)))
}

/// Settles a slice of the queue's running jobs from `from` on, and returns whether that was all of
/// them. `fate` gives `None` for a job that is to go on running.
pub(crate) fn settle_running(
    step: &mut StepContext,
    queue: QueueId,
    from: &mut Key,
    mut fate: impl FnMut(&mut QueueEdit, JobId, &Record) -> Option<Settlement<'static>>,
) -> Result<bool> {
    // A store with no running job must open and close on a disk that has no room at all.
    step.edit(queue, Reservation::NONE, |edit| {
        let tree = edit.tree(TreeKind::Running);
        let page = edit.commit.reader().scan(tree, *from, SLICE_JOBS)?;
        for &(key, ref value) in &page {
            let (id, record) = (JobId(key.id), decode_record(edit.commit.trees(), key, &value.head)?);
            if edit.commit.is_full() || !prefetch::for_move(edit, TreeKind::Running, key, Goal::Requeued)? {
                break;
            }
            if let Some(settlement) = fate(edit, id, &record) {
                edit.commit.make_room(Reservation::FOR_MOVES)?;
                // A job that outlasts its lease on every run would otherwise never use up its attempts.
                let has_lapsed = edit.queue.leases.has_lapsed(id, edit.now.tick());
                settle_job(
                    edit,
                    id,
                    if has_lapsed { Settlement::Lost { crashed: false } } else { settlement },
                )?;
            }
            *from = key.successor();
        }
        Ok(page.is_empty())
    })
}
