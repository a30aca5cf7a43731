//! Running a pool's handlers as futures, all within one.

use std::future::{poll_fn, ready};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, join, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::attempt::Attempt;
use super::dispatcher::Dispatcher;
use super::failure::Failure;
use super::plan::Handlers;
use super::shutdown::Shutdown;
use super::verdict::{Handled, Verdict};
use super::work_async::{AsyncWork, until_stopping};
use crate::backend::Backend;
use crate::backend::blocking_calls::{BlockingCalls, BlockingTask};
use crate::backend::timeouts::pass_real_time;
use crate::backend::undelivered::UndeliveredJobs;
use crate::model::{Deadline, Ending, Error, PoolTake, QueueId, Result, TakenJob, Topic, Wait, catch_panic};
use crate::waiting::{Awaiter, Listener};

/// The most jobs of one take, during which the store serves nobody else.
const MAX_TAKE: usize = 64;
/// How long past the shutdown's timeout the pool waits for the store to take the jobs of dropped handlers back.
const TIME_TO_RETURN_JOBS: Duration = Duration::from_secs(2);

pub(super) type Handler = Arc<dyn Fn(Arc<Attempt>) -> BoxFuture<'static, Handled> + Send + Sync>;

pub(super) struct Executor {
    pub dispatcher: Arc<Dispatcher>,
    pub blocking_calls: BlockingCalls,
    pub handlers: Handlers<Handler>,
    /// The shutdown's timeout has passed, so handlers are dropped instead of polled.
    pub is_out_of_time: AtomicBool,
}

/// The worker that is free again, and the queue of its job.
type Done = (usize, QueueId);

type Running<'a> = FuturesUnordered<BoxFuture<'a, Done>>;

/// The error is the pool's end.
type Taken = Result<Result<Option<UndeliveredJobs>, Ending>>;

impl Executor {
    pub async fn run(&self) -> Result<Shutdown> {
        let (mut running, mut taking, _stops) = (FuturesUnordered::new(), None, StopOnDrop(self));
        let stopping = until_stopping(&self.dispatcher);
        let ending = match select(pin!(self.serve(&mut running, &mut taking)), pin!(stopping)).await {
            Either::Left((ending, _)) => ending,
            Either::Right(_) if self.dispatcher.is_stopping() => Ok(Ending::Stopped),
            // That wait also ends when the store closes, and a take under way may not have heard yet.
            Either::Right(_) => Err(Error::StoreClosed),
        };
        let (dispatcher, reason) = (self.dispatcher.clone(), *ending.as_ref().unwrap_or(&Ending::Stopped));
        let deadline = Deadline::after(self.dispatcher.shutdown_timeout, self.dispatcher.backend.clock());
        let end = async {
            self.blocking_calls.start(move |_| dispatcher.end(reason)).await;
            self.undo(taking).await;
        };
        // Calls that a frozen owner or server holds up go on without this future.
        let give_up = async {
            self.until(deadline).await;
            pass_real_time(&self.dispatcher.backend, TIME_TO_RETURN_JOBS).await;
        };
        select(pin!(join(end, self.end_handlers(running, deadline))), pin!(give_up)).await;
        // It has no threads to wait for.
        ending.and_then(|_| self.dispatcher.wait())
    }

    /// Gives back the jobs of a take that the stop has overtaken.
    async fn undo(&self, taking: Option<BlockingTask<Taken>>) {
        let Some(task) = taking else { return };
        match task.await {
            Ok(Ok(Some(mut undelivered))) => {
                if let Some(task) = undelivered.give_back("returning the jobs of a stopped pool") {
                    task.await;
                }
            }
            Ok(_) => {}
            Err(error) => self.handlers.on_error.report(&error),
        }
    }

    /// Awaits them up to the shutdown's timeout, then drops the rest and gives their jobs back.
    async fn end_handlers(&self, mut running: Running<'_>, deadline: Deadline) {
        select(running.by_ref().count(), pin!(self.until(deadline))).await;
        self.is_out_of_time.store(true, Relaxed);
        // A new set polls each of them, woken or not.
        FuturesUnordered::from_iter(running).count().await;
    }

    async fn until(&self, deadline: Deadline) {
        let watches = self.dispatcher.backend.watches();
        while !deadline.has_come(watches.clock.tick())
            && let Ok(timer) =
                watches.listen(Topic::Time, Awaiter::Relay, Some(deadline), Waker::noop().clone())
        {
            timer.await;
        }
    }

    async fn serve<'a>(
        &'a self,
        running: &mut Running<'a>,
        taking: &mut Option<BlockingTask<Taken>>,
    ) -> Result<Ending> {
        let (mut free, mut done) = (Vec::from_iter((0..self.dispatcher.statuses.len()).rev()), Vec::new());
        let mut idle = None::<Listener>;
        poll_fn(|context| {
            loop {
                while let Poll::Ready(Some((worker, queue))) = running.poll_next_unpin(context) {
                    free.push(worker);
                    done.push(queue);
                }
                // A job that has ended may let another start, or may have been the last.
                idle.take_if(|listener| !done.is_empty() || listener.poll_unpin(context).is_ready());
                if taking.is_none() && idle.is_none() && !free.is_empty() {
                    *taking = Some(self.take(std::mem::take(&mut done), free.len().min(MAX_TAKE)));
                }
                let Some(Poll::Ready(taken)) = taking.as_mut().map(|task| task.poll_unpin(context)) else {
                    return Poll::Pending;
                };
                *taking = None;
                match taken? {
                    Ok(Some(undelivered)) => running.extend(
                        undelivered
                            .deliver()
                            .into_iter()
                            .filter_map(|job| Some(self.start(job, free.pop()?))),
                    ),
                    Ok(None) => {
                        let watches = self.dispatcher.backend.watches();
                        idle = Some(watches.listen(
                            Topic::Pool(self.dispatcher.id),
                            Awaiter::Relay,
                            None,
                            context.waker().clone(),
                        )?);
                    }
                    Err(ending) => return Poll::Ready(Ok(ending)),
                }
            }
        })
        .await
    }

    fn take(&self, done: Vec<QueueId>, max: usize) -> BlockingTask<Taken> {
        let (dispatcher, calls) = (self.dispatcher.clone(), self.blocking_calls.clone());
        self.blocking_calls.start(move |_| {
            Ok(match dispatcher.take(&done, max, Wait::ByCaller(None))? {
                PoolTake::Taken(jobs) => Ok(Some(UndeliveredJobs::new(jobs, &calls))),
                PoolTake::Nothing => Ok(None),
                PoolTake::Ended(ending) => Err(ending),
            })
        })
    }

    fn start(&self, job: TakenJob, worker: usize) -> BoxFuture<'_, Done> {
        let done = (worker, job.token.queue);
        let Some((queue, payload_type, handler)) = self.handlers.by_queue.get(&done.1) else {
            return ready(done).boxed();
        };
        #[cfg(feature = "tracing")]
        let span = crate::model::log::attempt_span(&queue.name, job.id(), job.record.attempts);
        let attempt = Arc::new(Attempt {
            dispatcher: self.dispatcher.clone(),
            blocking_calls: self.blocking_calls.clone(),
            queue: queue.clone(),
            payload_type: *payload_type,
            assignment: self.dispatcher.assign(worker, &job),
            job,
            gathered: Default::default(),
            rest_of_set: Default::default(),
        });
        let mut unfinished = Unfinished(Some(attempt.clone()));
        let run = async move {
            let verdict = self.handle(handler, &attempt).await;
            unfinished.0.take();
            let was_dropped = verdict.is_none();
            #[cfg(feature = "tracing")]
            let span = tracing::Span::current();
            let settle = move |backend: &Backend| {
                #[cfg(feature = "tracing")]
                let _entered = span.enter();
                match &verdict {
                    Some(verdict) => {
                        attempt.dispatcher.settle_set(backend, &attempt.job, attempt.rest(), verdict)
                    }
                    None => attempt.release(backend).map(|()| None),
                }
            };
            let trouble = self.blocking_calls.run(settle).await.unwrap_or_else(Some);
            trouble.iter().for_each(|error| self.handlers.on_error.report(error));
            // The status of a dropped handler stays, for `Shutdown::unfinished`.
            if !was_dropped {
                self.dispatcher.free(worker);
            }
            done
        };
        #[cfg(feature = "tracing")]
        let run = tracing::Instrument::instrument(run, span);
        Box::pin(run)
    }

    /// `None` if the handler was dropped at the shutdown's timeout.
    async fn handle(&self, handler: &Handler, attempt: &Arc<Attempt>) -> Option<Verdict> {
        let work = AsyncWork::of(attempt.clone());
        let handled = match catch_panic(|| handler(attempt.clone())) {
            Ok(mut future) => {
                let mut time_limit = pin!(work.timed_out().fuse());
                let polled = poll_fn(|context| {
                    if self.is_out_of_time.load(Relaxed) {
                        return Poll::Ready(None);
                    }
                    // Asked first, so that a handler which awaits its time limit still gets to see it.
                    let is_late = time_limit.poll_unpin(context).is_ready() && work.is_timed_out();
                    match catch_panic(|| future.poll_unpin(context)) {
                        Ok(Poll::Pending) if is_late => {
                            Poll::Ready(Ok(Ok(Err(Failure::retry("the handler was dropped")))))
                        }
                        Ok(poll) => poll.map(Ok),
                        Err(panic) => Poll::Ready(Err(panic)),
                    }
                    .map(Some)
                })
                .await;
                catch_panic(|| drop(future)).and(polled?)
            }
            Err(panic) => Err(panic),
        };
        Some(attempt.work(work.take_outputs()).verdict(handled, &attempt.job, &self.handlers.on_error))
    }

    fn stop(&self) {
        if !self.dispatcher.is_stopping() {
            let dispatcher = self.dispatcher.clone();
            drop(self.blocking_calls.start(move |_| dispatcher.stop()));
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.stop();
    }
}

struct StopOnDrop<'a>(&'a Executor);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Gives its job back, with the attempt, if the pool's future is dropped.
struct Unfinished(Option<Arc<Attempt>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(attempt) = self.0.take() {
            attempt
                .blocking_calls
                .clone()
                .leave("returning the job of a dropped handler", move |backend| attempt.release(backend));
        }
    }
}
