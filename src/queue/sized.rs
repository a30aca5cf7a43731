use std::fmt;
use std::ops::Deref;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::{DEFAULT_QUEUE, PersistentQueue};
use super::iter::Iter;
use crate::calls::SetBound;
use crate::model::{Durability, QueueOptions, Result, Wait, check_bound};
use crate::store::handle::Store;

/// A [`PersistentQueue`] whose pushes wait while it holds `max` ready and scheduled jobs.
///
/// Pushers that wait are served in turn, and a push that does not wait leaves them their room.
///
/// The bound holds for every handle to the queue, and is not stored. Two things pass it, so that
/// a pipeline cannot deadlock: a job that comes back, and a commit that also acks a job. A stage
/// that feeds this queue calls [`wait_for_room`](Self::wait_for_room) before it claims.
///
/// ```
/// use sledq::{Error, SizedQueue};
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let queue = SizedQueue::<u32>::open(path, 1)?;
/// queue.push(&1)?;
/// assert!(matches!(queue.try_push(&2), Err(Error::Full { .. })));
/// queue.pop()?;
/// queue.try_push(&2)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SizedQueue<T>(PersistentQueue<T>);

/// # Bounded queues
impl Store {
    /// The queue of that name, with its bound set to `max`, which is at least 1.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?;
    /// let pages = store.sized_queue::<String>("pages", 100)?; // a push waits while it is full
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        check_bound(max)?;
        SizedQueue::new(self.queue_with(name, options)?, max)
    }
}

impl<T: Serialize + DeserializeOwned> SizedQueue<T> {
    /// Opens the store at `path`, and in it the queue named `"default"` with a bound of `max`.
    pub fn open(path: impl AsRef<Path>, max: usize) -> Result<Self> {
        Store::open(path)?.sized_queue(DEFAULT_QUEUE, max)
    }
}

impl<T> SizedQueue<T> {
    fn new(queue: PersistentQueue<T>, max: usize) -> Result<Self> {
        let sized = Self(queue);
        sized.set_max(max).map(|()| sized)
    }

    /// See [`PersistentQueue::with_durability`].
    #[must_use = "the handle that it was called on stays as it is"]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self(self.0.with_durability(durability))
    }

    /// The bound, or 0 once the queue is deleted or its store closed.
    pub fn max(&self) -> usize {
        self.status().bound.unwrap_or(0)
    }

    /// Changes the bound, to at least 1. Raising it wakes pushers; lowering it removes nothing.
    pub fn set_max(&self, max: usize) -> Result<()> {
        self.backend().call(&SetBound { queue: self.info.id, max })
    }

    /// Waits until there is room for a job, or the queue is closed or stopped. It reserves nothing.
    pub fn wait_for_room(&self) -> Result<()> {
        self.backend().wait_until(self.room_for_one(), Wait::Forever).map(drop)
    }
}

impl<T> Deref for SizedQueue<T> {
    type Target = PersistentQueue<T>;

    fn deref(&self) -> &PersistentQueue<T> {
        &self.0
    }
}

impl<'a, T: DeserializeOwned> IntoIterator for &'a SizedQueue<T> {
    type Item = Result<T>;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> Clone for SizedQueue<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for SizedQueue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SizedQueue").field(&self.0).finish()
    }
}
