use std::sync::mpsc::{RecvError, RecvTimeoutError, TryRecvError};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::consumer::{ConsumerId, ConsumerThread};
use super::end::{ChannelEnd, common_methods};
use super::in_hand::InHand;
use crate::model::{Condition, Error, LeaseToken, Result, TakeMode, TakeOutcome, TakeRequest, Wait};
use crate::queue::claim::Claim;
use crate::waiting::TimeLimit;

/// The receiving end of a channel. Clones share the messages between them.
pub struct Receiver<T> {
    /// Dropped first, while the store is open.
    pub(crate) in_hand: InHand,
    pub(crate) end: ChannelEnd<T>,
}

common_methods!(Receiver);

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self::new(self.end.clone())
    }
}

/// A message or a claim, and what its consumer then has in hand.
pub(crate) type Received<M> = Result<TakeOutcome<(M, Option<LeaseToken>)>>;

type Take<T, M> = fn(&Receiver<T>, ConsumerId, Wait) -> Received<M>;

impl<T: DeserializeOwned> Receiver<T> {
    /// Waits for a message. It fails once every sender is gone and nothing is left, or on an [error](Self::error).
    ///
    /// The message stays stored until this thread receives again or ends, or the receiver is dropped. So it
    /// [comes back](super#a-message-in-hand) if the thread panics, stops after a failed send, or the process dies before then.
    ///
    /// ```
    /// # let (sender, receiver) = sledq::Store::temporary()?.channel::<u32>("numbers")?; sender.send(7)?;
    /// drop(sender);
    /// assert_eq!(receiver.recv()?, 7);
    /// assert!(receiver.recv().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn recv(&self) -> Result<T, RecvError> {
        self.receive_waiting(Self::take_message)
    }

    /// Like [`recv`](Self::recv), without waiting.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.receive_now(Self::take_message)
    }

    /// Like [`recv`](Self::recv), waiting at most `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.receive_within(timeout, Self::take_message)
    }

    /// Like [`recv`](Self::recv), waiting until `deadline`.
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }

    /// Like [`recv`](Self::recv), but the message stays stored until the claim is acked, on any thread. While any
    /// claim is open, the channel does not disconnect.
    ///
    /// ```
    /// # let (sender, receiver) = sledq::Store::temporary()?.channel::<u32>("numbers")?; sender.send(7)?;
    /// let message = receiver.claim()?;
    /// assert_eq!(*message, 7);
    /// message.ack()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim(&self) -> Result<Claim<T>, RecvError> {
        self.receive_waiting(Self::take_claim)
    }

    /// Like [`claim`](Self::claim), without waiting.
    pub fn try_claim(&self) -> Result<Claim<T>, TryRecvError> {
        self.receive_now(Self::take_claim)
    }

    /// Like [`claim`](Self::claim), waiting at most `timeout`.
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Claim<T>, RecvTimeoutError> {
        self.receive_within(timeout, Self::take_claim)
    }

    /// Like [`claim`](Self::claim), waiting until `deadline`.
    pub fn claim_deadline(&self, deadline: Instant) -> Result<Claim<T>, RecvTimeoutError> {
        self.claim_timeout(deadline.saturating_duration_since(Instant::now()))
    }

    #[inline]
    fn take_message(&self, consumer: ConsumerId, wait: Wait) -> Received<T> {
        let queue = &self.end.queue;
        let request = self.request(consumer, TakeMode::InHand, wait);
        queue.take_one(request, |job| Ok((queue.decode_or_set_aside(job)?, Some(job.token))))
    }

    #[inline]
    fn take_claim(&self, consumer: ConsumerId, wait: Wait) -> Received<Claim<T>> {
        Ok(self
            .end
            .queue
            .claim_one(self.request(consumer, TakeMode::Lease, wait))?
            .map(|claim| (claim, None)))
    }

    /// For an iterator, which has no other way to report a failure.
    #[inline]
    fn next(&self, wait: Wait) -> Option<T> {
        self.unless_failed(self.receive(|| wait, Self::take_message))
    }

    #[inline]
    fn receive_waiting<M>(&self, take: Take<T, M>) -> Result<M, RecvError> {
        self.or_ended(self.receive(|| Wait::Forever, take)).into_option().ok_or(RecvError)
    }

    #[inline]
    fn receive_now<M>(&self, take: Take<T, M>) -> Result<M, TryRecvError> {
        match self.or_ended(self.receive(|| Wait::Never, take)) {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(TryRecvError::Empty),
            TakeOutcome::Ended => Err(TryRecvError::Disconnected),
        }
    }

    fn receive_within<M>(&self, timeout: Duration, take: Take<T, M>) -> Result<M, RecvTimeoutError> {
        let (started, _limit) = (Instant::now(), TimeLimit::after(timeout).enter());
        let received = match self.receive(|| Wait::For(timeout.saturating_sub(started.elapsed())), take) {
            // A store that has not answered in time may yet have messages.
            Err(error @ Error::Unreachable { .. }) if started.elapsed() >= timeout => {
                self.end.time_out(error);
                Ok(TakeOutcome::Nothing)
            }
            received => received,
        };
        match self.or_ended(received) {
            TakeOutcome::Taken(message) => Ok(message),
            TakeOutcome::Nothing => Err(RecvTimeoutError::Timeout),
            TakeOutcome::Ended => Err(RecvTimeoutError::Disconnected),
        }
    }

    #[inline]
    fn receive<M>(&self, wait: impl Fn() -> Wait, take: Take<T, M>) -> Result<TakeOutcome<M>> {
        let thread = ConsumerThread::current();
        if self.in_hand.has_had_sets() {
            self.in_hand.confirm_all_of(&thread)?;
        }
        loop {
            if let Some(outcome) = unless_skipped(take(self, thread.id(), wait()))? {
                self.in_hand.give_to_thread(&thread, in_hand(&outcome));
                return Ok(outcome.map(|(message, _)| message));
            }
        }
    }
}

/// `None` for a message that cannot be decoded.
#[inline]
pub(crate) fn unless_skipped<M>(taken: Result<M>) -> Result<Option<M>> {
    match taken {
        Err(error @ Error::Decode { .. }) => {
            error.report("a channel skipped a message");
            Ok(None)
        }
        taken => taken.map(Some),
    }
}

#[inline]
pub(crate) fn in_hand<M>(outcome: &TakeOutcome<(M, Option<LeaseToken>)>) -> Option<LeaseToken> {
    if let TakeOutcome::Taken((_, message)) = outcome { *message } else { None }
}

impl<T> Receiver<T> {
    pub(super) fn new(end: ChannelEnd<T>) -> Self {
        Self { in_hand: InHand::new(end.queue.store.backend()), end }
    }

    fn end(&self) -> &ChannelEnd<T> {
        &self.end
    }

    /// Its commit also confirms the consumer's last message.
    #[inline]
    pub(crate) fn request(&self, consumer: ConsumerId, mode: TakeMode, wait: Wait) -> TakeRequest {
        let confirms = self.in_hand.done_with(consumer);
        TakeRequest { as_receiver: true, confirms, ..self.end.queue.request(mode, wait) }
    }

    /// Makes a failure look like a disconnect, and keeps its cause.
    #[inline]
    pub(crate) fn or_ended<M>(&self, received: Result<TakeOutcome<M>>) -> TakeOutcome<M> {
        received.unwrap_or_else(|error| {
            self.end.fail(error);
            TakeOutcome::Ended
        })
    }

    /// Panics on a failure, so that a loop over the messages never ends as if they were all done.
    #[inline]
    #[allow(clippy::panic, reason = "an iterator of messages has no other way to report an error")]
    pub(crate) fn unless_failed(&self, received: Result<TakeOutcome<T>>) -> Option<T> {
        match received {
            Err(error) if !matches!(error, Error::StoreClosed | Error::QueueDeleted) => {
                panic!("channel {:?} cannot go on: {error}", self.end.queue.name())
            }
            received => self.or_ended(received).into_option(),
        }
    }

    /// A channel for crossbeam's `select!`, which has a message while this one has, or is disconnected. Follow
    /// it with [`try_recv`](Self::try_recv) or [`try_claim`](Self::try_claim), as [`PersistentQueue::ready`](crate::PersistentQueue::ready) explains.
    pub fn ready(&self) -> crossbeam_channel::Receiver<()> {
        self.end.queue.ready_for(Condition::Message)
    }

    /// Calls [`recv`](Self::recv) until the channel disconnects, or the program closes the store.
    ///
    /// # Panics
    ///
    /// The iterator panics if the store fails. To handle that, call `recv` and then [`error`](Self::error).
    pub fn iter(&self) -> Iter<'_, T> {
        Iter(self)
    }

    /// Like [`iter`](Self::iter), but it also ends when the channel is empty.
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
        self.0.next(Wait::Forever)
    }
}

impl<T: DeserializeOwned> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next(Wait::Never)
    }
}

impl<T: DeserializeOwned> Iterator for IntoIter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.0.next(Wait::Forever)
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
