//! The iterators that take jobs.

use std::fmt;

use serde::de::DeserializeOwned;

use super::claim::Claim;
use super::handle::PersistentQueue;
use crate::model::{Error, Result};

/// Defines an iterator over one of the queue's taking methods.
macro_rules! taking_iterator {
    ($name:ident, $constructor:literal, $method:ident, $item:ty) => {
        #[doc = concat!("See [`PersistentQueue::", $constructor, "`]. It goes on after")]
        /// [`Decode`](Error::Decode), which is about one job, and ends after any other error.
        #[must_use]
        pub struct $name<'a, T>(Option<&'a PersistentQueue<T>>);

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

/// # Iterating
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// Calls [`pop`](Self::pop) until it gives `None`.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push_batch(&[1, 2])?;
    /// queue.close();
    /// assert_eq!(queue.iter().sum::<sledq::Result<u32>>()?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(Some(self))
    }

    /// Calls [`try_pop`](Self::try_pop) until it gives `None`.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(Some(self))
    }

    /// Calls [`claim`](Self::claim) until it gives `None`.
    pub fn claims(&self) -> Claims<'_, T> {
        Claims(Some(self))
    }
}

impl<'a, T: DeserializeOwned> IntoIterator for &'a PersistentQueue<T> {
    type Item = Result<T>;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}
