use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shared::PoolShared;
use crate::model::{Ack, Codec, JobId, JobOptions, Progress, Result, TakenJob, Tick, Wait};
use crate::queue::handle::PersistentQueue;
use crate::queue::push::Pushes;

/// A handler's link to its pool, for the job that it is running.
///
/// The result and the follow-up jobs commit together with the ack when the handler returns
/// `Ok`. Otherwise they are forgotten.
pub struct Work<'a> {
    shared: &'a PoolShared,
    worker: usize,
    codec: Codec,
    job: &'a TakenJob,
    deadline: Option<Tick>,
    follow_ups: Pushes,
    result: Option<Arc<[u8]>>,
}

impl<'a> Work<'a> {
    pub(super) fn new(shared: &'a PoolShared, worker: usize, codec: Codec, job: &'a TakenJob) -> Self {
        let deadline = job.record.details.time_limit.map(|limit| shared.backend.clock().tick().plus(limit));
        Self { shared, worker, codec, job, deadline, follow_ups: Pushes::default(), result: None }
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.job.id()
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.job.record.attempts
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.job.record.details.group.as_deref()
    }

    /// Whether the job was cancelled, or its queue or store is gone. Nothing that the handler
    /// returns is stored then.
    pub fn is_cancelled(&self) -> bool {
        !self.shared.backend.is_held(self.job.token)
    }

    /// Whether this attempt is past the job's [time limit](JobOptions::time_limit). A handler
    /// that finishes all the same still completes its job.
    pub fn is_timed_out(&self) -> bool {
        self.deadline.is_some_and(|deadline| self.shared.backend.clock().tick() >= deadline)
    }

    /// Whether the pool is shutting down, or the job's queue is stopped.
    pub fn is_shutting_down(&self) -> bool {
        self.shared.is_stopping() || self.shared.backend.status(self.job.token.queue).is_stopped
    }

    /// Whether the job was cancelled, is timed out, or its pool is shutting down.
    pub fn should_stop(&self) -> bool {
        self.is_shutting_down() || self.is_timed_out() || self.is_cancelled()
    }

    /// Shows in [`Pool::workers`](crate::Pool::workers) that the handler is alive. It writes nothing.
    pub fn heartbeat(&self) {
        self.shared.statuses[self.worker].lock().heartbeat = self.shared.backend.clock().wall();
    }

    /// Stores how far the work has come, for [`Job::progress`](crate::Job::progress). It is also a heartbeat.
    pub fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        self.heartbeat();
        self.shared.backend.report_progress(self.job.token, Progress { done, total })
    }

    /// The job will be kept with `result`.
    pub fn set_result<R: Serialize + ?Sized>(&mut self, result: &R) -> Result<()> {
        self.result = Some(self.codec.encode(result, self.shared.backend.size_limits().payload_bytes)?);
        Ok(())
    }

    /// Adds a follow-up job.
    pub fn push<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        value: &T,
    ) -> Result<()> {
        self.push_with(queue, value, JobOptions::new())
    }

    /// Adds a follow-up job with options.
    pub fn push_with<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.shared.backend.check_same(queue.backend())?;
        self.follow_ups.add(queue, None, value, options)
    }

    /// Adds a follow-up job unless its [key](PersistentQueue::push_unique) is taken at the commit.
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.shared.backend.check_same(queue.backend())?;
        self.follow_ups.add(queue, Some(key.as_ref()), value, options)
    }

    pub(super) fn commit(self) -> Result<()> {
        let ack = Ack { token: self.job.token, result: self.result };
        self.shared.backend.commit(self.follow_ups.jobs(), &[ack], Wait::Never).map(drop)
    }
}

impl fmt::Debug for Work<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work")
            .field("id", &self.id())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
