use std::fmt;
use std::sync::mpsc::{SendError, TrySendError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::end::ChannelEnd;
use crate::model::{Error, JobOptions, Result, SendMode, SendOutcome, Wait};

/// The sending end of a [`channel`](super::channel).
pub struct Sender<T>(pub(super) ChannelEnd<T>);

/// The sending end of a [`sync_channel`](super::sync_channel).
pub struct SyncSender<T> {
    pub(super) end: ChannelEnd<T>,
    pub(super) is_rendezvous: bool,
}

impl<T: Serialize + DeserializeOwned> ChannelEnd<T> {
    #[inline]
    fn send(&self, message: T, mode: SendMode) -> Result<(), TrySendError<T>> {
        let job = self.queue.prepare(None, &message, JobOptions::new());
        match job.and_then(|job| self.queue.backend().send(&job, mode)) {
            Ok(SendOutcome::Stored) => Ok(()),
            Ok(SendOutcome::NobodyWaiting) | Err(Error::Full { .. }) => Err(TrySendError::Full(message)),
            Ok(SendOutcome::Disconnected) => Err(TrySendError::Disconnected(message)),
            Err(error) => {
                self.fail(error);
                Err(TrySendError::Disconnected(message))
            }
        }
    }
}

fn give_back<T>(
    (TrySendError::Full(message) | TrySendError::Disconnected(message)): TrySendError<T>,
) -> SendError<T> {
    SendError(message)
}

impl<T: Serialize + DeserializeOwned> Sender<T> {
    /// Stores a message. It comes back if every receiver is gone, or on an [error](Self::error).
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send(message, SendMode::Buffered(Wait::Forever)).map_err(give_back)
    }
}

impl<T: Serialize + DeserializeOwned> SyncSender<T> {
    /// Waits for room and stores a message; at bound 0, waits until it is received. It comes
    /// back if every receiver is gone, or on an [error](Self::error).
    pub fn send(&self, message: T) -> Result<(), SendError<T>> {
        let mode = if self.is_rendezvous { SendMode::Rendezvous } else { SendMode::Buffered(Wait::Forever) };
        self.end.send(message, mode).map_err(give_back)
    }

    /// Stores a message if there is room; at bound 0, if a receiver is waiting.
    pub fn try_send(&self, message: T) -> Result<(), TrySendError<T>> {
        let mode = if self.is_rendezvous { SendMode::TryRendezvous } else { SendMode::Buffered(Wait::Never) };
        self.end.send(message, mode)
    }
}

impl<T> Sender<T> {
    /// The failure behind a disconnect at any end of the channel, if there was one.
    pub fn error(&self) -> Option<Error> {
        self.0.error()
    }
}

impl<T> SyncSender<T> {
    /// The failure behind a disconnect at any end of the channel, if there was one.
    pub fn error(&self) -> Option<Error> {
        self.end.error()
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Clone for SyncSender<T> {
    fn clone(&self) -> Self {
        Self { end: self.end.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T> fmt::Debug for SyncSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.end.fmt(f)
    }
}
