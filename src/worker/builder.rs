use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::plan::{OnError, Plan, ServeOptions};
use super::pool::Pool;
use super::run::{Handlers, Served};
use super::work::Work;
use crate::model::{Encoded, Error, QueueId, Result};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

/// A [`Pool`] before it starts.
#[must_use = "nothing runs until `start`"]
pub struct PoolBuilder {
    plan: Plan,
    queues: FxHashMap<QueueId, Served>,
}

impl Store {
    /// Starts to build a [`Pool`] of `threads` workers, at least 1.
    pub fn pool(&self, threads: usize) -> PoolBuilder {
        PoolBuilder { plan: Plan::new(self, threads), queues: FxHashMap::default() }
    }
}

impl PoolBuilder {
    /// Runs `handler` on each job of `queue`. `Ok` acks the job; see [`Failure`] for the rest.
    ///
    /// Unless weights are given, a queue is served only while those added before it have nothing
    /// that can start.
    pub fn serve<T, H>(self, queue: &PersistentQueue<T>, handler: H) -> Self
    where
        T: DeserializeOwned,
        H: Fn(T, &mut Work) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.serve_with(queue, ServeOptions::new(), handler)
    }

    /// Like [`serve`](Self::serve), with a weight, a cap on workers, or a queue that it feeds.
    pub fn serve_with<T, H>(mut self, queue: &PersistentQueue<T>, options: ServeOptions, handler: H) -> Self
    where
        T: DeserializeOwned,
        H: Fn(T, &mut Work) -> Result<(), Failure> + Send + Sync + 'static,
    {
        let handler = Box::new(move |payload: &Encoded, work: &mut Work| {
            Ok(handler(payload.encoding.decode(work.id(), &payload.bytes)?, work))
        });
        self.queues.insert(queue.info.id, Served { queue: queue.info.clone(), handler });
        self.plan.add(queue, options);
        self
    }

    /// How long a shutdown waits for running handlers. 60 seconds by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.plan.shutdown_timeout = timeout;
        self
    }

    /// Is told when a job cannot be decoded or its outcome cannot be stored. By default these are
    /// [warnings](crate::on_warning). A handler's own errors are stored with its job instead.
    pub fn on_error(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.plan.on_error = OnError(Box::new(report));
        self
    }

    /// Starts the workers.
    pub fn start(self) -> Result<Pool> {
        let pool = Pool { shared: self.plan.start()?, _store: self.plan.store.clone() };
        let handlers = Arc::new(Handlers { queues: self.queues, on_error: self.plan.on_error });
        for worker in 0..self.plan.workers {
            let handlers = handlers.clone();
            let spawned = pool.shared.spawn(worker, move |shared| handlers.work(shared, worker));
            spawned.map_err(|cause| Error::io("start a worker for", self.plan.store.path(), cause))?;
        }
        Ok(pool)
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("threads", &self.plan.workers)
            .field("queues", &self.plan.names())
            .finish_non_exhaustive()
    }
}
