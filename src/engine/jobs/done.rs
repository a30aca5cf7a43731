//! Ending jobs. Those that are acked or popped end in rows.

use super::moves::{self, MovingJob};
use super::{eviction, tally};
use crate::engine::policy::retention;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::{has_ties, to_completed};
use crate::model::{EventKind, JobId, Result, ShapeNo, SharedBytes, State};
use crate::storage::Key;

/// Acks `jobs` with ids that rise by 1 from `first`. None has a result.
#[inline(always)]
pub(super) fn complete_row(edit: &mut QueueEdit, first: JobId, jobs: usize) -> Result<()> {
    let (mut next, end) = (first.0, first.0 + jobs as u64);
    while next < end {
        let max = (end - next) as usize;
        let ended = if edit.commit.is_short_of_room() {
            0
        } else {
            end_plain(edit, next, max, EventKind::Completed)?
        };
        if ended == 0 {
            complete(edit, JobId(next), None)?;
        } else {
            eviction::make_way(edit, TreeKind::Completed, ended)?;
        }
        next += ended.max(1) as u64;
    }
    Ok(())
}

/// Like [`complete_row`], but the jobs are gone.
#[inline(always)]
pub(super) fn pop_row(edit: &mut QueueEdit, first: JobId, jobs: usize) -> Result<()> {
    let (mut next, end) = (first.0, first.0 + jobs as u64);
    while next < end {
        let ended = end_plain(edit, next, (end - next) as usize, EventKind::Popped)?;
        if ended == 0 {
            moves::leave(edit, TreeKind::Running, Key::by_id(next)).and_then(|job| pop(edit, job))?;
        }
        next += ended.max(1) as u64;
    }
    Ok(())
}

/// Ends as many as concern nobody else, without decoding their records. Returns how many.
#[inline(always)]
fn end_plain(edit: &mut QueueEdit, first: u64, max: usize, kind: EventKind) -> Result<usize> {
    if edit.is_watched() {
        return Ok(0);
    }
    let acked_at = (kind == EventKind::Completed).then(|| edit.now.wall());
    let QueueState { id: queue, activity, leases, groups, .. } = edit.queue;
    let running = &mut edit.events.activity.of(*queue, activity, || edit.now.wall()).1.running;
    let ended = edit.commit.move_row(
        queue.tree(TreeKind::Running),
        Key::by_id(first),
        max,
        acked_at.map(to_completed),
        #[inline(always)]
        |key, value| {
            if has_ties(value.head()) {
                return false;
            }
            let Some((lane, started)) = leases.end(JobId(key.id)) else { return false };
            groups.iter_mut().for_each(|groups| groups.job_ended(lane, started, edit.now));
            acked_at.into_iter().for_each(|now| running.record(started, now));
            true
        },
    )?;
    if ended > 0 {
        tally::count(edit, kind, ended);
    }
    Ok(ended)
}

/// Acks any running job.
#[inline(never)]
pub(super) fn complete(
    edit: &mut QueueEdit,
    id: JobId,
    result: Option<(&SharedBytes, ShapeNo)>,
) -> Result<()> {
    moves::leave(edit, TreeKind::Running, Key::by_id(id.0)).and_then(|job| complete_moving(edit, job, result))
}

#[inline(always)]
pub(super) fn complete_moving(
    edit: &mut QueueEdit,
    mut job: MovingJob,
    result: Option<(&SharedBytes, ShapeNo)>,
) -> Result<()> {
    tally::run(edit, job.record.updated);
    moves::record_end(edit, EventKind::Completed, &job, None);
    match result {
        Some((result, shape)) => {
            job.record.details.result_shape = shape;
            job.record.details.result_bytes = Some(result.len() as u32);
            finish(edit, job, TreeKind::Results, Some(result))
        }
        // Keeping the newest completed jobs means writing each once more at a checkpoint, and a
        // full disk has to drain without that.
        None if edit.commit.is_short_of_room()
            && retention::is_dispensable(edit.queue, TreeKind::Completed)
            && job.record.details.flow.is_none() =>
        {
            moves::discard(edit, job, State::Completed)
        }
        None => finish(edit, job, TreeKind::Completed, None),
    }
}

/// Removes any job that was running.
#[inline(never)]
pub(super) fn pop(edit: &mut QueueEdit, job: MovingJob) -> Result<()> {
    tally::event(edit, EventKind::Popped, job.id);
    moves::discard(edit, job, State::Completed)
}

/// Ends a job's life in one of the finished trees.
pub(super) fn finish(
    edit: &mut QueueEdit,
    mut job: MovingJob,
    kind: TreeKind,
    result: Option<&SharedBytes>,
) -> Result<()> {
    let may_be_retried = matches!(kind, TreeKind::Failed | TreeKind::Cancelled);
    moves::free_key(edit, job.id, &mut job.record, may_be_retried)?;
    job.record.updated = edit.now.wall();
    job.record.due = None;
    edit.events.job_ended(Some(job.id));
    let flow = job.record.details.flow;
    if flow.linked || edit.flows.batch_of(&flow).is_some() {
        return moves::enter(edit, job, kind.held(), result);
    }
    moves::enter(edit, job, kind, result)?;
    eviction::make_way(edit, kind, 1)
}
