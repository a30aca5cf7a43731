use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use super::claim_set::ClaimSet;
use super::handle::PersistentQueue;
use super::push::Pushes;
use crate::model::{Ack, Encoded, JobOptions, PendingPush, Pushed, Result, Wait};
use crate::store::handle::Store;

/// Pushes and acks, over any queues of one store, that commit together or not at all.
///
/// Nothing happens until [`commit`](Self::commit). If that fails or the transaction is dropped,
/// its claims are dropped, and their jobs are retried. It has the greatest [durability](crate::Durability) among its
/// store and the handles that it names.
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
    pub(crate) pushes: Pushes,
    pub(crate) acks: Vec<Ack>,
    /// One for each ack.
    pub(crate) claims: Vec<ClaimGuard>,
    pub(crate) store: Store,
}

/// # Transactions
impl Store {
    /// Starts a set of pushes and acks that will commit together.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// let mut step = queue.store().transaction();
    /// step.push(&queue, &(*job + 1))?;
    /// step.ack(job);
    /// step.commit()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn transaction(&self) -> Transaction {
        Transaction { pushes: Pushes::default(), acks: Vec::new(), claims: Vec::new(), store: self.clone() }
    }
}

impl Transaction {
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
        self.admit(&queue.store)?;
        self.pushes.add(queue, None, value, options)
    }

    /// Adds a [unique push](PersistentQueue::push_unique). A key that one of the
    /// transaction's acks frees counts as free.
    pub fn push_unique<T: Serialize + DeserializeOwned>(
        &mut self,
        queue: &PersistentQueue<T>,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<()> {
        self.admit(&queue.store)?;
        self.pushes.add(queue, Some(key.as_ref()), value, options)
    }

    /// The push that was added last, for a later one to [wait for](JobOptions::after_pending).
    ///
    /// ```
    /// # use sledq::{JobOptions, Store};
    /// let store = Store::temporary()?;
    /// let (steps, mut graph) = (store.queue::<u32>("steps")?, store.transaction());
    /// graph.push(&steps, &1)?;
    /// let first = graph.last_push()?;
    /// graph.push_with(&steps, &2, JobOptions::new().after_pending(&[first]))?;
    /// graph.commit()?;
    /// assert_eq!((steps.counts().ready, steps.counts().waiting), (1, 1));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn last_push(&mut self) -> Result<PendingPush> {
        self.pushes.last()
    }

    /// Adds an [ack](Claim::ack).
    pub fn ack<T>(&mut self, claim: Claim<T>) {
        self.add_ack(claim.into_value_and_guard().1, None);
    }

    /// Adds an ack for each job of a set. Unlike the set's own ack, the commit fails if any of them is lost.
    pub fn ack_many<T>(&mut self, set: ClaimSet<T>) {
        set.into_claims().into_iter().for_each(|claim| self.ack(claim));
    }

    /// Adds an [ack with a result](Claim::ack_with). If that cannot be encoded, the claim is dropped.
    pub fn ack_with<T, R: Serialize + ?Sized>(&mut self, claim: Claim<T>, result: &R) -> Result<()> {
        let (_, guard) = claim.into_value_and_guard();
        let result = guard.encode_result(result)?;
        self.add_ack(guard, Some(result));
        Ok(())
    }

    fn admit(&mut self, store: &Store) -> Result<()> {
        self.store.check_same(store).map(|()| self.raise_durability(store))
    }

    #[inline]
    fn raise_durability(&mut self, to: &Store) {
        if to.durability() > self.store.durability() {
            self.store = self.store.with_durability(to.durability());
        }
    }

    /// More than a few acks are likely a whole batch, for which doubling would copy them many times.
    #[cold]
    fn make_room_for_acks(&mut self) {
        let more = if self.acks.is_empty() { 4 } else { self.acks.len().max(128) };
        self.acks.reserve_exact(more);
        self.claims.reserve_exact(more);
    }

    #[inline]
    fn add_ack(&mut self, guard: ClaimGuard, result: Option<Encoded>) {
        self.raise_durability(&guard.store);
        if self.acks.len() == self.acks.capacity() {
            self.make_room_for_acks();
        }
        self.acks.push(Ack::new(guard.token, result));
        self.claims.push(guard);
    }

    /// Commits, and answers each push in order. With an ack in it, it passes every bound;
    /// without one, it waits until all its queues have room.
    ///
    /// # Errors
    ///
    /// [`LeaseLost`](crate::Error::LeaseLost) if any claim is lost, and those of a push.
    pub fn commit(self) -> Result<Vec<Pushed>> {
        self.commit_within(Wait::Forever)
    }

    /// Like [`commit`](Self::commit), but a full queue gives [`Full`](crate::Error::Full) at once.
    pub fn try_commit(self) -> Result<Vec<Pushed>> {
        self.commit_within(Wait::Never)
    }

    fn commit_within(mut self, wait: Wait) -> Result<Vec<Pushed>> {
        self.check()?;
        let answers = self.store.backend().commit(self.pushes.jobs(), &self.acks, wait)?;
        self.claims.iter_mut().for_each(|guard| guard.settled = true);
        Ok(answers.into_vec())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.claims.iter().try_for_each(|guard| self.store.check_same(&guard.store))?;
        let ack_bytes: usize = self.acks.iter().map(Ack::commit_bytes).sum();
        self.store.backend().size_limits().check_commit(self.pushes.commit_bytes() + ack_bytes)
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("pushes", &self.pushes.jobs().len())
            .field("acks", &self.acks.len())
            .finish()
    }
}
