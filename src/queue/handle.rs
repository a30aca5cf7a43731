use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::Backend;
use crate::calls::{GetStats, OpenQueue};
use crate::model::{
    Condition, Counts, Durability, Halving, QueueInfo, QueueOptions, QueueSignal, QueueStatus, Result, Room,
    Stats, TakeMode, TakeOutcome, TakeRequest, TakenJobs, Ticket, Topic, Wait,
};
use crate::store::handle::Store;

/// The queue that the one-line constructors open.
pub(crate) const DEFAULT_QUEUE: &str = "default";

/// A queue on disk, for any number of producer and consumer threads.
///
/// It is a handle: clones, and all others from the same store and name, share one queue.
///
/// ```
/// use sledq::PersistentQueue;
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let queue = PersistentQueue::<u32>::open(path)?;
/// let producer = queue.clone();
/// std::thread::spawn(move || {
///     let pushed = producer.push_batch(&[1, 2, 3]);
///     producer.close();
///     pushed
/// });
/// assert_eq!(queue.iter().sum::<sledq::Result<u32>>()?, 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PersistentQueue<T> {
    pub(crate) store: Store,
    pub(crate) info: QueueInfo,
    pub(crate) batch_limit: Arc<BatchLimit>,
    pub(crate) halving: Arc<Halving>,
    payload: PhantomData<fn(T) -> T>,
}

/// # Queues
impl Store {
    /// The queue of that name, made if need be. A name has from 1 to 255 bytes of any text.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// store.queue::<String>("mail")?.push(&"ada".to_owned())?;
    /// assert_eq!(store.queue_names()?, ["mail"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn queue<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<PersistentQueue<T>> {
        self.queue_with(name, QueueOptions::new())
    }

    /// Like [`queue`](Self::queue), and stores `options`.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let mail = store.queue_with::<String>("mail", sledq::QueueOptions::new().max_attempts(3))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn queue_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: QueueOptions,
    ) -> Result<PersistentQueue<T>> {
        Ok(PersistentQueue::new(
            self.clone(),
            self.backend().call(&OpenQueue { name: name.into(), options })?,
        ))
    }
}

impl<T: Serialize + DeserializeOwned> PersistentQueue<T> {
    /// Opens the store at `path`, and in it the queue named `"default"`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let queue = sledq::PersistentQueue::<u32>::open(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Store::open(path)?.queue(DEFAULT_QUEUE)
    }
}

/// Once the queue is deleted or its store closed, those that return no `Result` see it as closed
/// and empty.
impl<T> PersistentQueue<T> {
    pub(crate) fn new(store: Store, info: QueueInfo) -> Self {
        Self { store, info, batch_limit: Arc::default(), halving: Arc::default(), payload: PhantomData }
    }

    #[inline]
    pub(crate) fn backend(&self) -> &Backend {
        self.store.backend()
    }

    pub(crate) fn status(&self) -> QueueStatus {
        self.backend().status(self.info.id)
    }

    /// Another handle to the queue, whose calls wait for the disk as `durability` says. So do those of its claims,
    /// and of its [`store`](Self::store).
    ///
    /// By default each push waits for a sync. A loop of single pushes is many times faster with one sync at its end:
    ///
    /// ```
    /// use sledq::{Durability, Store};
    /// # let dir = tempfile::tempdir()?; let store = Store::open(dir.path())?;
    ///
    /// let loader = store.queue::<u32>("numbers")?.with_durability(Durability::ProcessCrash);
    /// for number in 0..1000 {
    ///     loader.push(&number)?;
    /// }
    /// store.sync()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use = "the handle that it was called on stays as it is"]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { store: self.store.with_durability(durability), ..self.clone() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The store that holds it.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Its ready and scheduled jobs, in constant time.
    pub fn len(&self) -> usize {
        self.status().len()
    }

    /// Whether no job is ready or scheduled. Some may be running, and may come back.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether no job is ready, scheduled, running or waiting.
    pub fn is_finished(&self) -> bool {
        self.counts().unfinished() == 0
    }

    /// Its jobs by state, in constant time.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push_batch(&[1, 2])?;
    /// assert_eq!((queue.counts().ready, queue.counts().failed), (2, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn counts(&self) -> Counts {
        self.status().counts
    }

    /// Its counts, its lifetime totals, and how long its next job has waited.
    pub fn stats(&self) -> Result<Stats> {
        self.backend().call(&GetStats { queue: self.info.id })
    }

    /// The threads and tasks that wait in a push, pop or claim. A pool's workers are not counted, nor are the
    /// waiters of other processes that share the store.
    pub fn num_waiting(&self) -> usize {
        self.status().num_waiting + self.backend().watches().num_waiting(self.info.id)
    }

    /// A channel for crossbeam's `select!`, which has a message while a pop or claim would not have to wait.
    ///
    /// Follow each message with a `try_` call on this queue, which puts the next one there. That call may find
    /// nothing, if another taker was faster. The receiver can be kept, or asked for each time.
    ///
    /// ```
    /// use sledq::crossbeam_channel::{never, select};
    ///
    /// let (queue, stop) = (sledq::Store::temporary()?.queue::<u32>("jobs")?, never::<()>());
    /// queue.push(&7)?;
    /// select! {
    ///     recv(queue.ready()) -> _ => assert_eq!(queue.try_pop()?, Some(7)),
    ///     recv(stop) -> _ => {}
    /// }
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn ready(&self) -> crossbeam_channel::Receiver<()> {
        self.ready_for(Condition::Work)
    }

    pub(crate) fn ready_for(&self, condition: Condition) -> crossbeam_channel::Receiver<()> {
        self.store.0.readiness.receiver(self.backend(), self.info.id, condition)
    }

    #[inline]
    pub(crate) fn request(&self, mode: TakeMode, wait: Wait) -> TakeRequest {
        TakeRequest::new(self.info.id, mode, wait)
    }

    #[inline(always)]
    pub(crate) fn take_jobs(&self, request: &TakeRequest, jobs: &mut TakenJobs) -> Result<TakeOutcome<()>> {
        let outcome = self.backend().take_into(request, jobs);
        self.after_take();
        outcome
    }

    #[inline(always)]
    pub(crate) fn after_take(&self) {
        self.store.0.readiness.after_take(self.store.backend(), self.info.id);
    }

    pub(crate) fn room_for_one(&self) -> Topic {
        Topic::Room(self.info.id, Room::FOR_ONE, Ticket::draw())
    }

    /// Refuses pushes from now on, blocked ones too, and lets the rest drain: pops and claims
    /// give `None` once the queue [is finished](Self::is_finished). This is not stored, and holds
    /// for all processes until this one closes the store.
    ///
    /// Follow-up pushes are refused too. If jobs push jobs, use [`Store::close_when_finished`].
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&1)?;
    /// queue.close();
    /// assert!(queue.push(&2).is_err());
    /// assert_eq!(queue.pop()?, Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn close(&self) {
        self.backend().signal(self.info.id, QueueSignal::Close);
    }

    /// Whether it refuses pushes.
    pub fn is_closed(&self) -> bool {
        self.status().is_closed
    }

    /// Whether it is [stopped](Self::stop). With [`is_closed`](Self::is_closed), this tells the
    /// end of a queue from a timeout.
    pub fn is_stopped(&self) -> bool {
        self.status().is_stopped
    }

    /// For Ctrl-C: pops and claims give `None` from now on, and pushes no longer wait for room.
    /// The jobs stay, and claims that are held can still commit. This is not stored, and in a shared or
    /// connected store it concerns only this process.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&1)?;
    /// queue.stop();
    /// assert_eq!((queue.pop()?, queue.len()), (None, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stop(&self) {
        self.backend().signal(self.info.id, QueueSignal::Stop);
    }
}

impl<T> Clone for PersistentQueue<T> {
    fn clone(&self) -> Self {
        Self {
            store: self.store.clone(),
            info: self.info.clone(),
            batch_limit: self.batch_limit.clone(),
            halving: self.halving.clone(),
            payload: PhantomData,
        }
    }
}

impl<T> fmt::Debug for PersistentQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PersistentQueue").field("name", &self.name()).field("store", &self.store).finish()
    }
}

/// The most jobs to take at once in a [batch](super::take_batch).
pub(crate) struct BatchLimit(pub AtomicUsize);

impl Default for BatchLimit {
    fn default() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }
}
