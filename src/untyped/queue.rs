use std::ops::Deref;

use super::payload::AnyPayload;
use crate::calls::{OpenQueue, SchedulePayload, SetSchedule};
use crate::model::{JobOptions, Pushed, QueueOptions, Result, Schedule, TakeMode, TakenJob, TakenJobs, Wait};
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
        self.commit(jobs, &options, Wait::ByCaller(None))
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
            job: self.prepare_uncompressed(None, None, |_, max_bytes| payload.within(max_bytes), options)?,
        })
    }

    /// What a schedule pushes. `None` if there is no such schedule.
    pub fn schedule_payload(&self, name: &str) -> Result<Option<AnyPayload>> {
        Ok(self.backend().call(&SchedulePayload { queue: self.info.id, name: name.into() })?.map(AnyPayload))
    }

    /// Claims the next job for as long as this process lives, as a pool does. `None` if none can start now.
    pub fn try_claim_unleased(&self) -> Result<Option<Claim<AnyPayload>>> {
        self.claim_as(TakeMode::UntilSettled, Wait::Never)
    }

    pub(super) fn claim_as(&self, mode: TakeMode, wait: Wait) -> Result<Option<Claim<AnyPayload>>> {
        let mut jobs = TakenJobs::new();
        self.take_jobs(&self.request(mode, wait), &mut jobs)?
            .into_option()
            .map(|()| self.hold(&jobs[0]))
            .transpose()
    }

    pub(super) fn hold(&self, job: &TakenJob) -> Result<Claim<AnyPayload>> {
        let payload = job.plain_payload().map_err(|error| self.settle_undecodable(job, error))?;
        Ok(Claim::new(AnyPayload(payload), job, ClaimGuard::new(self, job)))
    }

    fn commit<'a>(
        &self,
        jobs: impl IntoIterator<Item = (Option<&'a str>, &'a AnyPayload)>,
        options: &JobOptions,
        wait: Wait,
    ) -> Result<Vec<Pushed>> {
        let (mut pushes, limits) = (Pushes::default(), self.backend().size_limits());
        for (key, payload) in jobs {
            let job =
                self.prepare_for(None, key, |_, max_bytes| payload.within(max_bytes), options.clone())?;
            pushes.add_within(limits, job)?;
        }
        Ok(self.backend().commit(pushes.jobs(), &[], wait)?.into_vec())
    }
}

impl Deref for UntypedQueue {
    type Target = PersistentQueue<AnyPayload>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
