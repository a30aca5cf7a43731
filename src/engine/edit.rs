//! The two moves that all others are made of: a job leaves its state, and enters another.

use std::sync::Arc;

use super::bulletin::Bulletin;
use super::queue::Queue;
use super::trees::{Kind, decode_record};
use crate::Result;
use crate::clock::Now;
use crate::job::{EventKind, JobEvent, JobId, Record};
use crate::storage::{Key, Lifted, Purpose, Storage, TreeId};
use crate::time::Timestamp;

/// One queue, open for change within a step.
pub(super) struct Edit<'a> {
    pub storage: &'a mut Storage,
    pub queue: &'a mut Queue,
    pub bulletin: &'a mut Bulletin,
    pub now: &'a Now<'a>,
}

/// A job between two states.
#[must_use]
pub(super) struct Moving {
    pub id: JobId,
    pub record: Record,
    body: Carried,
}

enum Carried {
    New(Arc<[u8]>),
    Stored(Lifted),
}

impl Moving {
    #[inline]
    pub fn new(id: JobId, record: Record, body: Arc<[u8]>) -> Self {
        Self { id, record, body: Carried::New(body) }
    }
}

impl Edit<'_> {
    #[inline]
    pub fn tree(&self, kind: Kind) -> TreeId {
        self.queue.id.tree(kind)
    }

    #[inline]
    pub fn first(&self, kind: Kind) -> Option<Key> {
        self.storage.forest().first(self.tree(kind))
    }

    #[inline]
    pub fn count(&self, kind: Kind) -> u64 {
        self.storage.forest().len(self.tree(kind))
    }

    /// Makes room for a slice of moves that add no data.
    #[inline]
    pub fn reserve_for_moves(&mut self) -> Result<()> {
        self.storage.reserve(0, Purpose::Drain)
    }

    /// Takes a job out of its tree, and ends its lease if it has one.
    #[inline]
    pub fn leave(&mut self, kind: Kind, key: Key) -> Result<Moving> {
        let entry = self.storage.lift(self.tree(kind), key)?;
        let (id, record) = (JobId(key.id), decode_record(self.storage.forest(), key, &entry.value.head)?);
        if kind == Kind::Running
            && let Some(lane) = self.queue.leases.end(id)
            && let Some(groups) = &mut self.queue.groups
        {
            groups.job_ended(lane, self.now);
        }
        Ok(Moving { id, record, body: Carried::Stored(entry) })
    }

    #[inline]
    pub fn body(&self, job: &Moving) -> Result<Arc<[u8]>> {
        match &job.body {
            Carried::New(body) => Ok(body.clone()),
            Carried::Stored(entry) => self.storage.forest().load(&entry.value.body),
        }
    }

    /// Puts a job into a tree, at the place that its record gives it. `result` joins its body.
    #[inline]
    pub fn enter(&mut self, job: Moving, kind: Kind, result: &[u8]) -> Result<()> {
        let mut key = Key::ranked(kind.rank(&job.record), job.id.0);
        if kind == Kind::Ready && (job.record.details.group.is_some() || self.queue.groups.is_some()) {
            key = self.join_group(job.record.details.group.as_ref(), key)?;
        }
        let (tree, head) = (self.tree(kind), job.record.encode());
        match job.body {
            Carried::Stored(entry) => self.storage.place(entry, tree, key, head, result)?,
            Carried::New(body) => {
                debug_assert!(result.is_empty(), "a new job's body is whole");
                self.storage.put(tree, key, head, body);
            }
        }
        Ok(())
    }

    /// Makes a job ready, or scheduled if `due` is still to come.
    #[inline]
    pub fn enqueue(&mut self, mut job: Moving, due: Option<Timestamp>) -> Result<()> {
        let now = self.now.wall();
        job.record.updated = now;
        job.record.due = due.filter(|&due| due > now);
        let kind = if job.record.due.is_some() { Kind::Scheduled } else { Kind::Ready };
        self.enter(job, kind, &[])
    }

    /// Ends a job's life in one of the finished trees.
    #[inline]
    pub fn finish(&mut self, mut job: Moving, kind: Kind, result: &[u8]) -> Result<()> {
        let may_be_retried = matches!(kind, Kind::Failed | Kind::Cancelled);
        self.release_key(&mut job, may_be_retried)?;
        job.record.updated = self.now.wall();
        job.record.due = None;
        self.bulletin.job_ended(Some(job.id));
        self.enter(job, kind, result)?;
        self.evict_one(kind).map(drop)
    }

    /// Removes a job for good, and returns its record.
    #[inline]
    pub fn discard(&mut self, mut job: Moving) -> Result<Record> {
        self.release_key(&mut job, true)?;
        self.bulletin.job_ended(Some(job.id));
        if let Carried::Stored(entry) = job.body {
            self.storage.discard(entry);
        }
        Ok(job.record)
    }

    /// Counts an event in the queue's totals, and posts it to listeners.
    #[inline]
    pub fn note(&mut self, kind: EventKind, id: JobId) {
        self.storage.count(self.queue.id.space(), kind as u8, 1);
        self.bulletin.post(|| JobEvent { kind, queue: self.queue.settings.name.clone(), id });
    }
}
