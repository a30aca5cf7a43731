//! Taking jobs for a future that may be dropped at any await.

use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;

use super::blocking_calls::{BlockingCalls, BlockingTask};
use super::flavor::Backend;
use crate::model::{
    Deadline, QueueId, Result, Settlement, TakeMode, TakeOutcome, TakeRequest, TakenJobs, Topic,
};
use crate::waiting::waker_from;
use crate::waiting::{Awaiter, Listener};

/// How long the take of a dropped future waits for another that asks for the same. So a loop around
/// `select!` gets its jobs in order, even if each take is slower than its timeout.
const ADOPTION_TIME: Duration = Duration::from_millis(20);

/// How long jobs wait at first for a future that is kept but not polled, as in a stream whose `next` has lost a
/// `select!`. It doubles each time, so that a future on a slow executor gets its jobs in the end.
const COLLECTION_TIME: Duration = Duration::from_millis(100);

/// Jobs that are taken and not delivered yet. Dropping it gives them back with their attempts.
pub(crate) struct UndeliveredJobs {
    pub jobs: TakenJobs,
    /// `None` if they are delivered in the poll that took them.
    blocking_calls: Option<BlockingCalls>,
    flight: Option<Flight>,
}

/// Lives from the start of a take until its jobs are delivered or back in their queue.
type Flight = Arc<()>;

impl UndeliveredJobs {
    pub fn new(jobs: TakenJobs, blocking_calls: &BlockingCalls) -> Self {
        Self { jobs, blocking_calls: Some(blocking_calls.clone()), flight: None }
    }

    #[inline]
    pub fn deliver(mut self) -> TakenJobs {
        std::mem::take(&mut self.jobs)
    }

    /// Like dropping it, for a caller that waits until they are back.
    pub fn give_back(&mut self, context: &'static str) -> Option<BlockingTask<()>> {
        Some(
            self.blocking_calls
                .as_ref()?
                .start_reporting(context, release(&std::mem::take(&mut self.jobs), self.flight.take())),
        )
    }
}

impl Drop for UndeliveredJobs {
    #[inline]
    fn drop(&mut self) {
        if let Some(blocking_calls) = self.blocking_calls.as_ref().filter(|_| !self.jobs.is_empty()) {
            blocking_calls
                .leave("returning the jobs of a dropped future", release(&self.jobs, self.flight.take()));
        }
    }
}

fn release(jobs: &TakenJobs, flight: Option<Flight>) -> impl Fn(&Backend) -> Result<()> + use<> {
    let claims = Vec::from_iter(jobs.iter().map(|job| (job.token, Settlement::Release)));
    move |backend| {
        let _ = &flight;
        backend.settle(&claims).map(drop)
    }
}

type Taken = Result<TakeOutcome<UndeliveredJobs>>;

/// What a helper thread has taken. Its jobs are given back unless it is opened in time.
struct TakeReply {
    content: Arc<Mutex<Option<Content>>>,
    _timer: Option<Listener>,
}

enum Content {
    Taken(Taken),
    /// Another take must wait for this, or it would pass those jobs over.
    GivingBack(BlockingTask<()>),
}

impl TakeReply {
    fn new(taken: Taken, backend: &Backend, time: Duration) -> Self {
        let has_jobs = matches!(taken, Ok(TakeOutcome::Taken(_)));
        let (content, watches) = (Arc::new(Mutex::new(Some(Content::Taken(taken)))), backend.watches());
        let start_timer = || {
            let content = Arc::downgrade(&content);
            let give_back = waker_from(move || {
                content.upgrade().into_iter().for_each(|content| give_back(&mut content.lock()))
            });
            // Without a timer, the jobs wait for as long as the future lives.
            watches
                .listen(Topic::Time, Awaiter::Relay, Some(Deadline::after(time, &watches.clock)), give_back)
                .ok()
        };
        Self { _timer: has_jobs.then(start_timer).flatten(), content }
    }

    /// `None` if its jobs are back in their queue.
    async fn open(self) -> Option<Taken> {
        let content = self.content.lock().take();
        match content? {
            Content::Taken(taken) => return Some(taken),
            Content::GivingBack(task) => task.await,
        }
        None
    }
}

fn give_back(content: &mut Option<Content>) {
    if let Some(Content::Taken(Ok(TakeOutcome::Taken(undelivered)))) = content
        && let Some(task) = undelivered.give_back("returning the jobs of an idle future")
    {
        *content = Some(Content::GivingBack(task));
    }
}

/// The takes that are under way for futures that were dropped.
#[derive(Default)]
pub(crate) struct Takes {
    orphans: Arc<Mutex<Vec<Orphan>>>,
    has_had_any: AtomicBool,
    /// Those that were for a message. It counts as in hand, so the store would end its channel although it is coming back.
    receives: Mutex<Vec<(QueueId, Weak<()>)>>,
}

struct Orphan {
    request: TakeRequest,
    task: BlockingTask<TakeReply>,
    deadline: Deadline,
    _timer: Listener,
}

impl Takes {
    /// It does not wait for a job.
    #[inline]
    pub async fn take(&self, blocking_calls: &BlockingCalls, request: TakeRequest) -> Taken {
        let may_come_back = self.has_abandoned_receive(request.queue);
        match self.take_or_adopt(blocking_calls, request).await? {
            TakeOutcome::Ended if may_come_back => Ok(TakeOutcome::Nothing),
            outcome => Ok(outcome),
        }
    }

    #[inline]
    fn has_abandoned_receive(&self, queue: QueueId) -> bool {
        self.has_had_any.load(Relaxed)
            && self.receives.lock().iter().any(|(other, flight)| *other == queue && flight.strong_count() > 0)
    }

    #[inline]
    async fn take_or_adopt(&self, blocking_calls: &BlockingCalls, request: TakeRequest) -> Taken {
        if let Some(task) = self.adopt(request)
            && let Some(taken @ (Ok(TakeOutcome::Taken(_)) | Err(_))) =
                (Adoptable { takes: self, blocking_calls, request, task: Some(task), flight: None })
                    .await
                    .open()
                    .await
        {
            return taken;
        }
        if request.max == 1
            && let Some(taken) = blocking_calls.try_now(|backend| backend.take(request))
        {
            return Ok(taken?.map(|jobs| UndeliveredJobs { jobs, blocking_calls: None, flight: None }));
        }
        let mut time = COLLECTION_TIME;
        loop {
            let (guard, flight) = (blocking_calls.clone(), Flight::default());
            let watched = (request.mode == TakeMode::InHand).then(|| Arc::downgrade(&flight));
            let task = blocking_calls.start(move |backend| {
                let taken = backend.take(request);
                TakeReply::new(
                    taken.map(|taken| {
                        taken.map(|jobs| UndeliveredJobs {
                            jobs,
                            blocking_calls: Some(guard),
                            flight: Some(flight),
                        })
                    }),
                    backend,
                    time,
                )
            });
            if let Some(taken) =
                (Adoptable { takes: self, blocking_calls, request, task: Some(task), flight: watched })
                    .await
                    .open()
                    .await
            {
                return taken;
            }
            time = time.saturating_mul(2);
        }
    }

    #[inline]
    fn adopt(&self, request: TakeRequest) -> Option<BlockingTask<TakeReply>> {
        let is_alike = |other: &TakeRequest| {
            (other.queue, other.mode, other.set) == (request.queue, request.mode, request.set)
                && other.max <= request.max
                && request.confirms.is_none_or(|message| other.confirms == Some(message))
        };
        let mut orphans = self.has_had_any.load(Relaxed).then(|| self.orphans.lock())?;
        let index = orphans.iter().position(|orphan| is_alike(&orphan.request))?;
        Some(orphans.remove(index).task)
    }

    pub fn give_up(&self) {
        let orphans = std::mem::take(&mut *self.orphans.lock());
        drop(orphans);
    }
}

struct Adoptable<'a> {
    takes: &'a Takes,
    blocking_calls: &'a BlockingCalls,
    request: TakeRequest,
    /// `None` once it has given its answer.
    task: Option<BlockingTask<TakeReply>>,
    /// Of a receive that was never abandoned before.
    flight: Option<Weak<()>>,
}

impl Future for Adoptable<'_> {
    type Output = TakeReply;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<TakeReply> {
        let reply = ready!(self.task.as_mut().map_or(Poll::Pending, |task| Pin::new(task).poll(context)));
        self.task = None;
        Poll::Ready(reply)
    }
}

impl Drop for Adoptable<'_> {
    fn drop(&mut self) {
        let Some(task) = self.task.take() else { return };
        let mut receives = self.takes.receives.lock();
        receives.retain(|(_, flight)| flight.strong_count() > 0);
        receives.extend(self.flight.take().map(|flight| (self.request.queue, flight)));
        drop(receives);
        self.takes.has_had_any.store(true, Relaxed);
        let (watches, orphans) =
            (self.blocking_calls.backend().watches(), Arc::downgrade(&self.takes.orphans));
        let deadline = Deadline::after(ADOPTION_TIME, &watches.clock);
        let give_up = waker_from(move || {
            let Some(orphans) = orphans.upgrade() else { return };
            let overdue =
                Vec::from_iter(orphans.lock().extract_if(.., |orphan| orphan.deadline.real == deadline.real));
            drop(overdue);
        });
        // Locked first, so that the timer finds it. Without a timer, its jobs are given back at once.
        let mut orphans = self.takes.orphans.lock();
        if let Ok(timer) = watches.listen(Topic::Time, Awaiter::Relay, Some(deadline), give_up) {
            orphans.push(Orphan { request: self.request, task, deadline, _timer: timer });
        }
    }
}
