//! What a pool and its workers share: who is doing what, and the shutdown.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::shutdown::Shutdown;
use crate::backend::Backend;
use crate::calls::EndPool;
use crate::model::{
    Ending, Error, HomeProcess, JobId, PoolEnd, PoolId, Result, Ring, TakenJob, Tick, Timestamp, Topic,
    catch_panic,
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

pub(crate) struct PoolShared {
    pub backend: Arc<Backend>,
    pub id: PoolId,
    pub statuses: Box<[Mutex<WorkerStatus>]>,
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

impl PoolShared {
    pub fn new(backend: Arc<Backend>, id: PoolId, threads: usize, shutdown_timeout: Duration) -> Self {
        let idle = WorkerStatus { job: None, heartbeat: backend.clock().wall() };
        let statuses = (0..threads).map(|_| Mutex::new(idle)).collect();
        Self {
            backend,
            id,
            statuses,
            home: HomeProcess::current(),
            stopping: AtomicBool::new(false),
            shutdown_timeout,
            lifecycle: Mutex::default(),
            lifecycle_changed: Condvar::new(),
        }
    }

    /// Starts a worker. The pool stops when any worker's `work` returns.
    pub fn spawn(
        self: &Arc<Self>,
        worker: usize,
        work: impl Fn(&Self) -> Result<Ending> + Send + 'static,
    ) -> std::io::Result<()> {
        let shared = self.clone();
        // Held across the spawn, so that the worker is counted before it can leave.
        let mut lifecycle = self.lifecycle.lock();
        std::thread::Builder::new().name(format!("sledq-worker-{worker}")).spawn(move || {
            let outcome = work(&shared);
            // The handlers may hold the store, which must be free to close once `wait` has returned.
            // A panic in their destructors has been printed, and must not leave the pool waiting.
            let _ = catch_panic(|| drop(work));
            shared.end(*outcome.as_ref().unwrap_or(&Ending::Stopped));
            let mut lifecycle = shared.lifecycle.lock();
            lifecycle.failure = lifecycle.failure.take().or(outcome.err());
            lifecycle.live_workers -= 1;
            shared.lifecycle_changed.notify_all();
        })?;
        lifecycle.live_workers += 1;
        Ok(())
    }

    pub fn statuses(&self) -> Vec<WorkerStatus> {
        self.statuses.iter().map(|status| *status.lock()).collect()
    }

    #[inline]
    pub fn note_start(&self, worker: usize, job: &TakenJob) {
        *self.statuses[worker].lock() = WorkerStatus { job: Some(job.id()), heartbeat: job.record.updated };
    }

    #[inline]
    pub fn note_end(&self, worker: usize) {
        self.statuses[worker].lock().job = None;
    }

    /// For an attempt that starts now.
    #[inline]
    pub fn deadline_of(&self, job: &TakenJob) -> Option<Tick> {
        job.record.details.time_limit.map(|limit| self.backend.clock().tick().plus(limit))
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn end_when_finished(&self) {
        _ = self.backend.call(&EndPool { id: self.id, when: PoolEnd::WhenFinished });
    }

    pub fn count_failed_job(&self) {
        self.lifecycle.lock().failed_jobs += 1;
    }

    pub fn stop(&self) {
        self.end(Ending::Stopped);
    }

    pub fn end(&self, ending: Ending) {
        if self.home.is_left() {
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
        self.backend.watches().ring(Ring::Holds(Topic::Shutdown(self.id)));
    }

    /// Waits for the workers to end, or for the shutdown's deadline.
    pub fn wait(&self) -> Result<Shutdown> {
        if self.home.is_left() {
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
        self.home.is_left() || self.lifecycle.lock().was_waited_for
    }
}
