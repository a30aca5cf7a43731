//! Removing expired jobs. A take looks at the job that it is about to start, so none starts late. The timer thread
//! [sweeps](crate::engine::state::expiries) the rest, so that their space comes back.

use std::time::Duration;

use super::unstarted::{Slice, remove_row};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::expiries::ExpirySweep;
use crate::engine::state::layout::{HAS_OWN_EXPIRIES, TreeKind};
use crate::engine::state::record_layout::parse_record;
use crate::model::{EventKind, Record, Result};
use crate::storage::Key;

const SWEPT_TREES: [TreeKind; 3] = [TreeKind::Ready, TreeKind::Scheduled, TreeKind::Waiting];
const PAGE_JOBS: usize = 32;
/// A sweep rests this long for each job that it has passed, beyond the first few. So it takes a small share of a processor.
const REST_PER_JOB: Duration = Duration::from_micros(50);
const JOBS_WITHOUT_REST: u32 = 1024;

/// For a ready job that is about to start. Returns how many expired jobs it has removed from there on, or `None` if the
/// commit must end first.
#[inline(never)]
pub(super) fn remove_if_expired(edit: &mut QueueEdit, key: Key) -> Result<Option<usize>> {
    let (tree, usual) = (edit.tree(TreeKind::Ready), edit.queue.settings.expire_after);
    let read = edit.commit.try_read(|trees| trees.look_at(tree, key, |entry| parse_record(entry.head())))?;
    let Some(record) = read else { return Ok(None) };
    if record.flatten().and_then(|record| record.expiry(usual)).is_none_or(|expiry| expiry > edit.now.wall())
    {
        return Ok(Some(0));
    }
    Ok(Some(expire_row(edit, TreeKind::Ready, key)?).filter(|&removed| removed > 0))
}

fn expire_row(edit: &mut QueueEdit, kind: TreeKind, first: Key) -> Result<usize> {
    let (usual, now) = (edit.queue.settings.expire_after, edit.now.wall());
    let has_expired = |record: &Record, _| record.expiry(usual).is_some_and(|expiry| expiry <= now);
    remove_row(edit, kind, first, EventKind::Expired, has_expired)
}

/// Does a slice of a sweep, if one is due. Returns whether none is due any more.
pub(super) fn sweep(edit: &mut QueueEdit) -> Result<bool> {
    let (usual, now) = (edit.queue.settings.expire_after, edit.now.wall());
    let expiries = &mut edit.queue.expiries;
    if edit.queue.is_importing || expiries.timer().is_none_or(|time| time > now) {
        return Ok(true);
    }
    if expiries.sweep.is_none() {
        // No plain job that is pushed from now on expires sooner.
        expiries.next = usual.map(|time| now.plus(time));
        expiries.sweep =
            Some(ExpirySweep { trees_done: 0, from: Key::MIN, jobs_passed: 0, has_met_own: false });
    }
    let mut slice = Slice::default();
    while let Some(mut sweep) = edit.queue.expiries.sweep {
        let Some(&kind) = SWEPT_TREES.get(sweep.trees_done) else {
            end_sweep(edit, sweep);
            break;
        };
        if slice.is_over(edit) {
            return Ok(false);
        }
        let tree = edit.tree(kind);
        let Some(page) = edit.commit.try_read(|trees| trees.scan(tree, sweep.from, PAGE_JOBS))? else {
            return Ok(false);
        };
        if page.is_empty() {
            (sweep.trees_done, sweep.from) = (sweep.trees_done + 1, Key::MIN);
        }
        for (key, value) in page {
            if edit.commit.must_end() {
                break;
            } else if key < sweep.from {
                continue;
            }
            // A record that cannot be read is left to the take, which reports it.
            let record = parse_record(&value.head);
            match record.as_ref().and_then(|record| record.expiry(usual)) {
                Some(expiry) if expiry <= now => match expire_row(edit, kind, key)? {
                    0 => break,
                    removed => {
                        sweep.from = Key { id: key.id + removed as u64, ..key };
                        slice.add_row(removed);
                    }
                },
                expiry => {
                    edit.queue.expiries.note(expiry);
                    sweep.has_met_own |= record.is_some_and(|record| record.details.expires_at.is_some());
                    sweep.jobs_passed = sweep.jobs_passed.saturating_add(1);
                    slice.add_row(0);
                    // Within a lane and a rank the jobs are in push order, so those behind this one expire later.
                    let skips_rank = expiry.is_some() && !edit.queue.expiries.has_own;
                    sweep.from = if skips_rank { Key { id: u64::MAX, ..key } } else { key.successor() };
                }
            }
        }
        edit.queue.expiries.sweep = Some(sweep);
    }
    Ok(true)
}

fn end_sweep(edit: &mut QueueEdit, sweep: ExpirySweep) {
    let is_empty = !edit.queue.has_unstarted_jobs(edit.commit.trees());
    let (space, expiries) = (edit.queue.id.space(), &mut edit.queue.expiries);
    expiries.sweep = None;
    let rest = REST_PER_JOB * sweep.jobs_passed.saturating_sub(JOBS_WITHOUT_REST);
    expiries.not_before = (!rest.is_zero()).then(|| edit.now.wall().plus(rest));
    // Not the first time, or a queue that runs dry now and then would begin a sweep with each next push.
    if std::mem::replace(&mut expiries.was_empty, is_empty) && is_empty {
        expiries.next = None;
    }
    if expiries.has_own && !sweep.has_met_own {
        edit.commit.count(space, HAS_OWN_EXPIRIES, -1);
        (expiries.has_own, expiries.are_in_use) = (false, edit.queue.settings.expire_after.is_some());
    }
}
