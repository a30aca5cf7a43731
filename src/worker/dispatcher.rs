//! A pool's dealings with its store, whatever runs its jobs: taking them, storing their outcomes, and the shutdown.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::failure::Failure;
use super::shutdown::Shutdown;
use super::verdict::Verdict;
use crate::backend::Backend;
use crate::calls::{AddPool, EndPool, IsLive, TakeForPool};
use crate::model::{
    Ending, Error, Halving, HomeProcess, JobId, Notification, PoolEnd, PoolId, PoolSource, PoolTake, QueueId,
    Result, Settlement, TakenJob, Tick, Timestamp, Topic, Wait, catch_panic, unique_number,
};

/// One worker of a [`Pool`](crate::Pool) at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerStatus {
    pub(super) job: Option<JobId>,
    pub(super) heartbeat: Timestamp,
}

impl WorkerStatus {
    /// The job that it is running, if any.
    pub fn job(&self) -> Option<JobId> {
        self.job
    }

    /// When it last started a job, or its handler reported progress or a
    /// [heartbeat](crate::Work::heartbeat). An old one on a running job points to a hang.
    pub fn last_heartbeat(&self) -> SystemTime {
        self.heartbeat.into()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Assignment {
    pub worker: usize,
    pub deadline: Option<Tick>,
}

pub(crate) struct Dispatcher {
    pub backend: Arc<Backend>,
    pub id: PoolId,
    pub statuses: Box<[Mutex<WorkerStatus>]>,
    pub halving: Halving,
    home: HomeProcess,
    stopping: AtomicBool,
    pub shutdown_timeout: Duration,
    lifecycle: Mutex<Lifecycle>,
    lifecycle_changed: Condvar,
}

#[derive(Default)]
struct Lifecycle {
    live_workers: usize,
    stopped_at: Option<Instant>,
    /// The first reason counts.
    ending: Option<Ending>,
    failed_jobs: u64,
    failure: Option<Error>,
    was_waited_for: bool,
}

impl Dispatcher {
    pub fn start(
        backend: &Arc<Backend>,
        sources: Vec<PoolSource>,
        workers: usize,
        shutdown_timeout: Duration,
    ) -> Result<Arc<Self>> {
        let (id, idle) =
            (PoolId(unique_number()), WorkerStatus { job: None, heartbeat: backend.clock().wall() });
        backend.call(&AddPool { id, sources })?;
        Ok(Arc::new(Self {
            backend: backend.clone(),
            id,
            statuses: (0..workers).map(|_| Mutex::new(idle)).collect(),
            halving: Halving::default(),
            home: HomeProcess::current(),
            stopping: AtomicBool::new(false),
            shutdown_timeout,
            lifecycle: Mutex::default(),
            lifecycle_changed: Condvar::new(),
        }))
    }

    /// Starts a worker. The pool stops when any worker's `work` returns.
    pub fn spawn(
        self: &Arc<Self>,
        worker: usize,
        work: impl Fn(&Self) -> Result<Ending> + Send + 'static,
    ) -> std::io::Result<()> {
        let dispatcher = self.clone();
        // Held across the spawn, so that the worker is counted before it can leave.
        let mut lifecycle = self.lifecycle.lock();
        std::thread::Builder::new().name(format!("sledq-worker-{worker}")).spawn(move || {
            let outcome = work(&dispatcher);
            // The handlers may hold the store, which must be free to close once `wait` has returned.
            // A panic in their destructors has been printed, and must not leave the pool waiting.
            let _ = catch_panic(|| drop(work));
            dispatcher.end(*outcome.as_ref().unwrap_or(&Ending::Stopped));
            let mut lifecycle = dispatcher.lifecycle.lock();
            lifecycle.failure = lifecycle.failure.take().or(outcome.err());
            lifecycle.live_workers -= 1;
            dispatcher.lifecycle_changed.notify_all();
        })?;
        lifecycle.live_workers += 1;
        Ok(())
    }

    pub fn statuses(&self) -> Vec<WorkerStatus> {
        self.statuses.iter().map(|status| *status.lock()).collect()
    }

    /// Takes up to `max` jobs. `done` has the queue of each job that has ended since the caller's last take.
    #[inline]
    pub fn take(&self, done: &[QueueId], max: usize, wait: Wait) -> Result<PoolTake> {
        self.backend.call_waiting(&TakeForPool { id: self.id, done: done.into(), max }, wait)
    }

    /// Gives a job to a worker, whose attempt starts now.
    #[inline]
    pub fn assign(&self, worker: usize, job: &TakenJob) -> Assignment {
        *self.statuses[worker].lock() = WorkerStatus { job: Some(job.id()), heartbeat: job.record.updated };
        let deadline = job.record.details.time_limit.map(|limit| self.backend.clock().tick().plus(limit));
        Assignment { worker, deadline }
    }

    /// Stores what became of a job, through any view of the store. Returns the error that kept it from completing,
    /// if that is stored as a failed attempt.
    pub fn settle(&self, backend: &Backend, job: &TakenJob, verdict: &Verdict) -> Result<Option<Error>> {
        let fail = |failure: &Failure| {
            backend.settle_one(job.token, failure.settlement())?;
            self.count_if_last(job, failure);
            Ok(None)
        };
        match verdict {
            Verdict::Fail(failure) => fail(failure),
            Verdict::Undecodable(error) => match backend.settlement_for_undecodable(job, error) {
                Settlement::Fail { .. } => fail(&Failure::permanent(error)),
                _ => fail(&Failure::retry(error)),
            },
            Verdict::Commit(pushes, ack) => match backend.commit_with(pushes.jobs(), ack) {
                // Such as a follow-up to a closed queue, or a result that the disk has no room for.
                Err(error)
                    if !matches!(error, Error::WouldBlock)
                        && backend.is_held(job.token)
                        && backend.call(&IsLive).unwrap_or(false) =>
                {
                    fail(&Failure::retry(error.describe_failed_ack())).map(|_| Some(error))
                }
                committed => committed.map(|()| None),
            },
        }
    }

    pub(super) fn count_if_last(&self, job: &TakenJob, failure: &Failure) {
        if failure.is_permanent() || !failure.is_snooze() && job.record.attempts >= job.max_attempts {
            self.lifecycle.lock().failed_jobs += 1;
        }
    }

    #[inline]
    pub fn free(&self, worker: usize) {
        self.statuses[worker].lock().job = None;
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn end_when(&self, when: PoolEnd) {
        _ = self.backend.call(&EndPool { id: self.id, when });
    }

    pub fn stop(&self) {
        self.end(Ending::Stopped);
    }

    pub fn end(&self, ending: Ending) {
        if self.home.in_forked_child() {
            return;
        }
        // Before the other workers can hear of it, since they would only know that it was stopped.
        let mut lifecycle = self.lifecycle.lock();
        lifecycle.ending.get_or_insert(ending);
        lifecycle.stopped_at.get_or_insert_with(Instant::now);
        drop(lifecycle);
        _ = self.backend.call(&EndPool { id: self.id, when: PoolEnd::Now });
        self.stopping.store(true, Relaxed);
        self.lifecycle_changed.notify_all();
        self.backend.watches().notify(Notification::Holds(Topic::Shutdown(self.id)));
    }

    /// Waits for the workers to end, or for the shutdown's deadline.
    pub fn wait(&self) -> Result<Shutdown> {
        if self.home.in_forked_child() {
            return Err(Error::Forked);
        }
        let mut lifecycle = self.lifecycle.lock();
        while lifecycle.live_workers > 0 {
            match lifecycle.stopped_at.and_then(|stopped| stopped.checked_add(self.shutdown_timeout)) {
                Some(deadline) if self.lifecycle_changed.wait_until(&mut lifecycle, deadline).timed_out() => {
                    break;
                }
                Some(_) => {}
                None => self.lifecycle_changed.wait(&mut lifecycle),
            }
        }
        lifecycle.was_waited_for = true;
        match &lifecycle.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(Shutdown {
                ending: lifecycle.ending.unwrap_or(Ending::Stopped),
                failed: lifecycle.failed_jobs,
                unfinished: self.statuses().iter().filter_map(WorkerStatus::job).collect(),
            }),
        }
    }

    pub fn was_waited_for(&self) -> bool {
        self.home.in_forked_child() || self.lifecycle.lock().was_waited_for
    }
}
