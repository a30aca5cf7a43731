//! Propagating outcomes along the edges of flows: releasing dependents, cancelling them, making them wait
//! again, and letting go of what no flow needs any more.
//!
//! Changes are dealt with oldest first, and each only ends once nothing is left to change. So any
//! slice may be the last before a crash. A job that this cancels is a change itself, which is why a
//! long chain needs no recursion.
//!
//! Every part first reads all that it needs. Each gives `None` if the commit must end before it.

use super::done;
use super::moves;
use super::prefetch::{self, Goal};
use crate::engine::policy::{keys, retention};
use crate::engine::runtime::context::{Changes, StepContext};
use crate::engine::state::flow_layout::{
    Edge, EdgeState, Member, Node, NodeId, Outcome, OutcomeChange, decode, neighbours, read,
};
use crate::engine::state::layout::{
    BATCHES, DEPENDENTS, MEMBERS, NODES, OUTCOME_CHANGES, PREREQUISITES, STEPS, TreeKind,
};
use crate::engine::state::record_layout::record_at;
use crate::model::{BatchId, EventKind, JobId, QueueId, Record, Result, State};
use crate::storage::{Key, Lane, Reservation, Trees};

/// Bounds a slice that changes little, and so would not fill its commit.
const READS_PER_SLICE: usize = 2048;
const PAGE_ENTRIES: usize = 32;

/// Returns whether that was all of them.
pub(crate) fn propagate_slice(step: &mut StepContext) -> Result<bool> {
    // An import adds edges after their nodes, and propagates outcomes once all are there.
    if step.storage.trees().len(OUTCOME_CHANGES) == 0 || step.state.is_importing {
        return Ok(true);
    }
    step.commit(Reservation::FOR_MOVES, |changes| {
        let mut slice = Slice { changes, reads: 0 };
        while let Some(key) = slice.changes.commit.trees().first(OUTCOME_CHANGES) {
            if slice.propagate(key)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    })
}

/// Like `?`, for the end of the slice.
macro_rules! or_stop {
    ($part:expr) => {
        match $part? {
            Some(value) => value,
            None => return Ok(None),
        }
    };
}

struct Slice<'a, 's> {
    changes: &'a mut Changes<'s>,
    reads: usize,
}

/// A job that is waiting or held, and has been read for any move.
struct Parked {
    queue: QueueId,
    kind: TreeKind,
    record: Record,
}

impl Slice<'_, '_> {
    fn read<T>(&mut self, read: impl FnOnce(&mut Trees) -> Result<T>) -> Result<Option<T>> {
        self.reads += 1;
        if self.reads > READS_PER_SLICE || self.changes.commit.is_full() {
            Ok(None)
        } else {
            self.changes.commit.try_read(read)
        }
    }

    fn propagate(&mut self, key: Key) -> Result<Option<()>> {
        let id = NodeId(key.id);
        let (change, stored) = or_stop!(self.read(|trees| Ok((
            read(trees, OUTCOME_CHANGES, key, OutcomeChange::parse)?,
            Node::read(trees, id)?
        ))));
        if let Some(stored) = stored {
            let mut node = match change {
                Some(OutcomeChange::Is(outcome)) => Node { outcome, ..stored },
                Some(OutcomeChange::Gone(outcome)) => Node { outcome, is_gone: true, ..stored },
                Some(OutcomeChange::Recount) | None => stored,
            };
            if node != stored {
                self.changes.flows().replace_node(id, &node)?;
            }
            // A job that is retried in vain is cancelled again below, so its dependents need not stir.
            let is_doomed = node.outcome == Outcome::Pending
                && node.is_blocked()
                && or_stop!(self.find_parked(id, &node)).is_some_and(|job| job.kind == TreeKind::Waiting);
            if !is_doomed {
                or_stop!(self.tell_dependents(id, &mut node));
            }
            if node.is_gone || node.queue.is_some() && node.outcome == Outcome::Succeeded {
                or_stop!(self.drop_prerequisites(id, &mut node));
            }
            if node.is_gone {
                or_stop!(if node.queue.is_some() {
                    self.drop_steps(id, &node)
                } else {
                    self.drop_members(id)
                });
            }
            let parked = or_stop!(self.find_parked(id, &node));
            self.tend(id, &node, parked)?;
        }
        self.changes.flows.next_dependent = NodeId(0);
        self.changes.commit.remove(OUTCOME_CHANGES, key).map(Some)
    }

    fn tell_dependents(&mut self, id: NodeId, node: &mut Node) -> Result<Option<()>> {
        while node.dependents > 0 {
            let (from, max) = (self.changes.flows.next_dependent, PAGE_ENTRIES.min(node.dependents as usize));
            let page = or_stop!(self.read(|trees| neighbours(trees, DEPENDENTS, id, from, max)));
            if page.is_empty() {
                break;
            }
            for (dependent, value) in page {
                let edge = decode(self.changes.commit.trees(), &value.head, Edge::parse)?;
                if edge.state != EdgeState::Dead && edge != node.edge(edge.when) {
                    or_stop!(self.change_edge(id, node, dependent, edge));
                }
                self.changes.flows.next_dependent = NodeId(dependent.0 + 1);
            }
        }
        Ok(Some(()))
    }

    fn change_edge(
        &mut self,
        id: NodeId,
        node: &mut Node,
        dependent: NodeId,
        old: Edge,
    ) -> Result<Option<()>> {
        let mut to = or_stop!(self.read(|trees| Node::require(trees, dependent)));
        let (parked, new) = (or_stop!(self.find_parked(dependent, &to)), node.edge(old.when));
        for (state, change) in [(old.state, -1), (new.state, 1)] {
            node.count_outgoing(state, change);
            to.count_incoming(id, state, change);
        }
        let mut flows = self.changes.flows();
        flows.replace(DEPENDENTS, id.key_of(dependent), new.encode())?;
        flows.replace_node(dependent, &to)?;
        if old.state.pins() != new.state.pins() {
            flows.replace_node(id, node)?;
        }
        if new.state == EdgeState::Dead && to.dead == 1 && to.outcome == Outcome::Failed {
            // Nothing will bring it back, and its own dependents must learn that.
            flows.post(dependent, OutcomeChange::Recount);
        }
        self.tend(dependent, &to, parked).map(Some)
    }

    /// For a job that will never run again, or a batch that is gone.
    fn drop_prerequisites(&mut self, id: NodeId, node: &mut Node) -> Result<Option<()>> {
        loop {
            let Some((prerequisite, _)) =
                or_stop!(self.read(|trees| neighbours(trees, PREREQUISITES, id, NodeId(0), 1))).pop()
            else {
                return Ok(Some(()));
            };
            let (edge, mut from) = or_stop!(self.read(|trees| Ok((
                Edge::read(trees, prerequisite, id)?,
                Node::require(trees, prerequisite)?
            ))));
            let parked = or_stop!(self.find_parked(prerequisite, &from));
            self.changes.commit.remove(PREREQUISITES, id.key_of(prerequisite))?;
            self.changes.commit.remove(DEPENDENTS, prerequisite.key_of(id))?;
            let state = edge.map_or(EdgeState::Met, |edge| edge.state);
            from.count_outgoing(state, -1);
            self.changes.flows().replace_node(prerequisite, &from)?;
            if state != EdgeState::Met {
                node.count_incoming(prerequisite, state, -1);
                self.changes.flows().replace_node(id, node)?;
            }
            self.tend(prerequisite, &from, parked)?;
        }
    }

    fn drop_steps(&mut self, id: NodeId, node: &Node) -> Result<Option<()>> {
        let mut from = Key { lane: Lane(id.0 as u32), ..Key::MIN };
        while node.has_steps
            && let Some(key) = or_stop!(self.read(|trees| {
                let key = trees.first_in_lane(STEPS, from)?;
                key.map_or(Ok(()), |key| trees.prefetch(STEPS, key)).map(|()| key)
            }))
        {
            // Jobs whose ids agree in their low bits share a lane.
            if key.id == id.0 {
                self.changes.commit.remove(STEPS, key)?;
            }
            from = key.successor();
        }
        Ok(Some(()))
    }

    fn drop_members(&mut self, batch: NodeId) -> Result<Option<()>> {
        loop {
            let page =
                or_stop!(self.read(|trees| neighbours(trees, MEMBERS, batch, NodeId(0), PAGE_ENTRIES)));
            if page.is_empty() {
                return Ok(Some(()));
            }
            for (id, value) in page {
                let queue = decode(self.changes.commit.trees(), &value.head, Member::parse)?.queue;
                let (node, parked) = (
                    or_stop!(self.read(|trees| Node::read(trees, id))),
                    or_stop!(self.find_parked_in(queue, id)),
                );
                self.changes.commit.remove(MEMBERS, batch.key_of(id))?;
                match (node, parked) {
                    (Some(node), parked) => self.tend(id, &node, parked)?,
                    (None, Some(parked)) => self.let_go(id, parked, Links::None)?,
                    (None, None) => {}
                }
            }
        }
    }

    /// Reads what [`tend`](Self::tend) needs.
    fn find_parked(&mut self, id: NodeId, node: &Node) -> Result<Option<Option<Parked>>> {
        match node.queue {
            _ if node.is_gone => Ok(Some(None)),
            Some(queue) => self.find_parked_in(queue, id),
            None => self.read(|trees| trees.prefetch(BATCHES, id.key()).map(|()| None)),
        }
    }

    fn find_parked_in(&mut self, queue: QueueId, id: NodeId) -> Result<Option<Option<Parked>>> {
        let find = |trees: &mut Trees| {
            let kinds = TreeKind::BY_ID.into_iter().filter(|&kind| kind != TreeKind::Running);
            let parked = |kind| {
                record_at(trees, queue.tree(kind), id.key())
                    .map(|record| Some(Parked { queue, kind, record: record? }))
                    .transpose()
            };
            kinds.into_iter().find_map(parked).transpose()
        };
        let Some(parked) = or_stop!(self.read(find)) else { return Ok(Some(None)) };
        let is_read =
            prefetch::for_move(&mut self.changes.queue(queue)?, parked.kind, id.key(), Goal::Requeued)?;
        Ok(is_read.then_some(Some(parked)))
    }

    /// Does to a node's job or batch whatever the node now calls for.
    fn tend(&mut self, id: NodeId, node: &Node, parked: Option<Parked>) -> Result<()> {
        if node.is_gone {
            return if node.dependents == 0 { self.changes.commit.remove(NODES, id.key()) } else { Ok(()) };
        } else if self.changes.flows.batch(BatchId(id.0)).is_some() {
            // One of its guests may have moved.
            if self.changes.flows().review_batch(BatchId(id.0)) {
                self.changes.events.job_ended(Some(JobId(id.0)));
            }
            // Storing it again also puts it back in line to expire, once its dependents let it.
            let finished_at = |since: Option<_>| {
                (node.outcome != Outcome::Pending).then(|| since.unwrap_or(self.changes.now.wall()))
            };
            let time = finished_at(self.changes.flows.require_batch(BatchId(id.0))?.settings.finished_at);
            return self.changes.flows().change_batch(BatchId(id.0), |settings| settings.finished_at = time);
        }
        let Some(parked) = parked else { return Ok(()) };
        let (flow, state) = (parked.record.details.flow, parked.kind.state().unwrap_or(State::Waiting));
        let is_needed =
            node.pins > 0 || flow.blocked && node.dead == 0 || self.changes.flows.batch_of(&flow).is_some();
        match state {
            State::Waiting if parked.record.details.follows.is_some() => Ok(()),
            State::Waiting if node.is_blocked() => self.block(id, node.cause, &parked),
            // One of its prerequisites may be about to wait again, so it is looked at once that is known.
            State::Waiting if node.pending == 0 && self.has_revivals_ahead() => {
                self.changes.flows().post(id, OutcomeChange::Recount);
                Ok(())
            }
            State::Waiting if node.pending == 0 => self.release(id, &parked),
            State::Cancelled if flow.blocked && !node.is_blocked() => self.unblock(id, &parked),
            // If the outcomes differ, a change of the job is still to come.
            _ if state.is_finished() && !is_needed && node.outcome == Outcome::of(state) => {
                let has_links = node.dependents > 0
                    || node.has_steps
                    || flow.prerequisites > 0 && state != State::Completed;
                self.let_go(id, parked, if has_links { Links::Some } else { Links::NoneLeft })
            }
            _ => Ok(()),
        }
    }

    fn has_revivals_ahead(&self) -> bool {
        self.changes
            .commit
            .trees()
            .first(OUTCOME_CHANGES)
            .is_some_and(|current| current.rank < self.changes.flows.last_revival)
    }

    fn release(&mut self, id: NodeId, parked: &Parked) -> Result<()> {
        let mut edit = self.changes.queue(parked.queue)?;
        moves::leave(&mut edit, parked.kind, id.key()).and_then(|job| moves::unblock(&mut edit, job))
    }

    fn block(&mut self, id: NodeId, cause: NodeId, parked: &Parked) -> Result<()> {
        let reason = match self.changes.flows.batch(BatchId(cause.0)) {
            Some(batch) => format!("its prerequisite, batch {:?}, did not succeed", batch.settings.name),
            None if cause == NodeId::default() => "one of its prerequisites was lost".to_owned(),
            None => match self.changes.commit.try_read(|trees| Node::read(trees, cause))?.flatten() {
                Some(Node { queue: None, .. }) => {
                    "its prerequisite was deleted, and had not succeeded".to_owned()
                }
                _ => format!("its prerequisite, job {}, failed or was cancelled", cause.0),
            },
        };
        let mut edit = self.changes.queue(parked.queue)?;
        let mut job = moves::leave(&mut edit, parked.kind, id.key())?;
        moves::record_end(&mut edit, EventKind::Cancelled, &job, Some(&reason));
        job.add_error(&edit, &reason);
        job.record.details.flow.blocked = true;
        done::finish(&mut edit, job, TreeKind::Cancelled, None)
    }

    /// If it has nothing left to wait for, its own change releases it.
    fn unblock(&mut self, id: NodeId, parked: &Parked) -> Result<()> {
        let mut edit = self.changes.queue(parked.queue)?;
        if keys::is_lost(edit.commit.reader(), parked.queue, &parked.record, edit.now)? {
            // Another job does its work now, so it stays cancelled like any other.
            edit.flows().post(id, OutcomeChange::Recount);
            return moves::amend(&mut edit, parked.kind, id.key(), |record| {
                record.details.flow.blocked = false
            });
        }
        let mut job = moves::leave(&mut edit, parked.kind, id.key())?;
        edit.keys().retake(job.id, &mut job.record)?;
        moves::wait(&mut edit, job)
    }

    /// Hands a finished job over to its queue's retention.
    fn let_go(&mut self, id: NodeId, parked: Parked, links: Links) -> Result<()> {
        let Some(state) = parked.kind.state().filter(|state| state.is_finished()) else { return Ok(()) };
        let mut edit = self.changes.queue(parked.queue)?;
        let mut job = moves::leave(&mut edit, parked.kind, id.key())?;
        job.record.details.flow.batch = None;
        if links != Links::Some {
            job.record.details.flow = Default::default();
        }
        if links == Links::NoneLeft {
            edit.commit.remove(NODES, id.key())?;
        }
        let kind = TreeKind::for_job(state, &job.record);
        if edit.commit.is_short_of_room() && retention::is_dispensable(edit.queue, kind) {
            return moves::discard(&mut edit, job, state);
        }
        moves::enter(&mut edit, job, kind, None)?;
        edit.queue.may_have_timers = true;
        super::eviction::evict_due(&mut edit, kind, 1).map(drop)
    }
}

/// What ties a job to a flow, besides a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Links {
    None,
    /// Only its node, which can go.
    NoneLeft,
    Some,
}
