//! One sync for all the tasks that wait for one.
//!
//! A helper thread for each task would share syncs too, but waking those threads costs more than the sync.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::blocking_calls::BlockingTask;
use super::flavor::Backend;
use crate::model::{GroupCommit, Result, catch_panic};

#[derive(Default)]
pub(crate) struct SharedSync {
    state: Mutex<State>,
    all_arrived: Condvar,
}

#[derive(Default)]
struct State {
    /// The sync that has not started, if a task waits for it.
    next: Option<Arc<Round>>,
    has_helper: bool,
    group_commit: GroupCommit,
}

#[derive(Default)]
struct Round {
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
}

impl SharedSync {
    /// Ends once every commit so far is synced. The backend is a local one.
    pub async fn sync(self: &Arc<Self>, backend: &Arc<Backend>) -> Result<()> {
        let (round, mut index) = (self.join(backend), None);
        poll_fn(|context| {
            let mut wakers = round.wakers.lock();
            match (round.outcome.get(), index) {
                (Some(outcome), _) => return Poll::Ready(outcome.clone()),
                (None, Some(index)) => Waker::clone_from(&mut wakers[index], context.waker()),
                (None, None) => {
                    index = Some(wakers.len());
                    wakers.push(context.waker().clone());
                }
            }
            Poll::Pending
        })
        .await
    }

    fn join(self: &Arc<Self>, backend: &Arc<Backend>) -> Arc<Round> {
        let mut state = self.state.lock();
        state.group_commit.arrive();
        if !std::mem::replace(&mut state.has_helper, true) {
            // A close does not wait for it, since it goes on for as long as tasks keep pushing.
            let (this, backend) = (self.clone(), backend.clone());
            drop(BlockingTask::start(move || this.help(&backend)));
        } else if state.group_commit.gathers_until(Instant::now()).is_none() {
            self.all_arrived.notify_one();
        }
        state.next.get_or_insert_default().clone()
    }

    fn help(&self, backend: &Backend) {
        let mut state = self.state.lock();
        loop {
            while let Some(deadline) = state.group_commit.gathers_until(Instant::now()) {
                self.all_arrived.wait_until(&mut state, deadline);
            }
            let Some(round) = state.next.take() else { break };
            let sync = state.group_commit.start_sync(Instant::now());
            let outcome = MutexGuard::unlocked(&mut state, || {
                backend.local().map_or(Ok(()), |local| local.engine().database.sync_commits())
            });
            state.group_commit.end_sync(sync, Instant::now());
            MutexGuard::unlocked(&mut state, || round.end(outcome));
        }
        state.has_helper = false;
    }
}

impl Round {
    fn end(&self, outcome: Result<()>) {
        self.outcome.get_or_init(|| outcome);
        let wakers = std::mem::take(&mut *self.wakers.lock());
        // A panic has been printed, and must not keep the others waiting.
        wakers.into_iter().for_each(|waker| _ = catch_panic(|| waker.wake()));
    }
}
