//! An async handler's link to its pool.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use futures_util::future::{pending, select};
use futures_util::{FutureExt, Stream};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dispatcher::{Assignment, Dispatcher};
use super::failure::Failure;
use super::sets;
use super::step_names::StepNames;
use super::work::Work;
use crate::backend::Backend;
use crate::backend::blocking_calls::BlockingCalls;
use crate::backend::undelivered::UndeliveredJobs;
use crate::calls::{Holds, IsHeld, LoadStep, ReportProgress, SaveStep};
use crate::flow::prerequisites::Prerequisites;
use crate::model::{
    Condition, Deadline, Encoded, Job, JobId, JobOptions, PendingPush, Progress, Result, SetSize, Settlement,
    TakenJob, Topic, Wait,
};
use crate::queue::handle::PersistentQueue;
use crate::queue::push::Pushes;
use crate::waiting::Awaiter;

/// What [`Work`] is to a handler on a thread. Clones share one job, so a handler can hand one to a task of its own.
///
/// Dropping any of its futures loses nothing. One that stores something does so once it has been polled.
#[derive(Clone)]
pub struct AsyncWork(pub(super) Arc<Attempt>);

pub(super) struct Attempt {
    pub dispatcher: Arc<Dispatcher>,
    pub blocking_calls: BlockingCalls,
    pub job: TakenJob,
    pub assignment: Assignment,
    pub outputs: Mutex<Outputs>,
    pub step_names: StepNames,
    /// The jobs of its set, after the first.
    pub rest_of_set: OnceLock<Vec<TakenJob>>,
}

/// What a [`Work`] has gathered so far.
#[derive(Default)]
pub(super) struct Outputs {
    follow_ups: Pushes,
    result: Option<Encoded>,
    children: Option<(Box<str>, Pushes)>,
}

impl Attempt {
    /// Adds jobs to its first, and their payloads to `values`.
    pub async fn fill_set<T: DeserializeOwned>(&self, size: SetSize, values: &mut Vec<T>) {
        let Some(request) = sets::request_for_rest(&self.job, size) else { return };
        let calls = self.blocking_calls.clone();
        let take = move |backend: &Backend| UndeliveredJobs::new(sets::take_rest(backend, request), &calls);
        let mut rest = self.blocking_calls.start(take).await.deliver();
        let mut unwanted =
            UndeliveredJobs::new(sets::decode_rest(&self.job, &mut rest, values), &self.blocking_calls);
        self.rest_of_set.get_or_init(|| rest.into_vec());
        if !unwanted.jobs.is_empty()
            && let Some(returning) = unwanted.give_back("returning the rest of a set")
        {
            returning.await;
        }
    }

    pub fn rest(&self) -> &[TakenJob] {
        self.rest_of_set.get().map_or(&[], Vec::as_slice)
    }

    /// For a handler that was dropped. Its jobs get their attempt back.
    pub fn release(&self, backend: &Backend) -> Result<()> {
        sets::give_back(backend, self.rest()).and(backend.settle_one(self.job.token, Settlement::Release))
    }

    pub fn work(&self, Outputs { follow_ups, result, children }: Outputs) -> Work<'_> {
        Work { follow_ups, result, children, ..Work::new(&self.dispatcher, &self.job, self.assignment) }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Work) -> T) -> T {
        let mut outputs = self.outputs.lock();
        let mut work = self.work(std::mem::take(&mut outputs));
        let answer = change(&mut work);
        *outputs = Outputs { follow_ups: work.follow_ups, result: work.result, children: work.children };
        answer
    }

    fn look(&self) -> Work<'_> {
        self.work(Outputs::default())
    }
}

impl AsyncWork {
    /// The job's id.
    pub fn id(&self) -> JobId {
        self.0.job.id()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.0.job.record.attempts
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.0.job.record.details.group.as_deref()
    }

    /// Ends when the job is cancelled, or its queue or store is gone.
    pub async fn cancelled(&self) {
        // It fails only once the store is closed.
        let _ = self.0.blocking_calls.call_waiting(IsHeld { claim: self.0.job.token }, Wait::Forever).await;
    }

    /// Ends when this attempt is past the job's [time limit](JobOptions::time_limit), and never if it has none.
    ///
    /// The handler is then polled once more. If it does not end in that poll, it is dropped and the attempt fails.
    pub async fn timed_out(&self) {
        let Some(end) = self.0.assignment.deadline else { return pending().await };
        let watches = self.0.dispatcher.backend.watches();
        while !self.is_timed_out() {
            let deadline = Deadline::after(end.since(watches.clock.tick()), &watches.clock);
            let Ok(mut timer) =
                watches.listen(Topic::Time, Awaiter::Relay, Some(deadline), Waker::noop().clone())
            else {
                return;
            };
            // That last poll may come before this timer has fired.
            poll_fn(|context| if self.is_timed_out() { Poll::Ready(()) } else { timer.poll_unpin(context) })
                .await;
        }
    }

    /// Whether this attempt is past the job's time limit.
    pub fn is_timed_out(&self) -> bool {
        self.0.look().is_timed_out()
    }

    /// Ends when the pool shuts down, or the job's queue is stopped.
    pub async fn shutting_down(&self) {
        let topic = Topic::Queue(self.0.job.token.queue, Condition::Stopped);
        let stopped = self.0.blocking_calls.call_waiting(Holds(topic), Wait::Forever);
        select(pin!(stopped), pin!(until_stopping(&self.0.dispatcher))).await;
    }

    /// Ends with the first of [`cancelled`](Self::cancelled), [`timed_out`](Self::timed_out) and
    /// [`shutting_down`](Self::shutting_down). It is the future of [`Work::should_stop`].
    pub async fn stop_requested(&self) {
        select(select(pin!(self.shutting_down()), pin!(self.timed_out())), pin!(self.cancelled())).await;
    }

    /// See [`Work::heartbeat`].
    pub fn heartbeat(&self) {
        self.0.look().heartbeat();
    }

    /// See [`Work::report_progress`].
    pub async fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        self.heartbeat();
        self.0
            .blocking_calls
            .call(ReportProgress { claim: self.0.job.token, progress: Progress { done, total } })
            .await
    }

    /// See [`Work::set_result`].
    pub fn set_result<R: Serialize + ?Sized>(&self, result: &R) -> Result<()> {
        self.0.with(|work| work.set_result(result))
    }

    /// See [`Work::push`].
    pub fn push<T: Serialize + DeserializeOwned>(&self, queue: &PersistentQueue<T>, value: &T) -> Result<()> {
        self.0.with(|work| work.push(queue, value))
    }

    /// See [`Work::push_with`].
    pub fn push_with<T: Serialize + DeserializeOwned>(
        &self,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.0.with(|work| work.push_with(queue, value, options))
    }

    /// See [`Work::push_unique`].
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.0.with(|work| work.push_unique(queue, key, value, options))
    }

    /// See [`Work::last_push`].
    pub fn last_push(&self) -> Result<PendingPush> {
        self.0.with(|work| work.last_push())
    }

    /// See [`Work::prerequisites`].
    pub fn prerequisites(&self) -> impl Stream<Item = Result<Job>> + Unpin + use<> {
        self.0.look().prerequisites().into_stream()
    }

    /// See [`Work::step`]. `step` is not polled if its result is stored. The repeats of a name are numbered in the
    /// order of these calls, whichever is polled first.
    pub fn step<R, E>(
        &self,
        name: &str,
        step: impl Future<Output = Result<R, E>>,
    ) -> impl Future<Output = Result<R, Failure>>
    where
        R: Serialize + DeserializeOwned,
        Failure: From<E>,
    {
        self.named_step(self.0.step_names.next(name), step)
    }

    async fn named_step<R, E>(
        &self,
        name: Result<String>,
        step: impl Future<Output = Result<R, E>>,
    ) -> Result<R, Failure>
    where
        R: Serialize + DeserializeOwned,
        Failure: From<E>,
    {
        let name = name.map_err(Failure::retry)?;
        if let Some(result) = self.stored_step(&name).await.map_err(Failure::retry)? {
            return Ok(result);
        }
        let result = step.await?;
        let encoded = self.0.look().host.encode(&result).map_err(Failure::retry)?;
        self.0
            .blocking_calls
            .call(SaveStep { claim: self.0.job.token, name, result: encoded })
            .await
            .map_err(Failure::retry)?;
        Ok(result)
    }

    /// See [`Work::wait_for_children`]. `push` must use the `Work` that it is given.
    pub async fn wait_for_children<P>(
        &self,
        name: &str,
        push: P,
    ) -> Result<impl Stream<Item = Result<Job>> + Unpin + use<P>, Failure>
    where
        P: FnOnce(&mut Work) -> Result<(), Failure>,
    {
        let name = &self.0.step_names.next(name)?;
        if let Some(children) = self.stored_step(name).await? {
            return Ok(Prerequisites::among(Some(&self.0.dispatcher.backend), children).into_stream());
        }
        // Outside the lock, since `push` is anybody's code.
        let mut work = self.0.look();
        let failure = work.push_children(name, push);
        let mut outputs = self.0.outputs.lock();
        outputs.children = outputs.children.take().or(work.children);
        Err(failure)
    }

    async fn stored_step<R: DeserializeOwned>(&self, name: &str) -> Result<Option<R>> {
        let (id, name) = (self.id(), name.to_owned());
        let stored = self.0.blocking_calls.call(LoadStep { job: id, name }).await?;
        stored.map(|Encoded { bytes, encoding }| encoding.decode_result(id, &bytes)).transpose()
    }
}

/// Ends when the pool is told to stop, or its store closes.
pub(super) async fn until_stopping(dispatcher: &Dispatcher) {
    while let Ok(listener) = dispatcher.backend.watches().listen(
        Topic::Shutdown(dispatcher.id),
        Awaiter::Relay,
        None,
        Waker::noop().clone(),
    ) && !dispatcher.is_stopping()
    {
        listener.await;
    }
}

impl fmt::Debug for AsyncWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncWork")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
