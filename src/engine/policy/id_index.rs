//! Which queues may hold a job with a given id, so that a lookup need not ask them all.
//!
//! The first few queues of a store are always asked, so most stores pay nothing for this. Each
//! later one lists itself once for each block of ids in which it gets a job. Removing a job does
//! not touch the list; [sweeps](crate::engine::jobs::id_index) drop the blocks that have emptied.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::state::layout::{ID_INDEX, ID_INDEX_FROM, QUEUES_MADE, STORE_SPACE, TreeKind};
use crate::engine::state::queue::QueueState;
use crate::model::{JobId, QueueId, Reader, Result};
use crate::storage::{Commit, Key, TreeId, Trees};

const QUEUES_ALWAYS_ASKED: u32 = 32;
const IDS_PER_BLOCK: u64 = 256;

#[derive(Default)]
pub(crate) struct IdIndexSweeps {
    /// How many entries the last one left.
    pub entries_left: u64,
    /// How often a job came with an id that is not new. A sweep under way may have missed it.
    pub old_ids: u64,
    /// Locked during a sweep, whose snapshot keeps every data file from being emptied.
    pub under_way: Arc<Mutex<()>>,
}

impl IdIndexSweeps {
    pub fn note_old_id(&mut self) {
        self.old_ids += 1;
    }
}

pub(crate) fn block_of(id: JobId) -> i64 {
    (id.0 / IDS_PER_BLOCK) as i64
}

/// The trees that hold jobs, of the queues that list themselves.
pub(crate) fn listed_trees(trees: &Trees) -> impl Iterator<Item = TreeId> {
    let holds_jobs =
        |tree: &TreeId| TreeKind::of_tree(*tree).is_some_and(|kind| TreeKind::JOBS.contains(&kind));
    trees.tree_ids().filter(move |tree| tree.space.0 > QUEUES_ALWAYS_ASKED && holds_jobs(tree))
}

/// Whether a job with this id must be listed. Those that came from format 1 are not.
pub(crate) fn must_be_listed(trees: &Trees, queue: QueueId, id: JobId) -> bool {
    queue.0 > QUEUES_ALWAYS_ASKED && (1..=id.0).contains(&first_listed_id(trees))
}

fn first_listed_id(trees: &Trees) -> u64 {
    trees.counters(STORE_SPACE)[usize::from(ID_INDEX_FROM)]
}

/// The likeliest first.
pub(crate) fn candidates(trees: &mut Trees, id: JobId) -> Result<Vec<QueueId>> {
    let made = trees.counters(STORE_SPACE)[usize::from(QUEUES_MADE)] as u32;
    let mut queues = if must_be_listed(trees, QueueId(made), id) {
        listed_for(trees, id)?
    } else if made > QUEUES_ALWAYS_ASKED {
        BTreeSet::from_iter(listed_trees(trees).map(|tree| QueueId(tree.space.0))).into_iter().collect()
    } else {
        Vec::new()
    };
    queues.extend((1..=made.min(QUEUES_ALWAYS_ASKED)).map(QueueId));
    Ok(queues)
}

fn listed_for(trees: &mut Trees, id: JobId) -> Result<Vec<QueueId>> {
    // A queue is listed under its first job in the block, which may be this one.
    if let Some(head) = trees.head(ID_INDEX, Key::ranked(block_of(id), id.0))? {
        return Ok(parse_queue(&head).into_iter().collect());
    }
    let (block, mut from, mut entries) = (block_of(id), Key::ranked(block_of(id), 0), Vec::new());
    // Most blocks have one entry, and a few have one for each id.
    for page_entries in std::iter::successors(Some(4), |entries| Some(4 * entries)) {
        let page = trees.scan(ID_INDEX, from, page_entries)?;
        entries.extend(
            page.iter()
                .take_while(|(key, _)| key.rank == block)
                .map(|(key, value)| (key.id, parse_queue(&value.head))),
        );
        let Some((last, _)) = page.last().filter(|(last, _)| last.rank == block) else { break };
        from = last.successor();
    }
    entries.sort_unstable_by_key(|(first, _)| id.0.wrapping_sub(*first));
    Ok(entries.into_iter().filter_map(|(_, queue)| queue).collect())
}

pub(crate) fn parse_queue(head: &[u8]) -> Option<QueueId> {
    Reader::new(head).u32().map(QueueId)
}

/// For a job that is about to enter the store.
#[inline(always)]
pub(crate) fn list(commit: &mut Commit, queue: &mut QueueState, id: JobId) {
    if queue.id.0 > QUEUES_ALWAYS_ASKED && queue.last_id_block.replace(block_of(id)) != Some(block_of(id)) {
        add_entry(commit, queue, id);
    }
}

#[inline(never)]
fn add_entry(commit: &mut Commit, queue: &QueueState, id: JobId) {
    if first_listed_id(commit.trees()) == 0 {
        let has_unlisted_jobs = listed_trees(commit.trees()).next().is_some();
        commit.count(STORE_SPACE, ID_INDEX_FROM, if has_unlisted_jobs { commit.next_id() as i64 } else { 1 });
    }
    commit.put(ID_INDEX, Key::ranked(block_of(id), id.0), &queue.id.0.to_le_bytes(), &[]);
}
