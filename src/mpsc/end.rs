//! What senders and receivers have in common: being counted, and keeping the last error.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::{ChannelSide, Error, QueueId, QueueSignal};
use crate::queue::handle::PersistentQueue;
use crate::store::handle::Store;

pub(crate) struct ChannelEnd<T> {
    pub queue: PersistentQueue<T>,
    pub is_rendezvous: bool,
    attachment: Arc<Attachment>,
    last_error: Arc<Mutex<LastError>>,
}

/// Keeps one side of the channel connected, for an end and all its clones.
struct Attachment {
    store: Store,
    queue: QueueId,
    side: ChannelSide,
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
        let attachment = Arc::new(Attachment { store: queue.store.clone(), queue: queue.info.id, side });
        Self { queue, is_rendezvous, attachment, last_error }
    }

    /// Keeps the cause of what the caller will see as a disconnect.
    pub fn fail(&self, error: Error) {
        // The program asked for these, so they need no telling.
        let was_read = matches!(error, Error::StoreClosed | Error::Closed { .. } | Error::Stopped { .. });
        self.keep_unless_unread(error, was_read);
    }

    /// Keeps the cause of a timeout. It is no disconnect, so it needs no warning, and a later failure replaces it.
    pub fn time_out(&self, error: Error) {
        self.keep_unless_unread(error, true);
    }

    /// An earlier error stays until it has been read.
    fn keep_unless_unread(&self, error: Error, was_read: bool) {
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
        Self {
            queue: self.queue.clone(),
            is_rendezvous: self.is_rendezvous,
            attachment: self.attachment.clone(),
            last_error: self.last_error.clone(),
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.store.backend().signal(self.queue, QueueSignal::Detach(self.side));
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
        f.debug_tuple(if self.attachment.side == ChannelSide::Sender { "Sender" } else { "Receiver" })
            .field(&self.queue.name())
            .finish()
    }
}

/// Gives an end the methods that all have.
macro_rules! common_methods {
    ($end:ident) => {
        impl<T> $end<T> {
            /// The messages that are stored and not yet received.
            pub fn len(&self) -> usize {
                self.end().queue.len()
            }

            /// Whether there is no such message.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// The channel's bound, if it has one.
            pub fn capacity(&self) -> Option<usize> {
                if self.end().is_rendezvous { Some(0) } else { self.end().queue.status().bound }
            }

            /// Whether it is at its bound.
            pub fn is_full(&self) -> bool {
                self.capacity().is_some_and(|capacity| self.len() >= capacity)
            }

            /// The failure behind a disconnect at any end of the channel, if there was one.
            pub fn error(&self) -> Option<crate::model::Error> {
                self.end().error()
            }
        }

        impl<T> std::fmt::Debug for $end<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.end().fmt(f)
            }
        }
    };
}
pub(super) use common_methods;
