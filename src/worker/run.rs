//! One worker's loop: claim, run the handler, store the outcome.

use rustc_hash::FxHashMap;

use super::failure::Failure;
use super::shared::{PoolShared, WorkerStatus};
use super::work::Work;
use crate::model::{
    Ack, Encoded, Ending, Error, PoolTake, QueueId, QueueInfo, Result, TakenJob, Wait, catch_panic,
};

/// The outer error is a payload that cannot be decoded.
type Handler = Box<dyn Fn(&Encoded, &mut Work) -> Result<Result<(), Failure>> + Send + Sync>;

pub(super) type OnError = Box<dyn Fn(&Error) + Send + Sync>;

pub(super) struct Served {
    pub queue: QueueInfo,
    pub handler: Handler,
}

pub(super) struct Handlers {
    pub queues: FxHashMap<QueueId, Served>,
    pub on_error: OnError,
}

impl Handlers {
    pub fn work(&self, shared: &PoolShared, worker: usize) -> Result<Ending> {
        let status = &shared.statuses[worker];
        let mut done = None;
        loop {
            let jobs = match shared.backend.take_for_pool(shared.id, done.as_slice(), 1)? {
                PoolTake::Taken(jobs) => jobs,
                PoolTake::Ended(ending) => return Ok(ending),
            };
            let job = &jobs[0];
            *status.lock() = WorkerStatus { job: Some(job.id()), heartbeat: job.record.updated };
            let served = self.queues.get(&job.token.queue);
            match served.map_or(Err(Error::QueueDeleted), |served| self.run(shared, worker, served, job)) {
                Ok(()) => {}
                // The job was cancelled or released under the handler, which is nobody's fault.
                Err(error) if error.is_job_gone() => {}
                Err(error) => self.report(&error),
            }
            status.lock().job = None;
            done = Some(job.token.queue);
        }
    }

    fn run(&self, shared: &PoolShared, worker: usize, served: &Served, job: &TakenJob) -> Result<()> {
        let mut work = Work::new(shared, worker, served.queue.codec, job);
        let outcome = match catch_panic(|| (served.handler)(&job.payload, &mut work)) {
            Ok(Ok(Err(failure))) if failure.is_waiting() && work.children.is_some() => Ok(Ok(Ok(()))),
            outcome => outcome,
        };
        let failure = match outcome {
            Ok(Ok(Ok(()))) => match commit(shared, job, work) {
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
            Err(message) => Failure::retry(format!("the handler panicked: {message}")),
        };
        shared.backend.settle_one(job.token, failure.settlement())?;
        if failure.is_permanent() || !failure.is_snooze() && job.record.attempts >= job.max_attempts {
            shared.count_failed_job();
        }
        Ok(())
    }

    fn report(&self, error: &Error) {
        // The panic has been printed, and must not take the worker with it.
        let _ = catch_panic(|| (self.on_error)(error));
    }
}

/// Completes the job, or has it wait for its children.
fn commit(shared: &PoolShared, job: &TakenJob, work: Work) -> Result<()> {
    let (pushes, ack) = match work.children {
        Some((step, children)) => (children, Ack { token: job.token, result: None, waits_as: Some(step) }),
        None => (work.follow_ups, Ack::new(job.token, work.result)),
    };
    shared.backend.commit(pushes.jobs(), &[ack], Wait::Never).map(drop)
}
