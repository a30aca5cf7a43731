//! A pool whose handlers are futures.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::de::DeserializeOwned;

use super::dispatcher::WorkerStatus;
use super::failure::Failure;
use super::plan::{OnError, Plan, ServeOptions};
use super::pool::Stopper;
use super::shutdown::Shutdown;
use super::tasks::{Executor, Handler};
use super::work_async::AsyncWork;
use crate::model::{Error, Result, Take};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

/// Each takes a few bytes, whether it runs or not.
const MAX_WORKERS: usize = 1 << 20;

/// An [`AsyncPool`] before it starts. Its methods are those of [`PoolBuilder`](crate::PoolBuilder).
#[derive(Debug)]
#[must_use = "nothing runs until `start`"]
pub struct AsyncPoolBuilder {
    plan: Plan<Handler>,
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
        AsyncPoolBuilder { plan: Plan::new(self, workers) }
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
        let handler = Box::new(move |work: AsyncWork| {
            let payload = &work.0.job.payload;
            Ok(handler(payload.encoding.decode(work.id(), &payload.bytes)?, work).boxed())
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
        let handler = Box::new(move |work: AsyncWork| {
            let (payload, handler) = (&work.0.job.payload, handler.clone());
            let mut values = vec![payload.encoding.decode(work.id(), &payload.bytes)?];
            let run = async move {
                work.0.fill_set(take.size, &mut values).await;
                handler(values, work).await
            };
            Ok(run.boxed())
        });
        self.plan.add(queue, options.in_sets(take), handler);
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
            handlers,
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
        let dispatcher = self.executor.dispatcher.clone();
        self.executor.blocking_calls.start(move |_| dispatcher.end_when_finished()).await;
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
