use std::fmt;
use std::sync::Arc;

use super::dispatcher::{Dispatcher, WorkerStatus};
use super::shutdown::Shutdown;
use crate::model::{PoolEnd, Result};
use crate::store::handle::Store;

/// Threads that claim jobs and run their queues' handlers. Build one with [`Store::pool`].
///
/// A worker claims a job only when it can start it, and holds it for as long as the handler
/// runs, however short the queue's lease. An error or a panic is a failed attempt, and the worker
/// lives on. Dropping the pool [shuts it down](Self::shutdown).
///
/// ```
/// # let dir = tempfile::tempdir()?; let store = sledq::Store::open(dir.path())?;
/// let numbers = store.queue::<String>("numbers")?;
/// let id = numbers.push(&"21".to_owned())?;
///
/// let pool = store
///     .pool(4)
///     .serve(&numbers, |text, work| {
///         let number: u32 = text.parse()?; // an error means: retry
///         work.set_result(&(2 * number))?;
///         Ok(())
///     })
///     .start()?;
/// pool.wait_until_finished()?;
/// assert_eq!(store.job(id)?.expect("kept").result::<u32>()?, Some(42));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a pool shuts it down"]
pub struct Pool {
    pub(super) dispatcher: Arc<Dispatcher>,
    /// The workers hold only the backend, so that one that hangs cannot keep the store open.
    pub(super) _store: Store,
}

impl Pool {
    /// Waits until the pool is [stopped](Self::stopper), or each of its queues is stopped, or
    /// closed and finished. Then it goes on as [`shutdown`](Self::shutdown) does.
    ///
    /// Only a free worker notices that the queues have ended. To tell busy handlers and start the
    /// timeout, as on Ctrl-C, use the stopper.
    ///
    /// # Errors
    ///
    /// The error that kept a worker from claiming, which stops the pool.
    pub fn wait(&self) -> Result<Shutdown> {
        self.dispatcher.wait()
    }

    /// Like [`wait`](Self::wait), but the pool also ends once all its queues are
    /// [finished](crate::PersistentQueue::is_finished) at the same instant. They stay open.
    ///
    /// `Ok` does not mean that all went well: see [`Shutdown::ending`] and [`Shutdown::failed`].
    pub fn wait_until_finished(&self) -> Result<Shutdown> {
        self.dispatcher.end_when(PoolEnd::WhenFinished);
        self.wait()
    }

    /// Like [`wait`](Self::wait), but the pool also ends once no job of its queues is running, ready or in backoff. It does not
    /// wait for jobs that are delayed, snoozed or repeated, or that a spent [budget](crate::Limits::budget) holds back.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<String>("feeds")?;
    /// queue.push(&"https://example.com/feed".to_owned())?;
    /// let hourly = |_url, work: &mut sledq::Work| Ok(work.repeat_after(std::time::Duration::from_secs(3600)));
    /// let end = queue.store().pool(2).serve(&queue, hourly).start()?.wait_until_idle()?;
    /// assert_eq!((end.ending(), queue.counts().scheduled), (sledq::Ending::Idle, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wait_until_idle(&self) -> Result<Shutdown> {
        self.dispatcher.end_when(PoolEnd::WhenIdle);
        self.wait()
    }

    /// Stops claiming, tells the handlers, and waits for them until the
    /// [timeout](crate::PoolBuilder::shutdown_timeout).
    pub fn shutdown(&self) -> Result<Shutdown> {
        self.dispatcher.stop();
        self.wait()
    }

    /// A handle that begins the shutdown from elsewhere, such as a Ctrl-C handler.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// let pool = queue.store().pool(2).serve(&queue, |_, _| Ok(())).start()?;
    /// let stopper = pool.stopper();
    /// std::thread::spawn(move || stopper.stop());
    /// assert_eq!(pool.wait()?.ending(), sledq::Ending::Stopped);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::downgrade(&self.dispatcher))
    }

    /// What each worker is doing.
    pub fn workers(&self) -> Vec<WorkerStatus> {
        self.dispatcher.statuses()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let was_told = self.dispatcher.was_waited_for();
        if let (Err(error), false) = (self.shutdown(), was_told) {
            error.report("a pool stopped");
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("workers", &self.workers()).finish()
    }
}

/// Begins a [`Pool`]'s shutdown. It keeps neither the pool nor its store alive.
#[derive(Clone, Debug)]
pub struct Stopper(pub(crate) std::sync::Weak<Dispatcher>);

impl Stopper {
    /// Stops claiming and tells the handlers. It returns at once; [`Pool::wait`] does the waiting.
    pub fn stop(&self) {
        self.0.upgrade().iter().for_each(|dispatcher| dispatcher.stop());
    }
}
