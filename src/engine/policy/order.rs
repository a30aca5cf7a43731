//! Finding the jobs that keep their places, at an open. Their records are marked, and a counter says how many there are.

use crate::engine::state::kept_places::KeptPlaces;
use crate::engine::state::layout::{PLACES_KEPT, TreeKind};
use crate::engine::state::record_layout::parse_record;
use crate::model::{JobId, QueueId, Result, State};
use crate::storage::{Key, Trees};

const PAGE_JOBS: usize = 1024;

/// They are mostly the first that are due or the last that have failed. So it reads the trees from those ends, a page of
/// each in turn, and stops once it has all.
pub(crate) fn load_kept_places(trees: &mut Trees, queue: QueueId) -> Result<KeptPlaces> {
    let (wanted, mut places) =
        (trees.counters(queue.space())[usize::from(PLACES_KEPT)], KeptPlaces::default());
    let mut walks = Vec::from(
        [TreeKind::Scheduled, TreeKind::Failed, TreeKind::HeldFailed].map(|kind| (kind, None::<Key>)),
    );
    while (places.len() as u64) < wanted && !walks.is_empty() {
        let (kind, last) = walks.remove(0);
        let has_failed = kind.state() == Some(State::Failed);
        let page = match has_failed {
            true => trees.scan_below(queue.tree(kind), last, PAGE_JOBS)?,
            false => trees.scan(queue.tree(kind), last.map_or(Key::MIN, Key::successor), PAGE_JOBS)?,
        };
        for (key, value) in &page {
            if let Some(record) = parse_record(&value.head).filter(|record| record.details.keeps_place) {
                places.insert(JobId(key.id), &record, has_failed);
            }
        }
        walks.extend(page.last().map(|(last, _)| (kind, Some(*last))));
    }
    Ok(places)
}
