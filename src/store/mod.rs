//! The store: opening it, its queues by name, and its jobs by id.

mod open;
pub(crate) mod options;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::open::Open;
pub use self::options::{Durability, StoreOptions};
use crate::engine::Engine;
use crate::{
    Event, Job, JobId, PersistentQueue, QueueOptions, Result, SizedQueue, Stats, Transaction, Verified,
};

/// A directory of named queues, owned by one process.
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
pub struct Store(Arc<Open>);

impl Store {
    /// Opens the store at `path`, or makes one if the path is free or an empty directory.
    ///
    /// After a crash nothing needs cleaning up: jobs that were running are ready again, or failed
    /// if that was their last attempt.
    ///
    /// # Errors
    ///
    /// [`Locked`](crate::Error::Locked) if it is open elsewhere.
    /// [`NotAStore`](crate::Error::NotAStore), [`NewerFormat`](crate::Error::NewerFormat) or
    /// [`Corrupt`](crate::Error::Corrupt) if the path holds something that cannot be opened.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// The default options, to change before opening.
    pub fn options() -> StoreOptions {
        StoreOptions::default()
    }

    /// The store's directory, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.0.running.path
    }

    /// The queue of that name, made if need be. A name has from 1 to 255 bytes of any text.
    pub fn queue<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<PersistentQueue<T>> {
        self.queue_with(name, QueueOptions::new())
    }

    /// Like [`queue`](Self::queue), and stores `options`.
    pub fn queue_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: QueueOptions,
    ) -> Result<PersistentQueue<T>> {
        Ok(PersistentQueue::new(self.clone(), self.engine().open_queue(name, &options)?))
    }

    /// The queue of that name, with its bound set to `max`, which is at least 1.
    pub fn sized_queue<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        max: usize,
    ) -> Result<SizedQueue<T>> {
        self.sized_queue_with(name, max, QueueOptions::new())
    }

    /// Like [`sized_queue`](Self::sized_queue), and stores `options`.
    pub fn sized_queue_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        max: usize,
        options: QueueOptions,
    ) -> Result<SizedQueue<T>> {
        Engine::check_bound(max)?;
        SizedQueue::new(self.queue_with(name, options)?, max)
    }

    /// The names of all queues, sorted.
    pub fn queue_names(&self) -> Result<Vec<String>> {
        Ok(self.engine().queues()?.iter().map(|queue| queue.name.to_string()).collect())
    }

    /// Removes a queue with its jobs, keys, schedules and settings, and returns whether there
    /// was one. Its handles get [`QueueDeleted`](crate::Error::QueueDeleted) from then on.
    pub fn delete_queue(&self, name: &str) -> Result<bool> {
        self.engine().delete_queue(name)
    }

    /// The statistics of every queue, sorted by name.
    pub fn stats(&self) -> Result<Vec<Stats>> {
        self.engine().all_stats()
    }

    /// Starts a set of pushes and acks that will commit together.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self.clone())
    }

    /// Closes these queues once all of them are finished at the same instant. That is how a
    /// pipeline ends whose stages feed each other. Seed it first, or it ends at once.
    pub fn close_when_finished(&self, names: &[&str]) -> Result<()> {
        self.engine().close_when_finished(names)
    }

    /// The job with that id, or `None` if it was popped, purged or past its retention.
    pub fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.engine().job(id)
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
    /// [`NoSuchJob`](crate::Error::NoSuchJob) if it is gone, or goes while this waits.
    pub fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        self.engine().wait_for_job(id, timeout)
    }

    /// Cancels an unfinished job, and returns whether there was one. If it is running, its claim
    /// is lost at once, but its thread goes on until it notices.
    pub fn cancel(&self, id: JobId) -> Result<bool> {
        self.engine().cancel(id)
    }

    /// Makes a failed or cancelled job ready, with all its attempts. Returns whether there was one.
    pub fn retry(&self, id: JobId) -> Result<bool> {
        self.engine().retry(id)
    }

    /// Moves a ready or scheduled job to `time`, and returns whether there was one.
    pub fn reschedule(&self, id: JobId, time: SystemTime) -> Result<bool> {
        self.engine().reschedule(id, time.into())
    }

    /// Changes the score of a ready or scheduled job, and returns whether there was one. It is
    /// the whole [score](Job::score), so it replaces the job's [`Priority`](crate::Priority) too.
    pub fn set_score(&self, id: JobId, score: i64) -> Result<bool> {
        self.engine().set_score(id, score)
    }

    /// Listens to every queue from now on, until the receiver is dropped or the store closes.
    ///
    /// Up to `capacity` events wait for it, from 1 to about a million. Beyond that they are
    /// dropped and counted in an [`Event::Missed`], so a listener never slows a queue.
    pub fn events(&self, capacity: usize) -> crossbeam_channel::Receiver<Event> {
        self.engine().listen(capacity)
    }

    /// Makes every commit so far survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.engine().sync()
    }

    /// Reads the whole store from the disk, and checks every checksum, count and invariant. The
    /// store stays in use meanwhile.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](crate::Error::Corrupt) names the first damage found.
    pub fn verify(&self) -> Result<Verified> {
        self.engine().verify()
    }

    /// Gives back all the disk space of removed jobs, by copying the rest. The store stays in
    /// use meanwhile, and a kill at any point loses nothing.
    ///
    /// A store does this by itself once about half of it is garbage.
    pub fn compact(&self) -> Result<()> {
        self.engine().compact()
    }

    /// The size of the store's files.
    pub fn disk_bytes(&self) -> Result<u64> {
        self.engine().disk_bytes()
    }

    /// Releases all claims, syncs, and lets go of the directory. Every handle gets
    /// [`StoreClosed`](crate::Error::StoreClosed) from then on, blocked ones too.
    ///
    /// Dropping the last handle does the same, but can only print an error.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.0.running.engine
    }

    /// Fails unless a handle from `other` may be used with this store.
    pub(crate) fn check_same(&self, other: &Self) -> Result<()> {
        self.engine().check_same(other.engine())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.path()).finish()
    }
}
