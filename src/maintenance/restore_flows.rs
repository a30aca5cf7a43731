//! Rebuilding flows from their items. What is lost of one counts as failed, so that no job runs on
//! a part of what it was to wait for.

use std::collections::BTreeMap;

use super::flow_item::{FlowItem, total};
use crate::engine::jobs::steps;
use crate::engine::runtime::context::{Changes, QueueEdit};
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::flow_layout::{Edge, Node, NodeId, Outcome, OutcomeChange, step_key};
use crate::engine::state::flows::{counts_from, stored_counter};
use crate::engine::state::layout::{NODES, STEPS};
use crate::model::{BatchId, Error, FlowMarks, JobId, QueueId, Record, Result, State, Wait, check_name};
use crate::storage::{Key, Reservation};

const SLICE_NODES: usize = 512;
/// Far beyond any real batch, and far enough from `u64::MAX` that sums never overflow.
const MAX_MEMBERS: u64 = 1 << 56;

#[derive(Default)]
pub(super) struct FlowRestorer {
    /// The batches whose members are still coming, each with how many it had.
    unsettled: BTreeMap<BatchId, u64>,
    /// The jobs that lack some of their edges so far, and how many.
    missing_edges: BTreeMap<JobId, u32>,
}

/// Checks a job's marks, and drops a batch that is not there.
pub(super) fn admit_job(edit: &mut QueueEdit, id: JobId, state: State, record: &mut Record) -> Result<()> {
    let (is_successor, flow) = (record.details.follows.is_some(), &mut record.details.flow);
    if (state == State::Waiting && flow.prerequisites == 0 && !is_successor)
        || (flow.prerequisites > 0 && !flow.linked)
    {
        return Err(Error::invalid(format!(
            "job {id} must have prerequisites if it is waiting, and be linked if it has any"
        )));
    }
    flow.batch = flow.batch.filter(|&batch| edit.flows.batch(batch).is_some());
    if flow.linked {
        let node = Node {
            queue: Some(edit.queue.id),
            batch: flow.batch,
            outcome: Outcome::of(state),
            ..Node::default()
        };
        if Node::read(edit.commit.reader(), id.into())?.is_some() {
            return Err(Error::invalid(format!("job {id} is also said to be gone")));
        }
        edit.flows().add_node(id.into(), &node);
    }
    Ok(())
}

impl FlowRestorer {
    pub fn expect_edges(&mut self, id: JobId, state: State, flow: &FlowMarks) {
        if flow.prerequisites > 0 && state != State::Completed {
            self.missing_edges.insert(id, flow.prerequisites);
        }
    }

    /// The caller has checked the item's ids against the store's next one.
    pub fn restore(&mut self, engine: &Engine, item: &FlowItem) -> Result<()> {
        if !matches!(item, FlowItem::Batch { .. }) {
            self.settle_batches(engine)?;
        }
        let body =
            if let FlowItem::Step { result, .. } = item { steps::body(result)? } else { Default::default() };
        engine.step(|step| step.commit(Reservation::to_grow(body.len()), |changes| match *item {
            FlowItem::Batch { id, ref settings, ref gone, members } => {
                check_name("batch name", &settings.name)?;
                if changes.flows.named(&settings.name).is_some() || total(gone).max(members) > MAX_MEMBERS || gone.unfinished() > 0 || Node::read(changes.commit.reader(), id.into())?.is_some() {
                    return Err(Error::invalid(format!("batch {:?} appears twice, or its counts make no sense", settings.name)));
                }
                changes.flows().add_batch(Some(id), settings.clone())?;
                State::ALL.iter().for_each(|&state| changes.flows().count_gone(id, state, gone.of(state) as i64));
                self.unsettled.insert(id, members);
                Ok(())
            }
            FlowItem::Gone { id, succeeded } => {
                let outcome = if succeeded { Outcome::Succeeded } else { Outcome::Failed };
                if Node::read(changes.commit.reader(), id)?.is_none() {
                    // Of its queue, it only matters that it had one.
                    changes.flows().add_node(id, &Node { queue: Some(QueueId(u32::MAX)), outcome, is_gone: true, ..Node::default() });
                }
                Ok(())
            }
            FlowItem::Edge { job: JobId(batch), after: guest, when } if changes.flows.batch(BatchId(batch)).is_some() => {
                let mut node = Node::require(changes.commit.reader(), NodeId(batch))?;
                if Node::read(changes.commit.reader(), guest)?.is_none_or(|guest| guest.queue.is_none()) {
                    return Err(Error::invalid(format!("batch {batch} cannot wait for {}, which is no linked job", guest.0)));
                } else if Edge::read(changes.commit.reader(), guest, NodeId(batch))?.is_none() {
                    changes.flows().link(guest, NodeId(batch), &mut node, when)?;
                    changes.flows().replace_node(NodeId(batch), &node)?;
                    changes.flows().review_batch(BatchId(batch));
                }
                Ok(())
            }
            FlowItem::Edge { job, after, when } => {
                let mut node = job_node(changes, job)?;
                if node.is_gone || node.outcome == Outcome::Succeeded || Edge::read(changes.commit.reader(), after, job.into())?.is_some() {
                    return Ok(());
                } else if after == job.into() || !self.missing_edges.contains_key(&job) || Node::read(changes.commit.reader(), after)?.is_none() {
                    return Err(Error::invalid(format!("job {job} cannot wait for {}, which is not linked or is one prerequisite too many", after.0)));
                }
                changes.flows().link(after, job.into(), &mut node, when)?;
                if let Some(missing @ 2..) = self.missing_edges.remove(&job) {
                    self.missing_edges.insert(job, missing - 1);
                }
                changes.flows().replace_node(job.into(), &node)
            }
            FlowItem::Step { job, ref name, .. } => {
                check_name("step name", name)?;
                let node = job_node(changes, job)?;
                if !node.is_gone && changes.commit.reader().head(STEPS, step_key(job, name))?.is_none() {
                    changes.flows().replace_node(job.into(), &Node { has_steps: true, ..node })?;
                    steps::put(&mut changes.commit, job, name, body.clone());
                }
                Ok(())
            }
        }))
    }

    /// Gives the batches their outcomes, from which their edges start.
    fn settle_batches(&mut self, engine: &Engine) -> Result<()> {
        while let Some((id, members)) = self.unsettled.pop_first() {
            engine.step(|step| {
                step.commit(Reservation::FOR_MOVES, |changes| {
                    let node = Node::require(changes.commit.reader(), id.into())?;
                    let found = total(&counts_from(
                        changes.commit.trees().counters(changes.flows.require_batch(id)?.space),
                        stored_counter,
                    ));
                    changes.flows().count_gone(id, State::Cancelled, members.saturating_sub(found) as i64);
                    changes.flows().review_batch(id);
                    let outcome = changes.flows.require_batch(id)?.outcome;
                    changes.flows().replace_node(id.into(), &Node { outcome, ..node })
                })
            })?;
        }
        Ok(())
    }

    /// Has every node looked at once the import has ended.
    pub fn finish(&mut self, engine: &Engine) -> Result<()> {
        self.settle_batches(engine)?;
        while let Some((job, missing)) = self.missing_edges.pop_first() {
            engine.step(|step| {
                step.commit(Reservation::FOR_MOVES, |changes| {
                    let node = job_node(changes, job)?;
                    changes.flows().replace_node(job.into(), &Node { dead: node.dead + missing, ..node })
                })
            })?;
        }
        let mut from = Key::MIN;
        engine.run(Wait::Never, |step| {
            let page = step.storage.reader().scan(NODES, from, SLICE_NODES)?;
            let Some((last, _)) = page.last() else { return Ok(Step::Done(())) };
            step.commit(Reservation::FOR_MOVES, |changes| {
                for (key, _) in &page {
                    changes.flows().review_batch(BatchId(key.id));
                    changes.flows().post(NodeId(key.id), OutcomeChange::Recount);
                }
                from = last.successor();
                Ok(Step::Again)
            })
        })
    }
}

fn job_node(changes: &mut Changes, job: JobId) -> Result<Node> {
    let node = Node::read(changes.commit.reader(), job.into())?.filter(|node| node.queue.is_some());
    node.ok_or_else(|| {
        Error::invalid(format!("job {job} has an edge or a step, and is not there or not linked"))
    })
}
