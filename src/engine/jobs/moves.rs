//! The two moves that all others are made of: a job [leaves](leave) its state, and
//! [enters](enter) another.

use super::tally;
use crate::engine::policy::flows;
use crate::engine::policy::owners;
use crate::engine::policy::retention;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::flow_layout::{Member, News, Outcome};
use crate::engine::state::layout::{TreeKind, cursor_at};
use crate::engine::state::record_layout::{decode_record, encode_record};
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{BatchId, EventKind, JobId, Record, Result, SharedBytes, State, Timestamp};
use crate::storage::{Body, Detached, Key};

/// A job between two states.
#[must_use]
pub(crate) struct MovingJob {
    pub id: JobId,
    pub record: Record,
    /// The state that it has left, if it was stored.
    from: Option<State>,
    body: Carried,
}

enum Carried {
    New(SharedBytes),
    Stored(Detached),
}

impl MovingJob {
    /// A job that is in no tree.
    #[inline]
    pub fn new(id: JobId, record: Record, body: SharedBytes) -> Self {
        Self { id, record, from: None, body: Carried::New(body) }
    }

    #[inline]
    pub fn stored_body(&self) -> Option<&Body> {
        match &self.body {
            Carried::New(_) => None,
            Carried::Stored(entry) => Some(&entry.value().body),
        }
    }
}

/// Takes a job out of its tree, and ends its lease if it has one. The caller has
/// [prefetched](super::prefetch) for the whole move.
#[inline]
pub(super) fn leave(edit: &mut QueueEdit, kind: TreeKind, key: Key) -> Result<MovingJob> {
    let entry = edit.commit.detach(edit.tree(kind), key)?;
    let (id, mut record) = (JobId(key.id), decode_record(edit.commit.trees(), key, &entry.value().head)?);
    record.forget_holder();
    if kind == TreeKind::Running {
        record.started = Some(record.updated);
    }
    if kind == TreeKind::Running
        && let Some(lane) = edit.queue.leases.end(id)
        && let Some(groups) = &mut edit.queue.groups
    {
        groups.job_ended(lane, edit.now);
    }
    if let Some(sender) = edit.queue.waiters.senders.get(&id) {
        sender.wake();
    }
    let from = kind.state();
    if let Some(state) = from.filter(|_| record.details.flow.batch.is_some()) {
        edit.flows().count_member(&record.details.flow, state, -1);
    }
    Ok(MovingJob { id, record, from, body: Carried::Stored(entry) })
}

/// Puts a job into a tree, at the place that its record gives it. `result` joins its body.
#[inline]
pub(crate) fn enter(
    edit: &mut QueueEdit,
    job: MovingJob,
    kind: TreeKind,
    result: Option<&SharedBytes>,
) -> Result<()> {
    let mut key = Key::ranked(kind.rank(&job.record), job.id.0);
    if kind == TreeKind::Ready && (job.record.details.group.is_some() || edit.queue.groups.is_some()) {
        key = edit.groups().join(job.record.details.group.as_ref(), key)?;
    }
    if let Some(state) = kind.state().filter(|_| !job.record.details.flow.is_none()) {
        tell_flows(edit, &job, state);
    }
    edit.queue.sweeps.note_move(job.id, job.from, || kind.state());
    let (tree, head) = (edit.tree(kind), encode_record(&job.record));
    match job.body {
        Carried::Stored(entry) => edit.commit.attach(entry, tree, key, head, result),
        Carried::New(body) => {
            assert!(result.is_none(), "a new job's body is whole");
            owners::list(edit.commit, edit.queue, job.id);
            edit.commit.put(tree, key, head, body);
        }
    }
    Ok(())
}

/// Makes a job ready, or scheduled if `due` is still to come.
#[inline]
pub(super) fn enqueue(edit: &mut QueueEdit, mut job: MovingJob, due: Option<Timestamp>) -> Result<()> {
    let now = edit.now.wall();
    job.record.updated = now;
    job.record.due = due.filter(|&due| due > now);
    let kind = if job.record.due.is_some() { TreeKind::Scheduled } else { TreeKind::Ready };
    enter(edit, job, kind, None)
}

/// Makes a failed or cancelled job ready or waiting, with all its attempts.
pub(super) fn revive(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    job.record.attempts = 0;
    if job.record.details.flow.batch.is_some_and(|batch| edit.flows.batch(batch).is_none()) {
        job.record.details.flow.batch = None;
    }
    edit.keys().retake(job.id, &mut job.record)?;
    // Whether it may run is decided as the news of this reaches its node.
    if job.record.details.flow.prerequisites > 0 { wait(edit, job) } else { enqueue(edit, job, None) }
}

/// Ends a job's life in one of the finished trees.
#[inline]
pub(super) fn finish(
    edit: &mut QueueEdit,
    mut job: MovingJob,
    kind: TreeKind,
    result: Option<&SharedBytes>,
) -> Result<()> {
    let may_be_retried = matches!(kind, TreeKind::Failed | TreeKind::Cancelled);
    edit.keys().release(job.id, &mut job.record, may_be_retried)?;
    job.record.updated = edit.now.wall();
    job.record.due = None;
    edit.events.job_ended(Some(job.id));
    let flow = job.record.details.flow;
    if flow.linked || edit.flows.batch_of(&flow).is_some() {
        return enter(edit, job, kind.held(), result);
    }
    enter(edit, job, kind, result)?;
    while evict_one(edit, kind)?
        && retention::is_over_its_bytes(edit.queue, edit.commit.trees(), kind)
        && !edit.commit.is_full()
    {}
    Ok(())
}

/// Makes a job wait for its prerequisites.
pub(super) fn wait(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    (job.record.updated, job.record.due, job.record.details.flow.blocked) = (edit.now.wall(), None, false);
    tally::event(edit, EventKind::Waited, job.id);
    enter(edit, job, TreeKind::Waiting, None)
}

/// Changes a job's record and leaves it where it is, with its lease if it has one.
pub(super) fn amend(
    edit: &mut QueueEdit,
    kind: TreeKind,
    key: Key,
    change: impl FnOnce(&mut Record),
) -> Result<()> {
    let tree = edit.tree(kind);
    let entry = edit.commit.detach(tree, key)?;
    let mut record = decode_record(edit.commit.trees(), key, &entry.value().head)?;
    change(&mut record);
    edit.commit.attach(entry, tree, key, encode_record(&record), None);
    Ok(())
}

/// Keeps a job's batch and node up with its new state. It reads nothing, so no move can fail for it.
fn tell_flows(edit: &mut QueueEdit, job: &MovingJob, state: State) {
    let (flow, queue) = (job.record.details.flow, edit.queue.id);
    if flow.linked && job.from.is_some_and(|from| Outcome::of(from) != Outcome::of(state)) {
        edit.flows().post(job.id.into(), News::Is(Outcome::of(state)));
    }
    let Some(batch) = flow.batch.filter(|&batch| edit.flows.batch(batch).is_some()) else { return };
    if job.from.is_none() {
        edit.flows().add_member(batch, job.id, Member { queue, score: job.record.score });
    }
    edit.flows().count_member(&flow, state, 1);
    if job.from.is_some_and(|from| from.is_finished() != state.is_finished()) {
        review_batch(edit, batch);
    }
}

fn review_batch(edit: &mut QueueEdit, batch: BatchId) {
    if edit.flows().review_batch(batch) {
        edit.events.job_ended(Some(JobId(batch.0)));
    }
}

/// Removes a job for good, and returns its record. If it is unfinished, flows count it as `end`.
#[inline]
pub(super) fn discard(edit: &mut QueueEdit, mut job: MovingJob, end: State) -> Result<Record> {
    let (flow, end) = (&job.record.details.flow, job.from.filter(|from| from.is_finished()).unwrap_or(end));
    if flow.linked {
        edit.flows().post(job.id.into(), News::Gone(Outcome::of(end)));
    }
    if let Some(batch) = flow.batch {
        edit.flows().count_gone(batch, end, 1);
        review_batch(edit, batch);
    }
    edit.keys().release(job.id, &mut job.record, true)?;
    edit.events.job_ended(Some(job.id));
    if let Carried::Stored(entry) = job.body {
        edit.commit.discard(entry);
    }
    Ok(job.record)
}

/// Removes the oldest job of a finished tree if retention says so. Returns whether it did.
#[inline]
pub(super) fn evict_one(edit: &mut QueueEdit, kind: TreeKind) -> Result<bool> {
    let eviction = retention::next_eviction(edit.queue, edit.commit.trees(), kind);
    if eviction.is_some_and(|time| time <= edit.now.wall()) { evict_oldest(edit, kind) } else { Ok(false) }
}

/// Returns false if there is none, or the commit must end first.
#[inline]
pub(super) fn evict_oldest(edit: &mut QueueEdit, kind: TreeKind) -> Result<bool> {
    let Some(oldest) = edit.first(kind) else { return Ok(false) };
    let tree = edit.tree(kind);
    // What is left because it is not cached goes by the queue's timer.
    if edit.commit.try_read(|trees| trees.prefetch(tree, oldest))?.is_none() {
        return Ok(false);
    }
    if edit.events.is_awaited(JobId(oldest.id)) {
        keep_for_waiters(edit, kind, oldest)?;
    }
    if flows::are_in_use(edit.commit.trees()) {
        return leave(edit, kind, oldest).and_then(|job| discard(edit, job, State::Cancelled)).map(|_| true);
    }
    edit.events.job_ended(Some(JobId(oldest.id)));
    edit.commit.remove(tree, oldest).map(|()| true)
}

/// A waiter may not get to look before retention has removed its job.
#[cold]
fn keep_for_waiters(edit: &mut QueueEdit, kind: TreeKind, key: Key) -> Result<()> {
    let tree = edit.tree(kind);
    if let Some((value, state)) = edit.commit.reader().get(tree, key)?.zip(kind.state()) {
        edit.events.keep_evicted(UnreadJob::new(
            edit.queue,
            edit.commit.trees(),
            cursor_at(state, key),
            &value,
        )?);
    }
    Ok(())
}

/// Tells of a move that ends the job, or its attempt if it was running.
#[inline]
pub(super) fn record_end(edit: &mut QueueEdit, kind: EventKind, job: &MovingJob, error: Option<&str>) {
    tally::end(edit, kind, job.id, Some(&job.record).filter(|_| job.from == Some(State::Running)), error);
}
