//! Running futures, on real executors and by hand.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use sledq::{Durability, Store};
use tokio::runtime::Builder;

use super::{Backend, Fixture, Mailbox, spawn};

pub type AsyncOutcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Where calls are made in the poll, and where they go to a helper thread. In a session they always do.
pub fn both_durabilities() -> Vec<Fixture> {
    let synced = || Fixture::with(Store::options().durability(Durability::PowerLoss));
    [Fixture::new()].into_iter().chain((Backend::chosen() == Backend::Local).then(synced)).collect()
}

/// Runs `test` as a task on each of tokio's schedulers and on another executor, with both durabilities.
pub fn on_each_executor<F: Future<Output = AsyncOutcome> + Send + 'static>(test: impl Fn(Fixture) -> F) {
    for scheduler in [Some(Builder::new_current_thread as fn() -> _), Some(Builder::new_multi_thread), None] {
        for test in both_durabilities().into_iter().map(&test) {
            let run = move || match scheduler.map(|scheduler| scheduler().build().unwrap()) {
                Some(runtime) => runtime.block_on(runtime.spawn(test)).unwrap(),
                None => futures_executor::block_on(test),
            };
            spawn(run).join().unwrap();
        }
    }
}

/// A future that is polled only when the test says so.
pub struct Task<'a, T> {
    future: BoxFuture<'a, T>,
    wakes: Mailbox<()>,
}

impl Wake for Mailbox<()> {
    fn wake(self: Arc<Self>) {
        self.post(());
    }
}

impl<'a, T> Task<'a, T> {
    pub fn new(future: impl Future<Output = T> + Send + 'a) -> Self {
        Self { future: future.boxed(), wakes: Mailbox::new() }
    }

    pub fn poll(&mut self) -> Poll<T> {
        Pin::new(&mut self.future).poll(&mut Context::from_waker(&Waker::from(Arc::new(self.wakes.clone()))))
    }

    /// Polls it, each time it is woken, until `condition` holds. It must not end before.
    #[track_caller]
    pub fn until(mut self, condition: impl Fn() -> bool) -> Self {
        self.wakes.post(());
        super::wait_until(|| {
            assert!(self.wakes.take_all().is_empty() || self.poll().is_pending(), "it has ended");
            condition()
        });
        self
    }

    #[track_caller]
    pub fn await_wake(&self) {
        self.wakes.next();
    }

    #[track_caller]
    pub fn finish(mut self) -> T {
        loop {
            match self.poll() {
                Poll::Ready(output) => return output,
                Poll::Pending => self.await_wake(),
            }
        }
    }
}
