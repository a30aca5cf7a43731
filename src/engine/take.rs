//! Pops and claims.

use std::sync::Arc;

use smallvec::SmallVec;

use super::edit::{Edit, Moving};
use super::leases::Suspicion;
use super::step::{Patience, Role, Sleep, Step};
use super::trees::{Kind, decode_record};
use super::wake::Alarm;
use super::{Engine, Outcome, QueueId, Ticket};
use crate::Result;
use crate::job::{EventKind, JobId, Record};
use crate::storage::{Key, Purpose};

/// What a claim in a batch adds to the commit, at most or thereabouts.
pub(super) const MOVE_BYTES: usize = 160;
/// A pop that then fails to decode its job writes it back. The journal always has room for this much.
const MAX_WRITTEN_BACK_BYTES: usize = 64 << 10;

/// How a job is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grip {
    /// Removed at once, unless it could not be written back: then as `PopLater`.
    Pop,
    /// Running, with no expiry, until the taker has decoded or delivered it and pops it for good.
    PopLater,
    /// Claimed for the queue's lease.
    Lease,
    /// Claimed for as long as the taker lives, which needs no renewing.
    Held,
}

#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub grip: Grip,
    /// At least 1.
    pub max: usize,
    /// Whether the queue also ends when it is finished and its channel has no sender.
    pub as_receiver: bool,
}

pub(crate) struct Taken {
    pub id: JobId,
    /// After a pop it holds nothing.
    pub ticket: Ticket,
    pub record: Record,
    pub payload: Arc<[u8]>,
}

/// The caller's, so that a job is not copied through each layer's result.
pub(crate) type Haul = SmallVec<[Taken; 1]>;

pub(crate) enum Took {
    /// At least one is in the haul.
    Jobs,
    /// None came in time.
    Nothing,
    /// None will come.
    Ended,
}

pub(super) enum Next {
    Job(Key),
    Nothing,
    /// A slice of work was done on the way, and there is more.
    Unfinished,
}

impl Engine {
    #[inline]
    pub fn take(&self, queue: QueueId, want: Want, patience: Patience, jobs: &mut Haul) -> Result<Took> {
        self.run(patience, |txn| {
            let may_sleep = txn.may_sleep;
            let mut edit = txn.edit(queue)?;
            if edit.queue.stopped {
                return Ok(Step::Done(Took::Ended));
            }
            match edit.next_job()? {
                Next::Job(key) => {
                    return edit
                        .take_batch(key, want, self.max_commit_bytes, jobs)
                        .map(|()| Step::Done(Took::Jobs));
                }
                Next::Unfinished => return Ok(Step::Again),
                Next::Nothing => {}
            }
            let no_more_pushes = edit.queue.closed || want.as_receiver && edit.queue.senders == 0;
            Ok(if no_more_pushes && edit.queue.is_finished(edit.storage.forest()) {
                Step::Done(Took::Ended)
            } else if may_sleep {
                Step::Sleep(Sleep {
                    alarm: edit.promise_alarm(),
                    on: edit.queue.waiters.takers.clone(),
                    role: Role::Taker(queue),
                })
            } else {
                Step::Done(Took::Nothing)
            })
        })
    }

    /// Completes the pop of a job that was decoded.
    #[inline]
    pub fn confirm_pop(&self, job: &Taken) -> Result<()> {
        if job.ticket.is_void() { Ok(()) } else { self.settle_all(&[(job.ticket, Outcome::Pop)]) }
    }

    /// Keeps a popped job that could not be decoded, as failed.
    pub fn bury(&self, job: &Taken, error: &str) -> Result<()> {
        if !job.ticket.is_void() {
            return self.settle_all(&[(job.ticket, Outcome::Fail { error })]);
        }
        self.edit(job.ticket.queue, |edit| {
            edit.storage.reserve(job.payload.len(), Purpose::Drain)?;
            edit.fail(Moving::new(job.id, job.record.clone(), job.payload.clone()), error)
        })
    }
}

impl Edit<'_> {
    /// Applies what is due, then finds the job that may start now.
    #[inline]
    pub fn next_job(&mut self) -> Result<Next> {
        self.reserve_for_moves()?;
        if self.apply_due()? { self.next_allowed() } else { Ok(Next::Unfinished) }
    }

    #[inline]
    fn next_allowed(&mut self) -> Result<Next> {
        let queue = &*self.queue;
        let at_limit =
            queue.settings.limits.max_running.is_some_and(|max| queue.leases.len() >= max as usize);
        if queue.settings.paused
            || at_limit
            || queue.next_start().is_some_and(|start| self.now.tick() < start)
        {
            Ok(Next::Nothing)
        } else if queue.groups.is_some() {
            self.next_in_turn()
        } else {
            Ok(self.first(Kind::Ready).map_or(Next::Nothing, Next::Job))
        }
    }

    /// The alarm for a taker that found nothing. Commits wake a taker only for an earlier one.
    pub fn promise_alarm(&mut self) -> Alarm {
        self.queue.waiters.alarm = self.queue.alarm(self.storage.forest());
        self.queue.waiters.alarm
    }

    #[inline]
    fn take_batch(&mut self, first: Key, want: Want, max_bytes: usize, jobs: &mut Haul) -> Result<()> {
        jobs.push(self.take(first, want.grip)?);
        let mut bytes = 0;
        // A job that was running in a crash goes alone, so that if it kills the process again
        // it costs no other job an attempt.
        while jobs.len() < want.max && !jobs[0].record.details.crashed {
            bytes += jobs[jobs.len() - 1].payload.len();
            if bytes + self.storage.commit_bytes() > max_bytes || self.reserve_for_moves().is_err() {
                break;
            }
            match self.next_allowed()? {
                Next::Job(key)
                    if !self.record_at(Kind::Ready, key)?.is_some_and(|record| record.details.crashed) =>
                {
                    jobs.push(self.take(key, want.grip)?)
                }
                Next::Unfinished => {}
                _ => break,
            }
        }
        Ok(())
    }

    /// Whether a pool must wait before it starts this ready job. Of the jobs that were running
    /// in a crash, one that is on its last attempt runs apart from the others, so that only the
    /// guilty one fails.
    #[inline]
    pub fn must_run_apart(&mut self, key: Key) -> Result<bool> {
        let Some(running) = self.queue.leases.worst_suspicion() else { return Ok(false) };
        let next = self
            .record_at(Kind::Ready, key)?
            .and_then(|record| self.suspicion(&record, record.attempts.saturating_add(1)));
        Ok(next.is_some_and(|next| next.max(running) == Suspicion::LastAttempt))
    }

    #[inline]
    fn suspicion(&self, record: &Record, attempt: u32) -> Option<Suspicion> {
        let is_last = || attempt >= record.details.max_attempts.unwrap_or(self.queue.settings.max_attempts);
        record.details.crashed.then(|| if is_last() { Suspicion::LastAttempt } else { Suspicion::Crashed })
    }

    pub fn record_at(&mut self, kind: Kind, key: Key) -> Result<Option<Record>> {
        let tree = self.tree(kind);
        let value = self.storage.reader().get(tree, key)?;
        value.map(|value| decode_record(self.storage.forest(), key, &value.head)).transpose()
    }

    /// Starts the ready job that `next_job` found.
    #[inline]
    pub fn take(&mut self, key: Key, grip: Grip) -> Result<Taken> {
        let mut job = self.leave(Kind::Ready, key)?;
        let (id, payload) = (job.id, self.body(&job)?);
        let may_write_back = payload.len() <= MAX_WRITTEN_BACK_BYTES && !self.storage.is_short_of_room();
        let grip = if grip == Grip::Pop && !may_write_back { Grip::PopLater } else { grip };
        if self.queue.settings.limits.min_interval.is_some() {
            self.queue.last_start = Some(self.now.tick());
        }
        if let Some(groups) = &mut self.queue.groups {
            groups.job_started(key, grip != Grip::Pop, self.now);
        }
        if grip == Grip::Pop {
            self.note(EventKind::Popped, id);
            return Ok(Taken {
                id,
                ticket: Ticket::void(self.queue.id, id),
                record: self.discard(job)?,
                payload,
            });
        }

        job.record.attempts = job.record.attempts.saturating_add(1);
        job.record.updated = self.now.wall();
        if job.record.details.progress.is_some() {
            job.record.details.progress = None;
        }
        let record = job.record.clone();
        self.enter(job, Kind::Running, &[])?;
        if grip != Grip::PopLater {
            self.note(EventKind::Claimed, id);
        }
        let expiry = (grip == Grip::Lease).then(|| self.now.tick().plus(self.queue.settings.lease));
        let suspicion = self.suspicion(&record, record.attempts);
        let ticket = self.queue.leases.grant(self.queue.id, id, key.lane, expiry, suspicion);
        Ok(Taken { id, ticket, record, payload })
    }
}
