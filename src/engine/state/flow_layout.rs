//! The entries of the trees of flows. A *node* is a batch, or a job that has prerequisites,
//! dependents or steps. An *edge* leads from a prerequisite to a dependent.
//!
//! | tree | lane / rank / id | head | body |
//! |---|---|---|---|
//! | batches | - / - / batch | the space of its counters, JSON | |
//! | members | - / batch / job | queue, score | |
//! | nodes | - / - / node | [`Node`] | |
//! | dependents | - / prerequisite / dependent | [`Edge`] | |
//! | prerequisites | - / dependent / prerequisite | | |
//! | steps | low bits of job / hash of name / job | name | encoding, result |
//! | news | - / number / node | [`OutcomeChange`] | |

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::layout::{DEPENDENTS, NODES, encode_json};
use crate::model::{BatchId, BatchSettings, Encoded, JobId, QueueId, Reader, Result, State, When, Writer};
use crate::storage::{Head, Key, Lane, Space, TreeId, Trees, Value};

/// The id of a job or a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct NodeId(pub u64);

impl From<JobId> for NodeId {
    fn from(job: JobId) -> Self {
        Self(job.0)
    }
}

impl From<BatchId> for NodeId {
    fn from(batch: BatchId) -> Self {
        Self(batch.0)
    }
}

impl NodeId {
    pub fn key(self) -> Key {
        Key::by_id(self.0)
    }

    /// The key of `other` among this node's members, dependents or prerequisites.
    pub fn key_of(self, other: impl Into<Self>) -> Key {
        Key::ranked(self.0 as i64, other.into().0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    #[default]
    Pending = 0,
    Succeeded = 1,
    /// Or cancelled.
    Failed = 2,
}

impl Outcome {
    const ALL: [Self; 3] = [Self::Pending, Self::Succeeded, Self::Failed];

    pub fn of(state: State) -> Self {
        match state {
            State::Completed => Self::Succeeded,
            State::Failed | State::Cancelled => Self::Failed,
            _ => Self::Pending,
        }
    }
}

/// It lags behind its job or batch by the changes that have not propagated yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Node {
    /// `None` for a batch.
    pub queue: Option<QueueId>,
    /// The batch that its job is a member of.
    pub batch: Option<BatchId>,
    pub outcome: Outcome,
    /// Its job or batch has left the store. The node stays while it has dependents.
    pub is_gone: bool,
    pub has_steps: bool,
    /// How many edges that lead to it are in each of these states.
    pub pending: u32,
    pub broken: u32,
    pub dead: u32,
    /// The prerequisite whose edge broke last.
    pub cause: NodeId,
    /// How many edges lead from it, and how many of those keep it from retention.
    pub dependents: u32,
    pub pins: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub when: When,
    pub state: EdgeState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EdgeState {
    Pending = 0,
    Met = 1,
    /// The prerequisite has failed, and may yet be retried.
    Broken = 2,
    /// It never will be. An edge does not leave this state.
    Dead = 3,
}

impl EdgeState {
    pub fn pins(self) -> bool {
        matches!(self, Self::Pending | Self::Met)
    }
}

impl Node {
    pub fn is_blocked(&self) -> bool {
        self.broken > 0 || self.dead > 0
    }

    /// The state of an edge that leads from this node.
    pub fn edge(&self, when: When) -> Edge {
        let state = match (self.outcome, when) {
            (Outcome::Pending, _) => EdgeState::Pending,
            (Outcome::Failed, When::Succeeded) if self.is_gone || self.dead > 0 => EdgeState::Dead,
            (Outcome::Failed, When::Succeeded) => EdgeState::Broken,
            _ => EdgeState::Met,
        };
        Edge { when, state }
    }

    /// Counts an edge from `from` to this node in, with 1, or out, with -1.
    pub fn count_incoming(&mut self, from: NodeId, state: EdgeState, change: i32) {
        let count = match state {
            EdgeState::Met => return,
            EdgeState::Pending => &mut self.pending,
            EdgeState::Broken => &mut self.broken,
            EdgeState::Dead => &mut self.dead,
        };
        *count = count.saturating_add_signed(change);
        if change > 0 && !state.pins() {
            self.cause = from;
        }
    }

    pub fn count_outgoing(&mut self, state: EdgeState, change: i32) {
        self.dependents = self.dependents.saturating_add_signed(change);
        self.pins = self.pins.saturating_add_signed(change * i32::from(state.pins()));
    }

    pub fn encode(&self) -> Head {
        let mut head = Head::with_capacity(41);
        head.u8(self.outcome as u8 | u8::from(self.is_gone) << 2 | u8::from(self.has_steps) << 3);
        head.u32(self.queue.map_or(0, |queue| queue.0));
        [self.pending, self.broken, self.dead, self.dependents, self.pins]
            .into_iter()
            .for_each(|count| head.u32(count));
        head.u64(self.batch.map_or(0, |batch| batch.0));
        head.u64(self.cause.0);
        head
    }

    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut input = Reader::new(head);
        let flags = input.u8()?;
        Some(Self {
            outcome: *Outcome::ALL.get(usize::from(flags & 3))?,
            is_gone: flags & 1 << 2 != 0,
            has_steps: flags & 1 << 3 != 0,
            queue: Some(QueueId(input.u32()?)).filter(|queue| queue.0 != 0),
            pending: input.u32()?,
            broken: input.u32()?,
            dead: input.u32()?,
            dependents: input.u32()?,
            pins: input.u32()?,
            batch: Some(BatchId(input.u64()?)).filter(|batch| batch.0 != 0),
            cause: NodeId(input.u64()?),
        })
    }

    pub fn read(trees: &mut Trees, id: NodeId) -> Result<Option<Self>> {
        read(trees, NODES, id.key(), Self::parse)
    }

    /// For one that an edge or a record names.
    pub fn require(trees: &mut Trees, id: NodeId) -> Result<Self> {
        Self::read(trees, id)?
            .ok_or_else(|| trees.corrupt(format!("the flow's node for {} is missing", id.0)))
    }
}

impl Edge {
    pub fn encode(self) -> Head {
        Head::from_slice(&[u8::from(self.when == When::Finished), self.state as u8])
    }

    pub fn parse(head: &[u8]) -> Option<Self> {
        let &[when, state] = head else { return None };
        let states = [EdgeState::Pending, EdgeState::Met, EdgeState::Broken, EdgeState::Dead];
        Some(Self {
            when: *[When::Succeeded, When::Finished].get(usize::from(when))?,
            state: *states.get(usize::from(state))?,
        })
    }

    pub fn read(trees: &mut Trees, prerequisite: NodeId, dependent: NodeId) -> Result<Option<Self>> {
        read(trees, DEPENDENTS, prerequisite.key_of(dependent), Self::parse)
    }
}

/// What has happened to a node's job or batch. It is stored in the same commit, which so needs no
/// reads, and is then propagated along the edges in slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OutcomeChange {
    Is(Outcome),
    Gone(Outcome),
    /// Only the node's own counts have changed.
    Recount,
}

impl OutcomeChange {
    pub fn encode(self) -> Head {
        Head::from_slice(&match self {
            Self::Is(outcome) => [0, outcome as u8],
            Self::Gone(outcome) => [1, outcome as u8],
            Self::Recount => [2, 0],
        })
    }

    pub fn parse(head: &[u8]) -> Option<Self> {
        let &[kind, outcome] = head else { return None };
        let outcome = *Outcome::ALL.get(usize::from(outcome))?;
        [Self::Is(outcome), Self::Gone(outcome), Self::Recount].get(usize::from(kind)).copied()
    }
}

/// Enough to find a batch's member.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub queue: QueueId,
    /// As it was pushed, which is mostly still its rank among the ready jobs.
    pub score: i64,
}

impl Member {
    pub fn encode(self) -> Head {
        let mut head = Head::new();
        head.u32(self.queue.0);
        head.i64(self.score);
        head
    }

    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut input = Reader::new(head);
        Some(Self { queue: QueueId(input.u32()?), score: input.i64()? })
    }
}

pub(crate) fn encode_batch(space: Space, settings: &BatchSettings) -> Result<Head> {
    Ok([&space.0.to_le_bytes()[..], &encode_json(settings)?].concat().into())
}

pub(crate) fn parse_batch(head: &[u8]) -> Option<(Space, BatchSettings)> {
    let mut input = Reader::new(head);
    Some((Space(input.u32()?), serde_json::from_slice(input.rest()).ok()?))
}

/// A job's steps lie together in one lane, and each is found by its name without a scan.
pub(crate) fn step_key(job: JobId, name: &str) -> Key {
    Key { lane: Lane(job.0 as u32), rank: SipHasher13::new().hash(name.as_bytes()) as i64, id: job.0 }
}

/// A step carries its own shape, so that a migration of the queue does not concern it.
pub(crate) fn encode_step(result: &Encoded) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    body.long(&encode_json(&result.encoding)?);
    body.bytes(&result.bytes);
    Ok(body)
}

pub(crate) fn parse_step(body: &[u8]) -> Option<Encoded> {
    let mut input = Reader::new(body);
    Some(Encoded { encoding: serde_json::from_slice(input.long()?).ok()?, bytes: input.rest().into() })
}

/// Up to `max` of a node's members, dependents or prerequisites, from an id on. Only the end gives none.
pub(crate) fn neighbours(
    trees: &mut Trees,
    tree: TreeId,
    of: NodeId,
    from: NodeId,
    max: usize,
) -> Result<Vec<(NodeId, Value)>> {
    let page =
        trees.scan(tree, of.key_of(from), max)?.into_iter().take_while(|(key, _)| key.rank == of.0 as i64);
    Ok(page.map(|(key, value)| (NodeId(key.id), value)).collect())
}

pub(crate) fn decode<T>(trees: &Trees, head: &[u8], parse: fn(&[u8]) -> Option<T>) -> Result<T> {
    parse(head).ok_or_else(|| trees.corrupt("an entry of a flow makes no sense"))
}

pub(crate) fn read<T>(
    trees: &mut Trees,
    tree: TreeId,
    key: Key,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Option<T>> {
    trees.head(tree, key)?.map(|head| decode(trees, &head, parse)).transpose()
}
