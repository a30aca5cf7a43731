//! Refusing a commit that would make a job wait for itself.
//!
//! A new job has no dependents, so a circle can only close through a batch that gains a member, or
//! through a running job that begins to wait. From there a search can follow who waits for it, or what it is
//! to wait for. Either may be thousands of jobs while the other is a few, so the two take turns.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::policy::keys;
use crate::engine::state::flow_layout::{Node, NodeId, neighbours};
use crate::engine::state::layout::{DEPENDENTS, MEMBERS, PREREQUISITES, TreeKind};
use crate::engine::state::record_layout::record_at;
use crate::model::{Error, JobId, Pushed, QueueId, Result};
use crate::storage::{Key, TreeId, Trees};

/// A job or batch that is stored, or a job that the push at an index of the commit makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum JobRef {
    Stored(JobId),
    New(usize),
    /// That push is an update, and its holder has begun its work.
    NewSuccessor(usize),
}

impl JobRef {
    /// The job that a push comes to, which for one of the commit's `duplicates` is the holder of its key.
    pub fn resolve(mut self, duplicates: &[(usize, Self)]) -> Self {
        while let Self::New(index) = self
            && let Ok(at) = duplicates.binary_search_by_key(&index, |(index, _)| *index)
        {
            self = duplicates[at].1;
        }
        self
    }

    pub fn id(self, pushed: &[Pushed]) -> JobId {
        match self {
            Self::Stored(id) => id,
            Self::New(index) | Self::NewSuccessor(index) => pushed[index].id(),
        }
    }
}

/// How many edges each search may follow in its first turn.
const FIRST_BUDGET: usize = 8;

/// The edges that the commit adds, by each of their ends.
#[derive(Default)]
pub(super) struct NewWaits {
    waiters: FxHashMap<JobRef, Vec<JobRef>>,
    awaited: FxHashMap<JobRef, Vec<JobRef>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Toward {
    Waiters,
    Awaited,
}

impl NewWaits {
    pub fn add(&mut self, awaited: JobRef, waiter: JobRef) {
        self.waiters.entry(awaited).or_default().push(waiter);
        self.awaited.entry(waiter).or_default().push(awaited);
    }

    /// Fails if one of the new edges to `start` closes a circle.
    pub fn check(&self, trees: &mut Trees, start: JobRef) -> Result<()> {
        let mut budget = FIRST_BUDGET;
        loop {
            for toward in [Toward::Waiters, Toward::Awaited] {
                if let Some(is_circle) = self.search(trees, start, toward, budget)? {
                    return if is_circle { Err(Error::circle()) } else { Ok(()) };
                }
            }
            budget = budget.saturating_mul(4);
        }
    }

    /// Whether it leads back to `start`, or `None` if that takes more than `budget` edges to tell.
    fn search(
        &self,
        trees: &mut Trees,
        start: JobRef,
        toward: Toward,
        mut budget: usize,
    ) -> Result<Option<bool>> {
        let new_edges = if toward == Toward::Waiters { &self.waiters } else { &self.awaited };
        let (mut seen, mut to_visit) = (FxHashSet::default(), vec![start]);
        while let Some(from) = to_visit.pop() {
            let mut next = new_edges.get(&from).cloned().unwrap_or_default();
            if let JobRef::Stored(id) = from
                && let Some(node) = Node::read(trees, id.into())?
            {
                let batch = node.batch.map(|batch| JobRef::Stored(JobId(batch.0)));
                if let Some(queue) = node.queue {
                    next.extend(same_key_neighbour(trees, queue, id, toward)?.map(JobRef::Stored));
                }
                let mut follow = |tree, edges: usize| {
                    stored_edges(trees, tree, id.into(), edges.min(budget + 1), &mut next)
                };
                match toward {
                    Toward::Waiters => {
                        follow(DEPENDENTS, node.dependents as usize).map(|()| next.extend(batch))?
                    }
                    // What `start` waits for already is in no circle, unless through an edge that has a check of its own.
                    Toward::Awaited if from == start || batch == Some(start) => {}
                    Toward::Awaited if node.queue.is_some() => follow(PREREQUISITES, usize::MAX)?,
                    Toward::Awaited => {
                        follow(PREREQUISITES, usize::MAX).and_then(|()| follow(MEMBERS, usize::MAX))?
                    }
                }
            }
            if next.contains(&start) {
                return Ok(Some(true));
            }
            let Some(left) = budget.checked_sub(next.len()) else { return Ok(None) };
            budget = left;
            to_visit.extend(next.into_iter().filter(|job| seen.insert(*job)));
        }
        Ok(Some(false))
    }
}

/// A successor waits for the job before it without an edge. Only a job that waits can be in a circle, so no other is read.
fn same_key_neighbour(trees: &mut Trees, queue: QueueId, id: JobId, toward: Toward) -> Result<Option<JobId>> {
    let Some(record) = record_at(trees, queue.tree(TreeKind::Waiting), Key::by_id(id.0))? else {
        return Ok(None);
    };
    Ok(match toward {
        Toward::Waiters => keys::successor(trees, queue, id, &record)?.map(|(next, _)| next),
        Toward::Awaited => record.details.follows,
    })
}

/// Adds up to `max` of the node's neighbours in `tree`.
fn stored_edges(
    trees: &mut Trees,
    tree: TreeId,
    of: NodeId,
    mut max: usize,
    found: &mut Vec<JobRef>,
) -> Result<()> {
    let mut from = NodeId(0);
    while max > 0
        && let page = neighbours(trees, tree, of, from, max)?
        && let Some((last, _)) = page.last()
    {
        (from, max) = (NodeId(last.0 + 1), max - page.len());
        found.extend(page.iter().map(|(neighbour, _)| JobRef::Stored(JobId(neighbour.0))));
    }
    Ok(())
}
