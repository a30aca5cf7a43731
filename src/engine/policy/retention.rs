//! Which finished jobs are no longer to be kept.

use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::model::{QueueSettings, Retention, Timestamp};
use crate::storage::Trees;

#[inline]
fn retention(settings: &QueueSettings, kind: TreeKind) -> Retention {
    match kind {
        TreeKind::Completed => settings.keep_completed,
        TreeKind::Results => settings.keep_results,
        TreeKind::Failed => settings.keep_failed,
        _ => settings.keep_cancelled,
    }
}

/// When the oldest job of a finished tree is to go.
#[inline]
pub(crate) fn next_eviction(queue: &QueueState, trees: &Trees, kind: TreeKind) -> Option<Timestamp> {
    let retention = retention(&queue.settings, kind);
    if retention.max_count.is_some_and(|max| queue.count(trees, kind) > max) {
        return Some(Timestamp(i64::MIN));
    }
    let age = retention.max_age?;
    Some(Timestamp(trees.first(queue.id.tree(kind))?.rank).plus(age))
}

/// Whether time alone can end a finished job's stay.
pub(crate) fn evicts_by_age(settings: &QueueSettings) -> bool {
    TreeKind::FINISHED.into_iter().any(|kind| retention(settings, kind).max_age.is_some())
}
