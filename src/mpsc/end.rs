//! What senders and receivers have in common: being counted, and keeping the last error.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{ChannelSide, Error, QueueSignal};
use crate::queue::handle::PersistentQueue;

pub(super) struct ChannelEnd<T> {
    pub queue: PersistentQueue<T>,
    side: ChannelSide,
    last_error: Arc<Mutex<LastError>>,
}

// Nothing that can panic runs while the last error is locked.
impl<T> UnwindSafe for ChannelEnd<T> {}
impl<T> RefUnwindSafe for ChannelEnd<T> {}

#[derive(Default)]
struct LastError {
    error: Option<Error>,
    was_read: bool,
}

impl<T> ChannelEnd<T> {
    /// A sender's end and a receiver's.
    pub fn pair(queue: PersistentQueue<T>) -> (Self, Self) {
        let last_error = Arc::<Mutex<LastError>>::default();
        (
            Self::new(queue.clone(), ChannelSide::Sender, last_error.clone()),
            Self::new(queue, ChannelSide::Receiver, last_error),
        )
    }

    fn new(queue: PersistentQueue<T>, side: ChannelSide, last_error: Arc<Mutex<LastError>>) -> Self {
        queue.backend().signal(queue.info.id, QueueSignal::Attach(side));
        Self { queue, side, last_error }
    }

    /// Keeps the cause of what the caller will see as a disconnect.
    pub fn fail(&self, error: Error) {
        // The program asked for these, so they need no telling.
        let was_read = matches!(error, Error::StoreClosed | Error::Closed { .. } | Error::Stopped { .. });
        let mut last_error = self.last_error.lock();
        if last_error.error.is_none() || last_error.was_read {
            (last_error.error, last_error.was_read) = (Some(error), was_read);
        }
    }

    pub fn error(&self) -> Option<Error> {
        let mut last_error = self.last_error.lock();
        last_error.was_read = true;
        last_error.error.clone()
    }
}

impl<T> Clone for ChannelEnd<T> {
    fn clone(&self) -> Self {
        Self::new(self.queue.clone(), self.side, self.last_error.clone())
    }
}

impl<T> Drop for ChannelEnd<T> {
    fn drop(&mut self) {
        self.queue.backend().signal(self.queue.info.id, QueueSignal::Detach(self.side));
    }
}

impl Drop for LastError {
    fn drop(&mut self) {
        if let (Some(error), false) = (&self.error, self.was_read) {
            error.report("a channel disconnected");
        }
    }
}

impl<T> fmt::Debug for ChannelEnd<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(if self.side == ChannelSide::Sender { "Sender" } else { "Receiver" })
            .field(&self.queue.name())
            .finish()
    }
}
