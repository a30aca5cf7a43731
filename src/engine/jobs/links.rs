//! What flows add to a commit of pushes: members for batches, edges, and a job that waits for its children.

use std::collections::{BTreeMap, BTreeSet};

use super::by_id::{Found, locate};
use super::cycles::{JobRef, NewWaits};
use super::updates::Successors;
use super::{moves, prefetch, propagation, steps};
use crate::engine::policy::keys;
use crate::engine::runtime::context::{Changes, StepContext};
use crate::engine::state::flow_layout::{Edge, Node, NodeId, Outcome, OutcomeChange, step_key};
use crate::engine::state::layout::{MEMBERS, OUTCOME_CHANGES, STEPS, TreeKind};
use crate::engine::state::record_layout::record_at;
use crate::model::{
    Ack, BatchId, Codec, Error, FlowMarks, JobId, JobOptions, LeaseToken, NewJob, Prerequisite, Pushed,
    Result, State, When,
};
use crate::storage::{Key, Trees};

/// Found before the commit's first change, with all read that applying it needs.
#[derive(Default)]
pub(super) struct LinkPlan {
    /// The pushes that get a node, by their index, each with its prerequisites.
    new_nodes: BTreeMap<usize, BTreeSet<JobRef>>,
    /// The stored jobs that are named. `None` for one that has its node and is where it belongs.
    named: BTreeMap<JobId, Option<(Found, FlowMarks)>>,
    parent: Option<Parent>,
    /// The unfinished holders of keys that pushes into a batch have found taken. That batch is to wait for them.
    pub guests: BTreeSet<(JobRef, BatchId)>,
    /// The pushes whose new successors get a node.
    pub new_successors: BTreeSet<usize>,
}

/// A running job that is to wait for the commit's pushes.
struct Parent {
    token: LeaseToken,
    step: Box<str>,
    children: Vec<JobRef>,
    /// Those that it does not wait for yet.
    unlinked: BTreeSet<JobRef>,
}

impl LinkPlan {
    /// `None` if the step has had to propagate outcomes first, and must be run again.
    pub fn new(
        step: &mut StepContext,
        jobs: &[NewJob],
        duplicates: &[(usize, JobRef)],
        successors: &Successors,
        acks: &[Ack],
    ) -> Result<Option<Self>> {
        let resolve = |job: JobRef| job.resolve(duplicates);
        let to_wait_for = |index: usize| match resolve(JobRef::New(index)) {
            job @ JobRef::Stored(id) => successors.of(id, &jobs[index].options).unwrap_or(job),
            job => job,
        };
        let mut plan = Self::default();
        prefetch::each(duplicates.iter(), |&(index, holder)| {
            let (Some(batch), holder) = (jobs[index].options.batch(), resolve(holder)) else { return Ok(()) };
            if step.state.flows.batch(batch).is_none() || !takes_members(step, batch, acks)? {
                return Ok(());
            }
            for guest in [holder, to_wait_for(index)] {
                if is_new_guest(step.storage.reader(), guest, holder, batch, jobs)? {
                    plan.guests.insert((guest, batch));
                }
            }
            Ok(())
        })?;
        let waits = acks.iter().find_map(|ack| Some((ack.token, Box::from(ack.waits_as()?))));
        let has_edges = waits.is_some()
            || !plan.guests.is_empty()
            || jobs.iter().any(|job| !job.options.prerequisites().is_empty());
        // An edge starts in the state that its node gives it, so no node may lag behind.
        if has_edges && step.state.is_importing {
            return Err(Error::Importing);
        } else if has_edges && step.storage.trees().len(OUTCOME_CHANGES) > 0 {
            return propagation::propagate_slice(step).map(|_| None);
        }
        let new_jobs = || {
            jobs.iter().enumerate().filter(|(index, _)| resolve(JobRef::New(*index)) == JobRef::New(*index))
        };
        let mut named = new_jobs().flat_map(|(_, job)| &job.options.flow).flat_map(|flow| &flow.named);
        if let Some(gone) = named.find(|batch| step.state.flows.batch(batch.id).is_none()) {
            return Err(Error::NoSuchBatch { batch: gone.name.to_string() });
        }
        check_batches(step, new_jobs().filter_map(|(_, job)| job.options.batch()), acks)?;

        prefetch::each(plan.guests.clone().into_iter(), |(guest, batch)| {
            Node::require(step.storage.reader(), batch.into())?;
            plan.name(step.storage.reader(), guest)
        })?;
        prefetch::each(new_jobs(), |(index, job)| {
            prefetch::each(job.options.prerequisites().iter(), |prerequisite| {
                let named = match *prerequisite {
                    Prerequisite::Pending(pending) => to_wait_for(pending.index),
                    Prerequisite::Job(id) => JobRef::Stored(id),
                    Prerequisite::Batch(batch) => {
                        step.state.flows.require_batch(batch)?;
                        plan.new_nodes.entry(index).or_default().insert(JobRef::Stored(JobId(batch.0)));
                        return Node::require(step.storage.reader(), batch.into()).map(drop);
                    }
                };
                plan.new_nodes.entry(index).or_default().insert(named);
                plan.name(step.storage.reader(), named)
            })
        })?;
        if let Some((token, name)) = waits {
            plan.add_parent(step.storage.reader(), token, name, (0..jobs.len()).map(to_wait_for))?;
        }
        if has_edges {
            plan.check_for_circles(step.storage.reader(), jobs, successors)?;
        }
        Ok(Some(plan))
    }

    /// Makes sure that the job will have a node.
    fn name(&mut self, trees: &mut Trees, job: JobRef) -> Result<()> {
        let id = match job {
            JobRef::New(index) => {
                self.new_nodes.entry(index).or_default();
                return Ok(());
            }
            JobRef::NewSuccessor(index) => {
                self.new_successors.insert(index);
                return Ok(());
            }
            JobRef::Stored(id) if self.named.contains_key(&id) => return Ok(()),
            JobRef::Stored(id) => id,
        };
        let mut to_link = None;
        if Node::read(trees, id.into())?
            .is_none_or(|node| node.queue.is_none() || node.outcome != Outcome::Pending)
        {
            let found = locate(trees, id)?.ok_or(Error::NoSuchJob { id })?;
            let flow = record_at(trees, found.queue.tree(found.kind), found.key)?
                .ok_or(Error::NoSuchJob { id })?
                .details
                .flow;
            to_link = (!flow.linked || found.kind != found.kind.held()).then_some((found, flow));
        }
        self.named.insert(id, to_link);
        Ok(())
    }

    fn add_parent(
        &mut self,
        trees: &mut Trees,
        token: LeaseToken,
        step: Box<str>,
        pushes: impl Iterator<Item = JobRef>,
    ) -> Result<()> {
        if trees.head(STEPS, step_key(token.id, &step))?.is_some() {
            return Err(Error::step_taken(&step));
        }
        self.name(trees, JobRef::Stored(token.id))?;
        let mut parent = Parent { token, step, children: Vec::new(), unlinked: BTreeSet::new() };
        prefetch::each(pushes, |child| {
            match self.name(trees, child) {
                // Its key is taken by a job that is gone. There is nothing to wait for, and reading it is an error.
                Err(Error::NoSuchJob { .. }) => {
                    parent.children.push(child);
                    return Ok(());
                }
                named => named?,
            }
            parent.children.push(child);
            let edge = if let JobRef::Stored(id) = child {
                Edge::read(trees, id.into(), token.id.into())?
            } else {
                None
            };
            parent.unlinked.extend(edge.is_none().then_some(child));
            Ok(())
        })?;
        self.parent = Some(parent);
        Ok(())
    }

    fn check_for_circles(&self, trees: &mut Trees, jobs: &[NewJob], successors: &Successors) -> Result<()> {
        let as_ref = |batch: BatchId| JobRef::Stored(JobId(batch.0));
        let (mut waits, mut starts) = (NewWaits::default(), BTreeSet::new());
        for (&index, prerequisites) in &self.new_nodes {
            prerequisites.iter().for_each(|&prerequisite| waits.add(prerequisite, JobRef::New(index)));
            if let Some(batch) = jobs[index].options.batch().filter(|_| !prerequisites.is_empty()) {
                waits.add(JobRef::New(index), as_ref(batch));
                starts.insert(as_ref(batch));
            }
        }
        successors.0.iter().for_each(|(&holder, &next)| waits.add(JobRef::Stored(holder), next));
        for &(guest, batch) in &self.guests {
            waits.add(guest, as_ref(batch));
            starts.insert(as_ref(batch));
        }
        for (&id, to_link) in &self.named {
            to_link
                .and_then(|(_, flow)| flow.batch)
                .into_iter()
                .for_each(|batch| waits.add(JobRef::Stored(id), as_ref(batch)));
        }
        if let Some(Parent { token, unlinked, .. }) = &self.parent {
            let record = record_at(trees, token.queue.tree(TreeKind::Running), Key::by_id(token.id.0))?;
            if let Some((next, _)) =
                keys::successor(trees, token.queue, token.id, &record.unwrap_or_default())?
            {
                waits.add(JobRef::Stored(token.id), JobRef::Stored(next));
            }
            let may_wait = |child: &JobRef| {
                if let JobRef::New(index) = child { !self.new_nodes[index].is_empty() } else { true }
            };
            for &child in unlinked.iter().filter(|child| may_wait(child)) {
                waits.add(child, JobRef::Stored(token.id));
                starts.insert(JobRef::Stored(token.id));
            }
        }
        starts.into_iter().try_for_each(|start| waits.check(trees, start))
    }

    /// For the record of the push at `index`.
    pub fn marks(&self, index: usize, options: &JobOptions) -> FlowMarks {
        let node = self.new_nodes.get(&index);
        FlowMarks {
            batch: options.batch(),
            linked: node.is_some(),
            prerequisites: node.map_or(0, |node| node.len() as u32),
            ..FlowMarks::NONE
        }
    }

    /// For before the updates, which move jobs from where they were found.
    pub fn give_nodes(&self, changes: &mut Changes) -> Result<()> {
        self.named.values().flatten().try_for_each(|(found, flow)| give_node(changes, *found, *flow))
    }

    /// For once the pushes and updates are stored, and before the acks.
    pub fn add_edges(&self, changes: &mut Changes, jobs: &[NewJob], pushed: &[Pushed]) -> Result<()> {
        for &index in &self.new_successors {
            let (id, queue) = (pushed[index].id(), jobs[index].queue);
            let found =
                Found { queue, kind: TreeKind::Waiting, state: State::Waiting, key: Key::by_id(id.0) };
            let flow = found.record(changes.commit.reader())?.ok_or(Error::NoSuchJob { id })?.details.flow;
            give_node(changes, found, flow)?;
        }
        // A push names only earlier ones, whose nodes are there by then.
        for (&index, prerequisites) in &self.new_nodes {
            let (id, NewJob { queue, options, .. }) = (NodeId::from(pushed[index].id()), &jobs[index]);
            let (mut node, mut flows) =
                (Node { queue: Some(*queue), batch: options.batch(), ..Node::default() }, changes.flows());
            let when = options.flow.as_ref().map(|flow| flow.when).unwrap_or_default();
            prerequisites.iter().try_for_each(|prerequisite| {
                flows.link(prerequisite.id(pushed).into(), id, &mut node, when)
            })?;
            flows.add_node(id, &node);
            if !prerequisites.is_empty() && (node.pending == 0 || node.is_blocked()) {
                flows.post(id, OutcomeChange::Recount);
            }
        }
        for &(guest, batch) in &self.guests {
            invite(changes, guest.id(pushed), batch)?;
        }
        self.parent.as_ref().map_or(Ok(()), |parent| parent.wait(changes, pushed))
    }
}

/// Has a batch wait for a job that has a node and is no member.
fn invite(changes: &mut Changes, guest: JobId, batch: BatchId) -> Result<()> {
    let mut node = Node::require(changes.commit.reader(), batch.into())?;
    changes.flows().link(guest.into(), batch.into(), &mut node, When::Succeeded)?;
    changes.flows().replace_node(batch.into(), &node)
}

impl Parent {
    fn wait(&self, changes: &mut Changes, pushed: &[Pushed]) -> Result<()> {
        let (id, mut edit) = (self.token.id, changes.queue(self.token.queue)?);
        let mut node = Node { has_steps: true, ..Node::require(edit.commit.reader(), id.into())? };
        self.unlinked.iter().try_for_each(|child| {
            edit.flows().link(child.id(pushed).into(), id.into(), &mut node, When::Finished)
        })?;
        edit.flows().replace_node(id.into(), &node)?;
        edit.flows().post(id.into(), OutcomeChange::Recount);
        let children = Vec::from_iter(self.children.iter().map(|child| child.id(pushed)));
        steps::put(
            edit.commit,
            id,
            &self.step,
            steps::body(&Codec::Json.encode_result(&children, usize::MAX)?)?,
        );

        let mut job = moves::leave(&mut edit, TreeKind::Running, Key::by_id(id.0))?;
        job.record.attempts = job.record.attempts.saturating_sub(1);
        job.record.details.flow.prerequisites += self.unlinked.len() as u32;
        moves::wait(&mut edit, job)
    }
}

fn check_batches(step: &mut StepContext, batches: impl Iterator<Item = BatchId>, acks: &[Ack]) -> Result<()> {
    let mut checked = None;
    for id in batches.filter(|&id| checked.replace(id) != Some(id)) {
        if !takes_members(step, id, acks)? {
            return Err(Error::BatchSealed {
                batch: step.state.flows.require_batch(id)?.settings.name.to_string(),
            });
        }
    }
    Ok(())
}

/// A batch that is not open takes members only together with the ack of one.
fn takes_members(step: &mut StepContext, id: BatchId, acks: &[Ack]) -> Result<bool> {
    let mut takes_them = step.state.flows.require_batch(id)?.is_open();
    for Ack { token, .. } in acks {
        takes_them = takes_them
            || record_at(step.storage.reader(), token.queue.tree(TreeKind::Running), Key::by_id(token.id.0))?
                .is_some_and(|record| record.details.flow.batch == Some(id));
    }
    Ok(takes_them)
}

/// Whether the batch does not wait yet for `guest`, which is the `holder` of a key or its successor, and is unfinished.
fn is_new_guest(
    trees: &mut Trees,
    guest: JobRef,
    holder: JobRef,
    batch: BatchId,
    jobs: &[NewJob],
) -> Result<bool> {
    let mut is_member = |job| match job {
        JobRef::Stored(id) => trees.head(MEMBERS, NodeId::from(batch).key_of(id)).map(|head| head.is_some()),
        JobRef::New(index) | JobRef::NewSuccessor(index) => Ok(jobs[index].options.batch() == Some(batch)),
    };
    Ok(match guest {
        // The successor of a member is a member.
        JobRef::New(_) | JobRef::NewSuccessor(_) => !is_member(holder)?,
        JobRef::Stored(id) => {
            !is_member(guest)?
                && Edge::read(trees, id.into(), batch.into())?.is_none()
                && locate(trees, id)?.is_some_and(|found| !found.state.is_finished())
        }
    })
}

/// Gives a stored job a node if it has none, and holds it if it is finished.
fn give_node(changes: &mut Changes, found: Found, flow: FlowMarks) -> Result<()> {
    let mut edit = changes.queue(found.queue)?;
    if !flow.linked {
        let node = Node {
            queue: Some(found.queue),
            batch: flow.batch,
            outcome: Outcome::of(found.state),
            ..Node::default()
        };
        edit.flows().add_node(NodeId(found.key.id), &node);
    }
    if found.kind == found.kind.held() {
        return moves::amend(&mut edit, found.kind, found.key, |record| record.details.flow.linked = true);
    }
    let mut job = moves::leave(&mut edit, found.kind, found.key)?;
    job.record.details.flow.linked = true;
    moves::enter(&mut edit, job, found.kind.held(), None)?;
    // Its new edges may not need it, as when it has failed.
    edit.flows().post(NodeId(found.key.id), OutcomeChange::Recount);
    Ok(())
}
