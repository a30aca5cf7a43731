//! Pushes, alone or in one commit with others and with acks.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::edit::{Edit, Moving};
use super::keys::UniqueKey;
use super::queue::Queue;
use super::step::{Patience, Role, Sleep, Step, Txn};
use super::wake::Alarm;
use super::{Engine, Outcome, QueueId, Ticket};
use crate::job::{EventKind, JobId, JobOptions, Pushed, Record};
use crate::storage::Purpose;
use crate::{Error, Result};

/// What a push or an ack adds to a commit besides its own bytes, at most or thereabouts.
const OVERHEAD_BYTES: usize = 192;

pub(crate) struct NewJob {
    pub queue: QueueId,
    pub payload: Arc<[u8]>,
    pub options: JobOptions,
    pub key: Option<UniqueKey>,
}

impl NewJob {
    pub fn commit_bytes(&self) -> usize {
        let group = self.options.group.as_ref().map_or(0, |group| 2 * group.len());
        OVERHEAD_BYTES + self.payload.len() + group + self.key.as_ref().map_or(0, |key| key.text().len())
    }
}

pub(crate) struct Ack {
    pub ticket: Ticket,
    pub result: Option<Arc<[u8]>>,
}

impl Ack {
    pub fn commit_bytes(&self) -> usize {
        OVERHEAD_BYTES + self.result.as_ref().map_or(0, |result| result.len())
    }
}

/// One answer for each push, in order.
pub(crate) type Answers = SmallVec<[Pushed; 1]>;

#[derive(Clone, Copy)]
enum Plan {
    Store,
    Duplicate(JobId),
    /// An earlier push in this commit has the same key.
    SameAs(usize),
}

impl Engine {
    pub fn check_commit_size(&self, bytes: usize) -> Result<()> {
        Error::check_size("commit", bytes, self.max_commit_bytes, "split it, or raise `max_commit_bytes`")
    }

    /// Commits all of it or none. It waits for room only if there is no ack in it.
    #[inline]
    pub fn commit(&self, jobs: &[NewJob], acks: &[Ack], patience: Patience) -> Result<Answers> {
        self.with_space(|| self.run(patience, |txn| txn.commit(jobs, acks)))
    }

    /// [`commit`](Self::commit) for one job, which is most of them.
    #[inline]
    pub fn push(&self, job: &NewJob, patience: Patience) -> Result<Pushed> {
        self.run_push(patience, |txn| txn.push(job))
    }

    pub fn wait_for_room(&self, id: QueueId) -> Result<()> {
        self.run(Patience::Forever, |txn| {
            let queue = txn.core.queue(id)?;
            let done = queue.closed || queue.stopped || queue.has_room(txn.core.storage.forest(), 1);
            Ok(if done { Step::Done(()) } else { queue.sleep_as_pusher() })
        })
    }
}

impl Queue {
    /// What a push does when the queue is full.
    fn wait_or_refuse<T>(&self, may_sleep: bool) -> Result<Step<T>> {
        match self.bound {
            Some(max) if !may_sleep => Err(Error::Full { queue: self.name(), max }),
            _ if self.stopped => Err(Error::Stopped { queue: self.name() }),
            _ => Ok(self.sleep_as_pusher()),
        }
    }

    pub fn sleep_as_pusher<T>(&self) -> Step<T> {
        Step::Sleep(Sleep {
            on: self.waiters.pushers.clone(),
            role: Role::Pusher(self.id),
            alarm: Alarm::default(),
        })
    }
}

impl Txn<'_> {
    #[inline]
    pub fn push(&mut self, job: &NewJob) -> Result<Step<Pushed>> {
        let (may_sleep, may_grow) = (self.may_sleep, self.check_may_grow());
        let mut edit = self.edit(job.queue)?;
        if let Some(holder) = edit.admit(job)? {
            return Ok(Step::Done(Pushed::Duplicate(holder)));
        }
        if !edit.queue.has_room(edit.storage.forest(), 1) {
            return edit.queue.wait_or_refuse(may_sleep);
        }
        may_grow?;
        edit.storage.reserve(job.commit_bytes(), Purpose::Grow)?;
        edit.storage.reserve_ids(1)?;
        Ok(Step::Done(Pushed::New(edit.push(job.payload.clone(), &job.options, job.key.as_ref())?)))
    }

    /// Everything that can refuse the commit comes before its first change.
    pub fn commit(&mut self, jobs: &[NewJob], acks: &[Ack]) -> Result<Step<Answers>> {
        for ack in acks {
            self.edit(ack.ticket.queue)?.check_lease(ack.ticket)?;
        }
        let plans = self.plan(jobs)?;
        let stored =
            || jobs.iter().zip(&plans).filter(|(_, plan)| matches!(plan, Plan::Store)).map(|(job, _)| job);
        if acks.is_empty()
            && let Some(full) = self.find_full_queue(stored())?
        {
            return full.wait_or_refuse(self.may_sleep);
        }
        let bytes = stored().map(NewJob::commit_bytes).chain(acks.iter().map(Ack::commit_bytes)).sum();
        match stored().count() {
            0 if acks.is_empty() => {}
            0 if acks.iter().all(|ack| ack.result.is_none()) => {
                self.core.storage.reserve(bytes, Purpose::Drain)?
            }
            count => {
                self.check_may_grow()?;
                self.core.storage.reserve(bytes, Purpose::Grow)?;
                self.core.storage.reserve_ids(count as u64)?;
            }
        }

        let mut answers = Answers::with_capacity(jobs.len());
        for (job, plan) in jobs.iter().zip(plans) {
            answers.push(match plan {
                Plan::Store => Pushed::New(self.edit(job.queue)?.push(
                    job.payload.clone(),
                    &job.options,
                    job.key.as_ref(),
                )?),
                Plan::Duplicate(id) => Pushed::Duplicate(id),
                Plan::SameAs(index) => Pushed::Duplicate(answers[index].id()),
            });
        }
        for ack in acks {
            self.edit(ack.ticket.queue)?.settle(ack.ticket.id, &Outcome::Ack(ack.result.as_deref()))?;
        }
        Ok(Step::Done(answers))
    }

    #[inline]
    pub fn check_may_grow(&self) -> Result<()> {
        match &self.core.stalled {
            Some(shortage) => Err(shortage.clone()),
            None if self.core.importing => Err(Error::Importing),
            None => Ok(()),
        }
    }

    #[inline]
    fn plan(&mut self, jobs: &[NewJob]) -> Result<SmallVec<[Plan; 1]>> {
        let mut plans = SmallVec::with_capacity(jobs.len());
        let mut earlier = FxHashMap::default();
        for (index, job) in jobs.iter().enumerate() {
            let first =
                job.key.as_ref().map_or(index, |key| *earlier.entry((job.queue, key)).or_insert(index));
            plans.push(if first == index {
                self.edit(job.queue)?.admit(job)?.map_or(Plan::Store, Plan::Duplicate)
            } else {
                Plan::SameAs(first)
            });
        }
        Ok(plans)
    }

    /// A queue that has no room now for its share of the jobs.
    #[inline]
    fn find_full_queue<'j>(&self, jobs: impl Iterator<Item = &'j NewJob>) -> Result<Option<&Queue>> {
        let mut shares = SmallVec::<[(QueueId, usize); 2]>::new();
        for job in jobs {
            match shares.iter_mut().rfind(|(queue, _)| *queue == job.queue) {
                Some((_, share)) => *share += 1,
                None => shares.push((job.queue, 1)),
            }
        }
        let mut full = None;
        for (id, jobs) in shares {
            let queue = self.core.queue(id)?;
            match queue.bound {
                Some(max) if jobs > max => {
                    return Err(Error::BatchTooLarge { queue: queue.name(), jobs, max });
                }
                _ if !queue.has_room(self.core.storage.forest(), jobs) => full = Some(queue),
                _ => {}
            }
        }
        Ok(full)
    }
}

impl Edit<'_> {
    /// Fails if the queue takes no pushes. Otherwise gives the job that holds this one's key, if any.
    #[inline]
    fn admit(&mut self, job: &NewJob) -> Result<Option<JobId>> {
        if self.queue.closed {
            return Err(Error::Closed { queue: self.queue.name() });
        }
        job.key.as_ref().map_or(Ok(None), |key| self.key_holder(key))
    }

    /// Stores a job whose key, if it has one, is free. Its id is reserved.
    #[inline]
    pub fn push(
        &mut self,
        payload: Arc<[u8]>,
        options: &JobOptions,
        key: Option<&UniqueKey>,
    ) -> Result<JobId> {
        let id = JobId(self.storage.take_id());
        let mut record = Record::new(options, self.now.wall());
        if let Some(key) = key {
            record.details.key = self.take_key(key, id, options.hold)?;
        }
        let due = record.due;
        self.enqueue(Moving::new(id, record, payload), due)?;
        self.note(EventKind::Pushed, id);
        Ok(id)
    }
}
