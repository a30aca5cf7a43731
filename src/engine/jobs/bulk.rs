//! Clearing, purging and retrying many jobs, a slice for each commit.

use std::time::Duration;

use super::moves::{self, MovingJob};
use super::prefetch::{self, Goal};
use crate::engine::policy::flows;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::decode_record;
use crate::model::{BulkChange, QueueId, Result, State, Timestamp, Wait};
use crate::storage::{Key, Room};

const SLICE_JOBS: usize = 512;

/// Returns how many jobs were changed.
pub(crate) fn change_all(engine: &Engine, queue: QueueId, change: BulkChange) -> Result<u64> {
    change.check()?;
    // An age of zero means all, also if the wall clock has gone back since.
    let cutoff = |age: Duration| if age.is_zero() { Timestamp::MAX } else { engine.clock.wall().minus(age) };
    match change {
        BulkChange::Clear => match clear_unread(engine, queue)? {
            Some(jobs) => Ok(jobs),
            // Scheduled first, so that a job promoted meanwhile is still met.
            None => sweep(engine, queue, &[TreeKind::Scheduled, TreeKind::Ready], Timestamp::MAX, remove_job),
        },
        BulkChange::Purge { state, min_age } => {
            // Held jobs first, since removing one job can move others out of their tree.
            let kinds = Vec::from_iter(TreeKind::holding(state).iter().rev().copied());
            sweep(engine, queue, &kinds, cutoff(min_age), remove_job)
        }
        BulkChange::Retry { state, min_age } => {
            sweep(engine, queue, TreeKind::holding(state), cutoff(min_age), moves::revive)
        }
    }
}

fn remove_job(edit: &mut QueueEdit, job: MovingJob) -> Result<()> {
    moves::discard(edit, job, State::Cancelled).map(drop)
}

/// Removes the jobs of all states one by one.
pub(super) fn remove_all(engine: &Engine, queue: QueueId) -> Result<()> {
    sweep(engine, queue, &TreeKind::JOBS, Timestamp::MAX, remove_job).map(drop)
}

/// Drops the ready and scheduled trees in one commit. `None` if their jobs may hold keys or be in
/// flows, which must hear of each.
fn clear_unread(engine: &Engine, queue: QueueId) -> Result<Option<u64>> {
    engine.step(|step| {
        if step.queue(queue)?.count(step.storage.trees(), TreeKind::Keys) > 0
            || flows::are_in_use(step.storage.trees())
        {
            return Ok(None);
        }
        step.edit(queue, Room::FOR_MOVES, |edit| {
            let jobs = edit.queue.len(edit.commit.trees()) as u64;
            edit.commit.clear(edit.tree(TreeKind::Ready));
            edit.commit.clear(edit.tree(TreeKind::Scheduled));
            edit.events.job_ended(None);
            edit.queue.waiters.senders.values().for_each(|sender| sender.wake());
            Ok(Some(jobs))
        })
    })
}

/// Hands `change` each job of those trees that entered its state by `cutoff`, and counts them.
fn sweep(
    engine: &Engine,
    queue: QueueId,
    kinds: &[TreeKind],
    cutoff: Timestamp,
    change: fn(&mut QueueEdit, MovingJob) -> Result<()>,
) -> Result<u64> {
    let first_new_id = engine.read(|storage, _| Ok(storage.next_id()))?;
    let mut changed = 0;
    for &kind in kinds {
        let (tree, is_by_time) = (queue.tree(kind), TreeKind::FINISHED.contains(&kind));
        let mut from = Key::MIN;
        // A retried job may fail again and land at the tree's end. Stopping after as many jobs as
        // there were at the start keeps such a job from prolonging the sweep for ever.
        let mut left =
            engine.read(|storage, _| Ok(if is_by_time { storage.trees().len(tree) } else { u64::MAX }))?;
        engine.run(Wait::Never, |step| {
            step.edit(queue, Room::FOR_MOVES, |edit| {
                let page = edit.commit.reader().scan(tree, from, SLICE_JOBS)?;
                for (key, value) in &page {
                    let is_old = decode_record(edit.commit.trees(), *key, &value.head)?.updated <= cutoff;
                    if left == 0 || is_by_time && !is_old {
                        return Ok(Step::Done(()));
                    } else if edit.commit.is_full() {
                        break;
                    }
                    let is_changed = is_old && key.id < first_new_id;
                    if is_changed && !prefetch::for_move(edit, kind, *key, Goal::Requeued)? {
                        break;
                    }
                    (from, left) = (key.successor(), left - 1);
                    if is_changed {
                        let job = moves::leave(edit, kind, *key)?;
                        change(edit, job)?;
                        changed += 1;
                    }
                }
                Ok(Step::until(page.is_empty()))
            })
        })?;
    }
    Ok(changed)
}
