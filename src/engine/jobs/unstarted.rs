//! Removing jobs that were dropped or have expired.

use super::prefetch::{self, Goal};
use super::{moves, tally};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::parse_record_inlined;
use crate::model::{EventKind, Record, Result, State};
use crate::storage::Key;

/// The work of one commit in a bulk removal, in jobs. A row takes so few bytes that a commit's size would be no limit.
#[derive(Default)]
pub(super) struct Slice(usize);

impl Slice {
    const JOBS: usize = 4096;
    /// Finding a row costs as much as removing this many of its jobs.
    const JOBS_PER_ROW: usize = 16;

    /// For a row that was looked at, and of which so many jobs were removed.
    pub fn add_row(&mut self, jobs: usize) {
        self.0 += Self::JOBS_PER_ROW + jobs;
    }

    pub fn is_over(&self, edit: &QueueEdit) -> bool {
        self.0 >= Self::JOBS || edit.commit.is_full()
    }
}

/// Removes the job at `first`, and those of its row that `goes_too`, which is shown the record and the bytes of the one
/// before. Returns how many, or 0 if the commit must end first.
pub(super) fn remove_row(
    edit: &mut QueueEdit,
    kind: TreeKind,
    first: Key,
    reason: EventKind,
    mut goes_too: impl FnMut(&Record, u64) -> bool,
) -> Result<usize> {
    if !edit.is_watched() {
        let mut bytes_before = 0;
        let removed = edit.commit.move_row(edit.tree(kind), first, usize::MAX, None, |key, entry| {
            let Some(record) = parse_record_inlined(entry.head()) else { return false };
            let has_ties = record.details.get().is_some_and(|its| {
                let is_counted = its.keeps_place || its.in_backoff || its.is_charged;
                is_counted || its.key.is_some() || its.successor.is_some() || !its.flow.is_none()
            });
            let before = std::mem::replace(&mut bytes_before, entry.stored_bytes());
            !has_ties && (key == first || goes_too(&record, before))
        })?;
        if removed > 0 {
            tally::count(edit, reason, removed);
        }
        if removed > 0 || edit.commit.must_end() {
            return Ok(removed);
        }
    }
    if !prefetch::for_move(edit, kind, first, Goal::RunningOrGone)? {
        return Ok(0);
    }
    let job = moves::leave(edit, kind, first)?;
    moves::record_end(edit, reason, &job, None);
    moves::discard(edit, job, State::Cancelled).map(|()| 1)
}
