//! What senders and receivers have in common: being counted, and keeping the last error.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::engine::End;
use crate::{Error, PersistentQueue};

pub(super) struct ChannelEnd<T> {
    pub queue: PersistentQueue<T>,
    end: End,
    failure: Arc<Mutex<Failure>>,
}

#[derive(Default)]
struct Failure {
    error: Option<Error>,
    was_read: bool,
}

impl<T> ChannelEnd<T> {
    /// A sender's end and a receiver's.
    pub fn pair(queue: PersistentQueue<T>) -> (Self, Self) {
        let failure = Arc::<Mutex<Failure>>::default();
        (Self::new(queue.clone(), End::Sender, failure.clone()), Self::new(queue, End::Receiver, failure))
    }

    fn new(queue: PersistentQueue<T>, end: End, failure: Arc<Mutex<Failure>>) -> Self {
        queue.engine().count_end(queue.info.id, end, 1);
        Self { queue, end, failure }
    }

    /// Keeps the cause of what the caller will see as a disconnect.
    pub fn fail(&self, error: Error) {
        // The program asked for these, so they need no telling.
        let was_read = matches!(error, Error::StoreClosed | Error::Closed { .. } | Error::Stopped { .. });
        let mut failure = self.failure.lock();
        if failure.error.is_none() || failure.was_read {
            (failure.error, failure.was_read) = (Some(error), was_read);
        }
    }

    pub fn error(&self) -> Option<Error> {
        let mut failure = self.failure.lock();
        failure.was_read = true;
        failure.error.clone()
    }
}

impl<T> Clone for ChannelEnd<T> {
    fn clone(&self) -> Self {
        Self::new(self.queue.clone(), self.end, self.failure.clone())
    }
}

impl<T> Drop for ChannelEnd<T> {
    fn drop(&mut self) {
        self.queue.engine().count_end(self.queue.info.id, self.end, -1);
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        if let (Some(error), false) = (&self.error, self.was_read) {
            error.report("a channel disconnected");
        }
    }
}

impl<T> fmt::Debug for ChannelEnd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(if self.end == End::Sender { "Sender" } else { "Receiver" })
            .field(&self.queue.name())
            .finish()
    }
}
