//! Whether a set is worth taking yet.

use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::record_at;
use crate::model::{RECORD_BYTES, Result, Room, SetSize};
use crate::storage::Key;

pub(super) enum Linger {
    IsOver,
    /// Unless the queue changes first.
    Until(Alarm),
    CommitFull,
}

/// For a set whose first job would be the one at `key`.
pub(super) fn linger(edit: &mut QueueEdit, key: Key, size: SetSize, as_receiver: bool) -> Result<Linger> {
    let (queue, trees, tree) = (&*edit.queue, edit.commit.trees(), edit.tree(TreeKind::Ready));
    let (jobs, bytes) = (trees.len(tree), trees.bytes(tree));
    let is_full = jobs >= size.jobs as u64 || bytes.saturating_sub(jobs * RECORD_BYTES) >= size.bytes as u64;
    // A larger job may be dropping others, or be refused, while an empty one still fits.
    let next_bytes = (bytes / jobs.max(1)).max(RECORD_BYTES);
    let next = Room { bytes: next_bytes, disk_bytes: 2 * next_bytes, ..Room::FOR_ONE };
    let gets_no_more = queue.is_closed()
        || as_receiver && queue.senders == 0
        || queue.waiters.line.first().is_some()
        || queue.cap_in_the_way(trees, next, 0).is_some();
    if is_full || gets_no_more {
        return Ok(Linger::IsOver);
    }
    let Some(first) = edit.commit.try_read(|trees| record_at(trees, tree, key))? else {
        return Ok(Linger::CommitFull);
    };
    let now = edit.now.wall();
    // A job that is ready since a later time has met a clock that was set back.
    let end = first.filter(|first| first.attempts == 0 && first.updated <= now).map(|first| {
        // Otherwise each first job could expire in turn, and the wait begin anew.
        let lifetime =
            first.expiry(edit.queue.settings.expire_after).map(|expiry| expiry.since(first.updated));
        first.updated.plus(lifetime.map_or(size.linger, |lifetime| size.linger.min(lifetime / 2)))
    });
    Ok(match end.filter(|&end| end > now) {
        Some(end) => Linger::Until(
            edit.queue.set_taker_alarm(edit.commit.trees()).or_sooner(Alarm { wall: Some(end), tick: None }),
        ),
        None => Linger::IsOver,
    })
}
