//! Making room by dropping the oldest of the least urgent jobs that are ready or scheduled.

use super::unstarted::{Slice, remove_row};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::{decode_record, record_at};
use crate::engine::state::shortlist::{Candidate, Shortlist};
use crate::model::{EventKind, Result, Room, lesser};
use crate::storage::{Key, Trees};

/// Finding the job to drop costs more than a push. So under a large cap on bytes, a drop goes on through its neighbours
/// for this fraction of the cap.
const SLACK_PER_CAP: u64 = 1024;
const MIN_SLACK_BYTES: u64 = 4 << 10;
const SCANNED_JOBS: usize = 2048;

/// What a search has found so far.
enum Search {
    Found(Option<Candidate>),
    /// It goes on in the next commit.
    Unfinished,
}

/// Drops a slice of the jobs that must go before the queue has that much room. The caller then looks at the room again.
pub(super) fn drop_for(edit: &mut QueueEdit, wanted: Room) -> Result<()> {
    let mut slice = Slice::default();
    while !slice.is_over(edit) {
        let (mut jobs, mut bytes) = excess(edit, wanted);
        if jobs == 0 && bytes == 0 {
            break;
        }
        let (Search::Found(ready), Search::Found(scheduled)) =
            (first_ready(edit)?, shortlisted(edit, TreeKind::Scheduled)?)
        else {
            break;
        };
        let Some(victim) = lesser(ready, scheduled) else { break };
        let kind = if Some(victim) == ready { TreeKind::Ready } else { TreeKind::Scheduled };
        // A row has no gaps in its ids, so no job of another tree or group is to go in its midst.
        let dropped = remove_row(edit, kind, victim.key, EventKind::Dropped, |_, bytes_before| {
            (jobs, bytes) = (jobs.saturating_sub(1), bytes.saturating_sub(bytes_before));
            kind == TreeKind::Ready && (jobs > 0 || bytes > 0)
        })?;
        slice.add_row(dropped);
    }
    Ok(())
}

/// How many jobs and how many bytes are to go.
fn excess(edit: &QueueEdit, wanted: Room) -> (usize, u64) {
    let (queue, trees) = (&*edit.queue, edit.commit.trees());
    let with_slack = |excess: u64, cap: u64| match cap / SLACK_PER_CAP {
        slack if excess > 0 && slack >= MIN_SLACK_BYTES => excess + slack,
        _ => excess,
    };
    let own_cap = queue.settings.max_bytes.filter(|_| wanted.bytes > 0);
    let own =
        own_cap.map_or(0, |max| with_slack((queue.bytes(trees) + wanted.bytes).saturating_sub(max), max));
    let on_disk =
        trees.disk_cap().map_or(0, |cap| with_slack(trees.excess_over_cap(wanted.disk_bytes), cap.bytes()));
    let bound = queue.bound.filter(|_| wanted.jobs > 0);
    (bound.map_or(0, |max| (queue.len(trees) + wanted.jobs).saturating_sub(max)), own.max(on_disk))
}

fn first_ready(edit: &mut QueueEdit) -> Result<Search> {
    if edit.queue.groups.is_some() {
        return shortlisted(edit, TreeKind::Ready);
    }
    let tree = edit.tree(TreeKind::Ready);
    let find = |trees: &mut Trees| {
        let Some((last, _)) = trees.scan_below(tree, None, 1)?.pop() else { return Ok(None) };
        Ok(trees.first_in_lane(tree, Key { id: 0, ..last })?.map(|key| Candidate::new(key.rank, key)))
    };
    Ok(edit.commit.try_read(find)?.map_or(Search::Unfinished, Search::Found))
}

fn shortlisted(edit: &mut QueueEdit, kind: TreeKind) -> Result<Search> {
    let (tree, jobs) = (edit.tree(kind), edit.queue.count(edit.commit.trees(), kind));
    let slot = &mut edit.queue.shortlists[usize::from(kind == TreeKind::Scheduled)];
    if jobs == 0 {
        *slot = None;
        return Ok(Search::Found(None));
    }
    let list = slot.get_or_insert_with(|| Box::new(Shortlist::new(jobs)));
    let search = |trees: &mut Trees| {
        if let Some(from) = list.unread_from {
            let page = trees.scan(tree, from, SCANNED_JOBS)?;
            for (key, value) in &page {
                list.offer(Candidate::new(decode_record(trees, *key, &value.head)?.score, *key));
            }
            list.unread_from = page.last().map(|(last, _)| last.successor());
            return Ok(Search::Unfinished);
        }
        for _ in 0..SCANNED_JOBS {
            let Some(first) = list.first() else {
                **list = Shortlist::new(jobs);
                break;
            };
            if record_at(trees, tree, first.key)?.is_some_and(|record| record.score == first.score()) {
                return Ok(Search::Found(Some(first)));
            }
            list.remove_first();
        }
        Ok(Search::Unfinished)
    };
    Ok(edit.commit.try_read(search)?.unwrap_or(Search::Unfinished))
}
