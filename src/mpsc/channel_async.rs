//! The async forms of a channel's calls.

use std::borrow::Cow;
use std::future::poll_fn;
use std::sync::mpsc::{RecvError, SendError};
use std::task::Poll;

use futures_util::{Stream, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::consumer::ConsumerId;
use super::end::ChannelEnd;
use super::receiver::{Received, in_hand, unless_skipped};
use super::sender::{give_back, unless_stored};
use super::{Receiver, Sender, SyncSender};
use crate::backend::Backend;
use crate::backend::blocking_calls::BlockingCalls;
use crate::calls::{HandOver, SendMessage};
use crate::model::{
    JobId, JobOptions, QueueId, Result, SendOutcome, Settlement, TakeMode, TakeOutcome, TakeRequest, Wait,
};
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
            let offered_by = self.is_rendezvous.then(|| store.blocking_calls().clone());
            // The offer is made where the message is stored, since this future may be gone by then.
            let sent = store.put(
                store.blocking_calls(),
                (job?, offered_by),
                Wait::Forever,
                |backend, (job, offered_by), wait| {
                    let sent = backend.call_waiting(
                        &SendMessage { job: Cow::Borrowed(job), needs_idle_receiver: false },
                        wait,
                    )?;
                    let (SendOutcome::Stored(id), Some(blocking_calls)) = (sent, offered_by) else {
                        return Ok((sent, None));
                    };
                    Ok((
                        sent,
                        Some(Offer {
                            blocking_calls: blocking_calls.clone(),
                            queue: job.queue,
                            message: Some(id),
                        }),
                    ))
                },
            );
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
    blocking_calls: BlockingCalls,
    queue: QueueId,
    message: Option<JobId>,
}

impl Offer {
    async fn hand_over(mut self) -> Result<SendOutcome> {
        let (queue, Some(message)) = (self.queue, self.message) else { return Ok(SendOutcome::Disconnected) };
        let sent = self.blocking_calls.call_waiting(HandOver { queue, message }, Wait::Forever).await;
        self.message = None;
        sent
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        if let (queue, Some(message)) = (self.queue, self.message) {
            self.blocking_calls.leave("taking a message back", move |backend| {
                backend.call(&HandOver { queue, message }).map(drop)
            });
        }
    }
}

impl<T: DeserializeOwned> Receiver<T> {
    /// See [`recv`](Self::recv). The message stays stored until this task receives again, or the receiver is dropped.
    /// Dropping the future loses no message.
    pub async fn recv_async(&self) -> Result<T, RecvError> {
        let received =
            self.receive_async(current_task().await, TakeMode::InHand, Self::take_message_async).await;
        self.or_ended(received).into_option().ok_or(RecvError)
    }

    /// See [`claim`](Self::claim). Dropping it spends no attempt.
    pub async fn claim_async(&self) -> Result<Claim<T>, RecvError> {
        let received =
            self.receive_async(current_task().await, TakeMode::Lease, Self::take_claim_async).await;
        self.or_ended(received).into_option().ok_or(RecvError)
    }

    async fn take_message_async(&self, request: TakeRequest) -> Received<T> {
        self.end.queue.take_one_async(request, |message, job| (message, Some(job.token))).await
    }

    async fn take_claim_async(&self, request: TakeRequest) -> Received<Claim<T>> {
        Ok(self.end.queue.claim_one_async(request).await?.map(|claim| (claim, None)))
    }

    async fn receive_async<'a, M, F: Future<Output = Received<M>>>(
        &'a self,
        task: ConsumerId,
        mode: TakeMode,
        take: impl Fn(&'a Self, TakeRequest) -> F,
    ) -> Result<TakeOutcome<M>> {
        if self.in_hand.has_had_sets() {
            self.in_hand.confirm_all_of_task(task, self.end.queue.store.blocking_calls()).await?;
        }
        loop {
            let request = self.request(task, mode, Wait::Forever);
            let Some(outcome) = unless_skipped(take(self, request).await)? else { continue };
            // Another future of this task may have received meanwhile.
            let last = self.in_hand.give_to_task(task, in_hand(&outcome));
            if let Some(message) = last.filter(|_| last != request.confirms) {
                let confirm = move |backend: &Backend| backend.settle_one(message, Settlement::Pop);
                self.end.queue.store.blocking_calls().leave("confirming a message", confirm);
            }
            return Ok(outcome.map(|(message, _)| message));
        }
    }

    /// The messages until the channel disconnects. It counts as a receiver, and as one consumer. Like
    /// [`iter`](Self::iter), it panics if the store fails.
    pub fn stream(&self) -> impl Stream<Item = T> + Unpin + use<T> {
        self.clone().into_stream()
    }

    /// Like [`stream`](Self::stream), in place of this receiver.
    pub fn into_stream(self) -> impl Stream<Item = T> + Unpin + use<T> {
        Box::pin(stream::unfold(self, |receiver| async {
            let received =
                receiver.receive_async(ConsumerId(0), TakeMode::InHand, Self::take_message_async).await;
            Some((receiver.unless_failed(received)?, receiver))
        }))
    }
}

/// Executors give each task a waker of its own, so tasks that share a receiver do not confirm each other's messages.
pub(super) async fn current_task() -> ConsumerId {
    poll_fn(|context| Poll::Ready(ConsumerId(context.waker().data().addr()))).await
}
