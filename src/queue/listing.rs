//! The iterator that only looks at jobs.

use super::handle::PersistentQueue;
use crate::model::{Cursor, Job, QueueId, Result, State};
use crate::store::handle::Store;

/// A listing from [`PersistentQueue::jobs`] or [`PersistentQueue::all_jobs`].
///
/// It reads a small page at a time and holds no lock in between. A job that stays where it is
/// comes exactly once; one that moves meanwhile may come twice or not at all. It ends after an error.
#[derive(Debug)]
#[must_use]
pub struct Jobs {
    store: Store,
    queue: QueueId,
    /// The states still to list. `after` is the place in the first.
    states: &'static [State],
    after: Option<Cursor>,
    page: std::vec::IntoIter<Job>,
}

impl Jobs {
    pub(super) fn new<T>(queue: &PersistentQueue<T>, states: &'static [State]) -> Self {
        Self {
            store: queue.store.clone(),
            queue: queue.info.id,
            states,
            after: None,
            page: Default::default(),
        }
    }

    /// Continues after the job that gave `cursor`.
    ///
    /// ```
    /// use sledq::State;
    /// # let dir = tempfile::tempdir()?; let queue = sledq::PersistentQueue::<u32>::open(dir.path())?;
    ///
    /// queue.push_batch(&[10, 20, 30])?;
    /// let page = queue.jobs(State::Ready).take(2).collect::<sledq::Result<Vec<_>>>()?;
    /// let next = queue.jobs(State::Ready).after(page[1].cursor()).next().expect("a third")?;
    /// assert_eq!(next.payload::<u32>()?, 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn after(self, cursor: Cursor) -> Self {
        let states = &self.states[self.states.partition_point(|state| *state < cursor.state)..];
        let after = Some(cursor).filter(|_| states.first() == Some(&cursor.state));
        Self { states, after, page: Default::default(), ..self }
    }
}

impl Iterator for Jobs {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        loop {
            if let Some(job) = self.page.next() {
                self.after = Some(job.cursor);
                return Some(Ok(job));
            }
            let (&state, later) = self.states.split_first()?;
            match self.store.backend().page(self.queue, state, self.after) {
                Ok(page) if page.is_empty() => (self.states, self.after) = (later, None),
                Ok(page) => self.page = page.into_iter(),
                Err(error) => {
                    self.states = &[];
                    return Some(Err(error));
                }
            }
        }
    }
}
