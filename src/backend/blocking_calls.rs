//! Calls from tasks. Each is made at once if that needs no waiting, and otherwise on a helper thread.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::{Condvar, Mutex};

use super::flavor::Backend;
use crate::calls::Call;
use crate::model::{Caller, Durability, Error, HomeProcess, Result, Wait};
use crate::waiting::TimeLimit;

/// A task whose calls never wait would otherwise keep its thread from all others.
const CALLS_BETWEEN_YIELDS: u32 = 128;

#[derive(Clone)]
pub(crate) struct BlockingCalls(Arc<Shared>);

struct Shared {
    backend: Arc<Backend>,
    /// The same store for a caller that must not wait, if there is such a way to it.
    non_blocking: Option<Backend>,
    home: HomeProcess,
    /// Of the whole store.
    awaited: Arc<(Mutex<Awaited>, Condvar)>,
}

/// The tasks that a close waits for: those that began before it.
#[derive(Default)]
struct Awaited {
    count: usize,
    is_closing: bool,
}

/// Work on a helper thread. It goes on when this is dropped, and its answer is then dropped there.
pub(crate) struct BlockingTask<T>(Option<blocking::Task<T>>);

impl BlockingCalls {
    /// `backends` are views of one store.
    pub fn for_each<const N: usize>(backends: &[Arc<Backend>; N]) -> [Self; N] {
        let (home, awaited) = (HomeProcess::current(), Arc::default());
        backends.clone().map(|backend| {
            let local =
                backend.local().filter(|local| local.engine().caller.durability < Durability::PowerLoss);
            let non_blocking = local
                .map(|local| local.acting_for(Caller { is_non_blocking: true, ..local.engine().caller }));
            Self(Arc::new(Shared {
                backend,
                non_blocking: non_blocking.map(Backend::Local),
                home,
                awaited: Arc::clone(&awaited),
            }))
        })
    }

    pub fn backend(&self) -> &Arc<Backend> {
        &self.0.backend
    }

    /// `None` if the call would have had to wait. It has then changed nothing.
    #[inline]
    pub fn try_now<T>(&self, call: impl FnOnce(&Backend) -> Result<T>) -> Option<Result<T>> {
        // A forked child has no helper threads, and its call fails at once.
        let backend =
            if self.0.home.in_forked_child() { Some(&*self.0.backend) } else { self.0.non_blocking.as_ref() };
        backend.map(call).filter(|answer| !matches!(answer, Err(Error::WouldBlock)))
    }

    pub fn can_try_now(&self) -> bool {
        self.0.non_blocking.is_some()
    }

    /// Makes one call that waits for nothing. Once polled, it takes effect.
    pub async fn call<C: Call<Reply: Send> + Send + 'static>(&self, call: C) -> Result<C::Reply> {
        match C::IS_QUICK.then(|| self.try_now(|backend| backend.call(&call))).flatten() {
            Some(reply) => reply,
            None => self.start(move |backend| backend.call(&call)).await,
        }
    }

    /// Makes a call again each time that what it [awaits](Call::awaits) may have come.
    pub async fn call_waiting<C>(&self, call: C, wait: Wait) -> Result<C::Reply>
    where
        C: Call<Reply: Send> + Send + Sync + 'static,
    {
        let call = Arc::new(call);
        let attempt = |wait| {
            let call = call.clone();
            let attempt = move |backend: &Backend| backend.call_waiting(&*call, wait);
            async move { if C::IS_QUICK { self.run(attempt).await } else { self.start(attempt).await } }
        };
        self.backend().watches().until(wait, |reply| call.awaits(reply), attempt).await
    }

    /// For work that makes only [quick](Call::IS_QUICK) calls.
    #[inline]
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&Backend) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match self.try_now(&work) {
            Some(answer) => answer,
            None => self.start(work).await,
        }
    }

    /// Like [`run`](Self::run), for a caller that cannot wait for the answer.
    pub fn leave(&self, context: &'static str, call: impl Fn(&Backend) -> Result<()> + Send + 'static) {
        match self.try_now(&call) {
            Some(answer) => report(context, answer),
            None => drop(self.start_reporting(context, call)),
        }
    }

    /// Like [`start`](Self::start), for a call whose error nobody could act on.
    pub fn start_reporting(
        &self,
        context: &'static str,
        call: impl FnOnce(&Backend) -> Result<()> + Send + 'static,
    ) -> BlockingTask<()> {
        self.start_unlimited(move |backend| report(context, call(backend)))
    }

    /// `call` must not hold a `Store`, since a close waits for it. It has the time limit of its caller.
    pub fn start<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Backend) -> T + Send + 'static,
    ) -> BlockingTask<T> {
        let limit = TimeLimit::current();
        self.start_unlimited(move |backend| {
            let _limit = limit.enter();
            call(backend)
        })
    }

    fn start_unlimited<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Backend) -> T + Send + 'static,
    ) -> BlockingTask<T> {
        let under_way = UnderWay::begin(&self.0);
        BlockingTask::start(move || call(&{ under_way }.shared.backend))
    }

    /// Waits for those under way, so that a close undoes no ack or pop. Later ones race it, as
    /// blocking calls do, since busy tasks may never pause.
    pub fn finish(&self) {
        let (awaited, all_done) = &*self.0.awaited;
        let mut awaited = awaited.lock();
        awaited.is_closing = true;
        all_done.wait_while(&mut awaited, |awaited| awaited.count > 0);
    }
}

fn report(context: &'static str, answer: Result<()>) {
    answer.err().filter(|error| !error.is_job_gone()).inspect(|error| error.report(context));
}

struct UnderWay {
    shared: Arc<Shared>,
    is_awaited: bool,
}

impl UnderWay {
    fn begin(shared: &Arc<Shared>) -> Self {
        let mut awaited = shared.awaited.0.lock();
        let is_awaited = !awaited.is_closing;
        awaited.count += usize::from(is_awaited);
        Self { shared: shared.clone(), is_awaited }
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let (awaited, all_done) = &*self.shared.awaited;
        let mut awaited = awaited.lock();
        awaited.count -= usize::from(self.is_awaited);
        if awaited.count == 0 {
            all_done.notify_all();
        }
    }
}

impl<T: Send + 'static> BlockingTask<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self(Some(blocking::unblock(work)))
    }
}

impl<T> Future for BlockingTask<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().map_or(Poll::Pending, |task| Pin::new(task).poll(context))
    }
}

impl<T> Drop for BlockingTask<T> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(blocking::Task::detach);
    }
}

/// Lets other tasks run now and then.
#[inline]
pub(crate) fn take_turns() -> impl Future<Output = ()> {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    poll_fn(|context| {
        if CALLS.replace((CALLS.get() + 1) % CALLS_BETWEEN_YIELDS) + 1 < CALLS_BETWEEN_YIELDS {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
