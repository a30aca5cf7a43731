//! The one future that takes a pool's jobs, runs their handlers and stores the outcomes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, join, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rustc_hash::FxHashMap;

use super::work::{AsyncWork, Attempt, until_stopping};
use crate::backend::errands::{Errand, Errands};
use crate::backend::timeouts::pass_real_time;
use crate::backend::undelivered::Undelivered;
use crate::calls::TakeForPool;
use crate::model::{
    Deadline, Ending, Error, PoolTake, QueueId, QueueInfo, Result, Settlement, TakenJob, Topic, Wait,
    catch_panic,
};
use crate::waiting::{Awaiter, Listener};
use crate::worker::failure::Failure;
use crate::worker::plan::OnError;
use crate::worker::shared::PoolShared;
use crate::worker::shutdown::Shutdown;
use crate::worker::verdict::Verdict;

/// The most jobs of one take, during which the store serves nobody else.
const MAX_TAKE: usize = 64;
/// How long past the shutdown's timeout the pool waits for the store to take the jobs of dropped handlers back.
const TIME_TO_RETURN_JOBS: Duration = Duration::from_secs(2);

/// The error is a payload that cannot be decoded.
pub(super) type Handler =
    Box<dyn Fn(AsyncWork) -> Result<BoxFuture<'static, Result<(), Failure>>> + Send + Sync>;

pub(super) struct Dispatcher {
    pub shared: Arc<PoolShared>,
    pub errands: Errands,
    pub handlers: FxHashMap<QueueId, (QueueInfo, Handler)>,
    pub on_error: OnError,
    /// The shutdown's timeout has passed, so handlers are dropped instead of polled.
    pub is_out_of_time: AtomicBool,
}

/// The worker that is free again, and the queue of its job.
type Done = (usize, QueueId);

type Running<'a> = FuturesUnordered<BoxFuture<'a, Done>>;

/// The error is the pool's end.
type Taken = Result<Result<Option<Undelivered>, Ending>>;

impl Dispatcher {
    pub async fn run(&self) -> Result<Shutdown> {
        let (mut running, mut taking, _stops) = (FuturesUnordered::new(), None, StopOnDrop(self));
        let stopping = until_stopping(&self.shared);
        let ending = match select(pin!(self.serve(&mut running, &mut taking)), pin!(stopping)).await {
            Either::Left((ending, _)) => ending,
            Either::Right(_) if self.shared.is_stopping() => Ok(Ending::Stopped),
            // That wait also ends when the store closes, and a take under way may not have heard yet.
            Either::Right(_) => Err(Error::StoreClosed),
        };
        let (shared, reason) = (self.shared.clone(), *ending.as_ref().unwrap_or(&Ending::Stopped));
        let deadline = Deadline::after(self.shared.shutdown_timeout, self.shared.backend.clock());
        let end = async {
            self.errands.start(move |_| shared.end(reason)).await;
            self.undo(taking).await;
        };
        // Calls that a frozen owner or server holds up go on without this future.
        let give_up = async {
            self.until(deadline).await;
            pass_real_time(&*self.shared.backend, TIME_TO_RETURN_JOBS).await;
        };
        select(pin!(join(end, self.end_handlers(running, deadline))), pin!(give_up)).await;
        // It has no threads to wait for.
        ending.and_then(|_| self.shared.wait())
    }

    /// Gives back the jobs of a take that the stop has overtaken.
    async fn undo(&self, taking: Option<Errand<Taken>>) {
        let Some(errand) = taking else { return };
        match errand.await {
            Ok(Ok(Some(mut undelivered))) => {
                if let Some(errand) = undelivered.give_back("returning the jobs of a stopped pool") {
                    errand.await;
                }
            }
            Ok(_) => {}
            Err(error) => self.on_error.report(&error),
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
        let watches = self.shared.backend.watches();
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
        taking: &mut Option<Errand<Taken>>,
    ) -> Result<Ending> {
        let (mut free, mut done) = (Vec::from_iter((0..self.shared.statuses.len()).rev()), Vec::new());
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
                let Some(Poll::Ready(taken)) = taking.as_mut().map(|errand| errand.poll_unpin(context))
                else {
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
                        let watches = self.shared.backend.watches();
                        idle = Some(watches.listen(
                            Topic::Pool(self.shared.id),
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

    fn take(&self, done: Vec<QueueId>, max: usize) -> Errand<Taken> {
        let (id, errands) = (self.shared.id, self.errands.clone());
        self.errands.start(move |backend| {
            Ok(
                match backend
                    .call_waiting(&TakeForPool { id, done: done.into(), max }, Wait::Elsewhere(None))?
                {
                    PoolTake::Taken(jobs) => Ok(Some(Undelivered::new(jobs, &errands))),
                    PoolTake::Nothing => Ok(None),
                    PoolTake::Ended(ending) => Err(ending),
                },
            )
        })
    }

    fn start(&self, job: TakenJob, worker: usize) -> BoxFuture<'_, Done> {
        let (queue, shared, errands) = (job.token.queue, self.shared.clone(), self.errands.clone());
        shared.note_start(worker, &job);
        let (served, deadline) = (self.handlers.get(&queue), shared.deadline_of(&job));
        let codec = served.map(|(queue, _)| queue.codec).unwrap_or_default();
        #[cfg(feature = "tracing")]
        let span = crate::model::log::attempt_span(
            served.map_or("", |(queue, _)| &queue.name),
            job.id(),
            job.record.attempts,
        );
        let mut unfinished = Unfinished(Some(Arc::new(Attempt {
            shared,
            errands,
            worker,
            codec,
            job,
            deadline,
            outputs: Default::default(),
            step_names: Default::default(),
        })));
        let run = async move {
            if let Some(((_, handler), attempt)) = served.zip(unfinished.0.clone()) {
                let verdict = self.handle(handler, &attempt).await;
                unfinished.0.take();
                let was_dropped = verdict.is_none();
                #[cfg(feature = "tracing")]
                let span = tracing::Span::current();
                let stored = self
                    .errands
                    .run(move |backend| {
                        #[cfg(feature = "tracing")]
                        let _entered = span.enter();
                        match &verdict {
                            Some(verdict) => verdict.store(backend, &attempt.shared, &attempt.job),
                            None => backend.settle_one(attempt.job.token, Settlement::Release).map(|()| None),
                        }
                    })
                    .await;
                stored.unwrap_or_else(Some).iter().for_each(|error| self.on_error.report(error));
                if was_dropped {
                    // Its status stays, for `Shutdown::unfinished`.
                    return (worker, queue);
                }
            }
            self.shared.note_end(worker);
            (worker, queue)
        };
        #[cfg(feature = "tracing")]
        let run = tracing::Instrument::instrument(run, span);
        Box::pin(run)
    }

    /// `None` if the handler was dropped at the shutdown's timeout.
    async fn handle(&self, handler: &Handler, attempt: &Arc<Attempt>) -> Option<Verdict> {
        let handled = match catch_panic(|| handler(AsyncWork(attempt.clone()))) {
            Ok(Ok(mut future)) => {
                let work = AsyncWork(attempt.clone());
                let mut time_limit = pin!(work.timed_out().fuse());
                let polled = poll_fn(|context| {
                    if self.is_out_of_time.load(Relaxed) {
                        return Poll::Ready(None);
                    }
                    // Asked first, so that a handler which awaits its time limit still gets to see it.
                    let is_late = time_limit.poll_unpin(context).is_ready() && work.is_timed_out();
                    match catch_panic(|| future.poll_unpin(context)) {
                        Ok(Poll::Pending) if is_late => {
                            Poll::Ready(Ok(Err(Failure::retry("the handler was dropped"))))
                        }
                        Ok(poll) => poll.map(Ok),
                        Err(panic) => Poll::Ready(Err(panic)),
                    }
                    .map(Some)
                })
                .await;
                catch_panic(|| drop(future)).and(polled?).map(Ok)
            }
            Ok(Err(undecodable)) => Ok(Err(undecodable)),
            Err(panic) => Err(panic),
        };
        let outputs = std::mem::take(&mut *attempt.outputs.lock());
        Some(Verdict::of(handled, attempt.work(outputs), &attempt.job, &self.on_error))
    }
}

impl Dispatcher {
    fn stop(&self) {
        if !self.shared.is_stopping() {
            let shared = self.shared.clone();
            drop(self.errands.start(move |_| shared.stop()));
        }
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.stop();
    }
}

struct StopOnDrop<'a>(&'a Dispatcher);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// Gives its job back, with the attempt, if the pool's future is dropped.
struct Unfinished(Option<Arc<Attempt>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(attempt) = &self.0 {
            let token = attempt.job.token;
            attempt.errands.leave("returning the job of a dropped handler", move |backend| {
                backend.settle_one(token, Settlement::Release)
            });
        }
    }
}
