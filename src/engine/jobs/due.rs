//! What time has changed in a queue. Every pop and claim applies it first, so nothing polls.

use super::due_budget::DueBudget;
use super::prefetch::{self, Goal};
use super::schedules::fire_due_for_taker;
use super::settle::settle_job;
use super::{eviction, expiry, moves};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::model::{Result, Settlement, Timestamp};
use crate::storage::Key;

/// Applies a slice of what is due. Returns whether that was all of it, or all that the budget allows.
#[inline(always)]
pub(super) fn apply_due(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<bool> {
    let queue = &*edit.queue;
    let depends_on_time = queue.last_start.is_some()
        || queue.leases.can_expire()
        || !queue.schedules.is_empty()
        || queue.groups.is_some()
        || queue.count(edit.commit.trees(), TreeKind::Scheduled) > 0;
    if depends_on_time { apply_each_kind(edit, budget) } else { Ok(true) }
}

#[inline(never)]
fn apply_each_kind(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<bool> {
    if edit.queue.next_start().is_some_and(|start| start <= edit.now.tick()) {
        edit.queue.last_start = None;
    }
    Ok(end_expired_leases(edit, budget)?
        && (edit.queue.schedules.is_empty() || fire_due_for_taker(edit, budget)?)
        && promote_due_jobs(edit, budget)?
        && (edit.queue.groups.is_none() || edit.groups().resume_due()?))
}

/// Removes a slice of the jobs and keys whose time is over, and returns whether that was
/// all of them.
pub(crate) fn remove_expired(edit: &mut QueueEdit) -> Result<bool> {
    for kind in TreeKind::FINISHED {
        while !edit.commit.is_full() && eviction::evict_due(edit, kind, usize::MAX)? > 0 {}
    }
    while !edit.commit.is_full() && edit.keys().remove_one_expired()? {}
    Ok(expiry::sweep(edit)? && !edit.commit.is_full())
}

#[inline]
fn end_expired_leases(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<bool> {
    while let Some((expiry, id)) = edit.queue.leases.next_expiry()
        && expiry <= edit.now.tick()
        && !budget.is_spent()
    {
        if edit.commit.is_full()
            || !prefetch::for_move(edit, TreeKind::Running, Key::by_id(id.0), Goal::Requeued)?
        {
            return Ok(false);
        }
        budget.spend(1);
        settle_job(edit, id, Settlement::Lost { crashed: false })?;
    }
    Ok(true)
}

#[inline]
fn promote_due_jobs(edit: &mut QueueEdit, budget: &mut DueBudget) -> Result<bool> {
    while let Some(key) = edit.first(TreeKind::Scheduled)
        && Timestamp(key.rank) <= edit.now.wall()
        && !budget.is_spent()
    {
        if edit.commit.is_full() || !prefetch::for_move(edit, TreeKind::Scheduled, key, Goal::Requeued)? {
            return Ok(false);
        }
        budget.spend(1);
        let mut job = moves::leave(edit, TreeKind::Scheduled, key)?;
        // It has been ready since it was due, however late a taker noticed.
        job.record.updated = Timestamp(key.rank);
        job.record.due = None;
        moves::enter(edit, job, TreeKind::Ready, None)?;
    }
    Ok(true)
}
