//! What a pool is to serve, whether its workers are threads or futures.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::dispatcher::Dispatcher;
use crate::model::{Error, PoolSource, QueueId, QueueInfo, Result, SetSize, Take, TakeMode, catch_panic};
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
    /// For a handler of sets.
    set: Option<SetSize>,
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

    pub(super) fn in_sets(self, take: Take) -> Self {
        Self { set: Some(take.size), ..self }
    }
}

pub(crate) struct OnError(pub Box<dyn Fn(&Error) + Send + Sync>);

impl OnError {
    /// Passes over a job that was cancelled or released under its handler, which is nobody's fault.
    pub fn report(&self, error: &Error) {
        if !error.is_job_gone() {
            // The panic has been printed, and must not take the worker with it.
            let _ = catch_panic(|| (self.0)(error));
        }
    }
}

/// What runs the jobs of each queue. `H` is a closure for a thread, or one that makes a future.
pub(super) struct Handlers<H> {
    /// Each with the type of its queue's payloads.
    pub by_queue: FxHashMap<QueueId, (QueueInfo, TypeId, H)>,
    pub on_error: OnError,
}

impl<H> Handlers<H> {
    /// Puts each of the `wrappers` around each handler, the first outermost.
    pub fn wrapped<W: Clone>(mut self, wrappers: &[W], wrap: impl Fn(H, W) -> H) -> Self {
        let wrapped = |(id, (queue, payload_type, handler))| {
            (id, (queue, payload_type, wrappers.iter().rev().cloned().fold(handler, &wrap)))
        };
        self.by_queue = self.by_queue.into_iter().map(wrapped).collect();
        self
    }
}

pub(super) struct Plan<H> {
    pub store: Store,
    pub workers: usize,
    pub shutdown_timeout: Duration,
    pub takes_turns: bool,
    pub handlers: Handlers<H>,
    queues: Vec<(QueueInfo, Store, ServeOptions)>,
}

impl<H> Plan<H> {
    pub fn new(store: &Store, workers: usize) -> Self {
        let on_error = OnError(Box::new(|error| error.report("in a pool")));
        Self {
            store: store.clone(),
            workers,
            shutdown_timeout: Duration::from_secs(60),
            takes_turns: false,
            handlers: Handlers { by_queue: FxHashMap::default(), on_error },
            queues: Vec::new(),
        }
    }

    pub fn add<T>(&mut self, queue: &PersistentQueue<T>, options: ServeOptions, handler: H) {
        self.queues.push((queue.info.clone(), queue.store.clone(), options));
        self.handlers.by_queue.insert(queue.info.id, (queue.info.clone(), typeid::of::<T>(), handler));
    }

    pub fn start(&self) -> Result<Arc<Dispatcher>> {
        Dispatcher::start(self.store.backend(), self.sources()?, self.workers, self.shutdown_timeout)
    }

    fn sources(&self) -> Result<Vec<PoolSource>> {
        if self.workers == 0 || self.queues.is_empty() {
            return Err(Error::invalid("a pool needs at least one worker and one queue to serve"));
        }
        let weighted = self.takes_turns || self.queues.iter().any(|(_, _, options)| options.weight.is_some());
        let (mut sources, mut seen) = (Vec::new(), FxHashSet::default());
        for (queue, store, options) in &self.queues {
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
                    mode: TakeMode::UntilSettled,
                    fetches_ahead: options.set.is_none(),
                    lingers_for: options
                        .set
                        .map(SetSize::check)
                        .transpose()?
                        .filter(|size| !size.linger.is_zero()),
                });
                continue;
            };
            return Err(Error::invalid(format!("queue {:?} {problem}", queue.name)));
        }
        Ok(sources)
    }
}

impl<H> std::fmt::Debug for Plan<H> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let queues = Vec::from_iter(self.queues.iter().map(|(queue, ..)| &queue.name));
        f.debug_struct("Plan")
            .field("workers", &self.workers)
            .field("queues", &queues)
            .finish_non_exhaustive()
    }
}
