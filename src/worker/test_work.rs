//! Calling a handler without a pool.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::staged::Staged;
use super::work::{Host, Work};
#[cfg(feature = "async")]
use super::work_async::AsyncWork;
use crate::model::{JobId, JobOptions, NewJob, Progress, Result, decompress};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

/// A [`Work`] for a unit test. It keeps what the handler asks for, and stores none of it.
///
/// ```
/// use sledq::{Failure, PersistentQueue, Store, TestWork, Work};
///
/// fn halve(number: u32, work: &mut Work, next: &PersistentQueue<u32>) -> Result<(), Failure> {
///     if number % 2 == 1 {
///         return Err(Failure::permanent("it is odd"));
///     }
///     work.push(next, &(number / 2))?;
///     Ok(work.set_result("halved")?)
/// }
///
/// let next = Store::temporary()?.queue("next")?;
/// let mut work = TestWork::new();
/// halve(6, &mut work, &next).unwrap();
/// assert_eq!(work.result::<String>()?.unwrap(), "halved");
/// assert_eq!(work.follow_ups(&next)?[0].payload(), &3);
///
/// assert!(halve(7, &mut TestWork::new(), &next).unwrap_err().is_permanent());
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Debug)]
pub struct TestWork(Work<'static>);

impl TestWork {
    /// The first of ten attempts of job 1, which was just pushed to the queue `"default"`. It has no group and no reason to stop.
    pub fn new() -> Self {
        Self(Work::hosted_by(Host::Test(Box::new(Staged::new()))))
    }

    /// Sets [`Work::id`].
    pub fn with_id(self, id: JobId) -> Self {
        self.stage(|staged| staged.id = id)
    }

    /// Sets [`Work::attempt`].
    pub fn with_attempt(self, attempt: u32) -> Self {
        self.stage(|staged| staged.attempt = attempt)
    }

    /// Sets the number of attempts from which [`Work::attempts_left`] counts.
    pub fn with_max_attempts(self, attempts: u32) -> Self {
        self.stage(|staged| staged.max_attempts = attempts)
    }

    /// Sets [`Work::queue`].
    pub fn with_queue(self, name: impl Into<String>) -> Self {
        self.stage(|staged| staged.queue = name.into())
    }

    /// Sets [`Work::pushed_at`].
    pub fn with_pushed_at(self, time: SystemTime) -> Self {
        self.stage(|staged| staged.pushed_at = time)
    }

    /// Sets [`Work::group`].
    pub fn with_group(self, group: impl Into<String>) -> Self {
        self.stage(|staged| staged.group = Some(group.into()))
    }

    /// Sets [`Work::is_cancelled`].
    pub fn cancelled(self) -> Self {
        self.stage(|staged| staged.is_cancelled = true)
    }

    /// Sets [`Work::is_timed_out`].
    pub fn timed_out(self) -> Self {
        self.stage(|staged| staged.is_timed_out = true)
    }

    /// Sets [`Work::is_shutting_down`].
    pub fn shutting_down(self) -> Self {
        self.stage(|staged| staged.is_shutting_down = true)
    }

    /// Has [`Work::prerequisites`] give these jobs of `store`.
    pub fn with_prerequisites(self, store: &Store, jobs: &[JobId]) -> Self {
        self.stage(|staged| {
            (staged.reported.lock().store, staged.prerequisites) = (Some(store.clone()), jobs.to_vec())
        })
    }

    /// As if an earlier attempt had stored this [step](Work::step).
    pub fn with_step<R: Serialize + ?Sized>(self, name: &str, result: &R) -> Result<Self> {
        self.0.store_step(name, self.0.host.encode(result)?).map(|()| self)
    }

    /// As if the job had [waited](Work::wait_for_children) for these jobs of `store`.
    pub fn with_children(self, name: &str, store: &Store, jobs: &[JobId]) -> Result<Self> {
        self.stage(|staged| staged.reported.lock().store = Some(store.clone())).with_step(name, jobs)
    }

    /// What the [step](Work::step) of that name has stored.
    pub fn step_result<R: DeserializeOwned>(&self, name: &str) -> Result<Option<R>> {
        self.0.stored_step(name)
    }

    /// The result that the handler set, as [`Job::result`](crate::Job::result) would read it.
    pub fn result<R: DeserializeOwned>(&self) -> Result<Option<R>> {
        self.0
            .outputs
            .result
            .as_ref()
            .map(|result| result.encoding.decode_result(self.id(), &result.bytes))
            .transpose()
    }

    /// The jobs that the handler added for `queue`, in order, or its children if it waits for
    /// some. Unique keys are not tested.
    pub fn follow_ups<T: DeserializeOwned>(&self, queue: &PersistentQueue<T>) -> Result<Vec<FollowUp<T>>> {
        let store = self.staged().and_then(|staged| staged.reported.lock().store.clone());
        store.map_or(Ok(()), |store| store.check_same(&queue.store))?;
        let outputs = &self.0.outputs;
        let pushes = outputs.children.as_ref().map_or(&outputs.follow_ups, |(_, children)| children);
        let jobs = pushes.jobs().iter().filter(|job| job.queue == queue.info.id);
        jobs.map(|NewJob { payload, key, options, .. }| {
            let plain = options
                .is_compressed
                .then(|| decompress(self.id(), payload.encoding.codec(), &payload.bytes));
            Ok(FollowUp {
                payload: payload
                    .encoding
                    .decode(self.id(), plain.transpose()?.as_deref().unwrap_or(&payload.bytes))?,
                key: key.as_ref().map(|key| key.text().to_owned()),
                options: JobOptions { is_compressed: false, ..JobOptions::clone(options) },
            })
        })
        .collect()
    }

    /// The delay after which the handler has asked its job to [repeat](Work::repeat_after).
    pub fn repeat_delay(&self) -> Option<Duration> {
        self.0.outputs.repeat.as_ref().map(|repeat| repeat.after)
    }

    /// The payload that the handler has given [for the next run](Work::repeat_with).
    pub fn repeat_payload<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let payload = self.0.outputs.repeat.as_ref().and_then(|repeat| repeat.payload.as_ref());
        payload.map(|payload| payload.encoding.decode(self.id(), &payload.bytes)).transpose()
    }

    /// What the handler last reported.
    pub fn progress(&self) -> Option<Progress> {
        self.staged()?.reported.lock().progress
    }

    /// Calls an async handler with an [`AsyncWork`] that stands for this one, and keeps what it asks for.
    ///
    /// ```
    /// use sledq::{AsyncWork, Failure, TestWork};
    ///
    /// async fn double(number: u32, work: AsyncWork) -> Result<(), Failure> {
    ///     Ok(work.set_result(&(2 * number))?)
    /// }
    ///
    /// let mut work = TestWork::new();
    /// futures_executor::block_on(work.run_async(|work| double(21, work))).unwrap();
    /// assert_eq!(work.result()?, Some(42_u32));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    #[cfg(feature = "async")]
    pub async fn run_async<F: Future>(&mut self, handler: impl FnOnce(AsyncWork) -> F) -> F::Output {
        let staged = self.staged().cloned().unwrap_or_else(Staged::new);
        let work = AsyncWork::staged(staged, std::mem::take(&mut self.0.outputs));
        let outcome = handler(work.clone()).await;
        self.0.outputs = work.take_outputs();
        outcome
    }

    fn staged(&self) -> Option<&Staged> {
        if let Host::Test(staged) = &self.0.host { Some(staged) } else { None }
    }

    fn stage(mut self, change: impl FnOnce(&mut Staged)) -> Self {
        if let Host::Test(staged) = &mut self.0.host {
            change(staged);
        }
        self
    }
}

impl Default for TestWork {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for TestWork {
    type Target = Work<'static>;

    fn deref(&self) -> &Work<'static> {
        &self.0
    }
}

impl DerefMut for TestWork {
    fn deref_mut(&mut self) -> &mut Work<'static> {
        &mut self.0
    }
}

/// A job that a handler added, from [`TestWork::follow_ups`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FollowUp<T> {
    payload: T,
    key: Option<String>,
    options: JobOptions,
}

impl<T> FollowUp<T> {
    /// Its payload, as a taker would read it.
    pub fn payload(&self) -> &T {
        &self.payload
    }

    /// Its unique key, if it has one.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Its options.
    pub fn options(&self) -> &JobOptions {
        &self.options
    }
}
