//! Which finished jobs are no longer to be kept.

use crate::engine::state::layout::{QUEUES_MADE, STORE_SPACE, TreeKind};
use crate::engine::state::queue::QueueState;
use crate::model::{DiskCap, QueueSettings, Result, Retention, Timestamp};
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

/// How many jobs a finished tree has beyond the number that it keeps.
#[inline(always)]
pub(crate) fn surplus(queue: &QueueState, trees: &Trees, kind: TreeKind) -> u64 {
    retention(&queue.settings, kind).max_count.map_or(0, |max| queue.count(trees, kind).saturating_sub(max))
}

/// When the oldest job of a finished tree is to go.
#[inline]
pub(crate) fn next_eviction(queue: &QueueState, trees: &Trees, kind: TreeKind) -> Option<Timestamp> {
    let retention = retention(&queue.settings, kind);
    if surplus(queue, trees, kind) > 0 || is_over_its_bytes(queue, trees, kind) {
        return Some(Timestamp(i64::MIN));
    }
    let age = retention.max_age?;
    Some(Timestamp(trees.first(queue.id.tree(kind))?.rank).plus(age))
}

#[inline]
pub(crate) fn is_over_its_bytes(queue: &QueueState, trees: &Trees, kind: TreeKind) -> bool {
    retention(&queue.settings, kind).max_bytes.is_some_and(|max| trees.bytes(queue.id.tree(kind)) > max)
        || trees.disk_cap().is_some_and(|cap| is_over_its_share(queue, trees, kind, cap))
}

/// Under a cap, the completed jobs that nobody has asked to keep must not take the room of new ones.
#[inline(never)]
fn is_over_its_share(queue: &QueueState, trees: &Trees, kind: TreeKind, cap: DiskCap) -> bool {
    let share = || cap.completed_bytes() / trees.counters(STORE_SPACE)[usize::from(QUEUES_MADE)].max(1);
    kind == TreeKind::Completed
        && queue.settings.keep_completed == Retention::OF_COMPLETED
        && trees.bytes(queue.id.tree(kind)) > share()
}

/// Reads what is needed to evict one job for each of `jobs` that are about to finish.
#[inline]
pub(crate) fn prefetch_evictions(
    trees: &mut Trees,
    queue: &QueueState,
    kind: TreeKind,
    jobs: usize,
) -> Result<()> {
    let may_evict =
        trees.has_runs(queue.id.tree(kind)) && retention(&queue.settings, kind) != Retention::all();
    if may_evict { trees.prefetch_first(queue.id.tree(kind), jobs) } else { Ok(()) }
}

/// Whether some finished jobs are removed for their age, which needs a timer.
pub(crate) fn evicts_by_age(settings: &QueueSettings) -> bool {
    TreeKind::FINISHED.into_iter().any(|kind| retention(settings, kind).max_age.is_some())
}

/// Whether a full disk does without the jobs of this tree: they are completed, have no result, and would go in time anyway.
#[inline]
pub(crate) fn is_dispensable(queue: &QueueState, kind: TreeKind) -> bool {
    kind == TreeKind::Completed && queue.settings.keep_completed.max_count.is_some()
}
