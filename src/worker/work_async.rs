//! An async handler's link to its pool.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

use futures_util::future::{pending, select};
use futures_util::{FutureExt, Stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::attempt::{Attempt, Gathered};
use super::dispatcher::Dispatcher;
use super::failure::Failure;
use super::staged::Staged;
use super::work::{Host, Outputs, Work};
use crate::calls::{GetStatus, Holds, IsHeld, LoadStep, ReportProgress, SaveStep};
use crate::model::{
    Condition, Deadline, Encoded, Job, JobId, JobOptions, PendingPush, Progress, QueueStatus, Result, Topic,
    Wait,
};
use crate::queue::handle::PersistentQueue;
use crate::waiting::Awaiter;

/// What [`Work`] is to a handler on a thread. Clones share one job, so a handler can hand one to a task of its own.
///
/// Dropping any of its futures loses nothing. One that stores something does so once it has been polled.
#[derive(Clone)]
pub struct AsyncWork(Link);

#[derive(Clone)]
enum Link {
    Pool(Arc<Attempt>),
    Test(Arc<(Staged, Gathered)>),
}

impl AsyncWork {
    pub(super) fn of(attempt: Arc<Attempt>) -> Self {
        Self(Link::Pool(attempt))
    }

    pub(super) fn staged(staged: Staged, outputs: Outputs) -> Self {
        Self(Link::Test(Arc::new((staged, Gathered { outputs: outputs.into(), ..Gathered::default() }))))
    }

    pub(super) fn take_outputs(&self) -> Outputs {
        std::mem::take(&mut self.gathered().outputs.lock())
    }

    fn gathered(&self) -> &Gathered {
        match &self.0 {
            Link::Pool(attempt) => &attempt.gathered,
            Link::Test(test) => &test.1,
        }
    }

    /// In a pool, only its calls that do not block may be used.
    fn look(&self) -> Work<'_> {
        match &self.0 {
            Link::Pool(attempt) => attempt.work(Outputs::default()),
            Link::Test(test) => Work::hosted_by(Host::Test(Box::new(test.0.clone()))),
        }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Work) -> T) -> T {
        let mut outputs = self.gathered().outputs.lock();
        let mut work = Work { outputs: std::mem::take(&mut outputs), ..self.look() };
        let answer = change(&mut work);
        *outputs = work.outputs;
        answer
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.look().id()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.look().attempt()
    }

    /// See [`Work::attempts_left`].
    pub fn attempts_left(&self) -> u32 {
        self.look().attempts_left()
    }

    /// The name of the job's queue.
    pub fn queue(&self) -> &str {
        match &self.0 {
            Link::Pool(attempt) => &attempt.queue.name,
            Link::Test(test) => &test.0.queue,
        }
    }

    /// See [`Work::pushed_at`].
    pub fn pushed_at(&self) -> SystemTime {
        self.look().pushed_at()
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        match &self.0 {
            Link::Pool(attempt) => attempt.job.record.details.group.as_deref(),
            Link::Test(test) => test.0.group.as_deref(),
        }
    }

    /// See [`Work::is_cancelled`].
    pub async fn is_cancelled(&self) -> bool {
        let Link::Pool(attempt) = &self.0 else { return self.look().is_cancelled() };
        !attempt.blocking_calls.call(IsHeld { claim: attempt.job.token }).await.unwrap_or(false)
    }

    /// See [`Work::is_shutting_down`].
    pub async fn is_shutting_down(&self) -> bool {
        let Link::Pool(attempt) = &self.0 else { return self.look().is_shutting_down() };
        let status = attempt.blocking_calls.call(GetStatus { queue: attempt.queue.id });
        attempt.dispatcher.is_stopping() || status.await.unwrap_or_else(|_| QueueStatus::gone()).is_stopped
    }

    /// See [`Work::should_stop`]. To wait until it is so, use [`stop_requested`](Self::stop_requested).
    pub async fn should_stop(&self) -> bool {
        self.is_timed_out() || self.is_shutting_down().await || self.is_cancelled().await
    }

    /// Ends when the job is cancelled, or its queue or store is gone.
    pub async fn cancelled(&self) {
        let Link::Pool(attempt) = &self.0 else { return now_or_never(self.is_cancelled().await).await };
        // It fails only once the store is closed.
        let _ = attempt.blocking_calls.call_waiting(IsHeld { claim: attempt.job.token }, Wait::Forever).await;
    }

    /// Ends when this attempt is past the job's [time limit](JobOptions::time_limit), and never if it has none.
    ///
    /// The handler is then polled once more. If it does not end in that poll, it is dropped and the attempt fails.
    pub async fn timed_out(&self) {
        let Link::Pool(attempt) = &self.0 else { return now_or_never(self.is_timed_out()).await };
        let Some(end) = attempt.assignment.deadline else { return pending().await };
        let watches = attempt.dispatcher.backend.watches();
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
        self.look().is_timed_out()
    }

    /// Ends when the pool shuts down, or the job's queue is stopped.
    pub async fn shutting_down(&self) {
        let Link::Pool(attempt) = &self.0 else { return now_or_never(self.is_shutting_down().await).await };
        let topic = Topic::Queue(attempt.queue.id, Condition::Stopped);
        let stopped = attempt.blocking_calls.call_waiting(Holds(topic), Wait::Forever);
        select(pin!(stopped), pin!(until_stopping(&attempt.dispatcher))).await;
    }

    /// Ends with the first of [`cancelled`](Self::cancelled), [`timed_out`](Self::timed_out) and
    /// [`shutting_down`](Self::shutting_down). It is the future of [`Work::should_stop`].
    pub async fn stop_requested(&self) {
        select(select(pin!(self.shutting_down()), pin!(self.timed_out())), pin!(self.cancelled())).await;
    }

    /// See [`Work::heartbeat`].
    pub fn heartbeat(&self) {
        self.look().heartbeat();
    }

    /// See [`Work::report_progress`].
    pub async fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        let Link::Pool(attempt) = &self.0 else { return self.look().report_progress(done, total) };
        self.heartbeat();
        attempt
            .blocking_calls
            .call(ReportProgress { claim: attempt.job.token, progress: Progress { done, total } })
            .await
    }

    /// See [`Work::set_result`].
    pub fn set_result<R: Serialize + ?Sized>(&self, result: &R) -> Result<()> {
        self.with(|work| work.set_result(result))
    }

    /// See [`Work::repeat_after`].
    pub fn repeat_after(&self, delay: Duration) {
        self.with(|work| work.repeat_after(delay));
    }

    /// See [`Work::repeat_with`].
    pub fn repeat_with<T: Serialize + DeserializeOwned>(&self, delay: Duration, payload: &T) -> Result<()> {
        self.with(|work| work.repeat_with(delay, payload))
    }

    /// See [`Work::push`].
    pub fn push<T: Serialize + DeserializeOwned>(&self, queue: &PersistentQueue<T>, value: &T) -> Result<()> {
        self.with(|work| work.push(queue, value))
    }

    /// See [`Work::push_with`].
    pub fn push_with<T: Serialize + DeserializeOwned>(
        &self,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.with(|work| work.push_with(queue, value, options))
    }

    /// See [`Work::push_unique`].
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.with(|work| work.push_unique(queue, key, value, options))
    }

    /// See [`Work::last_push`].
    pub fn last_push(&self) -> Result<PendingPush> {
        self.with(|work| work.last_push())
    }

    /// See [`Work::prerequisites`].
    pub fn prerequisites(&self) -> impl Stream<Item = Result<Job>> + Unpin + use<> {
        self.look().prerequisites().into_stream()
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
        self.named_step(self.gathered().step_names.next(name), step)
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
        let encoded = self.look().host.encode(&result).map_err(Failure::retry)?;
        let stored = match &self.0 {
            Link::Pool(attempt) => {
                attempt
                    .blocking_calls
                    .call(SaveStep { claim: attempt.job.token, name, result: encoded })
                    .await
            }
            Link::Test(_) => self.look().store_step(&name, encoded),
        };
        stored.map_err(Failure::retry)?;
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
        let name = &self.gathered().step_names.next(name)?;
        if let Some(children) = self.stored_step(name).await? {
            self.gathered().outputs.lock().has_had_children = true;
            return Ok(self.look().jobs(children).into_stream());
        }
        // Outside the lock, since `push` is anybody's code.
        let mut work = self.look();
        let failure = work.push_children(name, push);
        let mut outputs = self.gathered().outputs.lock();
        outputs.children = outputs.children.take().or(work.outputs.children);
        Err(failure)
    }

    async fn stored_step<R: DeserializeOwned>(&self, name: &str) -> Result<Option<R>> {
        let Link::Pool(attempt) = &self.0 else { return self.look().stored_step(name) };
        let (id, name) = (self.id(), name.to_owned());
        let stored = attempt.blocking_calls.call(LoadStep { job: id, name }).await?;
        stored.map(|Encoded { bytes, encoding }| encoding.decode_result(id, &bytes)).transpose()
    }
}

/// For a test, in which nothing changes.
async fn now_or_never(has_come: bool) {
    if !has_come {
        pending().await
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
