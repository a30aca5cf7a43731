use std::ops::Deref;
use std::time::Duration;

use super::payload::AnyPayload;
use crate::calls::{OpenQueue, SchedulePayload, SetSchedule};
use crate::model::{
    Codec, Condition, JobId, JobOptions, NewJob, Pushed, QueueOptions, Result, Schedule, Settlement,
    TakeMode, Topic, Wait,
};
use crate::queue::claim::{Claim, ClaimGuard};
use crate::queue::handle::PersistentQueue;
use crate::queue::push::Pushes;
use crate::store::handle::Store;

/// A queue whose payloads may have any type. It dereferences to a [`PersistentQueue`], for all that needs none.
///
/// ```
/// use sledq::{JobOptions, Store};
///
/// let store = Store::temporary()?;
/// store.queue("sizes")?.push(&(640_u32, 480_u32))?;
///
/// let payload = store.payload_rules("sizes")?.json("[800, 600]")?;
/// let sizes = store.existing_untyped_queue("sizes")?;
/// sizes.push_batch([(None, &payload)], JobOptions::new())?;
/// assert_eq!(sizes.try_claim_unleased()?.unwrap().text().unwrap(), "[640,480]");
/// assert_eq!(store.queue("sizes")?.pop()?, Some((800_u32, 600_u32)));
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct UntypedQueue(PersistentQueue<AnyPayload>);

/// # Queues of any type
impl Store {
    /// The queue of that name, or [`NoSuchQueue`](crate::Error::NoSuchQueue).
    pub fn existing_untyped_queue(&self, name: &str) -> Result<UntypedQueue> {
        Ok(UntypedQueue(PersistentQueue::new(self.clone(), self.find_queue(name)?)))
    }

    /// The queue of that name, made if need be, with `options` stored.
    pub fn untyped_queue_with(&self, name: &str, options: QueueOptions) -> Result<UntypedQueue> {
        Ok(UntypedQueue(PersistentQueue::new(
            self.clone(),
            self.backend().call(&OpenQueue { name: name.into(), options })?,
        )))
    }
}

impl UntypedQueue {
    /// Adds all of the jobs or none, each with its unique key if it has one. It waits for room.
    pub fn push_batch<'a>(
        &self,
        jobs: impl IntoIterator<Item = (Option<&'a str>, &'a AnyPayload)>,
        options: JobOptions,
    ) -> Result<Vec<Pushed>> {
        self.commit(jobs, &options, Wait::Forever)
    }

    /// Like [`push_batch`](Self::push_batch), but a full queue gives [`Full`](crate::Error::Full) at once.
    pub fn try_push_batch<'a>(
        &self,
        jobs: impl IntoIterator<Item = (Option<&'a str>, &'a AnyPayload)>,
        options: JobOptions,
    ) -> Result<Vec<Pushed>> {
        self.commit(jobs, &options, Wait::Elsewhere(None))
    }

    /// See [`PersistentQueue::schedule_with`].
    pub fn schedule_with(
        &self,
        name: &str,
        schedule: Schedule,
        payload: &AnyPayload,
        options: JobOptions,
    ) -> Result<()> {
        self.backend().call(&SetSchedule {
            name: name.into(),
            schedule,
            job: self.prepare(None, payload, options)?,
        })
    }

    /// What a schedule pushes. `None` if there is no such schedule.
    pub fn schedule_payload(&self, name: &str) -> Result<Option<AnyPayload>> {
        Ok(self.backend().call(&SchedulePayload { queue: self.info.id, name: name.into() })?.map(AnyPayload))
    }

    /// Claims the next job for as long as this process lives, as a pool does. `None` if none can start now.
    pub fn try_claim_unleased(&self) -> Result<Option<Claim<AnyPayload>>> {
        self.try_take(TakeMode::UntilSettled)
    }

    /// Like [`try_claim_unleased`](Self::try_claim_unleased), but if this process dies the job gets its attempt back. That is for a job which
    /// runs in another process, and so cannot be what killed this one.
    pub fn try_claim_blameless(&self) -> Result<Option<Claim<AnyPayload>>> {
        self.try_take(TakeMode::Blameless)
    }

    /// Takes the next job, to remove it once it is delivered. `None` if none can start now.
    pub fn try_begin_pop(&self) -> Result<Option<PendingPop>> {
        Ok(self
            .try_take(TakeMode::Pop)?
            .map(Claim::into_parts)
            .map(|(payload, guard)| PendingPop { payload, guard }))
    }

    /// Whether no take will ever get a job again: it is stopped, or closed and finished.
    pub fn has_ended(&self) -> bool {
        let status = self.status();
        status.is_stopped || status.is_closed && status.counts.unfinished() == 0
    }

    /// Waits until a take is worth trying: a job can start, or none ever will. Returns whether that came in time.
    pub fn wait_for_work(&self, timeout: Duration) -> Result<bool> {
        self.backend().wait_until(Topic::Queue(self.info.id, Condition::Work), Wait::For(timeout))
    }

    /// Like [`wait_for_work`](Self::wait_for_work), or until the queue is finished.
    pub fn wait_for_work_or_finished(&self, timeout: Duration) -> Result<bool> {
        self.backend().wait_until(Topic::Queue(self.info.id, Condition::WorkOrFinished), Wait::For(timeout))
    }

    fn prepare(
        &self,
        key: Option<&str>,
        AnyPayload(payload): &AnyPayload,
        options: JobOptions,
    ) -> Result<NewJob> {
        self.prepare_for(
            None,
            key,
            |_, max_bytes| {
                Codec::check_payload_size(payload.bytes.len(), max_bytes).map(|()| payload.clone())
            },
            options,
        )
    }

    fn commit<'a>(
        &self,
        jobs: impl IntoIterator<Item = (Option<&'a str>, &'a AnyPayload)>,
        options: &JobOptions,
        wait: Wait,
    ) -> Result<Vec<Pushed>> {
        let mut pushes = Pushes::default();
        for (key, payload) in jobs {
            pushes.add_prepared(self, self.prepare(key, payload, options.clone())?)?;
        }
        Ok(self.backend().commit(pushes.jobs(), &[], wait)?.into_vec())
    }

    fn try_take(&self, mode: TakeMode) -> Result<Option<Claim<AnyPayload>>> {
        let mut jobs = crate::model::TakenJobs::new();
        let taken = self.take_jobs(&self.request(mode, Wait::Never), &mut jobs)?.map(|()| jobs);
        Ok(taken.into_option().map(|jobs| {
            Claim::new(AnyPayload(jobs[0].payload.clone()), &jobs[0], ClaimGuard::new(self, &jobs[0]))
        }))
    }
}

impl Deref for UntypedQueue {
    type Target = PersistentQueue<AnyPayload>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// A job from [`UntypedQueue::try_begin_pop`]. If this is dropped or its process dies, the job is as it was.
#[must_use = "the job stays unless the pop is finished"]
pub struct PendingPop {
    payload: AnyPayload,
    guard: ClaimGuard,
}

impl PendingPop {
    /// The job's id.
    pub fn id(&self) -> JobId {
        self.guard.token.id
    }

    /// Its payload.
    pub fn payload(&self) -> &AnyPayload {
        &self.payload
    }

    /// Removes the job, or fails with [`LeaseLost`](crate::Error::LeaseLost) if it was cancelled meanwhile.
    pub fn finish(mut self) -> Result<()> {
        self.settle(Settlement::Pop)
    }

    fn settle(&mut self, settlement: Settlement) -> Result<()> {
        let was_settled = std::mem::replace(&mut self.guard.settled, true);
        if was_settled { Ok(()) } else { self.guard.store.backend().settle_one(self.guard.token, settlement) }
    }
}

impl Drop for PendingPop {
    fn drop(&mut self) {
        if let Err(error) = self.settle(Settlement::Release)
            && !error.is_job_gone()
        {
            error.report("returning a job that was not delivered");
        }
    }
}

impl std::fmt::Debug for PendingPop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PendingPop").field("id", &self.id()).finish_non_exhaustive()
    }
}
