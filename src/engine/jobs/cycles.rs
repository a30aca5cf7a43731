//! Refusing a commit that would make a job wait for itself.
//!
//! A new job has no dependents, so a circle can only close through a batch that gains a member, or
//! through a running job that begins to wait. The search starts there and follows who waits for
//! whom, which mostly ends at once.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::state::flow_layout::{Node, NodeId, neighbours};
use crate::engine::state::layout::DEPENDENTS;
use crate::model::{Error, JobId, Pushed, Result};
use crate::storage::Trees;

/// A job or batch that is stored, or the push at an index of the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum JobRef {
    Stored(JobId),
    New(usize),
}

impl JobRef {
    pub fn id(self, pushed: &[Pushed]) -> JobId {
        match self {
            Self::Stored(id) => id,
            Self::New(index) => pushed[index].id(),
        }
    }
}

/// What the commit adds: for each job or batch, those that would wait for it.
#[derive(Default)]
pub(super) struct NewWaits(FxHashMap<JobRef, Vec<JobRef>>);

impl NewWaits {
    pub fn add(&mut self, awaited: JobRef, waiter: JobRef) {
        self.0.entry(awaited).or_default().push(waiter);
    }

    pub fn check(&self, trees: &mut Trees, start: JobRef) -> Result<()> {
        let (mut seen, mut to_visit) = (FxHashSet::default(), vec![start]);
        while let Some(awaited) = to_visit.pop() {
            let mut waiters = self.0.get(&awaited).cloned().unwrap_or_default();
            if let JobRef::Stored(id) = awaited {
                stored_waiters(trees, id.into(), &mut waiters)?;
            }
            if waiters.contains(&start) {
                return Err(Error::circle());
            }
            to_visit.extend(waiters.into_iter().filter(|waiter| seen.insert(*waiter)));
        }
        Ok(())
    }
}

fn stored_waiters(trees: &mut Trees, id: NodeId, waiters: &mut Vec<JobRef>) -> Result<()> {
    let Some(node) = Node::read(trees, id)? else { return Ok(()) };
    waiters.extend(node.batch.map(|batch| JobRef::Stored(JobId(batch.0))));
    let (mut from, mut left) = (NodeId(0), node.dependents as usize);
    while left > 0
        && let page = neighbours(trees, DEPENDENTS, id, from, left)?
        && let Some((last, _)) = page.last()
    {
        (from, left) = (NodeId(last.0 + 1), left - page.len());
        waiters.extend(page.iter().map(|(dependent, _)| JobRef::Stored(JobId(dependent.0))));
    }
    Ok(())
}
