//! Flows as items. They hold only what cannot be worked out again: a restore recounts the members
//! and gives each edge its state.

use crate::engine::state::flow_layout::{
    Edge, Node, NodeId, Outcome, OutcomeChange, parse_batch, parse_step,
};
use crate::engine::state::flows::{counts_from, gone_counter, stored_counter};
use crate::engine::state::layout::{BATCHES, DEPENDENTS, NODES, OUTCOME_CHANGES, STEPS};
use crate::model::{BatchId, BatchSettings, Counts, Encoded, JobId, State, When};
use crate::storage::{CounterValues, Key, Space, TreeId};

/// Their items come before all jobs.
pub(super) const BEFORE_JOBS: [TreeId; 1] = [BATCHES];
/// Their items come after all jobs, in this order.
pub(super) const AFTER_JOBS: [TreeId; 4] = [NODES, OUTCOME_CHANGES, DEPENDENTS, STEPS];

pub(crate) enum FlowItem {
    Batch {
        id: BatchId,
        settings: BatchSettings,
        /// The members that have left the store.
        gone: Counts,
        /// How many have not.
        members: u64,
    },
    /// A prerequisite that has left the store.
    Gone {
        id: NodeId,
        succeeded: bool,
    },
    Edge {
        job: JobId,
        after: NodeId,
        when: When,
    },
    Step {
        job: JobId,
        name: Box<str>,
        result: Encoded,
    },
}

/// The outer `None` is an entry that makes no sense, and the inner one an entry that is no item.
pub(super) fn decode_flow_item(
    tree: TreeId,
    key: Key,
    head: &[u8],
    body: &[u8],
    counters: impl Fn(Space) -> CounterValues,
) -> Option<Option<FlowItem>> {
    let gone = |outcome| FlowItem::Gone { id: NodeId(key.id), succeeded: outcome == Outcome::Succeeded };
    Some(match tree {
        BATCHES => {
            let (space, settings) = parse_batch(head)?;
            let members = total(&counts_from(counters(space), stored_counter));
            Some(FlowItem::Batch {
                id: BatchId(key.id),
                settings,
                gone: counts_from(counters(space), gone_counter),
                members,
            })
        }
        NODES => Node::parse(head).map(|node| node.is_gone.then(|| gone(node.outcome)))?,
        OUTCOME_CHANGES => {
            if let OutcomeChange::Gone(outcome) = OutcomeChange::parse(head)? {
                Some(gone(outcome))
            } else {
                None
            }
        }
        DEPENDENTS => Some(FlowItem::Edge {
            job: JobId(key.id),
            after: NodeId(key.rank as u64),
            when: Edge::parse(head)?.when,
        }),
        _ => Some(FlowItem::Step {
            job: JobId(key.id),
            name: str::from_utf8(head).ok()?.into(),
            result: parse_step(body)?,
        }),
    })
}

pub(super) fn total(counts: &Counts) -> u64 {
    State::ALL.iter().map(|&state| counts.of(state)).fold(0, u64::saturating_add)
}
