//! A pool whose handlers are futures.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::ready;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::attempt::Attempt;
use super::dispatcher::WorkerStatus;
use super::failure::Failure;
use super::plan::{OnError, Plan, ServeOptions};
use super::pool::Stopper;
use super::shutdown::Shutdown;
use super::tasks::{Executor, Handler};
use super::work_async::AsyncWork;
use crate::model::{Error, PoolEnd, Result, Take};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

/// Each takes a few bytes, whether it runs or not.
const MAX_WORKERS: usize = 1 << 20;

/// What a [wrapper](AsyncPoolBuilder::around) awaits to run the job's handler, of which nothing runs before that.
pub type AsyncNext = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send>>;

type Wrapper = Arc<dyn Fn(AsyncWork, AsyncNext) -> AsyncNext + Send + Sync>;

/// An [`AsyncPool`] before it starts. Its methods are those of [`PoolBuilder`](crate::PoolBuilder).
#[must_use = "nothing runs until `start`"]
pub struct AsyncPoolBuilder {
    plan: Plan<Handler>,
    wrappers: Vec<Wrapper>,
}

/// Runs async handlers by the rules of a [`Pool`](crate::Pool), with no thread for any of them.
///
/// They all run within the future of [`run`](Self::run). So they take turns on one thread at a time, and a
/// handler with much to compute should spawn that and await it.
///
/// ```
/// # futures_executor::block_on(async {
/// let store = sledq::Store::temporary()?;
/// let numbers = store.queue::<u32>("numbers")?;
/// let id = numbers.push_async(&6).await?;
///
/// let pool = store.async_pool(1000).serve(&numbers, |number, work| async move { Ok(work.set_result(&(7 * number))?) });
/// pool.start()?.run_until_finished().await?;
/// assert_eq!(store.job_async(id).await?.unwrap().result::<u32>()?, Some(42));
/// # Ok::<(), sledq::Error>(()) }).unwrap();
/// ```
#[must_use = "nothing runs until `run` is awaited"]
pub struct AsyncPool {
    executor: Executor,
    /// Keeps two runs from giving their jobs to the same workers.
    running: futures_util::lock::Mutex<()>,
    _store: Store,
}

impl Store {
    /// Starts to build an [`AsyncPool`] that runs up to `workers` jobs at once, from 1 to about a million.
    pub fn async_pool(&self, workers: usize) -> AsyncPoolBuilder {
        AsyncPoolBuilder { plan: Plan::new(self, workers), wrappers: Vec::new() }
    }
}

impl AsyncPoolBuilder {
    /// See [`PoolBuilder::serve`](crate::PoolBuilder::serve).
    pub fn serve<T, H, F>(self, queue: &PersistentQueue<T>, handler: H) -> Self
    where
        T: DeserializeOwned,
        H: Fn(T, AsyncWork) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.serve_with(queue, ServeOptions::new(), handler)
    }

    /// See [`PoolBuilder::serve_with`](crate::PoolBuilder::serve_with).
    pub fn serve_with<T, H, F>(
        mut self,
        queue: &PersistentQueue<T>,
        options: ServeOptions,
        handler: H,
    ) -> Self
    where
        T: DeserializeOwned,
        H: Fn(T, AsyncWork) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handler = Arc::new(move |attempt: Arc<Attempt>| match attempt.job.decode() {
            Ok(value) => handler(value, AsyncWork::of(attempt)).map(Ok).boxed(),
            Err(undecodable) => ready(Err(undecodable)).boxed(),
        });
        self.plan.add(queue, options, handler);
        self
    }

    /// See [`PoolBuilder::serve_many`](crate::PoolBuilder::serve_many).
    pub fn serve_many<T, H, F>(self, queue: &PersistentQueue<T>, take: Take, handler: H) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        H: Fn(Vec<T>, AsyncWork) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.serve_many_with(queue, take, ServeOptions::new(), handler)
    }

    /// See [`PoolBuilder::serve_many_with`](crate::PoolBuilder::serve_many_with).
    pub fn serve_many_with<T, H, F>(
        mut self,
        queue: &PersistentQueue<T>,
        take: Take,
        options: ServeOptions,
        handler: H,
    ) -> Self
    where
        T: DeserializeOwned + Send + 'static,
        H: Fn(Vec<T>, AsyncWork) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let handler = Arc::new(handler);
        let handler = Arc::new(move |attempt: Arc<Attempt>| {
            let handler = handler.clone();
            let run = async move {
                let mut values = vec![attempt.job.decode()?];
                attempt.fill_set(take.size, &mut values).await;
                Ok(handler(values, AsyncWork::of(attempt)).await)
            };
            run.boxed()
        });
        self.plan.add(queue, options.in_sets(take), handler);
        self
    }

    /// See [`PoolBuilder::fair_turns`](crate::PoolBuilder::fair_turns).
    pub fn fair_turns(mut self) -> Self {
        self.plan.takes_turns = true;
        self
    }

    /// See [`PoolBuilder::around`](crate::PoolBuilder::around). A handler that is dropped at its time limit is dropped with its wrappers.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let pool = store.async_pool(100).around(|work, next| async move {
    ///     next.await.inspect_err(|failure| eprintln!("job {} has failed: {failure}", work.id()))
    /// });
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn around<W, F>(mut self, wrapper: W) -> Self
    where
        W: Fn(AsyncWork, AsyncNext) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.wrappers.push(Arc::new(move |work, next| wrapper(work, next).boxed()));
        self
    }

    /// How long a shutdown waits for running handlers, 60 seconds by default. It then drops them, and ends
    /// once their jobs are back in their queues, with the attempt.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.plan.shutdown_timeout = timeout;
        self
    }

    /// See [`PoolBuilder::on_error`](crate::PoolBuilder::on_error).
    pub fn on_error(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.plan.handlers.on_error = OnError(Box::new(report));
        self
    }

    /// Checks the pool and makes it known to the store, which blocks for a moment.
    pub fn start(self) -> Result<AsyncPool> {
        if self.plan.workers > MAX_WORKERS {
            return Err(Error::invalid(format!(
                "a pool runs at most {MAX_WORKERS} jobs at once; allow fewer"
            )));
        }
        let (dispatcher, Plan { store, handlers, .. }) = (self.plan.start()?, self.plan);
        let executor = Executor {
            dispatcher,
            blocking_calls: store.blocking_calls().clone(),
            handlers: handlers.wrapped(&self.wrappers, wrap),
            is_out_of_time: false.into(),
        };
        Ok(AsyncPool { executor, running: Default::default(), _store: store })
    }
}

impl AsyncPool {
    /// Runs the pool until it is [stopped](Self::stopper), or each of its queues is stopped, or closed and
    /// finished. It then waits for the handlers, as [`Pool::wait`](crate::Pool::wait) does.
    ///
    /// Dropping it stops the pool and drops the handlers, whose jobs get their attempt back.
    pub async fn run(&self) -> Result<Shutdown> {
        let _alone = self.running.lock().await;
        self.executor.run().await
    }

    /// Like [`run`](Self::run), but the pool also ends once all its queues are finished at the same instant.
    pub async fn run_until_finished(&self) -> Result<Shutdown> {
        self.run_until(PoolEnd::WhenFinished).await
    }

    /// Like [`run`](Self::run), but the pool also ends once it is [idle](crate::Pool::wait_until_idle).
    pub async fn run_until_idle(&self) -> Result<Shutdown> {
        self.run_until(PoolEnd::WhenIdle).await
    }

    async fn run_until(&self, end: PoolEnd) -> Result<Shutdown> {
        let dispatcher = self.executor.dispatcher.clone();
        self.executor.blocking_calls.start(move |_| dispatcher.end_when(end)).await;
        self.run().await
    }

    /// A handle that begins the shutdown from elsewhere.
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::downgrade(&self.executor.dispatcher))
    }

    /// What each worker is doing.
    pub fn workers(&self) -> Vec<WorkerStatus> {
        self.executor.dispatcher.statuses()
    }
}

impl fmt::Debug for AsyncPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncPool")
            .field("workers", &self.executor.dispatcher.statuses.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for AsyncPoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncPoolBuilder").field("plan", &self.plan).finish_non_exhaustive()
    }
}

fn wrap(handler: Handler, wrapper: Wrapper) -> Handler {
    Arc::new(move |attempt| {
        let (handler, work, undecodable) =
            (handler.clone(), AsyncWork::of(attempt.clone()), Arc::new(Mutex::new(None)));
        let noted = undecodable.clone();
        let next = async move {
            handler(attempt).await.unwrap_or_else(|error| Err(Failure::permanent(noted.lock().insert(error))))
        };
        wrapper(work, next.boxed())
            .map(move |outcome| undecodable.lock().take().map_or(Ok(outcome), Err))
            .boxed()
    })
}
