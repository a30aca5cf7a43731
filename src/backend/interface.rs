use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::time_limit::TimeLimit;
use super::watches::Watches;
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Clock, Cursor, Durability, Encoded, Error,
    Event, GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobId, Latency, LeaseToken,
    LostClaims, Migrated, NewJob, PageRequest, PayloadId, PoolEnd, PoolId, PoolSource, PoolTake,
    Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings, QueueSignal,
    QueueStatus, Result, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome, SettingChange, Settlement,
    Shape, SizeLimits, State, Stats, TakeOutcome, TakeRequest, TakenJobs, ToMigrate, Topic, UniqueKey,
    Verified, Wait,
};

/// Every call of the job model, over bytes.
///
/// The calls are cut so that a backend in another process needs one round trip for each:
///
/// - A call is a whole operation, with its own waiting. No caller holds a lock between two.
/// - Arguments and answers are plain values. What a program does often takes a batch.
/// - A failure is the variant of [`Error`] that the public API documents, on any backend.
/// - A call without a `Result` cannot fail. It acts on the last state known.
///
/// Callers check and encode what they push. A backend checks all that depends on what is stored.
pub(crate) trait Backend: Send + Sync {
    // The store.

    /// Its directory as an absolute path, or its URL.
    fn path(&self) -> &Path;
    /// Equal for two backends only if they have one store.
    fn canonical_name(&self) -> &Path {
        self.path()
    }
    /// The same store, for calls that wait for the disk as `durability` says.
    fn with_durability(self: Arc<Self>, durability: Durability) -> Arc<dyn Backend>;
    /// Whether its calls may have to wait for another process, and so obey a [`TimeLimit`].
    #[cfg(feature = "async")]
    fn is_remote(&self) -> bool {
        true
    }
    fn size_limits(&self) -> SizeLimits;
    fn clock(&self) -> &Clock;
    /// Whether it is neither halted nor closed.
    fn is_live(&self) -> bool;
    /// On a closed store the receiver is disconnected from the start.
    fn events(&self, capacity: usize) -> Receiver<Event>;
    fn sync(&self) -> Result<()>;
    /// Waits as a push does after its commit. It is for one that was made without waiting, on a [prompt](Self::prompt) backend.
    #[cfg(feature = "async")]
    fn sync_accepted(&self) -> Result<()> {
        self.sync()
    }
    /// Releases all claims, and fails every call from now on. A second call does nothing.
    fn close(&self) -> Result<()>;

    // Queues.

    /// The queue of that name, made if need be, with `options` stored.
    fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo>;
    fn find_queue(&self, name: &str) -> Result<Option<QueueInfo>>;
    /// In order of their names.
    fn queues(&self) -> Result<Vec<QueueInfo>>;
    /// Returns whether there was one.
    fn delete_queue(&self, name: &str) -> Result<bool>;
    fn settings(&self, queue: QueueId) -> Result<QueueSettings>;
    /// One that says nothing, if none is stored.
    fn group_rule(&self, queue: QueueId, group: &str) -> Result<GroupRule>;
    /// The shape that the queue's payloads were last given.
    fn newest_shape(&self, queue: QueueId) -> Result<Option<Arc<Shape>>>;
    fn change_setting(&self, queue: QueueId, change: SettingChange) -> Result<()>;
    fn change_group(&self, queue: QueueId, group: &str, change: GroupChange) -> Result<()>;
    fn set_bound(&self, queue: QueueId, max: usize) -> Result<()>;
    fn signal(&self, queue: QueueId, signal: QueueSignal);
    fn close_when_finished(&self, queues: &[QueueId]) -> Result<()>;
    fn status(&self, queue: QueueId) -> QueueStatus;
    fn stats(&self, queue: QueueId) -> Result<Stats>;
    /// In order of their names.
    fn all_stats(&self) -> Result<Vec<Stats>>;
    fn history(&self, request: HistoryRequest) -> Result<Vec<Sample>>;
    fn latency(&self, queue: QueueId) -> Result<Latency>;
    fn groups(&self, queue: QueueId, max: usize) -> Result<Vec<GroupStatus>>;
    /// The id may be that of a batch.
    fn dependents(&self, of: JobId, max: usize) -> Result<Vec<JobId>>;
    fn schedule_payload(&self, queue: QueueId, name: &str) -> Result<Option<Encoded>>;

    // Waiting without a thread.

    fn holds(&self, topic: Topic) -> Result<bool>;
    fn watches(&self) -> &Arc<Watches>;
    /// The same store for a caller that must not wait, if there is such a way to it. It takes the calls
    /// that put one commit in or take one job out, and fails with `NeedsDisk` in place of waiting.
    #[cfg(feature = "async")]
    fn prompt(&self) -> Option<&dyn Backend>;

    // Putting jobs in and taking them out.

    /// Commits all the pushes and acks, or none. It waits for room only if there is no ack.
    fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults>;
    /// A [`commit`](Self::commit) of one push without a key.
    fn push(&self, job: &NewJob, wait: Wait) -> Result<JobId> {
        Ok(self.commit(std::slice::from_ref(job), &[], wait)?[0].id())
    }
    /// A [`commit`](Self::commit) of one ack without a result.
    fn ack(&self, claim: LeaseToken) -> Result<()> {
        self.commit(&[], &[Ack::new(claim, None)], Wait::Never).map(drop)
    }
    /// A push that first looks at the channel's receivers.
    fn send(&self, job: &NewJob, mode: SendMode) -> Result<SendOutcome>;
    /// Waits for the message of a rendezvous to be received. Otherwise it is removed, unless the caller waits elsewhere.
    fn hand_over(&self, queue: QueueId, message: JobId, wait: Wait) -> Result<SendOutcome>;
    fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>>;
    /// Like [`take`](Self::take), for a caller that has room for the jobs and is spared moving them.
    fn take_into(&self, request: &TakeRequest, jobs: &mut TakenJobs) -> Result<TakeOutcome<()>> {
        Ok(self.take(*request)?.map(|taken| *jobs = taken))
    }
    /// Removes the job that was [peeked](Self::peek) at, if it is still the next. Returns whether it did.
    fn pop_peeked(&self, _queue: QueueId, _peeked: PayloadId) -> Result<bool> {
        Ok(false)
    }
    /// The payload of the job that a take is likely to get, if that can be told cheaply. It spares a pop its second commit.
    fn peek(&self, _queue: QueueId) -> Option<(PayloadId, Encoded)> {
        None
    }

    // Claims.

    /// Ends the claims in one commit. After an error their leases have run out.
    ///
    /// If a [`TimeLimit`] passes first, it goes on in the background and counts as done. A pop that failed
    /// instead could lose its job, whose removal may be on its way.
    fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims>;
    /// Makes the leases last at least `duration` from now. A claim that had no deadline gets that one.
    fn extend(&self, claims: &[LeaseToken], duration: Duration) -> Result<LostClaims>;
    /// Counts claims that were taken as [`UnconfirmedLease`](crate::model::TakeMode::UnconfirmedLease).
    fn confirm(&self, claims: &[LeaseToken]) -> Result<()>;
    fn report_progress(&self, claim: LeaseToken, progress: Progress) -> Result<()>;
    fn is_held(&self, claim: LeaseToken) -> bool;

    // Pools.

    fn add_pool(&self, pool: PoolId, sources: &[PoolSource]) -> Result<()>;
    /// Takes up to `max` jobs. `done` has the queue of each job that the caller
    /// has finished since its last call.
    fn take_for_pool(&self, pool: PoolId, done: &[QueueId], max: usize, wait: Wait) -> Result<PoolTake>;
    fn end_pool(&self, pool: PoolId, when: PoolEnd);

    // Stored jobs.

    fn job(&self, id: JobId) -> Result<Option<Job>>;
    /// The job once it is finished, or `None` if it is not by the timeout.
    fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>>;
    fn change_job(&self, id: JobId, change: &JobChange) -> Result<Changed>;
    /// It may commit in slices.
    fn change_all(&self, queue: QueueId, change: BulkChange) -> Result<Changed>;
    /// The next few jobs of one state. Only the end gives none.
    fn page(&self, queue: QueueId, request: PageRequest) -> Result<Vec<Job>>;
    /// Changes those jobs that are still where a listing found them.
    fn change_listed(&self, queue: QueueId, jobs: &[Cursor], change: &JobChange) -> Result<Changed>;

    // Unique keys and schedules.

    fn key_holder(&self, queue: QueueId, key: &UniqueKey) -> Result<Option<JobId>>;
    /// Returns whether it was taken.
    fn forget_key(&self, queue: QueueId, key: &UniqueKey) -> Result<bool>;
    /// Adds a schedule that pushes `job`, or replaces the one of that name in the job's queue.
    fn set_schedule(&self, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()>;
    /// Returns whether there was one.
    fn remove_schedule(&self, queue: QueueId, name: &str) -> Result<bool>;
    /// Pushes the job of a schedule, and leaves its slots as they are. `None` if there is no such schedule.
    fn run_schedule(&self, queue: QueueId, name: &str) -> Result<Option<JobId>>;
    /// In order of their names.
    fn schedules(&self, queue: QueueId) -> Result<Vec<ScheduleInfo>>;

    // Flows.

    /// The batch of that name, made if need be.
    fn open_batch(&self, name: &str) -> Result<BatchId>;
    fn find_batch(&self, name: &str) -> Result<Option<BatchId>>;
    /// In order of their names.
    fn batches(&self) -> Result<Vec<BatchStatus>>;
    /// Its status once it is finished, or at the timeout.
    fn wait_for_batch(&self, batch: BatchId, timeout: Duration) -> Result<BatchStatus>;
    /// Counts the members that it cancels or retries. It may commit in slices.
    fn change_batch(&self, batch: BatchId, change: BatchChange) -> Result<Changed>;
    /// The jobs among the next few members, and where to go on unless that was the end.
    fn members(
        &self,
        batch: BatchId,
        state: Option<State>,
        after: Option<JobId>,
    ) -> Result<(Vec<Job>, Option<JobId>)>;
    /// The next few. Only the end gives none.
    fn prerequisites(&self, job: JobId, after: Option<Prerequisite>) -> Result<Vec<Prerequisite>>;
    fn load_step(&self, job: JobId, name: &str) -> Result<Option<Encoded>>;
    /// Sorted.
    fn step_names(&self, job: JobId) -> Result<Vec<String>>;
    /// It changes nothing if the job has a step of that name.
    fn save_step(&self, claim: LeaseToken, name: &str, result: &Encoded) -> Result<()>;

    // Maintenance.

    fn verify(&self) -> Result<Verified>;
    fn compact(&self) -> Result<()>;
    fn disk_bytes(&self) -> Result<u64>;
    fn backup(&self, path: &Path) -> Result<()>;
    fn export(&self, out: &mut dyn Write) -> Result<()>;
    /// Returns the number of jobs.
    fn import(&self, input: &mut dyn BufRead) -> Result<u64>;
    /// Shows `convert` each payload of the queue, and returns how many jobs it converted.
    fn migrate(
        &self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64>;
}

impl dyn Backend + '_ {
    /// Tells the open stores of this process apart.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(self.watches()).addr()
    }

    /// Fails unless a handle from `other` may be used with this backend.
    pub fn check_same(&self, other: &dyn Backend) -> Result<()> {
        self.check_identity(other.identity())
    }

    pub fn check_identity(&self, identity: usize) -> Result<()> {
        if identity != self.identity() {
            return Err(Error::invalid(
                "that queue, claim or batch belongs to another store; one commit or pool covers one store",
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn settle_one(&self, claim: LeaseToken, settlement: Settlement) -> Result<()> {
        self.settle(&[(claim, settlement)])?.into_result()
    }

    /// Acks one claim. If that fails, the attempt has failed for that reason.
    #[inline(always)]
    pub fn ack_or_drop(&self, ack: &Ack) -> Result<()> {
        self.commit_with(&[], ack).inspect_err(|error| self.fail_attempt(ack.token, error))
    }

    #[inline(always)]
    pub fn commit_with(&self, jobs: &[NewJob], ack: &Ack) -> Result<()> {
        if jobs.is_empty() && ack.is_bare() {
            return self.ack(ack.token);
        }
        self.commit(jobs, std::slice::from_ref(ack), Wait::Never).map(drop)
    }

    #[cold]
    fn fail_attempt(&self, claim: LeaseToken, error: &Error) {
        if !matches!(error, Error::NeedsDisk) {
            // If this fails too, the lease has run out instead, and the caller has the first error.
            let _ = self
                .settle(&[(claim, Settlement::Retry { error: &error.describe_failed_ack(), after: None })]);
        }
    }

    /// Returns whether the topic held before the wait was over.
    pub fn wait_until(&self, topic: Topic, wait: Wait) -> Result<bool> {
        let _limit = TimeLimit::of(wait);
        match self.watches().block_until(
            wait,
            |holds: &bool| (!holds).then_some(topic),
            |_| self.holds(topic),
        ) {
            // That it has not come in time is all that the caller asks. Its next call meets the error.
            Err(Error::Unreachable { .. }) if TimeLimit::end().is_some_and(|end| end <= Instant::now()) => {
                Ok(false)
            }
            held => held,
        }
    }
}
