//! The async forms of a channel's calls.

use std::sync::mpsc::{RecvError, SendError};

use futures_util::{Stream, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::errands::Errands;
use crate::model::{JobId, JobOptions, QueueId, Result, SendMode, SendOutcome, Topic, Wait};
use crate::mpsc::end::ChannelEnd;
use crate::mpsc::sender::{give_back, unless_stored};
use crate::mpsc::{Receiver, Sender, SyncSender};
use crate::queue::claim::Claim;

impl<T: Serialize + DeserializeOwned> Sender<T> {
    /// See [`send`](Self::send). If it is dropped, the message is stored whole or is dropped with it.
    pub async fn send_async(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send_async(message).await
    }
}

impl<T: Serialize + DeserializeOwned> SyncSender<T> {
    /// See [`send`](Self::send). If it is dropped, the message is stored whole or is dropped with it. To keep the
    /// message through a `select!`, [wait for room](Self::wait_for_room_async) there, and send afterwards.
    pub async fn send_async(&self, message: T) -> Result<(), SendError<T>> {
        self.0.send_async(message).await
    }
}

impl<T> SyncSender<T> {
    /// Waits until there is room for a message. It reserves nothing, and at bound 0 does not wait. Dropping it
    /// changes nothing.
    pub async fn wait_for_room_async(&self) {
        // The send that follows meets the same error.
        let _ = self.0.queue.store.wait_until_async(self.0.queue.room_for_one()).await;
    }
}

impl<T: Serialize + DeserializeOwned> ChannelEnd<T> {
    async fn send_async(&self, message: T) -> Result<(), SendError<T>> {
        let (store, job) = (&self.queue.store, self.queue.prepare(None, &message, JobOptions::new()));
        let sent = async {
            let offered_by = self.is_rendezvous.then(|| store.0.errands.clone());
            // The offer is made where the message is stored, since this future may be gone by then.
            let sent = store.put((job?, offered_by), Wait::Forever, |backend, (job, offered_by), wait| {
                let sent = backend.send(job, SendMode::Buffered(wait))?;
                let (SendOutcome::Stored(id), Some(errands)) = (sent, offered_by) else {
                    return Ok((sent, None));
                };
                Ok((sent, Some(Offer { errands: errands.clone(), queue: job.queue, message: Some(id) })))
            });
            match sent.await? {
                (stored, Some(offer)) => unless_stored(offer.hand_over().await, stored),
                (sent, None) => Ok(sent),
            }
        };
        self.conclude(sent.await, message).map_err(give_back)
    }
}

/// The message of a rendezvous. If this is dropped before that is received, it is taken back.
struct Offer {
    errands: Errands,
    queue: QueueId,
    message: Option<JobId>,
}

impl Offer {
    async fn hand_over(mut self) -> Result<SendOutcome> {
        let (queue, Some(message)) = (self.queue, self.message) else { return Ok(SendOutcome::Disconnected) };
        let awaits = |sent: &SendOutcome| {
            (*sent == SendOutcome::NobodyWaiting).then_some(Topic::Handover(queue, message))
        };
        let ask = |wait| self.errands.call(move |backend| backend.hand_over(queue, message, wait));
        let sent = self.errands.backend().watches().until(Wait::Forever, awaits, ask).await;
        self.message = None;
        sent
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let (queue, Some(message)) = (self.queue, self.message) {
            self.errands.leave("taking a message back", move |backend| {
                backend.hand_over(queue, message, Wait::Never).map(drop)
            });
        }
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    /// See [`recv`](Self::recv). Dropping it loses no message.
    pub async fn recv_async(&self) -> Result<T, RecvError> {
        loop {
            if let Some(outcome) = self.unless_skipped(self.0.queue.pop_one_async(Wait::Forever, true).await)
            {
                return outcome.into_option().ok_or(RecvError);
            }
        }
    }

    /// See [`claim`](Self::claim). Dropping it spends no attempt.
    pub async fn claim_async(&self) -> Result<Claim<T>, RecvError> {
        loop {
            if let Some(outcome) =
                self.unless_skipped(self.0.queue.claim_one_async(Wait::Forever, true).await)
            {
                return outcome.into_option().ok_or(RecvError);
            }
        }
    }

    /// The messages until the channel disconnects. It counts as a receiver. Dropping it loses no message.
    pub fn stream(&self) -> impl Stream<Item = T> + Unpin + use<T> {
        self.clone().into_stream()
    }

    /// Like [`stream`](Self::stream), in place of this receiver.
    pub fn into_stream(self) -> impl Stream<Item = T> + Unpin + use<T> {
        Box::pin(stream::unfold(self, |receiver| async {
            Some((receiver.recv_async().await.ok()?, receiver))
        }))
    }
}
