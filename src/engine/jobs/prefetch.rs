//! Reading all that a move needs before its commit changes anything. A run that is not cached then
//! costs the call a second step, and one that cannot be read fails that call alone.

use crate::engine::policy::{groups, keys, retention};
use crate::engine::runtime::context::{Changes, QueueEdit};
use crate::engine::state::layout::{QUEUES, TreeKind, numbered};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::record_at;
use crate::model::{Error, JobId, LeaseToken, Now, QueueId, Result};
use crate::storage::{Key, Trees};

/// Where a job may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// To the running tree, or out of the store.
    RunningOrGone,
    /// To this tree of finished jobs.
    Finished(TreeKind),
    /// To the ready, scheduled or failed tree, or out of the store.
    Requeued,
}

impl Goal {
    fn evicts_from(self) -> Option<TreeKind> {
        match self {
            Self::RunningOrGone => None,
            Self::Finished(kind) => Some(kind),
            Self::Requeued => Some(TreeKind::Failed),
        }
    }
}

/// Returns false if the commit must end before the job can be moved.
#[inline(never)]
pub(super) fn for_move(edit: &mut QueueEdit, kind: TreeKind, key: Key, goal: Goal) -> Result<bool> {
    let (queue, now) = (&*edit.queue, edit.now);
    let read = edit.commit.try_read(|trees| {
        job(trees, queue, kind, key, goal, now)?;
        goal.evicts_from().map_or(Ok(()), |kind| retention::prefetch_evictions(trees, queue, kind, 1))
    });
    Ok(read?.is_some())
}

/// Like [`for_move`], for a job that is to run or to go. It leaves the job's own entry to the move of its row.
#[inline(always)]
pub(super) fn for_take(edit: &mut QueueEdit, kind: TreeKind, key: Key) -> Result<bool> {
    let trees = edit.commit.trees();
    if trees.has_runs(edit.tree(TreeKind::Keys))
        || kind == TreeKind::Running && may_have_successors(trees, edit.queue)
    {
        for_move(edit, kind, key, Goal::RunningOrGone)
    } else {
        Ok(true)
    }
}

/// For an ack without a result that is its commit's first change.
#[inline(always)]
pub(super) fn for_ack(edit: &mut QueueEdit, id: JobId) -> Result<()> {
    let has_runs = |kind| edit.commit.trees().has_runs(edit.tree(kind));
    if has_runs(TreeKind::Keys)
        || has_runs(TreeKind::Completed)
        || may_have_successors(edit.commit.trees(), edit.queue)
    {
        for_move(edit, TreeKind::Running, Key::by_id(id.0), Goal::Finished(TreeKind::Completed))?;
    }
    Ok(())
}

/// For claims that all end in one commit, before its first change.
#[inline(always)]
pub(super) fn for_claims<C>(
    changes: &mut Changes,
    claims: &[C],
    describe: impl Fn(&C) -> (LeaseToken, Goal),
) -> Result<()> {
    let trees = changes.commit.reader();
    let is_alike =
        |a: &C, b: &C| (describe(a).0.queue, describe(a).1) == (describe(b).0.queue, describe(b).1);
    each(claims.chunk_by(is_alike), |alike| {
        let (LeaseToken { queue, .. }, goal) = describe(&alike[0]);
        let queue = changes.queues.get(queue)?;
        if goal == Goal::Requeued
            || may_have_successors(trees, queue)
            || [TreeKind::Running, TreeKind::Keys].iter().any(|&kind| trees.has_runs(queue.id.tree(kind)))
        {
            each(alike.iter(), |claim| {
                job(trees, queue, TreeKind::Running, Key::by_id(describe(claim).0.id.0), goal, changes.now)
            })?;
        }
        goal.evicts_from()
            .map_or(Ok(()), |kind| retention::prefetch_evictions(trees, queue, kind, claims.len()))
    })
}

/// For a commit that stores a queue's settings after other changes.
pub(super) fn settings(changes: &mut Changes, queue: QueueId) -> Result<()> {
    changes.commit.reader().prefetch(QUEUES, numbered(queue.0))
}

/// Goes on past reads that need the disk, so that one fetch serves a whole batch.
#[inline(always)]
pub(super) fn each<T>(items: impl Iterator<Item = T>, mut read: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut needs_disk = false;
    for item in items {
        match read(item) {
            Err(Error::WouldBlock) => needs_disk = true,
            outcome => outcome?,
        }
    }
    if needs_disk { Err(Error::WouldBlock) } else { Ok(()) }
}

#[inline(never)]
pub(super) fn job(
    trees: &mut Trees,
    queue: &QueueState,
    kind: TreeKind,
    key: Key,
    goal: Goal,
    now: &Now,
) -> Result<()> {
    let has_runs = |kind| trees.has_runs(queue.id.tree(kind));
    let may_join = goal == Goal::Requeued && queue.groups.is_some() && has_runs(TreeKind::Groups);
    let may_retake = goal == Goal::Requeued && has_runs(TreeKind::KeyExpiries);
    let needs_record =
        may_join || may_retake || has_runs(TreeKind::Keys) || may_have_successors(trees, queue);
    if kind == TreeKind::Ready {
        trees.prefetch(queue.id.tree(TreeKind::Charged), key)?;
    }
    if !needs_record {
        return trees.prefetch(queue.id.tree(kind), key);
    }
    let Some(record) = record_at(trees, queue.id.tree(kind), key)? else { return Ok(()) };
    keys::prefetch_link(trees, queue.id, JobId(key.id), &record, now)?;
    if let Some((_, successor)) = keys::successor(trees, queue.id, JobId(key.id), &record)? {
        keys::remembered(&successor)?.map_or(Ok(()), |key| keys::prefetch_removal(trees, queue.id, &key))?;
        groups::prefetch_join(trees, queue, successor.details.group.as_deref(), successor.score)?;
    }
    groups::prefetch_join(trees, queue, record.details.group.as_deref().filter(|_| may_join), i64::MIN)
}

#[inline(always)]
fn may_have_successors(trees: &Trees, queue: &QueueState) -> bool {
    queue.count(trees, TreeKind::Waiting) > 0
}
