use std::sync::mpsc::{RecvError, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::end::{ChannelEnd, common_methods};
use crate::model::{Condition, Error, Result, TakeOutcome, Wait};
use crate::queue::claim::Claim;
use crate::queue::handle::PersistentQueue;

/// The receiving end of a channel. Clones share the messages between them.
pub struct Receiver<T>(pub(crate) ChannelEnd<T>);

common_methods!(Receiver);

impl<T: DeserializeOwned> Receiver<T> {
    /// Waits for a message and removes it. It fails once every sender is gone and nothing is
    /// left, or on an [error](Self::error).
    pub fn recv(&self) -> Result<T, RecvError> {
        self.receive(|queue| queue.pop_one(Wait::Forever, true)).into_option().ok_or(RecvError)
    }

    /// Like [`recv`](Self::recv), without waiting.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.receive_now(PersistentQueue::pop_one)
    }

    /// Like [`recv`](Self::recv), waiting at most `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.receive_within(timeout, PersistentQueue::pop_one)
    }

    /// Like [`recv`](Self::recv), waiting until `deadline`.
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }

    /// Like [`recv`](Self::recv), but the message stays stored until the claim is acked, so a
    /// crash cannot lose it. While any claim is open, the channel does not disconnect.
    pub fn claim(&self) -> Result<Claim<T>, RecvError> {
        self.receive(|queue| queue.claim_one(Wait::Forever, true)).into_option().ok_or(RecvError)
    }

    /// Like [`claim`](Self::claim), without waiting.
    pub fn try_claim(&self) -> Result<Claim<T>, TryRecvError> {
        self.receive_now(PersistentQueue::claim_one)
    }

    /// Like [`claim`](Self::claim), waiting at most `timeout`.
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Claim<T>, RecvTimeoutError> {
        self.receive_within(timeout, PersistentQueue::claim_one)
    }

    /// Like [`claim`](Self::claim), waiting until `deadline`.
    pub fn claim_deadline(&self, deadline: Instant) -> Result<Claim<T>, RecvTimeoutError> {
        self.claim_timeout(deadline.saturating_duration_since(Instant::now()))
    }

    #[inline]
    fn receive_now<M>(&self, take: Take<T, M>) -> Result<M, TryRecvError> {
        match self.receive(|queue| take(queue, Wait::Never, true)) {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(TryRecvError::Empty),
            TakeOutcome::Ended => Err(TryRecvError::Disconnected),
        }
    }

    fn receive_within<M>(&self, timeout: Duration, take: Take<T, M>) -> Result<M, RecvTimeoutError> {
        let started = Instant::now();
        match self.receive(|queue| take(queue, Wait::For(timeout.saturating_sub(started.elapsed())), true)) {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(RecvTimeoutError::Timeout),
            TakeOutcome::Ended => Err(RecvTimeoutError::Disconnected),
        }
    }

    #[inline]
    fn receive<M>(&self, take: impl Fn(&PersistentQueue<T>) -> Result<TakeOutcome<M>>) -> TakeOutcome<M> {
        loop {
            if let Some(outcome) = self.unless_skipped(take(&self.0.queue)) {
                return outcome;
            }
        }
    }

    /// `None` for a message that cannot be decoded.
    #[inline]
    pub(crate) fn unless_skipped<M>(&self, taken: Result<TakeOutcome<M>>) -> Option<TakeOutcome<M>> {
        match taken {
            Ok(outcome) => return Some(outcome),
            Err(error @ Error::Decode { .. }) => error.report("a channel skipped a message"),
            Err(error) => {
                self.0.fail(error);
                return Some(TakeOutcome::Ended);
            }
        }
        None
    }
}

/// A pop or a claim.
type Take<T, M> = fn(&PersistentQueue<T>, Wait, bool) -> Result<TakeOutcome<M>>;

impl<T> Receiver<T> {
    /// A channel for crossbeam's `select!`, which has a message while this one has, or is disconnected. Follow
    /// it with [`try_recv`](Self::try_recv) or [`try_claim`](Self::try_claim), as [`PersistentQueue::ready`] explains.
    pub fn ready(&self) -> crossbeam_channel::Receiver<()> {
        self.0.queue.ready_for(Condition::Message)
    }

    /// Calls [`recv`](Self::recv) until it fails.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Calls [`try_recv`](Self::try_recv) until it fails.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter(self)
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
