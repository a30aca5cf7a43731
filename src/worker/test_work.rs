//! Calling a handler without a pool.

use std::ops::{Deref, DerefMut};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::staged::Staged;
use super::work::{Host, Work};
use crate::model::{JobId, JobOptions, Progress, Result};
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
    /// The first attempt of job 1, which has no group and no reason to stop.
    pub fn new() -> Self {
        Self(Work::hosted_by(Host::Test(Box::new(Staged {
            id: JobId(1),
            attempt: 1,
            group: None,
            is_cancelled: false,
            is_timed_out: false,
            is_shutting_down: false,
            store: None,
            prerequisites: Vec::new(),
            steps: Mutex::default(),
            progress: Mutex::default(),
        }))))
    }

    /// Sets [`Work::id`].
    pub fn with_id(self, id: JobId) -> Self {
        self.stage(|staged| staged.id = id)
    }

    /// Sets [`Work::attempt`].
    pub fn with_attempt(self, attempt: u32) -> Self {
        self.stage(|staged| staged.attempt = attempt)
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
        self.stage(|staged| (staged.store, staged.prerequisites) = (Some(store.clone()), jobs.to_vec()))
    }

    /// As if an earlier attempt had stored this [step](Work::step).
    pub fn with_step<R: Serialize + ?Sized>(self, name: &str, result: &R) -> Result<Self> {
        self.0.store_step(name, self.0.host.encode(result)?).map(|()| self)
    }

    /// As if the job had [waited](Work::wait_for_children) for these jobs of `store`.
    pub fn with_children(self, name: &str, store: &Store, jobs: &[JobId]) -> Result<Self> {
        self.stage(|staged| staged.store = Some(store.clone())).with_step(name, jobs)
    }

    /// What the [step](Work::step) of that name has stored.
    pub fn step_result<R: DeserializeOwned>(&self, name: &str) -> Result<Option<R>> {
        self.0.stored_step(name)
    }

    /// The result that the handler set, as [`Job::result`](crate::Job::result) would read it.
    pub fn result<R: DeserializeOwned>(&self) -> Result<Option<R>> {
        self.0
            .result
            .as_ref()
            .map(|result| result.encoding.decode_result(self.id(), &result.bytes))
            .transpose()
    }

    /// The jobs that the handler added for `queue`, in order, or its children if it waits for
    /// some. Unique keys are not tested.
    pub fn follow_ups<T: DeserializeOwned>(&self, queue: &PersistentQueue<T>) -> Result<Vec<FollowUp<T>>> {
        self.staged()
            .and_then(|staged| staged.store.as_ref())
            .map_or(Ok(()), |store| store.check_same(&queue.store))?;
        let pushes = self.0.children.as_ref().map_or(&self.0.follow_ups, |(_, children)| children);
        let jobs = pushes.jobs().iter().filter(|job| job.queue == queue.info.id);
        jobs.map(|job| {
            Ok(FollowUp {
                payload: job.payload.encoding.decode(self.id(), &job.payload.bytes)?,
                key: job.key.as_ref().map(|key| key.text().to_owned()),
                options: JobOptions::clone(&job.options),
            })
        })
        .collect()
    }

    /// What the handler last reported.
    pub fn progress(&self) -> Option<Progress> {
        *self.staged()?.progress.lock()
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
