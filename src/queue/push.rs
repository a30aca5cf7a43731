//! Putting jobs in.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::PersistentQueue;
use crate::calls::SetSchedule;
use crate::model::{
    BoxedOptions, Codec, Compression, Encoded, Error, JobId, JobOptions, NewJob, PendingPush, Prerequisite,
    Pushed, Result, Schedule, SizeLimits, UniqueKey, Wait,
};
use crate::waiting::TimeLimit;

/// Room is made at once for a batch of up to this many.
const RESERVED_JOBS: usize = 4096;

/// # Pushing
///
/// By default a push has survived even a power cut once it returns, so it waits for the disk. To load many jobs, use
/// a batch or [`with_durability`](Self::with_durability). If the queue has a
/// [bound](crate::SizedQueue) and is full, it waits for room.
///
/// Each fails with [`Closed`](crate::Error::Closed) on a closed queue, with
/// [`Encode`](crate::Error::Encode) if its [codec](crate::Codec) cannot hold the value, and with
/// [`TooLarge`](crate::Error::TooLarge) or [`DiskFull`](crate::Error::DiskFull).
impl<T: Serialize + DeserializeOwned> PersistentQueue<T> {
    /// Adds a job behind all others of score 0.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// let id = queue.push(&7)?;
    /// assert_eq!(queue.store().job(id)?.unwrap().payload::<u32>()?, 7);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn push(&self, value: &T) -> Result<JobId> {
        self.push_bare(value, Wait::Forever)
    }

    /// Adds a job with a score, a delay, a group or other options.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&1)?;
    /// queue.push_with(&2, sledq::JobOptions::new().priority(sledq::Priority::High))?;
    /// assert_eq!(queue.pop()?, Some(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn push_with(&self, value: &T, options: JobOptions) -> Result<JobId> {
        self.push_one(None, value, options, Wait::Forever).map(Pushed::id)
    }

    /// Like [`push`](Self::push), but a full queue gives [`Full`](crate::Error::Full) at once.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let queue = store.sized_queue::<u32>("numbers", 1)?;
    /// queue.try_push(&1)?;
    /// assert!(matches!(queue.try_push(&2), Err(sledq::Error::Full { .. })));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_push(&self, value: &T) -> Result<JobId> {
        self.push_bare(value, Wait::Never)
    }

    /// Like [`push`](Self::push), but a full queue gives [`Full`](crate::Error::Full) after `timeout`.
    pub fn push_timeout(&self, value: &T, timeout: Duration) -> Result<JobId> {
        let _limit = TimeLimit::after(timeout).enter();
        self.push_bare(value, Wait::For(timeout))
    }

    /// Adds all of the jobs or none. For options on each, use a [`Transaction`](crate::Transaction).
    ///
    /// A batch larger than the queue's bound gives [`BatchTooLarge`](crate::Error::BatchTooLarge).
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// let ids = queue.push_batch(&[1, 2, 3])?;
    /// assert_eq!(ids.len(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn push_batch<'a>(&self, values: impl IntoIterator<Item = &'a T>) -> Result<Vec<JobId>>
    where
        T: 'a,
    {
        let (values, limits) = (values.into_iter(), self.backend().size_limits());
        let mut pushes =
            Pushes { jobs: Vec::with_capacity(values.size_hint().0.min(RESERVED_JOBS)), ..Pushes::default() };
        for value in values {
            pushes.add_within(limits, self.prepare_bare(value, limits)?)?;
        }
        Ok(self
            .backend()
            .commit(pushes.jobs(), &[], Wait::Forever)?
            .iter()
            .map(|pushed| pushed.id())
            .collect())
    }

    /// Adds a job unless `key` is taken in this queue. The key commits together with its job, and
    /// stays taken as [`JobOptions::hold_key`] says. [`JobOptions::on_duplicate`] can update the job that has it. A key has at most 8 KiB.
    ///
    /// ```
    /// use sledq::{Hold, JobOptions, Pushed};
    /// # let dir = tempfile::tempdir()?; let links = sledq::PersistentQueue::<String>::open(dir.path())?;
    ///
    /// let url = "https://example.com/".to_owned();
    /// let once = JobOptions::new().hold_key(Hold::Forever);
    /// let first = links.push_unique(&url, &url, once.clone())?;
    /// links.pop()?;
    /// assert_eq!(links.push_unique(&url, &url, once)?, Pushed::Duplicate(first.id()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn push_unique(&self, key: impl AsRef<str>, value: &T, options: JobOptions) -> Result<Pushed> {
        self.push_one(Some(key.as_ref()), value, options, Wait::Forever)
    }

    /// Like [`push_unique`](Self::push_unique) for each key and value, in one commit. Equal
    /// keys count as if they were pushed one after the other.
    pub fn push_unique_batch<'a, K: AsRef<str>>(
        &self,
        jobs: impl IntoIterator<Item = (K, &'a T)>,
        options: JobOptions,
    ) -> Result<Vec<Pushed>>
    where
        T: 'a,
    {
        let mut pushes = Pushes::default();
        jobs.into_iter()
            .try_for_each(|(key, value)| pushes.add(self, Some(key.as_ref()), value, options.clone()))?;
        Ok(self.backend().commit(pushes.jobs(), &[], Wait::Forever)?.into_vec())
    }

    /// Pushes `value` at each slot of `schedule`, from now on and after any restart.
    ///
    /// A program can call this each time it starts. While the rule of that name stays the same,
    /// the slots that it missed fire as it says, with the new payload and options. A changed
    /// rule catches up on nothing. Its jobs ignore the queue's bound.
    ///
    /// ```
    /// use sledq::{ManualClock, Schedule, Store};
    /// use std::time::{Duration, SystemTime};
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    ///
    /// let clock = ManualClock::new(SystemTime::UNIX_EPOCH);
    /// let chores = Store::options().clock(clock.clone()).open(path)?.queue::<String>("chores")?;
    /// let hour = Duration::from_secs(3600);
    /// chores.schedule("hourly", Schedule::every(hour)?, &"sweep".to_owned())?;
    /// clock.advance(hour);
    /// assert_eq!(chores.try_pop()?.as_deref(), Some("sweep"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn schedule(&self, name: &str, schedule: Schedule, value: &T) -> Result<()> {
        self.schedule_with(name, schedule, value, JobOptions::new())
    }

    /// Like [`schedule`](Self::schedule), with options for each job that it pushes.
    pub fn schedule_with(
        &self,
        name: &str,
        schedule: Schedule,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        let encode = |codec: Codec, max_bytes| codec.encode_payload(value, max_bytes);
        let job = self.prepare_uncompressed(None, None, encode, options)?;
        self.backend().call(&SetSchedule { name: name.into(), schedule, job })
    }

    #[inline]
    fn push_bare(&self, value: &T, wait: Wait) -> Result<JobId> {
        let backend = self.backend();
        let job = self.prepare_bare(value, backend.size_limits())?;
        backend.push(&job, wait)
    }

    /// Like [`prepare`](Self::prepare), without a key or options.
    #[inline(always)]
    pub(crate) fn prepare_bare(&self, value: &T, limits: SizeLimits) -> Result<NewJob> {
        let payload = self.info.codec.encode_payload(value, limits.payload_bytes)?;
        let mut job = NewJob { queue: self.info.id, payload, options: BoxedOptions::DEFAULT, key: None };
        limits.check_commit(job.commit_bytes())?;
        self.compress(&mut job);
        Ok(job)
    }

    #[inline(always)]
    fn push_one(&self, key: Option<&str>, value: &T, options: JobOptions, wait: Wait) -> Result<Pushed> {
        self.push_boxed(key, value, options.into(), wait)
    }

    fn push_boxed(&self, key: Option<&str>, value: &T, options: BoxedOptions, wait: Wait) -> Result<Pushed> {
        let job =
            self.prepare_for(None, key, |codec, max_bytes| codec.encode_payload(value, max_bytes), options)?;
        Ok(self.backend().commit(std::slice::from_ref(&job), &[], wait)?[0])
    }

    /// Checks and encodes a job, before any lock is taken.
    #[cfg(feature = "async")]
    #[inline]
    pub(crate) fn prepare(&self, key: Option<&str>, value: &T, options: JobOptions) -> Result<NewJob> {
        self.prepare_for(None, key, |codec, max_bytes| codec.encode_payload(value, max_bytes), options)
    }
}

impl<T> PersistentQueue<T> {
    /// `commit` is the one whose pending jobs it may name. `encode` is told the limit on a payload.
    #[inline]
    pub(crate) fn prepare_for(
        &self,
        commit: Option<u64>,
        key: Option<&str>,
        encode: impl FnOnce(Codec, usize) -> Result<Encoded>,
        options: impl Into<BoxedOptions>,
    ) -> Result<NewJob> {
        let mut job = self.prepare_uncompressed(commit, key, encode, options)?;
        self.compress(&mut job);
        Ok(job)
    }

    #[inline(always)]
    fn compress(&self, job: &mut NewJob) {
        if self.info.compression != Compression::None {
            job.compress(self.info.compression);
        }
    }

    #[inline]
    pub(crate) fn prepare_uncompressed(
        &self,
        commit: Option<u64>,
        key: Option<&str>,
        encode: impl FnOnce(Codec, usize) -> Result<Encoded>,
        options: impl Into<BoxedOptions>,
    ) -> Result<NewJob> {
        let options = options.into();
        options.check()?;
        if let Some(flow) = &options.flow {
            flow.named.iter().try_for_each(|batch| self.backend().check_identity(batch.store))?;
            if flow
                .prerequisites
                .iter()
                .any(|job| matches!(job, Prerequisite::Pending(job) if Some(job.commit) != commit))
            {
                return Err(Error::invalid(
                    "a pending job is of another commit; name it by the id that its commit gave",
                ));
            }
        }
        let key = key.map(UniqueKey::new).transpose()?;
        let limits = self.backend().size_limits();
        let payload = encode(self.info.codec, limits.payload_bytes)?;
        let job = NewJob { queue: self.info.id, payload, options, key };
        limits.check_commit(job.commit_bytes())?;
        Ok(job)
    }
}

/// Encoded jobs for one commit. It refuses to grow past the commit limit, so an endless batch
/// ends in an error and not in the memory running out.
#[derive(Default)]
pub(crate) struct Pushes {
    jobs: Vec<NewJob>,
    bytes: usize,
    /// Given when a pending job first names it.
    serial: Option<u64>,
}

impl Pushes {
    pub fn add<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: Option<&str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        let job = queue.prepare_for(
            self.serial,
            key,
            |codec, max_bytes| codec.encode_payload(value, max_bytes),
            options,
        )?;
        self.add_within(queue.backend().size_limits(), job)
    }

    #[inline(always)]
    pub fn add_within(&mut self, limits: SizeLimits, job: NewJob) -> Result<()> {
        let bytes = self.bytes + job.commit_bytes();
        limits.check_commit(bytes)?;
        self.jobs.push(job);
        self.bytes = bytes;
        Ok(())
    }

    pub fn jobs(&self) -> &[NewJob] {
        &self.jobs
    }

    pub fn last(&mut self) -> Result<PendingPush> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let index = self
            .jobs
            .len()
            .checked_sub(1)
            .ok_or_else(|| Error::invalid("there is no last push; add one first"))?;
        Ok(PendingPush { commit: *self.serial.get_or_insert_with(|| MADE.fetch_add(1, Relaxed)), index })
    }

    pub fn commit_bytes(&self) -> usize {
        self.bytes
    }
}
