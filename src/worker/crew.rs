//! What a pool and its workers share: who is doing what, and the shutdown.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Condvar, Mutex};

use super::run::Handlers;
use crate::engine::{Engine, RosterId};
use crate::time::Timestamp;
use crate::{Error, JobId, Result};

/// One worker of a [`Pool`](super::Pool) at one moment.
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
    /// [heartbeat](super::Work::heartbeat). An old one on a running job points to a hang.
    pub fn last_heartbeat(&self) -> SystemTime {
        self.heartbeat.into()
    }
}

pub(super) struct Crew {
    pub engine: Arc<Engine>,
    pub roster: RosterId,
    pub statuses: Box<[Mutex<WorkerStatus>]>,
    stopping: AtomicBool,
    shutdown_timeout: Duration,
    progress: Mutex<Progress>,
    progressed: Condvar,
}

#[derive(Default)]
struct Progress {
    live_workers: usize,
    stopped_at: Option<Instant>,
    failure: Option<Error>,
    was_waited_for: bool,
}

impl Crew {
    pub fn new(engine: Arc<Engine>, roster: RosterId, threads: usize, shutdown_timeout: Duration) -> Self {
        let idle = WorkerStatus { job: None, heartbeat: engine.wall_time() };
        let statuses = (0..threads).map(|_| Mutex::new(idle)).collect();
        Self {
            engine,
            roster,
            statuses,
            stopping: AtomicBool::new(false),
            shutdown_timeout,
            progress: Mutex::default(),
            progressed: Condvar::new(),
        }
    }

    pub fn spawn(self: &Arc<Self>, worker: usize, handlers: Arc<Handlers>) -> std::io::Result<()> {
        let crew = self.clone();
        // Held across the spawn, so that the worker is counted before it can leave.
        let mut progress = self.progress.lock();
        std::thread::Builder::new().name(format!("sledq-worker-{worker}")).spawn(move || {
            let outcome = handlers.work(&crew, worker);
            // They may hold the store, which must be free to close once `wait` has returned.
            drop(handlers);
            crew.stop();
            let mut progress = crew.progress.lock();
            progress.failure = progress.failure.take().or(outcome.err());
            progress.live_workers -= 1;
            crew.progressed.notify_all();
        })?;
        progress.live_workers += 1;
        Ok(())
    }

    pub fn statuses(&self) -> Vec<WorkerStatus> {
        self.statuses.iter().map(|status| *status.lock()).collect()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    pub fn end_when_finished(&self) {
        self.engine.end_roster_when_finished(self.roster);
    }

    pub fn stop(&self) {
        self.engine.remove_roster(self.roster);
        self.stopping.store(true, Relaxed);
        self.progress.lock().stopped_at.get_or_insert_with(Instant::now);
        self.progressed.notify_all();
    }

    /// Waits for the workers to end, or for the shutdown's deadline. Returns the jobs still running.
    pub fn wait(&self) -> Result<Vec<JobId>> {
        let mut progress = self.progress.lock();
        while progress.live_workers > 0 {
            match progress.stopped_at.and_then(|stopped| stopped.checked_add(self.shutdown_timeout)) {
                Some(deadline) if self.progressed.wait_until(&mut progress, deadline).timed_out() => break,
                Some(_) => {}
                None => self.progressed.wait(&mut progress),
            }
        }
        progress.was_waited_for = true;
        match &progress.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(self.statuses().iter().filter_map(WorkerStatus::job).collect()),
        }
    }

    pub fn was_waited_for(&self) -> bool {
        self.progress.lock().was_waited_for
    }
}
