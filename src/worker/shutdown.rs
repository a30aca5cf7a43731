use crate::model::{Ending, JobId};

/// How a [`Pool`](crate::Pool) ended.
///
/// ```
/// # use sledq::{Ending, Failure, Store};
/// let store = Store::temporary()?;
/// let numbers = store.queue::<u32>("numbers")?;
/// numbers.push_batch(&[1, 2, 3])?;
///
/// let handler = |number, _: &mut sledq::Work| if number == 2 { Err(Failure::permanent("even")) } else { Ok(()) };
/// let end = store.pool(2).serve(&numbers, handler).start()?.wait_until_finished()?;
/// assert_eq!((end.ending(), end.failed()), (Ending::Finished, 1));
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shutdown {
    pub(super) ending: Ending,
    pub(super) failed: u64,
    pub(super) unfinished: Vec<JobId>,
}

impl Shutdown {
    /// Whether it ran out of jobs, or was stopped first.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// How many of the jobs that its workers ran have failed for good. For those of earlier runs
    /// too, see the queue's [`counts`](crate::PersistentQueue::counts).
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// The jobs whose handlers had not returned by the timeout. Their threads go on, and can
    /// still commit while the store is open; otherwise the jobs run again after a reopen.
    /// [`Store::close`](crate::Store::close) gives them their attempt back.
    ///
    /// An async pool has dropped their handlers, and the jobs are back with their attempt, unless
    /// `on_error` has heard why not.
    pub fn unfinished(&self) -> &[JobId] {
        &self.unfinished
    }
}
