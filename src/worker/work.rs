use std::any::{TypeId, type_name};
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dispatcher::{Assignment, Dispatcher};
use super::failure::Failure;
use super::plan::OnError;
use super::staged::Staged;
use super::step_names::StepNames;
use super::verdict::{Handled, Verdict};
use crate::calls::ReportProgress;
use crate::model::{
    Ack, Codec, Compression, Encoded, Error, JobId, JobOptions, Membership, PendingPush, Prerequisite,
    Progress, QueueInfo, Repeat, Result, Sequel, SizeLimits, TakenJob,
};
use crate::queue::handle::PersistentQueue;
use crate::queue::push::Pushes;

/// A handler's link to its pool, for the job that it is running. In a unit test, a
/// [`TestWork`](crate::TestWork) stands in for it.
///
/// The result and the follow-up jobs commit together with the ack when the handler returns
/// `Ok`. Otherwise they are forgotten.
pub struct Work<'a> {
    pub(crate) host: Host<'a>,
    pub(crate) outputs: Outputs,
    pub(crate) step_names: StepNames,
    /// The jobs of its set, after the first.
    pub(crate) rest_of_set: Vec<TakenJob>,
}

/// What a handler has asked for so far.
#[derive(Default)]
pub(crate) struct Outputs {
    pub follow_ups: Pushes,
    pub result: Option<Encoded>,
    pub repeat: Option<Box<Repeat>>,
    /// The step that is to wait for children, and their pushes.
    pub children: Option<(Box<str>, Pushes)>,
    /// Whether an earlier run has waited for some.
    pub has_had_children: bool,
}

pub(crate) enum Host<'a> {
    Pool(Running<'a>),
    Test(Box<Staged>),
}

pub(crate) struct Running<'a> {
    pub dispatcher: &'a Dispatcher,
    queue: &'a QueueInfo,
    pub job: &'a TakenJob,
    assignment: Assignment,
    payload_type: TypeId,
}

impl Host<'_> {
    pub(crate) fn encode<R: Serialize + ?Sized>(&self, result: &R) -> Result<Encoded> {
        let (codec, _, limits) = self.rules();
        codec.encode_result(result, limits.payload_bytes)
    }

    /// For what is stored with the job.
    fn rules(&self) -> (Codec, Compression, SizeLimits) {
        match self {
            Self::Pool(run) => (run.queue.codec, run.queue.compression, run.dispatcher.backend.size_limits()),
            Self::Test(_) => Default::default(),
        }
    }

    /// A follow-up that waits for the batch cannot also be in it.
    fn inherit_batch(&self, options: JobOptions) -> JobOptions {
        let Self::Pool(run) = self else { return options };
        let Some(batch) = run.job.record.details.flow.batch else { return options };
        options.in_flow(|flow| {
            if flow.membership == Membership::Inherited
                && !flow.prerequisites.contains(&Prerequisite::Batch(batch))
            {
                flow.membership = Membership::Of(batch);
            }
        })
    }
}

impl<'a> Work<'a> {
    pub(super) fn new(
        dispatcher: &'a Dispatcher,
        queue: &'a QueueInfo,
        job: &'a TakenJob,
        assignment: Assignment,
        payload_type: TypeId,
    ) -> Self {
        Self::hosted_by(Host::Pool(Running { dispatcher, queue, job, assignment, payload_type }))
    }

    pub(crate) fn hosted_by(host: Host<'a>) -> Self {
        Self { host, outputs: Outputs::default(), step_names: StepNames::default(), rest_of_set: Vec::new() }
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        match &self.host {
            Host::Pool(run) => run.job.id(),
            Host::Test(staged) => staged.id,
        }
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        match &self.host {
            Host::Pool(run) => run.job.record.attempts,
            Host::Test(staged) => staged.attempt,
        }
    }

    /// How many attempts the job has after this one. With 0, an error fails it for good.
    pub fn attempts_left(&self) -> u32 {
        let allowed = match &self.host {
            Host::Pool(run) => run.job.max_attempts,
            Host::Test(staged) => staged.max_attempts,
        };
        allowed.saturating_sub(self.attempt())
    }

    /// The name of the job's queue.
    pub fn queue(&self) -> &str {
        match &self.host {
            Host::Pool(run) => &run.queue.name,
            Host::Test(staged) => &staged.queue,
        }
    }

    /// When the job was pushed, or last replaced or repeated.
    pub fn pushed_at(&self) -> SystemTime {
        match &self.host {
            Host::Pool(run) => run.job.record.created.into(),
            Host::Test(staged) => staged.pushed_at,
        }
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        match &self.host {
            Host::Pool(run) => run.job.record.details.group.as_deref(),
            Host::Test(staged) => staged.group.as_deref(),
        }
    }

    /// Whether the job was cancelled, or its queue or store is gone. Nothing that the handler
    /// returns is stored then.
    pub fn is_cancelled(&self) -> bool {
        match &self.host {
            Host::Pool(run) => !run.dispatcher.backend.is_held(run.job.token),
            Host::Test(staged) => staged.is_cancelled,
        }
    }

    /// Whether this attempt is past the job's [time limit](JobOptions::time_limit), or its queue's. A handler
    /// that finishes all the same still completes its job.
    pub fn is_timed_out(&self) -> bool {
        match &self.host {
            Host::Pool(run) => run
                .assignment
                .deadline
                .is_some_and(|deadline| run.dispatcher.backend.clock().tick() >= deadline),
            Host::Test(staged) => staged.is_timed_out,
        }
    }

    /// Whether the pool is shutting down, or the job's queue is stopped.
    pub fn is_shutting_down(&self) -> bool {
        match &self.host {
            Host::Pool(run) => {
                run.dispatcher.is_stopping() || run.dispatcher.backend.status(run.job.token.queue).is_stopped
            }
            Host::Test(staged) => staged.is_shutting_down,
        }
    }

    /// Whether the job was cancelled, is timed out, or its pool is shutting down.
    ///
    /// ```
    /// # let mut work = sledq::TestWork::new();
    /// for row in 0..100 {
    ///     if work.should_stop() {
    ///         break;
    ///     }
    ///     work.report_progress(row, 100)?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn should_stop(&self) -> bool {
        self.is_shutting_down() || self.is_timed_out() || self.is_cancelled()
    }

    /// Shows in [`Pool::workers`](crate::Pool::workers) that the handler is alive. It writes nothing.
    pub fn heartbeat(&self) {
        if let Host::Pool(Running { dispatcher, assignment, .. }) = &self.host {
            dispatcher.statuses[assignment.worker].lock().heartbeat = dispatcher.backend.clock().wall();
        }
    }

    /// Stores how far the work has come, for [`Job::progress`](crate::Job::progress). It is also a heartbeat.
    pub fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        self.heartbeat();
        match &self.host {
            Host::Pool(run) => run
                .dispatcher
                .backend
                .call(&ReportProgress { claim: run.job.token, progress: Progress { done, total } }),
            Host::Test(staged) => staged.report_progress(Progress { done, total }),
        }
    }

    /// The job will be kept with `result`.
    ///
    /// ```
    /// # let mut work = sledq::TestWork::new();
    /// work.set_result(&42)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_result<R: Serialize + ?Sized>(&mut self, result: &R) -> Result<()> {
        self.outputs.result = Some(self.host.encode(result)?);
        Ok(())
    }

    /// If the handler succeeds, the job is not finished but due again after `delay`. It keeps its id, its options and its
    /// unique key, and has all its attempts. The run counts as completed in the totals, and its follow-ups commit.
    ///
    /// The job keeps no result, and forgets its errors and steps. If it has a [successor](crate::Job::follows), it completes
    /// instead. One that has waited for children cannot repeat, and fails.
    ///
    /// ```
    /// # let mut work = sledq::TestWork::new();
    /// work.repeat_after(std::time::Duration::from_secs(24 * 3600));
    /// ```
    pub fn repeat_after(&mut self, delay: Duration) {
        self.outputs.repeat = Some(Box::new(Repeat::new(delay, None, Compression::None)));
    }

    /// Like [`repeat_after`](Self::repeat_after), and the next run gets `payload`. Any type but that of the queue's jobs is refused.
    pub fn repeat_with<T: Serialize + DeserializeOwned>(
        &mut self,
        delay: Duration,
        payload: &T,
    ) -> Result<()> {
        if let Host::Pool(run) = &self.host
            && run.payload_type != typeid::of::<T>()
        {
            return Err(Error::invalid(format!(
                "the job's next run could not read a {}; repeat it with the type of its queue",
                type_name::<T>()
            )));
        }
        let (codec, compression, limits) = self.host.rules();
        let payload = codec.encode_payload(payload, limits.payload_bytes)?;
        self.outputs.repeat = Some(Box::new(Repeat::new(delay, Some(payload), compression)));
        Ok(())
    }

    /// Adds a follow-up job. It joins the batch of this one.
    ///
    /// ```
    /// # let mut work = sledq::TestWork::new();
    /// # let thumbnails = sledq::Store::temporary()?.queue::<String>("thumbnails")?;
    /// work.push(&thumbnails, &"cat.png".to_owned())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        self.check_same_store(queue)?;
        self.outputs.follow_ups.add(queue, None, value, self.host.inherit_batch(options))
    }

    /// Adds a follow-up job unless its [key](PersistentQueue::push_unique) is taken at the commit.
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.check_same_store(queue)?;
        self.outputs.follow_ups.add(queue, Some(key.as_ref()), value, self.host.inherit_batch(options))
    }

    /// The follow-up that was added last, for a later one to [wait for](JobOptions::after_pending).
    pub fn last_push(&mut self) -> Result<PendingPush> {
        self.outputs.follow_ups.last()
    }

    /// The outermost error is the message of a panic.
    pub(super) fn verdict(
        self,
        handled: Result<Handled, String>,
        job: &TakenJob,
        on_error: &OnError,
    ) -> Verdict {
        Verdict::Fail(match handled {
            Ok(Ok(Err(failure))) if !(failure.is_waiting() && self.outputs.children.is_some()) => {
                if self.is_timed_out() { failure.timed_out() } else { failure }
            }
            Ok(Ok(_)) => {
                let Outputs { follow_ups, result, repeat, children, has_had_children } = self.outputs;
                match (children, repeat) {
                    (None, None) => return Verdict::Commit(follow_ups, Ack::new(job.token, result)),
                    (Some((step, children)), _) => {
                        return Verdict::Commit(
                            children,
                            Ack::new(job.token, None).then(Sequel::WaitsAs(step)),
                        );
                    }
                    // It would hold on to the children of all its runs.
                    (None, Some(_)) if has_had_children => Failure::permanent(
                        "a job that has waited for children cannot repeat; push a delayed follow-up",
                    ),
                    (None, Some(repeat)) => {
                        return Verdict::Commit(
                            follow_ups,
                            Ack::new(job.token, result).then(Sequel::Repeats(*repeat)),
                        );
                    }
                }
            }
            Ok(Err(undecodable)) => {
                on_error.report(&undecodable);
                return Verdict::Undecodable(undecodable.to_string());
            }
            Err(message) => Failure::retry(format!("the handler panicked: {message}")),
        })
    }

    fn check_same_store<T>(&self, queue: &PersistentQueue<T>) -> Result<()> {
        match &self.host {
            Host::Pool(run) => run.dispatcher.backend.check_identity(queue.backend().identity()),
            Host::Test(staged) => staged
                .reported
                .lock()
                .store
                .get_or_insert_with(|| queue.store.clone())
                .check_same(&queue.store),
        }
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
