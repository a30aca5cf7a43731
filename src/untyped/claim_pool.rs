use std::sync::Arc;
use std::time::Duration;

use super::payload::AnyPayload;
use super::queue::UntypedQueue;
use crate::model::{Ending, PoolEnd, PoolSource, PoolTake, QueueId, Result, TakeMode, Topic, Wait};
use crate::queue::claim::Claim;
use crate::worker::dispatcher::Dispatcher;

/// What the death of this process does to a job that it has claimed.
#[derive(Clone, Copy)]
pub enum OnDeath {
    /// As in any pool.
    SpendAttempt,
    /// For a job that runs in another process, and so cannot be what killed this one.
    RefundAttempt,
}

/// A pool without workers. It hands its jobs out as claims, for the command to run in child processes.
pub struct ClaimPool {
    dispatcher: Arc<Dispatcher>,
    queue: UntypedQueue,
    /// The caller limits how many jobs run, so for the store each is done with at the next take.
    done: Option<QueueId>,
    has_ended: bool,
}

impl ClaimPool {
    /// Serves one queue, until that is stopped, or closed and finished.
    pub fn start(queue: &UntypedQueue, on_death: OnDeath) -> Result<Self> {
        let mode = match on_death {
            OnDeath::SpendAttempt => TakeMode::UntilSettled,
            OnDeath::RefundAttempt => TakeMode::Blameless,
        };
        let source = PoolSource {
            queue: queue.info.id,
            weight: None,
            max_workers: usize::MAX,
            feeds: Vec::new(),
            mode,
            fetches_ahead: false,
            lingers_for: None,
        };
        let dispatcher = Dispatcher::start(queue.store.backend(), vec![source], 0, Duration::ZERO)?;
        Ok(Self { dispatcher, queue: queue.clone(), done: None, has_ended: false })
    }

    /// `None` if no job can start now.
    pub fn try_claim(&mut self) -> Result<Option<Claim<AnyPayload>>> {
        match self.dispatcher.take(self.done.take().as_slice(), 1, Wait::Never)? {
            PoolTake::Taken(jobs) => {
                self.done = Some(self.queue.info.id);
                return self.queue.hold(&jobs[0]).map(Some);
            }
            PoolTake::Nothing => {}
            PoolTake::Ended(Ending::Finished | Ending::Idle) => self.has_ended = true,
            // This fails if the queue was deleted, which the caller is to hear.
            PoolTake::Ended(Ending::Stopped) => self.has_ended = self.queue.stats().map(|_| true)?,
        }
        Ok(None)
    }

    /// Whether a take has found that no job will come any more.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// From now on it also ends once the queue is finished.
    pub fn end_when_finished(&self) {
        self.dispatcher.end_when(PoolEnd::WhenFinished);
    }

    /// From now on it also ends once the queue is idle.
    pub fn end_when_idle(&self) {
        self.dispatcher.end_when(PoolEnd::WhenIdle);
    }

    /// A wait, for any thread, that returns once a take is worth trying.
    pub fn waiter(&self) -> impl FnOnce() -> Result<bool> + Send + use<> {
        let dispatcher = self.dispatcher.clone();
        move || dispatcher.backend.wait_until(Topic::Pool(dispatcher.id), Wait::Forever)
    }
}

impl Drop for ClaimPool {
    fn drop(&mut self) {
        self.dispatcher.stop();
    }
}
