//! Flows in the trees: batches and their counts, nodes, edges and changed outcomes. None of it moves a job.

use crate::engine::state::flow_layout::{
    Member, Node, NodeId, Outcome, OutcomeChange, decode, encode_batch, parse_batch,
};
use crate::engine::state::flows::{BatchState, Flows, gone_counter, stored_counter};
use crate::engine::state::layout::{
    BATCHES, BATCHES_MADE, DEPENDENTS, MEMBERS, NODES, OUTCOME_CHANGES, PREREQUISITES, STORE_SPACE,
};
use crate::model::{BatchId, BatchSettings, Error, FlowMarks, JobId, Record, Result, State, When};
use crate::storage::{Commit, Head, Key, Space, TreeId, Trees};

/// Queues number their spaces from the bottom, and batches from the top.
const MAX_BATCHES: u64 = 1 << 31;

pub(crate) fn load_flows(trees: &mut Trees) -> Result<Flows> {
    let mut flows = Flows::default();
    trees.for_each(BATCHES, |trees, key, value| {
        let (space, settings) = decode(trees, &value.head, parse_batch)?;
        let batch = BatchState::new(space, settings, Node::read(trees, NodeId(key.id))?.unwrap_or_default());
        flows.insert(BatchId(key.id), BatchState { outcome: batch.outcome_now(trees), ..batch });
        Ok::<_, Error>(())
    })?;
    trees.for_each(OUTCOME_CHANGES, |_, key, _| {
        (flows.last_change, flows.last_revival, flows.has_abandoned_changes) = (key.rank, key.rank, true);
        Ok::<_, Error>(())
    })?;
    Ok(flows)
}

/// Whether any job may have a part in a flow. Each batch has a node too.
#[inline]
pub(crate) fn are_in_use(trees: &Trees) -> bool {
    trees.len(NODES) > 0
}

/// Whether a job that has yet to complete may read this finished one among its prerequisites.
pub(crate) fn is_needed(
    trees: &mut Trees,
    flows: &Flows,
    id: JobId,
    state: State,
    record: &Record,
) -> Result<bool> {
    let marks = &record.details.flow;
    // Only a dependent that runs whatever the outcome, and so still pins a batch that has failed, reads a failure.
    let is_read = |batch: &BatchState| {
        batch.node.pins > 0 && (state == State::Completed || batch.outcome == Outcome::Failed)
    };
    Ok(flows.batch_of(marks).is_some_and(is_read)
        || marks.linked && Node::read(trees, id.into())?.is_some_and(|node| node.pins > 0))
}

/// The store's flows, open for change. The caller has read each entry that it replaces.
pub(crate) struct FlowsEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub flows: &'a mut Flows,
}

impl FlowsEdit<'_, '_> {
    pub fn add_batch(&mut self, id: Option<BatchId>, settings: BatchSettings) -> Result<BatchId> {
        let made = self.commit.trees().counters(STORE_SPACE)[usize::from(BATCHES_MADE)];
        if made >= MAX_BATCHES {
            return Err(Error::invalid("the store has used up its batch numbers; back it up into a new one"));
        }
        let space = Space(u32::MAX - made as u32);
        let (head, id) =
            (encode_batch(space, &settings)?, id.unwrap_or_else(|| BatchId(self.commit.take_id())));
        self.commit.count(STORE_SPACE, BATCHES_MADE, 1);
        self.commit.put(BATCHES, Key::by_id(id.0), &head, &[]);
        self.add_node(id.into(), &Node::default());
        self.flows.insert(id, BatchState::new(space, settings, Node::default()));
        Ok(id)
    }

    pub fn change_batch(&mut self, id: BatchId, change: impl FnOnce(&mut BatchSettings)) -> Result<()> {
        let batch = self.flows.require_batch(id)?;
        let (space, mut settings) = (batch.space, batch.settings.clone());
        change(&mut settings);
        if settings != batch.settings {
            self.replace(BATCHES, Key::by_id(id.0), encode_batch(space, &settings)?)?;
        }
        if let Some(batch) = self.flows.remove(id) {
            self.flows.insert(id, BatchState { settings, ..batch });
        }
        Ok(())
    }

    /// Its members are let go as the change propagates.
    pub fn remove_batch(&mut self, id: BatchId) -> Result<()> {
        self.commit.remove(BATCHES, Key::by_id(id.0))?;
        if let Some(batch) = self.flows.remove(id) {
            self.commit.drop_space(batch.space);
            self.post(
                id.into(),
                OutcomeChange::Gone(if batch.outcome == Outcome::Succeeded {
                    batch.outcome
                } else {
                    Outcome::Failed
                }),
            );
        }
        Ok(())
    }

    pub fn add_member(&mut self, batch: BatchId, job: JobId, member: Member) {
        self.commit.put(MEMBERS, NodeId::from(batch).key_of(job), &member.encode(), &[]);
    }

    /// Counts a job into a state, with 1, or out of it, with -1.
    #[inline]
    pub fn count_member(&mut self, marks: &FlowMarks, state: State, change: i64) {
        if let Some(batch) = self.flows.batch_of(marks) {
            self.commit.count(batch.space, stored_counter(state), change);
        }
    }

    pub fn count_gone(&mut self, batch: BatchId, state: State, members: i64) {
        if let Some(batch) = self.flows.batch(batch).filter(|_| members > 0) {
            self.commit.count(batch.space, gone_counter(state), members);
        }
    }

    /// Posts a change if the batch has just finished, or is unfinished again. Returns whether it did.
    #[inline]
    pub fn review_batch(&mut self, id: BatchId) -> bool {
        let Some(batch) =
            self.flows.batch_mut(id).filter(|batch| !batch.is_open() || batch.outcome != Outcome::Pending)
        else {
            return false;
        };
        let outcome = batch.outcome_now(self.commit.trees());
        let has_changed = std::mem::replace(&mut batch.outcome, outcome) != outcome;
        if has_changed {
            self.post(id.into(), OutcomeChange::Is(outcome));
        }
        has_changed
    }

    pub fn post(&mut self, node: NodeId, change: OutcomeChange) {
        self.flows.last_change += 1;
        self.flows.has_outcome_changes = true;
        if matches!(change, OutcomeChange::Is(Outcome::Pending)) {
            self.flows.last_revival = self.flows.last_change;
        }
        self.commit.put(OUTCOME_CHANGES, Key::ranked(self.flows.last_change, node.0), &change.encode(), &[]);
    }

    pub fn add_node(&mut self, id: NodeId, node: &Node) {
        self.commit.put(NODES, id.key(), &node.encode(), &[]);
    }

    pub fn replace_node(&mut self, id: NodeId, node: &Node) -> Result<()> {
        if node.queue.is_none()
            && let Some(batch) = self.flows.batch_mut(BatchId(id.0))
        {
            batch.node = *node;
        }
        self.replace(NODES, id.key(), node.encode())
    }

    /// Adds an edge that is not there yet, and counts it in `node`, which the caller then stores.
    pub fn link(
        &mut self,
        prerequisite: NodeId,
        dependent: NodeId,
        node: &mut Node,
        when: When,
    ) -> Result<()> {
        let mut from = Node::require(self.commit.reader(), prerequisite)?;
        let edge = from.edge(when);
        from.count_outgoing(edge.state, 1);
        node.count_incoming(prerequisite, edge.state, 1);
        self.commit.put(DEPENDENTS, prerequisite.key_of(dependent), &edge.encode(), &[]);
        self.commit.put(PREREQUISITES, dependent.key_of(prerequisite), &[], &[]);
        self.replace_node(prerequisite, &from)
    }

    pub fn replace(&mut self, tree: TreeId, key: Key, head: Head) -> Result<()> {
        let entry = self.commit.detach(tree, key)?;
        self.commit.attach(entry, tree, key, head, None);
        Ok(())
    }
}
