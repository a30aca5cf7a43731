use std::fmt;
use std::sync::mpsc::{RecvError, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::end::ChannelEnd;
use crate::model::{Error, Result, TakeOutcome, Wait};
use crate::queue::claim::Claim;
use crate::queue::handle::PersistentQueue;

/// The receiving end of a channel. Clones share the messages between them.
pub struct Receiver<T>(pub(super) ChannelEnd<T>);

impl<T: DeserializeOwned> Receiver<T> {
    /// Waits for a message and removes it. It fails once every sender is gone and nothing is
    /// left, or on an [error](Self::error).
    pub fn recv(&self) -> Result<T, RecvError> {
        self.receive(|queue| queue.pop_one(Wait::Forever, true)).into_option().ok_or(RecvError)
    }

    /// Like [`recv`](Self::recv), without waiting.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        match self.receive(|queue| queue.pop_one(Wait::Never, true)) {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(TryRecvError::Empty),
            TakeOutcome::Ended => Err(TryRecvError::Disconnected),
        }
    }

    /// Like [`recv`](Self::recv), waiting at most `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        let started = Instant::now();
        match self.receive(|queue| queue.pop_one(Wait::For(timeout.saturating_sub(started.elapsed())), true))
        {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(RecvTimeoutError::Timeout),
            TakeOutcome::Ended => Err(RecvTimeoutError::Disconnected),
        }
    }

    /// Like [`recv`](Self::recv), but the message stays stored until the claim is acked, so a
    /// crash cannot lose it. While any claim is open, the channel does not disconnect.
    pub fn claim(&self) -> Result<Claim<T>, RecvError> {
        self.receive(|queue| queue.claim_one(Wait::Forever, true)).into_option().ok_or(RecvError)
    }

    #[inline]
    fn receive<M>(&self, take: impl Fn(&PersistentQueue<T>) -> Result<TakeOutcome<M>>) -> TakeOutcome<M> {
        loop {
            match take(&self.0.queue) {
                Ok(got) => return got,
                Err(error @ Error::Decode { .. }) => error.report("a channel skipped a message"),
                Err(error) => {
                    self.0.fail(error);
                    return TakeOutcome::Ended;
                }
            }
        }
    }
}

impl<T> Receiver<T> {
    /// Calls [`recv`](Self::recv) until it fails.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Calls [`try_recv`](Self::try_recv) until it fails.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
    }

    /// The failure behind a disconnect at any end of the channel, if there was one.
    pub fn error(&self) -> Option<Error> {
        self.0.error()
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// See [`Receiver::iter`].
#[derive(Debug)]
#[must_use]
pub struct Iter<'a, T>(&'a Receiver<T>);

/// See [`Receiver::try_iter`].
#[derive(Debug)]
#[must_use]
pub struct TryIter<'a, T>(&'a Receiver<T>);

/// Like [`Iter`], but it owns the receiver.
#[derive(Debug)]
#[must_use]
pub struct IntoIter<T>(Receiver<T>);

impl<T: DeserializeOwned> Iterator for Iter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<T: DeserializeOwned> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

impl<T: DeserializeOwned> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.recv().ok()
    }
}

impl<'a, T: DeserializeOwned> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T: DeserializeOwned> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter(self)
    }
}
