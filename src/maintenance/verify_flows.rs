//! Checking every batch's counts against its members, and every node's against its edges.

use std::collections::BTreeMap;

use crate::engine::state::flow_layout::{Edge, Node, NodeId, decode, neighbours, parse_batch, parse_step};
use crate::engine::state::flows::{counts_from, stored_counter};
use crate::engine::state::layout::{
    BATCHES, DEPENDENTS, MEMBERS, NODES, OUTCOME_CHANGES, PREREQUISITES, STEPS, TreeKind,
};
use crate::model::{BatchId, BatchSettings, Counts, JobId, Record, Result, State};
use crate::storage::{Space, TreeId, Trees, Value};

#[derive(Default)]
pub(super) struct FlowCheck {
    batches: BTreeMap<BatchId, (Space, BatchSettings)>,
    /// The members that were met.
    members: BTreeMap<(BatchId, State), u64>,
}

impl FlowCheck {
    pub fn new(trees: &mut Trees) -> Result<Self> {
        let mut check = Self::default();
        trees.for_each(BATCHES, |trees, key, value| {
            decode(trees, &value.head, parse_batch)
                .map(|batch| _ = check.batches.insert(BatchId(key.id), batch))
        })?;
        Ok(check)
    }

    /// What is wrong with the job's part in flows, if anything.
    pub fn job(
        &mut self,
        trees: &mut Trees,
        id: JobId,
        kind: TreeKind,
        state: State,
        record: &Record,
    ) -> Result<Option<&'static str>> {
        let (flow, has_edges_to_await) =
            (&record.details.flow, state == State::Waiting && record.details.follows.is_none());
        if let Some(batch) = flow.batch.filter(|batch| self.batches.contains_key(batch)) {
            *self.members.entry((batch, state)).or_default() += 1;
            if kind != kind.held() || trees.head(MEMBERS, NodeId::from(batch).key_of(id))?.is_none() {
                return Ok(Some("is not kept by its batch"));
            }
        }
        if !flow.linked && !has_edges_to_await {
            return Ok(None);
        }
        Ok(match Node::read(trees, id.into())? {
            None => Some("has no node in its flow"),
            // Outcomes that are still to propagate explain any lag.
            Some(_) if trees.len(OUTCOME_CHANGES) > 0 => None,
            Some(node) if has_edges_to_await && (node.pending == 0 || node.is_blocked()) => {
                Some("waits for nothing")
            }
            Some(node) if node.pins > 0 && kind != kind.held() => Some("is not kept for its dependents"),
            Some(_) => None,
        })
    }

    /// For once all jobs were met. Returns the number of batches.
    pub fn finish(self, trees: &mut Trees) -> Result<u64> {
        for (&id, (space, settings)) in &self.batches {
            let met = Counts::from_fn(|state| self.members.get(&(id, state)).copied().unwrap_or(0));
            if met != counts_from(trees.counters(*space), stored_counter)
                || Node::read(trees, id.into())?.is_none()
            {
                return Err(
                    trees.corrupt(format!("the counts of batch {:?} differ from its members", settings.name))
                );
            }
        }
        let mut edges = 0;
        trees.for_each(NODES, |trees, key, value| {
            let stored = decode(trees, &value.head, Node::parse)?;
            let found = recount(trees, NodeId(key.id))?;
            edges += u64::from(found.dependents);
            // A repair counts the edges that it has lost as dead.
            let counts = |node: &Node| [node.dependents, node.pins, node.pending, node.broken];
            if counts(&found) == counts(&stored) && found.dead <= stored.dead {
                Ok(())
            } else {
                Err(trees.corrupt(format!("the flow's node for {} disagrees with its edges", key.id)))
            }
        })?;
        if [DEPENDENTS, PREREQUISITES].iter().any(|&tree| trees.len(tree) != edges) {
            return Err(trees.corrupt("an edge of a flow has no node"));
        }
        trees.for_each(STEPS, |trees, key, value| {
            let is_sound = parse_step(&trees.load(&value.body)?).is_some()
                && Node::read(trees, NodeId(key.id))?.is_some_and(|node| node.has_steps);
            if is_sound {
                Ok(())
            } else {
                Err(trees.corrupt(format!("a step of job {} makes no sense", key.id)))
            }
        })?;
        Ok(self.batches.len() as u64)
    }
}

fn recount(trees: &mut Trees, id: NodeId) -> Result<Node> {
    let mut node = Node::default();
    for_each_neighbour(trees, DEPENDENTS, id, |trees, _, value| {
        decode(trees, &value.head, Edge::parse).map(|edge| node.count_outgoing(edge.state, 1))
    })?;
    for_each_neighbour(trees, PREREQUISITES, id, |trees, prerequisite, _| {
        let edge = Edge::read(trees, prerequisite, id)?
            .ok_or_else(|| trees.corrupt(format!("an edge to job {} is only half there", id.0)))?;
        node.count_incoming(prerequisite, edge.state, 1);
        Ok(())
    })?;
    Ok(node)
}

fn for_each_neighbour(
    trees: &mut Trees,
    tree: TreeId,
    of: NodeId,
    mut show: impl FnMut(&mut Trees, NodeId, Value) -> Result<()>,
) -> Result<()> {
    // Most nodes have one or two, so the pages start small.
    let (mut from, mut max) = (NodeId(0), 2);
    loop {
        let page = neighbours(trees, tree, of, from, max)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        (from, max) = (NodeId(last.0 + 1), (2 * max).min(4096));
        page.into_iter().try_for_each(|(id, value)| show(trees, id, value))?;
    }
}
