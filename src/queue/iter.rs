//! Iterators that take jobs, and the one that only looks.

use std::fmt;

use serde::de::DeserializeOwned;

use super::{Claim, PersistentQueue};
use crate::engine::QueueId;
use crate::storage::Key;
use crate::{Cursor, Error, Job, Result, State, Store};

/// Defines an iterator over one of the queue's taking methods.
macro_rules! taking_iterator {
    ($name:ident, $constructor:literal, $method:ident, $item:ty) => {
        #[doc = concat!("See [`PersistentQueue::", $constructor, "`]. It goes on after")]
        /// [`Decode`](Error::Decode), which is about one job, and ends after any other error.
        #[must_use]
        pub struct $name<'a, T>(Option<&'a PersistentQueue<T>>);

        impl<'a, T> $name<'a, T> {
            pub(super) fn new(queue: &'a PersistentQueue<T>) -> Self {
                Self(Some(queue))
            }
        }

        impl<T: DeserializeOwned> Iterator for $name<'_, T> {
            type Item = Result<$item>;

            fn next(&mut self) -> Option<Self::Item> {
                let taken = self.0?.$method();
                if taken.as_ref().is_err_and(|error| !matches!(error, Error::Decode { .. })) {
                    self.0 = None;
                }
                taken.transpose()
            }
        }

        impl<T> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }
    };
}

taking_iterator!(Iter, "iter", pop, T);
taking_iterator!(TryIter, "try_iter", try_pop, T);
taking_iterator!(Claims, "claims", claim, Claim<T>);

impl<'a, T: DeserializeOwned> IntoIterator for &'a PersistentQueue<T> {
    type Item = Result<T>;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

/// A listing from [`PersistentQueue::jobs`] or [`PersistentQueue::all_jobs`].
///
/// It reads a small page at a time and holds no lock in between. A job that stays where it is
/// comes exactly once; one that moves meanwhile may come twice or not at all. It ends after an error.
#[derive(Debug)]
#[must_use]
pub struct Jobs {
    store: Store,
    queue: QueueId,
    /// The states still to list. `from` is the place in the first.
    states: &'static [State],
    from: Key,
    page: std::vec::IntoIter<Job>,
}

impl Jobs {
    pub(super) fn new<T>(queue: &PersistentQueue<T>, states: &'static [State]) -> Self {
        Self {
            store: queue.store.clone(),
            queue: queue.info.id,
            states,
            from: Key::MIN,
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
        let from = if states.first() == Some(&cursor.state) { cursor.key.successor() } else { Key::MIN };
        Self { states, from, page: Default::default(), ..self }
    }
}

impl Iterator for Jobs {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        loop {
            if let Some(job) = self.page.next() {
                self.from = job.cursor.key.successor();
                return Some(Ok(job));
            }
            let (&state, later) = self.states.split_first()?;
            match self.store.engine().page(self.queue, state, self.from) {
                Ok(page) if page.is_empty() => (self.states, self.from) = (later, Key::MIN),
                Ok(page) => self.page = page.into_iter(),
                Err(error) => {
                    self.states = &[];
                    return Some(Err(error));
                }
            }
        }
    }
}
