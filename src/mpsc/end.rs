//! What senders and receivers have in common: being counted, and keeping the last error.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{ChannelSide, Error, QueueSignal};
use crate::queue::handle::PersistentQueue;

pub(crate) struct ChannelEnd<T> {
    pub queue: PersistentQueue<T>,
    pub is_rendezvous: bool,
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
    pub fn pair(queue: PersistentQueue<T>, is_rendezvous: bool) -> (Self, Self) {
        let last_error = Arc::<Mutex<LastError>>::default();
        (
            Self::new(queue.clone(), is_rendezvous, ChannelSide::Sender, last_error.clone()),
            Self::new(queue, is_rendezvous, ChannelSide::Receiver, last_error),
        )
    }

    fn new(
        queue: PersistentQueue<T>,
        is_rendezvous: bool,
        side: ChannelSide,
        last_error: Arc<Mutex<LastError>>,
    ) -> Self {
        queue.backend().signal(queue.info.id, QueueSignal::Attach(side));
        Self { queue, is_rendezvous, side, last_error }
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
        Self::new(self.queue.clone(), self.is_rendezvous, self.side, self.last_error.clone())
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

/// Gives an end the methods that all have.
macro_rules! common_methods {
    ($end:ident) => {
        impl<T> $end<T> {
            /// The messages that are stored and not claimed.
            pub fn len(&self) -> usize {
                self.0.queue.len()
            }

            /// Whether there is no such message.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The channel's bound, if it has one.
            pub fn capacity(&self) -> Option<usize> {
                if self.0.is_rendezvous { Some(0) } else { self.0.queue.status().bound }
            }

            /// Whether it is at its bound.
            pub fn is_full(&self) -> bool {
                self.capacity().is_some_and(|capacity| self.len() >= capacity)
            }

            /// The failure behind a disconnect at any end of the channel, if there was one.
            pub fn error(&self) -> Option<crate::model::Error> {
                self.0.error()
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}
pub(super) use common_methods;
