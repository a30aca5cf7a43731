use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::pool::Pool;
use super::run::{Handlers, OnError, Served};
use super::shared::PoolShared;
use super::work::Work;
use crate::model::{Encoded, Error, PoolSource, QueueId, Result};
use crate::queue::handle::PersistentQueue;
use crate::queue::sized::SizedQueue;
use crate::store::handle::Store;

/// How a pool serves one queue.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServeOptions {
    weight: Option<u32>,
    max_workers: Option<usize>,
    feeds: Vec<(Store, QueueId)>,
}

impl ServeOptions {
    /// In strict order, with any number of workers.
    pub fn new() -> Self {
        Self::default()
    }

    /// While they all have jobs, the queues get claims in proportion to their weights. Once one
    /// queue has a weight, the others have 1. At least 1.
    pub fn weight(self, weight: u32) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// At most this many workers run the queue's jobs at once. At least 1.
    pub fn max_workers(self, workers: usize) -> Self {
        Self { max_workers: Some(workers), ..self }
    }

    /// The handler pushes to `queue`, so nothing is claimed for it while that is full. Handlers
    /// that are already running still commit, past the bound if need be.
    pub fn feeds<U>(mut self, queue: &SizedQueue<U>) -> Self {
        self.feeds.push((queue.store.clone(), queue.info.id));
        self
    }
}

/// A [`Pool`] before it starts.
#[must_use = "nothing runs until `start`"]
pub struct PoolBuilder {
    store: Store,
    threads: usize,
    shutdown_timeout: Duration,
    on_error: OnError,
    queues: Vec<Served>,
    /// One for each of the queues.
    options: Vec<(Store, ServeOptions)>,
}

impl Store {
    /// Starts to build a [`Pool`] of `threads` workers, at least 1.
    pub fn pool(&self, threads: usize) -> PoolBuilder {
        PoolBuilder {
            store: self.clone(),
            threads,
            shutdown_timeout: Duration::from_secs(60),
            on_error: Box::new(|error| error.report("in a pool")),
            queues: Vec::new(),
            options: Vec::new(),
        }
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
        self.queues.push(Served { queue: queue.info.clone(), handler });
        self.options.push((queue.store.clone(), options));
        self
    }

    /// How long a shutdown waits for running handlers. 60 seconds by default.
    pub fn shutdown_timeout(self, timeout: Duration) -> Self {
        Self { shutdown_timeout: timeout, ..self }
    }

    /// Is told when a job cannot be decoded or its outcome cannot be stored. By default these go
    /// to standard error. A handler's own errors are stored with its job instead.
    pub fn on_error(mut self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.on_error = Box::new(report);
        self
    }

    /// Starts the workers.
    pub fn start(self) -> Result<Pool> {
        let sources = self.sources()?;
        let backend = self.store.backend();
        let shared = Arc::new(PoolShared::new(
            backend.clone(),
            backend.add_pool(sources)?,
            self.threads,
            self.shutdown_timeout,
        ));
        let pool = Pool { shared, _store: self.store.clone() };
        let queues = self.queues.into_iter().map(|served| (served.queue.id, served)).collect();
        let handlers = Arc::new(Handlers { queues, on_error: self.on_error });
        for worker in 0..self.threads {
            let handlers = handlers.clone();
            pool.shared
                .spawn(worker, move |shared| handlers.work(shared, worker))
                .map_err(|cause| Error::io("start a worker for", self.store.path(), cause))?;
        }
        Ok(pool)
    }

    fn sources(&self) -> Result<Vec<PoolSource>> {
        if self.threads == 0 || self.options.is_empty() {
            return Err(Error::invalid("a pool needs at least one thread and one queue to serve"));
        }
        let weighted = self.options.iter().any(|(_, options)| options.weight.is_some());
        let (mut sources, mut seen) = (Vec::new(), FxHashSet::default());
        for (Served { queue, .. }, (store, options)) in self.queues.iter().zip(&self.options) {
            options
                .feeds
                .iter()
                .map(|(store, _)| store)
                .chain([store])
                .try_for_each(|store| self.store.check_same(store))?;
            let feeds: Vec<_> = options.feeds.iter().map(|(_, queue)| *queue).collect();
            let problem = if options.weight == Some(0) || options.max_workers == Some(0) {
                "would never run with a weight or a cap of 0; allow at least 1"
            } else if feeds.contains(&queue.id) {
                "would never run again once full if it fed itself; leave that out"
            } else if !seen.insert(queue.id) {
                "has two handlers; give it one"
            } else {
                let weight = weighted.then_some(options.weight.unwrap_or(1));
                sources.push(PoolSource {
                    queue: queue.id,
                    weight,
                    max_workers: options.max_workers.unwrap_or(usize::MAX),
                    feeds,
                });
                continue;
            };
            return Err(Error::invalid(format!("queue {:?} {problem}", queue.name)));
        }
        Ok(sources)
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queues: Vec<_> = self.queues.iter().map(|served| &served.queue.name).collect();
        f.debug_struct("PoolBuilder")
            .field("threads", &self.threads)
            .field("queues", &queues)
            .finish_non_exhaustive()
    }
}
