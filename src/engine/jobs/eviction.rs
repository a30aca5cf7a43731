//! Removing the finished jobs that [retention](crate::engine::policy::retention) no longer keeps.

use super::moves;
use crate::engine::policy::{flows, retention};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::{TreeKind, cursor_at};
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{JobId, Result, State};
use crate::storage::Key;

/// For a tree that `jobs` have just entered. It removes up to as many, and more only to get within a limit on bytes.
#[inline(always)]
pub(super) fn make_way(edit: &mut QueueEdit, kind: TreeKind, mut jobs: usize) -> Result<()> {
    while jobs > 0
        || retention::is_over_its_bytes(edit.queue, edit.commit.trees(), kind) && !edit.commit.is_full()
    {
        match evict_due(edit, kind, jobs.max(1))? {
            0 => break,
            evicted => jobs = jobs.saturating_sub(evicted),
        }
    }
    Ok(())
}

/// Removes up to `max` of the oldest jobs of a finished tree, if retention says so. Returns how many.
#[inline(always)]
pub(super) fn evict_due(edit: &mut QueueEdit, kind: TreeKind, max: usize) -> Result<usize> {
    let trees = edit.commit.trees();
    let due = match retention::surplus(edit.queue, trees, kind) {
        0 => retention::next_eviction(edit.queue, trees, kind)
            .is_some_and(|time| time <= edit.now.wall())
            .into(),
        surplus => surplus.min(max as u64) as usize,
    };
    if due == 0 { Ok(0) } else { evict_oldest(edit, kind, due) }
}

/// Removes from one to `max` jobs and returns how many, or 0 if there is none or the commit must end first.
pub(super) fn evict_oldest(edit: &mut QueueEdit, kind: TreeKind, max: usize) -> Result<usize> {
    let Some(oldest) = edit.first(kind) else { return Ok(0) };
    let tree = edit.tree(kind);
    // What is left because it is not cached goes by the queue's timer.
    if edit.commit.trees().has_runs(tree)
        && edit.commit.try_read(|trees| trees.prefetch(tree, oldest))?.is_none()
    {
        return Ok(0);
    }
    if edit.events.has_waiters()
        || flows::are_in_use(edit.commit.trees())
        || kind == TreeKind::Failed && !edit.queue.kept_places.is_empty()
    {
        return evict_and_tell(edit, kind, oldest).map(|()| 1);
    }
    edit.commit.move_row(tree, oldest, max, None, |_, _| true)
}

#[inline(never)]
fn evict_and_tell(edit: &mut QueueEdit, kind: TreeKind, key: Key) -> Result<()> {
    let tree = edit.tree(kind);
    // A waiter may not get to look before retention has removed its job.
    if edit.events.is_awaited(JobId(key.id))
        && let Some((value, state)) = edit.commit.reader().get(tree, key)?.zip(kind.state())
    {
        edit.events.keep_evicted(UnreadJob::new(
            edit.queue,
            edit.commit.trees(),
            cursor_at(state, key),
            &value,
        )?);
    }
    moves::leave(edit, kind, key).and_then(|job| moves::discard(edit, job, State::Cancelled))
}
