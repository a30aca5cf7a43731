//! Sending as part of a commit.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Sender, SyncSender};
use crate::model::Result;
use crate::queue::handle::PersistentQueue;
use crate::queue::transaction::Transaction;

/// A [`Sender`] or a [`SyncSender`].
pub trait AnySender<T>: sealed::HasQueue<T> {}

mod sealed {
    pub trait HasQueue<T> {
        fn queue(&self) -> &super::PersistentQueue<T>;
    }
}

impl<T> AnySender<T> for Sender<T> {}
impl<T> AnySender<T> for SyncSender<T> {}

impl<T> sealed::HasQueue<T> for Sender<T> {
    fn queue(&self) -> &PersistentQueue<T> {
        &self.0.queue
    }
}

impl<T> sealed::HasQueue<T> for SyncSender<T> {
    fn queue(&self) -> &PersistentQueue<T> {
        &self.0.queue
    }
}

impl Transaction {
    /// Adds a message for a channel of this store. So a stage of a pipeline acks and sends in one commit, and a kill neither
    /// loses nor doubles its output.
    ///
    /// It is stored as a push is. So it waits for no rendezvous, and if no receiver is left it stays for the next one.
    ///
    /// ```
    /// let store = sledq::Store::temporary()?;
    /// let ((to_count, words), (to_sum, lengths)) = (store.channel::<String>("words")?, store.channel::<usize>("lengths")?);
    /// to_count.send("queue".to_owned())?;
    ///
    /// let (word, mut step) = (words.claim()?, store.transaction());
    /// step.send(&to_sum, word.len())?;
    /// step.ack(word);
    /// step.commit()?;
    /// assert_eq!(lengths.recv()?, 5);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send<T: Serialize + DeserializeOwned>(
        &mut self,
        sender: &impl AnySender<T>,
        message: T,
    ) -> Result<()> {
        self.push(sender.queue(), &message)
    }
}
