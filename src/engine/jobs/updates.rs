//! Pushes that change the job which has their key, or leave it a successor.

use std::collections::BTreeMap;

use super::by_id::Found;
use super::cycles::JobRef;
use super::moves::{self, NewPayload};
use super::prefetch::{self, Goal};
use super::{steps, tally};
use crate::engine::policy::{groups, keys};
use crate::engine::runtime::context::{Changes, QueueEdit, StepContext};
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::decode_record;
use crate::model::{
    Details, EventKind, FlowMarks, Hint, JobId, JobOptions, KeyLink, NewJob, OnDuplicate, Pushed, Record,
    Result, ShapeNo, State, UniqueKey,
};
use crate::storage::{Key, Lane, Trees};

/// All that a commit does to the job of one key.
pub(super) struct Update {
    /// The push whose payload, score and delay count.
    pub push: usize,
    target: Target,
    /// The length of the payload that it replaces, if that takes room in the queue.
    pub replaced_bytes: Option<usize>,
}

#[derive(Clone, Copy)]
enum Target {
    /// The push of the same commit that has taken the key.
    New(usize),
    Holder(Found),
    Successor(JobId),
    /// The holder has begun its work, and has no successor yet.
    After(Found),
}

/// The successors of the holders that a commit's pushes may update.
#[derive(Default)]
pub(super) struct Successors(pub BTreeMap<JobId, JobRef>);

impl Successors {
    /// A push that may update comes to the job that takes updates, so that others can wait for that.
    pub fn of(&self, holder: JobId, options: &JobOptions) -> Option<JobRef> {
        self.0.get(&holder).copied().filter(|_| options.on_duplicate != OnDuplicate::Keep)
    }

    /// For once they are all stored.
    pub fn name_in(&self, pushed: &mut [Pushed], jobs: &[NewJob]) {
        for (pushed, job) in pushed.iter_mut().zip(jobs) {
            if let Some(JobRef::Stored(successor)) = self.of(pushed.id(), &job.options) {
                *pushed = Pushed::Duplicate(successor);
            }
        }
    }
}

/// `pushes` are those of the `duplicates` that may update, in order. It reads all that applying them needs.
pub(super) fn plan(
    step: &mut StepContext,
    jobs: &[NewJob],
    pushes: &[usize],
    duplicates: &[(usize, JobRef)],
    successors: &mut Successors,
) -> Result<Vec<Update>> {
    let score = |push: usize| jobs[push].options.effective_score();
    // For each holder the push that wins, and whether it does so whatever the holder's score.
    let mut winners = BTreeMap::new();
    for &push in pushes {
        let replaces = jobs[push].options.on_duplicate == OnDuplicate::Replace;
        let winner = winners.entry(JobRef::New(push).resolve(duplicates)).or_insert((push, replaces));
        if replaces || score(push) < score(winner.0) {
            *winner = (push, replaces || winner.1);
        }
    }
    let mut updates = Vec::new();
    prefetch::each(winners.into_iter(), |(holder, (push, is_certain))| {
        let applies = |old_score| is_certain || score(push) < old_score;
        updates.extend(match holder {
            JobRef::Stored(id) => plan_for_stored(step, id, push, &jobs[push], applies, successors)?,
            JobRef::New(first) if applies(score(first)) => {
                let NewJob { queue, payload, options, .. } = &jobs[first];
                let (queue, group) = (step.state.queues.get(*queue)?, options.group.as_deref());
                groups::prefetch_join(step.storage.reader(), queue, group, score(push))?;
                let replaced_bytes = options.prerequisites().is_empty().then(|| payload.bytes.len());
                Some(Update { push, target: Target::New(first), replaced_bytes })
            }
            JobRef::New(_) | JobRef::NewSuccessor(_) => None,
        });
        Ok(())
    })?;
    updates.sort_unstable_by_key(|update| update.push);
    Ok(updates)
}

fn plan_for_stored(
    step: &mut StepContext,
    id: JobId,
    push: usize,
    job: &NewJob,
    applies: impl Fn(i64) -> bool,
    successors: &mut Successors,
) -> Result<Option<Update>> {
    let (trees, queue) = (step.storage.reader(), step.state.queues.get(job.queue)?);
    let hint = job
        .key
        .as_ref()
        .map_or(Ok(None), |key| keys::find(trees, queue.id, key))?
        .and_then(|entry| entry.hint);
    if hint.is_some_and(|hint| !applies(hint.score)) {
        return Ok(None);
    }
    let Some(found) = find_unfinished(trees, queue, id, &job.options, hint.unwrap_or_default())? else {
        return Ok(None);
    };
    let read = trees
        .look_at(queue.id.tree(found.kind), found.key, |entry| (entry.whole_head(), entry.body_bytes()))?;
    let Some((head, bytes)) = read else { return Ok(None) };
    let record = decode_record(trees, found.key, &head)?;
    let (target, score) = match keys::successor(trees, queue.id, id, &record)? {
        Some((successor, its)) => (Target::Successor(successor), its.score),
        None if found.state == State::Running || steps::node_with_steps(trees, id, &record)?.is_some() => {
            (Target::After(found), record.score)
        }
        None => (Target::Holder(found), record.score),
    };
    match target {
        Target::Successor(successor) => _ = successors.0.insert(id, JobRef::Stored(successor)),
        Target::After(_) if applies(score) => _ = successors.0.insert(id, JobRef::NewSuccessor(push)),
        _ => {}
    }
    if !applies(score) {
        return Ok(None);
    }
    // An ack of the same commit may start the successor.
    job.key.iter().try_for_each(|key| keys::prefetch_removal(trees, queue.id, key))?;
    prefetch::job(trees, queue, found.kind, found.key, Goal::Requeued, step.now)?;
    let takes_room = matches!(target, Target::Holder(_)) && found.state != State::Waiting;
    Ok(Some(Update { push, target, replaced_bytes: takes_room.then_some(bytes) }))
}

/// It looks first where the job is if it has the group of `options`, and has not moved since its hint.
fn find_unfinished(
    trees: &mut Trees,
    queue: &QueueState,
    id: JobId,
    options: &JobOptions,
    hint: Hint,
) -> Result<Option<Found>> {
    let lane =
        queue.groups.as_ref().zip(options.group.as_ref()).and_then(|(groups, name)| groups.find_lane(name));
    let found = |kind: TreeKind, key| kind.state().map(|state| Found { queue: queue.id, kind, state, key });
    let guesses = [
        (TreeKind::Running, Key::by_id(id.0)),
        (TreeKind::Ready, Key { lane: lane.unwrap_or(Lane(0)), rank: hint.score, id: id.0 }),
        (TreeKind::Waiting, Key::by_id(id.0)),
    ];
    for (kind, key) in
        hint.due.map(|due| (TreeKind::Scheduled, Key::ranked(due.0, id.0))).into_iter().chain(guesses)
    {
        if trees.look_at(queue.id.tree(kind), key, |_| ())?.is_some() {
            return Ok(found(kind, key));
        }
    }
    for kind in [TreeKind::Scheduled, TreeKind::Ready] {
        if let Some(key) = trees.find_id(queue.id.tree(kind), id.0)? {
            return Ok(found(kind, key));
        }
    }
    Ok(None)
}

impl Update {
    /// For once the commit's new jobs are stored. `shapes` and `pushed` have one for each push.
    pub fn apply(
        &self,
        changes: &mut Changes,
        jobs: &[NewJob],
        shapes: &[ShapeNo],
        pushed: &[Pushed],
        successors: &mut Successors,
    ) -> Result<()> {
        let NewJob { queue, payload, options, key: Some(key) } = &jobs[self.push] else { return Ok(()) };
        let edit = &mut changes.queue(*queue)?;
        let payload = NewPayload {
            bytes: &payload.bytes,
            shape: shapes[self.push],
            is_compressed: options.is_compressed,
        };
        let (kind, place) = match self.target {
            Target::After(holder) => {
                let successor = add_successor(edit, holder, key, payload, options)?;
                successors.0.insert(holder.id(), JobRef::Stored(successor));
                return Ok(());
            }
            Target::Holder(found) => (found.kind, found.key),
            Target::Successor(id) => (TreeKind::Waiting, Key::by_id(id.0)),
            Target::New(first) => {
                let (id, its) = (pushed[first].id(), &jobs[first].options);
                let hint = Hint { score: its.effective_score(), due: its.due(edit.now.wall()) };
                let found = find_unfinished(edit.commit.reader(), edit.queue, id, its, hint)?;
                found
                    .map(|found| (found.kind, found.key))
                    .ok_or_else(|| edit.commit.trees().corrupt("a new job is missing"))?
            }
        };
        let (mut job, due) = (moves::leave(edit, kind, place)?, options.due(edit.now.wall()));
        job.renew(edit, Some(payload));
        (job.record.score, job.record.details.key_until_start) = (options.effective_score(), false);
        if job.record.details.follows.is_none() {
            edit.keys().set_hint(key, job.id, Some(Hint { score: job.record.score, due }))?;
            job.record.details.hinted_key = job.record.details.key.is_none().then(|| key.hash());
        }
        if kind != TreeKind::Waiting {
            return moves::enqueue(edit, job, due);
        }
        job.record.details.flow.not_before = due;
        moves::enter(edit, job, kind, None)
    }
}

/// It has the options, the batch and the charge to a budget of the holder, as that would have kept them.
fn add_successor(
    edit: &mut QueueEdit,
    holder: Found,
    key: &UniqueKey,
    payload: NewPayload,
    options: &JobOptions,
) -> Result<JobId> {
    let (id, now, mut before) = (JobId(edit.commit.take_id()), edit.now.wall(), Record::default());
    moves::amend(edit, holder.kind, holder.key, |record| {
        record.details.successor = Some(id);
        before.clone_from(record);
    })?;
    edit.keys().set_hint(key, holder.id(), None)?;
    before.renew(now, edit.queue.settings.expire_after);
    let Details {
        max_attempts, backoff, time_limit, group, for_handler, expires_at, is_charged, flow, ..
    } = (*before.details).clone();
    let batch = flow.batch.filter(|&batch| edit.flows.batch(batch).is_some());
    let details = Details {
        max_attempts,
        backoff,
        time_limit,
        group,
        for_handler,
        expires_at,
        is_charged,
        key: Some(KeyLink::Released(key.text().into())),
        follows: Some(holder.id()),
        is_compressed: payload.is_compressed,
        flow: FlowMarks { batch, not_before: options.due(now), ..FlowMarks::NONE },
        ..Details::default()
    };
    let (score, shape) = (options.effective_score(), payload.shape);
    let record =
        Record { score, shape, created: now, updated: now, details: details.into(), ..Record::default() };
    tally::event(edit, EventKind::Pushed, id);
    tally::event(edit, EventKind::Waited, id);
    moves::add(edit, id, &record, TreeKind::Waiting, payload.bytes).map(|()| id)
}
