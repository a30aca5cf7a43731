//! Receiving many messages at once.

use std::sync::mpsc::RecvError;

use serde::de::DeserializeOwned;

#[cfg(feature = "async")]
use super::channel_async::current_task;
use super::consumer::ConsumerThread;
use super::receiver::{Receiver, unless_skipped};
use crate::model::{LeaseToken, Result, Take, TakeMode, TakeRequest, Wait};
use crate::queue::claim::{Claim, ClaimGuard};
use crate::queue::claim_set::ClaimSet;

/// # Sets
///
/// Each fails where [`recv`](Self::recv) does, and gives no messages after the [timeout](Take::timeout).
impl<T: DeserializeOwned> Receiver<T> {
    /// Like [`recv`](Self::recv), for a [set](crate::PersistentQueue::claim_many). All of its messages stay stored until
    /// this thread receives again.
    ///
    /// ```
    /// # let (sender, receiver) = sledq::Store::temporary()?.channel::<u32>("numbers")?;
    /// (1..=3).try_for_each(|number| sender.send(number))?;
    /// assert_eq!(receiver.recv_many(sledq::Take::up_to(2))?, [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn recv_many(&self, take: Take) -> Result<Vec<T>, RecvError> {
        let thread = ConsumerThread::current();
        let (messages, tokens) =
            into_messages(self.or_disconnected(self.receive_set(take, TakeMode::InHand))?);
        self.in_hand.give_set_to_thread(&thread, tokens);
        Ok(messages)
    }

    /// Like [`claim`](Self::claim), for a [set](crate::PersistentQueue::claim_many).
    pub fn claim_many(&self, take: Take) -> Result<ClaimSet<T>, RecvError> {
        let claims = self.receive_set(take, TakeMode::UnconfirmedLease);
        let confirm = |claims: Option<_>| claims.map(|claims| self.end.queue.confirm(claims)).transpose();
        self.or_disconnected(claims.and_then(confirm)).map(ClaimSet::new)
    }

    fn receive_set(&self, take: Take, mode: TakeMode) -> Result<Option<Vec<Claim<T>>>> {
        // Before it lingers, since a kill meanwhile must not repeat them.
        self.in_hand.confirm_all_of(&ConsumerThread::current())?;
        loop {
            if let Some(taken) = unless_skipped(self.end.queue.take_set(take, self.set_request(mode)))? {
                return Ok(taken);
            }
        }
    }

    fn set_request(&self, mode: TakeMode) -> TakeRequest {
        TakeRequest { as_receiver: true, ..self.end.queue.request(mode, Wait::Never) }
    }

    fn or_disconnected(&self, taken: Result<Option<Vec<Claim<T>>>>) -> Result<Vec<Claim<T>>, RecvError> {
        taken.map_err(|error| self.end.fail(error)).ok().flatten().ok_or(RecvError)
    }
}

#[cfg(feature = "async")]
impl<T: DeserializeOwned> Receiver<T> {
    /// See [`recv_many`](Self::recv_many). The messages stay stored until this task receives again. Dropping it loses none.
    pub async fn recv_many_async(&self, take: Take) -> Result<Vec<T>, RecvError> {
        let task = current_task().await;
        let (messages, tokens) =
            into_messages(self.or_disconnected(self.receive_set_async(take, TakeMode::InHand).await)?);
        self.in_hand.give_set_to_task(task, tokens);
        Ok(messages)
    }

    /// See [`claim_many`](Self::claim_many). Dropping it spends no attempt.
    pub async fn claim_many_async(&self, take: Take) -> Result<ClaimSet<T>, RecvError> {
        let claims = self.or_disconnected(self.receive_set_async(take, TakeMode::UnconfirmedLease).await)?;
        Ok(ClaimSet::new(self.end.queue.confirm_later(claims)))
    }

    async fn receive_set_async(&self, take: Take, mode: TakeMode) -> Result<Option<Vec<Claim<T>>>> {
        self.in_hand.confirm_all_of_task(current_task().await, self.end.queue.store.blocking_calls()).await?;
        loop {
            if let Some(taken) =
                unless_skipped(self.end.queue.take_set_async(take, self.set_request(mode)).await)?
            {
                return Ok(taken);
            }
        }
    }
}

fn into_messages<T>(claims: Vec<Claim<T>>) -> (Vec<T>, Vec<LeaseToken>) {
    let in_hand = |(message, mut guard): (T, ClaimGuard)| {
        guard.settled = true;
        (message, guard.token)
    };
    claims.into_iter().map(Claim::into_value_and_guard).map(in_hand).unzip()
}
