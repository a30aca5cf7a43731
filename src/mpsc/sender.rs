use std::borrow::Cow;
use std::sync::mpsc::{SendError, TrySendError};
use std::time::{Duration, Instant};

use crossbeam_channel::SendTimeoutError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::consumer::note_failed_send;
use super::end::{ChannelEnd, common_methods};
use crate::calls::{HandOver, SendMessage};
use crate::model::{Error, Result, RoomWanted, SendOutcome, Wait};
use crate::waiting::TimeLimit;

/// The sending end of a [`channel`](super::channel).
pub struct Sender<T>(pub(crate) ChannelEnd<T>);

/// The sending end of a [`sync_channel`](super::sync_channel).
pub struct SyncSender<T>(pub(crate) ChannelEnd<T>);

common_methods!(Sender);
common_methods!(SyncSender);

impl<T: Serialize + DeserializeOwned> ChannelEnd<T> {
    #[inline]
    fn send(&self, message: T, wait: Wait) -> Result<(), TrySendError<T>> {
        if self.is_rendezvous || matches!(wait, Wait::For(_)) {
            return self.send_timed(message, wait);
        }
        let backend = self.queue.backend();
        let sent = match &self.queue.prepare_bare(&message, backend.size_limits()) {
            Ok(job) => backend
                .call_waiting(&SendMessage { job: Cow::Borrowed(job), needs_idle_receiver: false }, wait),
            Err(error) => Err(error.clone()),
        };
        if let Ok(SendOutcome::Stored(_)) = sent { Ok(()) } else { self.conclude(sent, message) }
    }

    /// For a send whose time runs out, or that waits twice: for room, and for its receiver.
    #[inline(never)]
    fn send_timed(&self, message: T, wait: Wait) -> Result<(), TrySendError<T>> {
        let (backend, is_hasty) = (self.queue.backend(), self.is_rendezvous && wait == Wait::Never);
        let (started, _limit) = (matches!(wait, Wait::For(_)).then(Instant::now), TimeLimit::of(wait));
        let time_left = || match (wait, started) {
            (Wait::For(timeout), Some(started)) => Wait::For(timeout.saturating_sub(started.elapsed())),
            _ => wait,
        };
        let sent = match self.queue.prepare_bare(&message, backend.size_limits()).and_then(|job| {
            backend.call_waiting(&SendMessage { job: Cow::Owned(job), needs_idle_receiver: is_hasty }, wait)
        }) {
            Ok(stored @ SendOutcome::Stored(id)) if self.is_rendezvous && !is_hasty => unless_stored(
                backend.call_waiting(&HandOver { queue: self.queue.info.id, message: id }, time_left()),
                stored,
            ),
            Err(error @ Error::Unreachable { is_in_doubt: false, .. })
                if time_left() == Wait::For(Duration::ZERO) =>
            {
                self.time_out(error);
                return Err(TrySendError::Full(message));
            }
            sent => sent,
        };
        self.conclude(sent, message)
    }
}

/// If the store closes or halts during a rendezvous, the message is stored and comes after a reopen.
/// Handing it back too would double it, and the next call gets the error.
pub(crate) fn unless_stored(handed_over: Result<SendOutcome>, stored: SendOutcome) -> Result<SendOutcome> {
    handed_over.or_else(|error| match error {
        // In doubt, the call may have taken the message back.
        Error::QueueDeleted | Error::Unreachable { is_in_doubt: true, .. } => Err(error),
        _ => Ok(stored),
    })
}

impl<T> ChannelEnd<T> {
    pub fn conclude(&self, sent: Result<SendOutcome>, message: T) -> Result<(), TrySendError<T>> {
        match sent {
            Ok(SendOutcome::Stored(_)) => Ok(()),
            // `send` gives the message back without saying why, so the cause is kept as that of a timeout is.
            Err(error @ Error::Full { wanted: RoomWanted { is_awaited: false, .. }, .. }) => {
                self.time_out(error);
                note_failed_send();
                Err(TrySendError::Full(message))
            }
            Ok(SendOutcome::NobodyWaiting) | Err(Error::Full { .. }) => Err(TrySendError::Full(message)),
            Ok(SendOutcome::Disconnected) | Err(_) => {
                sent.err().into_iter().for_each(|error| self.fail(error));
                note_failed_send();
                Err(TrySendError::Disconnected(message))
            }
        }
    }
}

pub(crate) fn give_back<T>(
    (TrySendError::Full(message) | TrySendError::Disconnected(message)): TrySendError<T>,
) -> SendError<T> {
    SendError(message)
}

macro_rules! sending_methods {
    ($end:ident) => {
        impl<T> $end<T> {
            fn end(&self) -> &ChannelEnd<T> {
                &self.0
            }
        }

        impl<T> Clone for $end<T> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<T: Serialize + DeserializeOwned> $end<T> {
            /// Stores a message once there is room; at bound 0, waits until it is received. It comes
            /// back if every receiver is gone, if the channel is full and [refuses](crate::WhenFull::Refuse), or on an [error](Self::error).
            pub fn send(&self, message: T) -> Result<(), SendError<T>> {
                self.0.send(message, Wait::Forever).map_err(give_back)
            }

            /// Stores a message if there is room; at bound 0, if a receiver is waiting.
            pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
                self.0.send(message, Wait::Never)
            }

            /// Like [`send`](Self::send), waiting at most `timeout`. A message that comes back with
            /// `Timeout` is not stored. After `Disconnected`, [`error`](Self::error) tells whether it may be.
            pub fn send_timeout(&self, message: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
                self.0.send(message, Wait::For(timeout)).map_err(|error| match error {
                    TrySendError::Full(message) => SendTimeoutError::Timeout(message),
                    TrySendError::Disconnected(message) => SendTimeoutError::Disconnected(message),
                })
            }

            /// Like [`send_timeout`](Self::send_timeout), waiting until `deadline`.
            pub fn send_deadline(&self, message: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
                self.send_timeout(message, deadline.saturating_duration_since(Instant::now()))
            }
        }
    };
}
sending_methods!(Sender);
sending_methods!(SyncSender);
