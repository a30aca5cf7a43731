//! Putting jobs in from a task.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::PersistentQueue;
use super::push::Pushes;
use super::sized::SizedQueue;
use super::transaction::Transaction;
use crate::backend::Backend;
use crate::backend::blocking_calls::{BlockingCalls, take_turns};
use crate::backend::timeouts::{IfDropped, within};
use crate::calls::Holds;
use crate::model::{Durability, JobId, JobOptions, PushResults, Pushed, Result, Settlement, Topic, Wait};
use crate::store::handle::Store;

/// # Pushing, async
///
/// Each is its blocking namesake. **A push whose future is dropped is whole or absent.** One that was waiting
/// for room is absent.
impl<T: Serialize + DeserializeOwned> PersistentQueue<T> {
    /// See [`push`](Self::push). If it is dropped, the job is whole or absent.
    pub async fn push_async(&self, value: &T) -> Result<JobId> {
        self.push_with_async(value, JobOptions::new()).await
    }

    /// See [`push_with`](Self::push_with). If it is dropped, the job is whole or absent.
    pub async fn push_with_async(&self, value: &T, options: JobOptions) -> Result<JobId> {
        self.push_one_async(None, value, options, Wait::Forever).await.map(Pushed::id)
    }

    /// See [`try_push`](Self::try_push). If it is dropped, the job is whole or absent.
    pub async fn try_push_async(&self, value: &T) -> Result<JobId> {
        self.push_one_async(None, value, JobOptions::new(), Wait::Never).await.map(Pushed::id)
    }

    /// See [`push_timeout`](Self::push_timeout). If it is dropped, the job is whole or absent. After its own
    /// timeout the job is absent, unless the error says that it [is in doubt](crate::Error::Unreachable).
    pub async fn push_timeout_async(&self, value: &T, timeout: Duration) -> Result<JobId> {
        let push = self.push_one_async(None, value, JobOptions::new(), Wait::For(timeout));
        within(self.backend(), timeout, IfDropped::InDoubt, push).await.map(Pushed::id)
    }

    /// See [`push_unique`](Self::push_unique). If it is dropped, the job is whole or absent.
    pub async fn push_unique_async(
        &self,
        key: impl AsRef<str>,
        value: &T,
        options: JobOptions,
    ) -> Result<Pushed> {
        self.push_one_async(Some(key.as_ref()), value, options, Wait::Forever).await
    }

    /// See [`push_batch`](Self::push_batch). If it is dropped, all jobs are stored or none.
    pub async fn push_batch_async<'a>(&self, values: impl IntoIterator<Item = &'a T>) -> Result<Vec<JobId>>
    where
        T: 'a,
    {
        let mut pushes = Pushes::default();
        values.into_iter().try_for_each(|value| pushes.add(self, None, value, JobOptions::new()))?;
        Ok(self.commit_async(pushes).await?.into_iter().map(Pushed::id).collect())
    }

    /// See [`push_unique_batch`](Self::push_unique_batch). If it is dropped, all jobs are stored or none.
    pub async fn push_unique_batch_async<'a, K: AsRef<str>>(
        &self,
        jobs: impl IntoIterator<Item = (K, &'a T)>,
        options: JobOptions,
    ) -> Result<Vec<Pushed>>
    where
        T: 'a,
    {
        let mut pushes = Pushes::default();
        jobs.into_iter()
            .try_for_each(|(key, value)| pushes.add(self, Some(key.as_ref()), value, options.clone()))?;
        Ok(self.commit_async(pushes).await?.into_vec())
    }

    #[inline]
    async fn push_one_async(
        &self,
        key: Option<&str>,
        value: &T,
        options: JobOptions,
        wait: Wait,
    ) -> Result<Pushed> {
        let job = self.prepare(key, value, options)?;
        Ok(self
            .store
            .commit_async(job, wait, |backend, job, wait| {
                backend.commit(std::slice::from_ref(job), &[], wait)
            })
            .await?[0])
    }

    async fn commit_async(&self, pushes: Pushes) -> Result<PushResults> {
        self.store
            .commit_async(pushes, Wait::Forever, |backend, pushes, wait| {
                backend.commit(pushes.jobs(), &[], wait)
            })
            .await
    }
}

impl Store {
    /// Commits pushes. In a store of its own a task commits within its poll, and then shares a sync with the others.
    #[inline]
    async fn commit_async<L: Send + Sync + 'static>(
        &self,
        load: L,
        wait: Wait,
        commit: fn(&Backend, &L, Wait) -> Result<PushResults>,
    ) -> Result<PushResults> {
        if self.durability() != Durability::Accepted || !self.blocking_calls().can_try_now() {
            return self.put(self.blocking_calls(), load, wait, commit).await;
        }
        let pushed = self.put(self.0.blocking_calls(Durability::ProcessCrash), load, wait, commit).await?;
        self.0.syncs.sync(self.backend()).await.map(|()| pushed)
    }

    /// Makes a call that may have to wait for room.
    #[inline]
    pub(crate) async fn put<L: Send + Sync + 'static, T: Send + 'static>(
        &self,
        blocking_calls: &BlockingCalls,
        load: L,
        wait: Wait,
        call: fn(&Backend, &L, Wait) -> Result<T>,
    ) -> Result<T> {
        take_turns().await;
        // Most are done here, without an allocation.
        if let Some(answer) =
            blocking_calls.try_now(|backend| call(backend, &load, Wait::Never)).filter(Result::is_ok)
        {
            return answer;
        }
        let load = Arc::new(load);
        let attempt = |wait| {
            let load = load.clone();
            blocking_calls.run(move |backend| call(backend, &load, wait))
        };
        self.backend().watches().until(wait, |_| None, attempt).await
    }

    pub(crate) async fn wait_until_async(&self, topic: Topic) -> Result<()> {
        self.blocking_calls().call_waiting(Holds(topic), Wait::Forever).await.map(drop)
    }
}

impl<T> SizedQueue<T> {
    /// See [`wait_for_room`](Self::wait_for_room). Dropping it changes nothing.
    pub async fn wait_for_room_async(&self) -> Result<()> {
        self.store.wait_until_async(self.room_for_one()).await
    }
}

impl Transaction {
    /// See [`commit`](Self::commit). If it is dropped, all of it is stored or none. One with an ack in it goes
    /// on to its end, once it has been polled.
    pub async fn commit_async(self) -> Result<Vec<Pushed>> {
        self.commit_within_async(Wait::Forever).await
    }

    /// See [`try_commit`](Self::try_commit). Dropping it is as with [`commit_async`](Self::commit_async).
    pub async fn try_commit_async(self) -> Result<Vec<Pushed>> {
        self.commit_within_async(Wait::Never).await
    }

    async fn commit_within_async(mut self, wait: Wait) -> Result<Vec<Pushed>> {
        self.check()?;
        self.claims.iter_mut().for_each(|guard| guard.settled = true);
        let Self { pushes, acks, store, .. } = self;
        let pushed = if acks.is_empty() {
            store
                .commit_async(pushes, wait, |backend, pushes, wait| backend.commit(pushes.jobs(), &[], wait))
                .await
        } else {
            let commit = move |backend: &Backend| backend.commit(pushes.jobs(), &acks, Wait::Never);
            let tokens = Vec::from_iter(self.claims.iter().map(|guard| (guard.token, Settlement::DROPPED)));
            match store.blocking_calls().try_now(&commit) {
                Some(pushed) => pushed.inspect_err(|_| {
                    store
                        .blocking_calls()
                        .leave("returning dropped claims", move |backend| backend.settle(&tokens).map(drop))
                }),
                // If that fails too, the leases have run out instead, and the caller has the first error.
                None => {
                    store
                        .blocking_calls()
                        .start(move |backend| commit(backend).inspect_err(|_| _ = backend.settle(&tokens)))
                        .await
                }
            }
        };
        Ok(pushed?.into_vec())
    }
}
