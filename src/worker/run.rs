//! One worker's loop: claim, run the handler, store the outcome.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::failure::Failure;
use super::shared::{PoolShared, WorkerStatus};
use super::work::Work;
use crate::model::{Error, QueueInfo, Result, TakenJob};

/// The outer error is a payload that cannot be decoded.
type Handler = Box<dyn Fn(&[u8], &mut Work) -> Result<Result<(), Failure>> + Send + Sync>;

pub(super) struct Served {
    pub queue: QueueInfo,
    pub handler: Handler,
}

pub(super) struct Handlers {
    pub queues: Vec<Served>,
    pub on_error: Box<dyn Fn(&Error) + Send + Sync>,
}

impl Handlers {
    pub fn work(&self, shared: &PoolShared, worker: usize) -> Result<()> {
        let status = &shared.statuses[worker];
        let mut done = None;
        while let Some(jobs) = shared.backend.take_for_pool(shared.id, done.as_slice(), 1)? {
            let job = &jobs[0];
            *status.lock() = WorkerStatus { job: Some(job.id()), heartbeat: job.record.updated };
            let served = self.queues.iter().find(|served| served.queue.id == job.token.queue);
            match served.map_or(Err(Error::QueueDeleted), |served| self.run(shared, worker, served, job)) {
                Ok(()) => {}
                // The job was cancelled or released under the handler, which is nobody's fault.
                Err(error) if error.is_job_gone() => {}
                Err(error) => self.report(&error),
            }
            status.lock().job = None;
            done = Some(job.token.queue);
        }
        Ok(())
    }

    fn run(&self, shared: &PoolShared, worker: usize, served: &Served, job: &TakenJob) -> Result<()> {
        let mut work = Work::new(shared, worker, served.queue.codec, job);
        let failure = match catch_unwind(AssertUnwindSafe(|| (served.handler)(&job.payload, &mut work))) {
            Ok(Ok(Ok(()))) => match work.commit() {
                // Such as a follow-up to a closed queue, or a result that the disk has no room for.
                Err(error) if shared.backend.is_held(job.token) && shared.backend.is_live() => {
                    self.report(&error);
                    Failure::retry(error.describe_failed_ack())
                }
                committed => return committed,
            },
            Ok(Ok(Err(failure))) if work.is_timed_out() => failure.timed_out(),
            Ok(Ok(Err(failure))) => failure,
            Ok(Err(undecodable)) => {
                self.report(&undecodable);
                Failure::permanent(undecodable)
            }
            Err(panic) => Failure::retry(format!("the handler panicked: {}", panic_text(&*panic))),
        };
        shared.backend.settle_one(job.token, failure.settlement())
    }

    fn report(&self, error: &Error) {
        // The panic has been printed, and must not take the worker with it.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.on_error)(error)));
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> &str {
    let text =
        panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("no message")
}
