//! The store: its queues by name, and its jobs by id.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::backend::Backend;
use crate::backend::open::OpenStore;
use crate::calls::{
    ChangeJob, CloseWhenFinished, DeleteQueue, FindQueue, GetHistory, GetJob, ListQueues, ListStats,
    ListSteps, LoadStep, SyncStore, WaitForJob,
};
use crate::model::{
    Changed, Durability, Error, Event, HistoryRequest, Job, JobChange, JobId, QueueInfo, Result, Sample,
    Stats, StoreConfig, Wait,
};
use crate::waiting::TimeLimit;

/// A directory of named queues, or their tables on a PostgreSQL server. One process owns it, and others can [share](crate::StoreOptions::shared) it.
///
/// Clones, and all handles made from them, share one open store. It closes when the last of
/// them is dropped, or at [`close`](Self::close).
///
/// ```
/// use sledq::{PersistentQueue, SizedQueue, Store};
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let store = Store::open(path)?;
/// let links: PersistentQueue<String> = store.queue("links")?;
/// let pages: SizedQueue<Vec<u8>> = store.sized_queue("pages", 100)?;
/// assert_eq!(store.queue_names()?, ["links", "pages"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store(pub(crate) Arc<OpenStore>, Durability);

// No code of a caller runs under the mutex, and a panic within a commit halts the store.
impl UnwindSafe for Store {}
impl RefUnwindSafe for Store {}

impl Store {
    pub(super) fn new(open: OpenStore, config: &StoreConfig) -> Self {
        Self(Arc::new(open), config.storage.durability)
    }

    #[inline]
    pub(crate) fn durability(&self) -> Durability {
        self.1
    }

    pub(crate) fn with_durability(&self, durability: Durability) -> Self {
        Self(self.0.clone(), durability)
    }

    /// The store's directory, as an absolute path. For a store on PostgreSQL, its URL without the password.
    pub fn path(&self) -> &Path {
        self.backend().path()
    }

    /// The names of all queues, sorted.
    pub fn queue_names(&self) -> Result<Vec<String>> {
        Ok(self.backend().call(&ListQueues)?.iter().map(|queue| queue.name.to_string()).collect())
    }

    /// Removes a queue with its jobs, keys, schedules and settings, and returns whether there
    /// was one. Its handles get [`QueueDeleted`](Error::QueueDeleted) from then on.
    ///
    /// In a store with flows it closes the queue and removes the jobs in slices, so a crash may leave some.
    pub fn delete_queue(&self, name: &str) -> Result<bool> {
        self.backend().call(&DeleteQueue { name: name.into() })
    }

    /// The statistics of every queue, sorted by name.
    pub fn stats(&self) -> Result<Vec<Stats>> {
        self.backend().call(&ListStats)
    }

    /// What all queues have done over the last `span`, of at most a day: a sample for each minute in which anything
    /// happened, oldest first. It survives a restart.
    pub fn history(&self, span: Duration) -> Result<Vec<Sample>> {
        self.backend().call(&GetHistory(HistoryRequest::Minutes(None, span)))
    }

    /// Like [`history`](Self::history), for each five seconds of the last ten minutes. A local store keeps it only in memory.
    pub fn recent_history(&self) -> Result<Vec<Sample>> {
        self.backend().call(&GetHistory(HistoryRequest::Recent))
    }

    /// Closes these queues once all of them are finished at the same instant. That is how a
    /// pipeline ends whose stages feed each other. Seed it first, or it ends at once.
    pub fn close_when_finished(&self, names: &[&str]) -> Result<()> {
        let id_of = |&name: &&str| self.find_queue(name).map(|queue| queue.id);
        self.backend().call(&CloseWhenFinished { queues: names.iter().map(id_of).collect::<Result<_>>()? })
    }

    /// The job with that id, or `None` if it was popped, purged or past its retention.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// assert_eq!(store.job(id)?.unwrap().state(), sledq::State::Ready);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.backend().call(&GetJob { id })
    }

    /// Waits for a job to be completed, failed or cancelled, and returns it. `None` means that
    /// it was still unfinished after `timeout`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let dir = tempfile::tempdir()?; let store = sledq::Store::open(dir.path())?;
    /// let squares = store.queue::<u32>("squares")?;
    /// let id = squares.push(&12)?;
    /// std::thread::spawn(move || {
    ///     let claim = squares.claim()?.expect("one job");
    ///     let square = claim.pow(2);
    ///     claim.ack_with(&square)
    /// });
    /// let job = store.wait_for_job(id, Duration::from_secs(60))?.expect("in time");
    /// assert_eq!(job.result::<u32>()?, Some(144));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`NoSuchJob`](Error::NoSuchJob) if it is gone, or is popped or purged while this waits. Retention cannot take the
    /// outcome from a call that is already waiting.
    pub fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        let _limit = TimeLimit::after(timeout).enter();
        self.backend().call_waiting(&WaitForJob { id }, Wait::For(timeout))
    }

    /// Cancels an unfinished job, and returns whether there was one. If it is running, its claim
    /// is lost at once, but its thread goes on until it notices.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// assert!(store.cancel(id)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel(&self, id: JobId) -> Result<bool> {
        self.backend().call(&ChangeJob { id, change: JobChange::Cancel }).map(Changed::report_one)
    }

    /// Like [`cancel`](Self::cancel), and keeps `reason` as the job's last error.
    pub fn cancel_with(&self, id: JobId, reason: impl fmt::Display) -> Result<bool> {
        self.backend()
            .call(&ChangeJob { id, change: JobChange::CancelWith(reason.to_string()) })
            .map(Changed::report_one)
    }

    /// Removes a job for good, and returns whether it did. A running job stays. So does a finished one that a job which
    /// has yet to complete [depends on](crate::JobOptions::after), with a [warning](crate::on_warning).
    pub fn purge(&self, id: JobId) -> Result<bool> {
        self.backend().call(&ChangeJob { id, change: JobChange::Purge }).map(Changed::report_one)
    }

    /// The names of the job's stored [steps](crate::Work::step), sorted.
    pub fn step_names(&self, id: JobId) -> Result<Vec<String>> {
        self.backend().call(&ListSteps { job: id })
    }

    /// The stored result of the job's step `name`. As `serde_json::Value`, that needs no knowledge of its type.
    pub fn step_result<R: serde::de::DeserializeOwned>(&self, id: JobId, name: &str) -> Result<Option<R>> {
        self.backend()
            .call(&LoadStep { job: id, name: name.into() })?
            .map(|step| step.encoding.decode_result(id, &step.bytes))
            .transpose()
    }

    /// Makes a failed or cancelled job ready, with all its attempts, and returns whether it did. If another job has
    /// taken its [unique key](crate::PersistentQueue::push_unique), it stays as it is, with a [warning](crate::on_warning).
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// store.cancel(id)?;
    /// assert!(store.retry(id)?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retry(&self, id: JobId) -> Result<bool> {
        self.backend().call(&ChangeJob { id, change: JobChange::Retry }).map(Changed::report_one)
    }

    /// Moves a ready or scheduled job to `time`, and returns whether there was one.
    pub fn reschedule(&self, id: JobId, time: SystemTime) -> Result<bool> {
        self.backend()
            .call(&ChangeJob { id, change: JobChange::Reschedule(time.into()) })
            .map(Changed::report_one)
    }

    /// Changes the score of a ready, scheduled or waiting job, and returns whether there was one. It is
    /// the whole [score](Job::score), so it replaces the job's [`Priority`](crate::Priority) too.
    pub fn set_score(&self, id: JobId, score: i64) -> Result<bool> {
        self.backend().call(&ChangeJob { id, change: JobChange::SetScore(score) }).map(Changed::report_one)
    }

    /// Listens to every queue from now on, until the receiver is dropped or the store closes.
    ///
    /// Up to `capacity` events wait for it, from 1 to about a million. Beyond that they are
    /// dropped and counted in an [`Event::Missed`], so a listener never slows a queue.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let events = store.events(100);
    /// store.queue("numbers")?.push(&7)?;
    /// println!("{:?}", events.recv()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn events(&self, capacity: usize) -> crossbeam_channel::Receiver<Event> {
        self.backend().events(capacity)
    }

    /// Makes every commit so far survive a power cut.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let queue = store.queue::<u32>("numbers")?.with_durability(sledq::Durability::ProcessCrash);
    /// (0..1000).try_for_each(|number| queue.push(&number).map(drop))?;
    /// store.sync()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sync(&self) -> Result<()> {
        self.backend().call(&SyncStore)
    }

    /// Releases all claims whose lease has not run out, syncs, and lets go of the directory. Every handle gets
    /// [`StoreClosed`](Error::StoreClosed) from then on, blocked ones too.
    ///
    /// On a shared store it concerns only this process.
    /// Dropping the last handle does the same, but can only print an error.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    #[inline]
    pub(crate) fn backend(&self) -> &Arc<Backend> {
        self.0.backend(self.1)
    }

    #[cfg(feature = "async")]
    #[inline]
    pub(crate) fn blocking_calls(&self) -> &crate::backend::blocking_calls::BlockingCalls {
        self.0.blocking_calls(self.1)
    }

    pub(crate) fn find_queue(&self, name: &str) -> Result<QueueInfo> {
        self.backend()
            .call(&FindQueue { name: name.into() })?
            .ok_or_else(|| Error::NoSuchQueue { queue: name.to_owned() })
    }

    /// Fails unless a handle from `other` may be used with this store.
    #[inline]
    pub(crate) fn check_same(&self, other: &Self) -> Result<()> {
        if Arc::ptr_eq(&self.0, &other.0) {
            Ok(())
        } else {
            self.backend().check_identity(other.backend().identity())
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.path()).finish()
    }
}
