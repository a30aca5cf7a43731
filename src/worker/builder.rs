use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::plan::{OnError, Plan, ServeOptions};
use super::pool::Pool;
use super::sets;
use super::threads::{self, Handler};
use super::work::{Host, Running, Work};
use crate::model::{Error, Result, Take, TakenJob};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

/// What a [wrapper](PoolBuilder::around) calls to run the job's handler.
pub type Next<'a> = Box<dyn FnOnce(&mut Work) -> Result<(), Failure> + 'a>;

type Wrapper = Arc<dyn Fn(&mut Work, Next) -> Result<(), Failure> + Send + Sync>;

/// A [`Pool`] before it starts.
#[must_use = "nothing runs until `start`"]
pub struct PoolBuilder {
    plan: Plan<Handler>,
    wrappers: Vec<Wrapper>,
}

impl Store {
    /// Starts to build a [`Pool`] of `threads` workers, at least 1.
    pub fn pool(&self, threads: usize) -> PoolBuilder {
        PoolBuilder { plan: Plan::new(self, threads), wrappers: Vec::new() }
    }
}

impl PoolBuilder {
    /// Runs `handler` on each job of `queue`. `Ok` acks the job; see [`Failure`] for the rest.
    ///
    /// Without [fair turns](Self::fair_turns) or weights, a queue is served only while those added before it have nothing
    /// that can start.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&7)?;
    /// let pool = queue.store().pool(2).serve(&queue, |number, _work| Ok(println!("{number}")));
    /// pool.start()?.wait_until_finished()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        let handler = Box::new(move |job: &TakenJob, work: &mut Work| Ok(handler(job.decode()?, work)));
        self.plan.add(queue, options, handler);
        self
    }

    /// Runs `handler` on each [set](PersistentQueue::claim_many) of `queue`'s jobs. What it returns applies to all of them, and
    /// so does its result. Its follow-ups commit with their acks. Whatever else [`Work`] tells or stores is of the first job.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push_batch(&[1, 2, 3])?;
    /// let take = sledq::Take::up_to(500);
    /// let pool = queue.store().pool(1).serve_many(&queue, take, |numbers, _work| Ok(assert_eq!(numbers, [1, 2, 3])));
    /// assert_eq!(pool.start()?.wait_until_finished()?.failed(), 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn serve_many<T, H>(self, queue: &PersistentQueue<T>, take: Take, handler: H) -> Self
    where
        T: DeserializeOwned,
        H: Fn(Vec<T>, &mut Work) -> Result<(), Failure> + Send + Sync + 'static,
    {
        self.serve_many_with(queue, take, ServeOptions::new(), handler)
    }

    /// Like [`serve_many`](Self::serve_many), with options. A set counts as one job for them.
    pub fn serve_many_with<T, H>(
        mut self,
        queue: &PersistentQueue<T>,
        take: Take,
        options: ServeOptions,
        handler: H,
    ) -> Self
    where
        T: DeserializeOwned,
        H: Fn(Vec<T>, &mut Work) -> Result<(), Failure> + Send + Sync + 'static,
    {
        let handler = Box::new(move |job: &TakenJob, work: &mut Work| {
            let mut values = vec![job.decode()?];
            if let Host::Pool(Running { dispatcher, .. }) = work.host
                && let Some(request) = sets::request_for_rest(job, take.size)
            {
                let mut rest = sets::take_rest(&dispatcher.backend, request);
                // If that fails, their leases are over, and the pool's next take meets the error.
                _ = sets::give_back(
                    &dispatcher.backend,
                    &sets::decode_rest(&dispatcher.halving, job, &mut rest, &mut values),
                );
                work.rest_of_set = rest.into_vec();
            }
            Ok(handler(values, work))
        });
        self.plan.add(queue, options.in_sets(take), handler);
        self
    }

    /// The queues that have jobs take turns, where by default the first is served for as long as it has any. It is the same as
    /// a [weight](ServeOptions::weight) of 1 for each that has none.
    pub fn fair_turns(mut self) -> Self {
        self.plan.takes_turns = true;
        self
    }

    /// Runs `wrapper` around each handler of the pool, for logging, metrics or state. What it returns counts in place of what
    /// the handler has returned. Of several wrappers, the first is the outermost.
    ///
    /// A payload that cannot be decoded shows as a failure of `next`, and a panic passes through.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// let pool = queue.store().pool(8).serve(&queue, |_, _| Ok(())).around(|work, next| {
    ///     let began = std::time::Instant::now();
    ///     let outcome = next(work);
    ///     println!("{} {}: {outcome:?} in {:?}", work.queue(), work.id(), began.elapsed());
    ///     outcome
    /// });
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn around(
        mut self,
        wrapper: impl Fn(&mut Work, Next) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.wrappers.push(Arc::new(wrapper));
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
        self.plan.handlers.on_error = OnError(Box::new(report));
        self
    }

    /// Starts the workers.
    pub fn start(self) -> Result<Pool> {
        let pool = Pool { dispatcher: self.plan.start()?, _store: self.plan.store.clone() };
        let handlers = Arc::new(self.plan.handlers.wrapped(&self.wrappers, wrap));
        for worker in 0..self.plan.workers {
            let handlers = handlers.clone();
            let spawned =
                pool.dispatcher.spawn(worker, move |dispatcher| threads::work(dispatcher, &handlers, worker));
            spawned.map_err(|cause| Error::io("start a worker for", self.plan.store.path(), cause))?;
        }
        Ok(pool)
    }
}

impl fmt::Debug for PoolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder").field("plan", &self.plan).finish_non_exhaustive()
    }
}

fn wrap(handler: Handler, wrapper: Wrapper) -> Handler {
    Box::new(move |job, work| {
        let mut undecodable = None;
        let next = |work: &mut Work| {
            handler(job, work).unwrap_or_else(|error| Err(Failure::permanent(undecodable.insert(error))))
        };
        let outcome = wrapper(work, Box::new(next));
        undecodable.map_or(Ok(outcome), Err)
    })
}
