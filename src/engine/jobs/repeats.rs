//! Acks after which the job runs again.

use super::moves::{self, NewPayload};
use super::{done, steps, tally};
use crate::engine::policy::keys;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::flow_layout::Node;
use crate::engine::state::layout::{STEPS, TreeKind};
use crate::engine::state::record_layout::record_at;
use crate::model::{EventKind, JobId, LeaseToken, Repeat, Result, ShapeNo, SharedBytes};
use crate::storage::{Key, Trees};

/// Reads what a repeat needs besides a move back into the queue. Returns how many steps it will remove.
pub(super) fn prefetch(trees: &mut Trees, LeaseToken { queue, id, .. }: LeaseToken) -> Result<usize> {
    let Some(record) = record_at(trees, queue.tree(TreeKind::Running), Key::by_id(id.0))? else {
        return Ok(0);
    };
    keys::prefetch_hint(trees, queue, id, &record)?;
    steps::node_with_steps(trees, id, &record)?.map_or(Ok(0), |_| Ok(steps::keys_of(trees, id)?.len()))
}

/// `shape` is that of the new payload, if there is one. The result is kept only if a successor takes over.
#[inline(never)]
pub(super) fn repeat(
    edit: &mut QueueEdit,
    id: JobId,
    Repeat { after, payload, is_compressed }: &Repeat,
    shape: Option<ShapeNo>,
    result: Option<(&SharedBytes, ShapeNo)>,
) -> Result<()> {
    let mut job = moves::leave(edit, TreeKind::Running, Key::by_id(id.0))?;
    if keys::successor(edit.commit.reader(), edit.queue.id, id, &job.record)?.is_some() {
        return done::complete_moving(edit, job, result);
    }
    tally::run(edit, job.record.updated);
    moves::record_end(edit, EventKind::Completed, &job, None);
    // Otherwise the next run would skip them.
    if let Some(node) = steps::node_with_steps(edit.commit.reader(), id, &job.record)? {
        steps::keys_of(edit.commit.reader(), id)?
            .into_iter()
            .try_for_each(|key| edit.commit.remove(STEPS, key))?;
        edit.flows().replace_node(id.into(), &Node { has_steps: false, ..node })?;
    }
    let payload = payload.as_ref().zip(shape);
    job.renew(
        edit,
        payload.map(|(new, shape)| NewPayload { bytes: &new.bytes, shape, is_compressed: *is_compressed }),
    );
    let due = Some(edit.now.wall().plus(*after));
    (job.record.due, job.record.details.successor) = (due, None);
    edit.keys().refresh_hint(id, &job.record)?;
    moves::enqueue(edit, job, due)
}
