//! The two moves that all others are made of: a job [leaves](leave) its state, and
//! [enters](enter) another.

use std::sync::Arc;

use crate::engine::policy::owners;
use crate::engine::policy::retention;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::{decode_record, encode_record};
use crate::model::{EventKind, JobEvent, JobId, Record, Result, Timestamp};
use crate::storage::{Body, Detached, Key};

/// A job between two states.
#[must_use]
pub(crate) struct MovingJob {
    pub id: JobId,
    pub record: Record,
    body: Carried,
}

enum Carried {
    New(Arc<[u8]>),
    Stored(Detached),
}

impl MovingJob {
    /// A job that is in no tree.
    #[inline]
    pub fn new(id: JobId, record: Record, body: Arc<[u8]>) -> Self {
        Self { id, record, body: Carried::New(body) }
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
    let (id, record) = (JobId(key.id), decode_record(edit.commit.trees(), key, &entry.value().head)?);
    if kind == TreeKind::Running
        && let Some(lane) = edit.queue.leases.end(id)
        && let Some(groups) = &mut edit.queue.groups
    {
        groups.job_ended(lane, edit.now);
    }
    if let Some(sender) = edit.queue.waiters.senders.get(&id) {
        sender.notify_one();
    }
    Ok(MovingJob { id, record, body: Carried::Stored(entry) })
}

/// Puts a job into a tree, at the place that its record gives it. `result` joins its body.
#[inline]
pub(crate) fn enter(
    edit: &mut QueueEdit,
    job: MovingJob,
    kind: TreeKind,
    result: Option<&Arc<[u8]>>,
) -> Result<()> {
    let mut key = Key::ranked(kind.rank(&job.record), job.id.0);
    if kind == TreeKind::Ready && (job.record.details.group.is_some() || edit.queue.groups.is_some()) {
        key = edit.groups().join(job.record.details.group.as_ref(), key)?;
    }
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

/// Makes a failed or cancelled job ready, with all its attempts.
pub(super) fn revive(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    job.record.attempts = 0;
    edit.keys().retake(job.id, &mut job.record)?;
    enqueue(edit, job, None)
}

/// Ends a job's life in one of the finished trees.
#[inline]
pub(super) fn finish(
    edit: &mut QueueEdit,
    mut job: MovingJob,
    kind: TreeKind,
    result: Option<&Arc<[u8]>>,
) -> Result<()> {
    let may_be_retried = matches!(kind, TreeKind::Failed | TreeKind::Cancelled);
    edit.keys().release(job.id, &mut job.record, may_be_retried)?;
    job.record.updated = edit.now.wall();
    job.record.due = None;
    edit.events.job_ended(Some(job.id));
    enter(edit, job, kind, result)?;
    while evict_one(edit, kind)?
        && retention::is_over_its_bytes(edit.queue, edit.commit.trees(), kind)
        && !edit.commit.is_full()
    {}
    Ok(())
}

/// Removes a job for good, and returns its record.
#[inline]
pub(super) fn discard(edit: &mut QueueEdit, mut job: MovingJob) -> Result<Record> {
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
    let is_due = eviction.is_some_and(|time| time <= edit.now.wall());
    let Some(oldest) = edit.first(kind).filter(|_| is_due) else { return Ok(false) };
    let tree = edit.tree(kind);
    // What is left because it is not cached goes by the queue's timer.
    if edit.commit.try_read(|trees| trees.prefetch(tree, oldest))?.is_none() {
        return Ok(false);
    }
    edit.events.job_ended(Some(JobId(oldest.id)));
    edit.commit.remove(tree, oldest).map(|()| true)
}

/// Counts an event in the queue's totals, and posts it to listeners.
#[inline]
pub(super) fn record_event(edit: &mut QueueEdit, kind: EventKind, id: JobId) {
    edit.commit.count(edit.queue.id.space(), kind as u8, 1);
    edit.events.post(|| JobEvent { kind, queue: edit.queue.settings.name.clone(), id });
}
