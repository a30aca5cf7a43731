use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claim::Held;
use super::{Claim, PersistentQueue};
use crate::engine::{Ack, NewJob, Patience};
use crate::{JobOptions, Pushed, Result, Store};

/// Pushes and acks, over any queues of one store, that commit together or not at all.
///
/// Nothing happens until [`commit`](Self::commit). If that fails or the transaction is dropped,
/// its claims are dropped, and their jobs are retried.
///
/// ```
/// # let dir = tempfile::tempdir()?; let store = sledq::Store::open(dir.path())?;
/// let words = store.queue::<String>("words")?;
/// let lengths = store.sized_queue::<usize>("lengths", 100)?;
/// words.push(&"queue".to_owned())?;
///
/// lengths.wait_for_room()?;
/// if let Some(word) = words.claim()? {
///     let mut tx = store.transaction();
///     tx.push(&lengths, &word.len())?;
///     tx.ack(word);
///     tx.commit()?;
/// }
/// assert_eq!(lengths.try_pop()?, Some(5));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing happens until it is committed"]
pub struct Transaction {
    pushes: Pushes,
    acks: Vec<Ack>,
    /// One for each ack.
    claims: Vec<Held>,
    store: Store,
}

impl Transaction {
    pub(crate) fn new(store: Store) -> Self {
        Self { pushes: Pushes::default(), acks: Vec::new(), claims: Vec::new(), store }
    }

    /// Adds a [push](PersistentQueue::push). After an error the transaction is as it was.
    pub fn push<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        value: &T,
    ) -> Result<()> {
        self.push_with(queue, value, JobOptions::new())
    }

    /// Adds a [push with options](PersistentQueue::push_with).
    pub fn push_with<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.store.check_same(&queue.store)?;
        self.pushes.add(queue, None, value, options)
    }

    /// Adds a [unique push](PersistentQueue::push_unique). Keys are tested before the
    /// transaction's acks release any.
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.store.check_same(&queue.store)?;
        self.pushes.add(queue, Some(key.as_ref()), value, options)
    }

    /// Adds an [ack](Claim::ack).
    pub fn ack<T>(&mut self, claim: Claim<T>) {
        self.add_ack(claim.into_parts().1, None);
    }

    /// Adds an [ack with a result](Claim::ack_with). If that cannot be encoded, the claim is dropped.
    pub fn ack_with<T, R: Serialize + ?Sized>(&mut self, claim: Claim<T>, result: &R) -> Result<()> {
        let (_, held) = claim.into_parts();
        let result = held.encode_result(result)?;
        self.add_ack(held, Some(result));
        Ok(())
    }

    fn add_ack(&mut self, held: Held, result: Option<Arc<[u8]>>) {
        self.acks.push(Ack { ticket: held.ticket, result });
        self.claims.push(held);
    }

    /// Commits, and answers each push in order. With an ack in it, it passes every bound;
    /// without one, it waits until all its queues have room.
    ///
    /// # Errors
    ///
    /// [`LeaseLost`](crate::Error::LeaseLost) if any claim is lost, and those of a push.
    pub fn commit(self) -> Result<Vec<Pushed>> {
        self.commit_within(Patience::Forever)
    }

    /// Like [`commit`](Self::commit), but a full queue gives [`Full`](crate::Error::Full) at once.
    pub fn try_commit(self) -> Result<Vec<Pushed>> {
        self.commit_within(Patience::None)
    }

    fn commit_within(mut self, patience: Patience) -> Result<Vec<Pushed>> {
        let engine = self.store.engine();
        self.claims.iter().try_for_each(|held| self.store.check_same(&held.store))?;
        engine
            .check_commit_size(self.pushes.bytes + self.acks.iter().map(Ack::commit_bytes).sum::<usize>())?;
        let answers = engine.commit(self.pushes.jobs(), &self.acks, patience)?;
        self.claims.iter_mut().for_each(|held| held.settled = true);
        Ok(answers.into_vec())
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("pushes", &self.pushes.jobs.len())
            .field("acks", &self.acks.len())
            .finish()
    }
}

/// Encoded jobs for one commit. It refuses to grow past the commit limit, so an endless batch
/// ends in an error and not in the memory running out.
#[derive(Default)]
pub(crate) struct Pushes {
    jobs: Vec<NewJob>,
    bytes: usize,
}

impl Pushes {
    pub fn add<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: Option<&str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        let job = queue.prepare(key, value, options)?;
        let bytes = self.bytes + job.commit_bytes();
        queue.engine().check_commit_size(bytes)?;
        self.jobs.push(job);
        self.bytes = bytes;
        Ok(())
    }

    pub fn jobs(&self) -> &[NewJob] {
        &self.jobs
    }
}
