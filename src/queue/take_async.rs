//! Taking jobs from a task.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{Stream, stream};
use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use super::handle::PersistentQueue;
use crate::backend::blocking_calls::take_turns;
use crate::backend::timeouts::{IfDropped, within};
use crate::backend::undelivered::UndeliveredJobs;
use crate::calls::Confirm;
use crate::model::{
    Error, Result, Settlement, TakeMode, TakeOutcome, TakeRequest, TakenJob, TakenJobs, Wait,
};

/// # Taking, async
///
/// Each is its blocking namesake. **Dropping one of these futures loses no job and spends no attempt.**
///
/// A pop cannot wait once it has removed its job. So where that removal needs the disk or another process, it
/// follows the pop's return, and a crash in between brings the job back.
///
/// ```
/// # futures_executor::block_on(async {
/// let queue = sledq::Store::temporary()?.queue::<u32>("jobs")?;
/// queue.push_async(&7).await?;
/// let job = queue.claim_async().await?.unwrap();
/// assert_eq!(*job, 7);
/// job.ack_async().await
/// # }).unwrap();
/// ```
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// See [`pop`](Self::pop). Dropping it loses no job.
    pub async fn pop_async(&self) -> Result<Option<T>> {
        self.pop_one_async(Wait::Forever).await.map(TakeOutcome::into_option)
    }

    /// See [`try_pop`](Self::try_pop). Dropping it loses no job.
    pub async fn try_pop_async(&self) -> Result<Option<T>> {
        self.pop_one_async(Wait::Never).await.map(TakeOutcome::into_option)
    }

    /// See [`pop_timeout`](Self::pop_timeout). Dropping it loses no job.
    pub async fn pop_timeout_async(&self, timeout: Duration) -> Result<Option<T>> {
        let pop = self.pop_one_async(Wait::For(timeout));
        within(self.backend(), timeout, IfDropped::NoEffect, pop).await.map(TakeOutcome::into_option)
    }

    /// See [`pop_batch`](Self::pop_batch). Dropping it loses no job.
    pub async fn pop_batch_async(&self, max: usize) -> Result<Vec<T>> {
        Ok(self.remove_later(self.take_batch_async(TakeMode::Pop, max).await?))
    }

    pub(super) fn remove_later(&self, claims: Vec<Claim<T>>) -> Vec<T> {
        let (values, mut guards): (Vec<_>, Vec<_>) =
            claims.into_iter().map(Claim::into_value_and_guard).unzip();
        guards.iter_mut().for_each(|guard| guard.settled = true);
        let claims = Vec::from_iter(guards.iter().map(|guard| (guard.token, Settlement::Pop)));
        self.store
            .blocking_calls()
            .leave("removing popped jobs", move |backend| backend.settle(&claims).map(drop));
        values
    }

    /// See [`claim`](Self::claim). Dropping it spends no attempt.
    pub async fn claim_async(&self) -> Result<Option<Claim<T>>> {
        self.claim_one_async(self.request(TakeMode::Lease, Wait::Forever)).await.map(TakeOutcome::into_option)
    }

    /// See [`try_claim`](Self::try_claim). Dropping it spends no attempt.
    pub async fn try_claim_async(&self) -> Result<Option<Claim<T>>> {
        self.claim_one_async(self.request(TakeMode::Lease, Wait::Never)).await.map(TakeOutcome::into_option)
    }

    /// See [`claim_timeout`](Self::claim_timeout). Dropping it spends no attempt.
    pub async fn claim_timeout_async(&self, timeout: Duration) -> Result<Option<Claim<T>>> {
        let claim = self.claim_one_async(self.request(TakeMode::Lease, Wait::For(timeout)));
        within(self.backend(), timeout, IfDropped::NoEffect, claim).await.map(TakeOutcome::into_option)
    }

    /// See [`claim_batch`](Self::claim_batch). Dropping it spends no attempt.
    pub async fn claim_batch_async(&self, max: usize) -> Result<Vec<Claim<T>>> {
        Ok(self.confirm_later(self.take_batch_async(TakeMode::UnconfirmedLease, max).await?))
    }

    pub(crate) fn confirm_later(&self, claims: Vec<Claim<T>>) -> Vec<Claim<T>> {
        let confirm = Confirm { claims: claims.iter().map(Claim::token).collect() };
        self.store.blocking_calls().leave("counting claims", move |backend| backend.call(&confirm));
        claims
    }

    /// [`iter`](Self::iter) as a stream, which keeps the store open. Dropping it loses no job.
    pub fn stream(&self) -> impl Stream<Item = Result<T>> + Unpin + use<T> {
        Box::pin(stream::unfold(Some(self.clone()), |queue| async {
            go_on(queue.as_ref()?.pop_async().await, queue)
        }))
    }

    /// [`claims`](Self::claims) as a stream, which keeps the store open. Dropping it spends no attempt.
    pub fn claim_stream(&self) -> impl Stream<Item = Result<Claim<T>>> + Unpin + use<T> {
        Box::pin(stream::unfold(Some(self.clone()), |queue| async {
            go_on(queue.as_ref()?.claim_async().await, queue)
        }))
    }

    async fn pop_one_async(&self, wait: Wait) -> Result<TakeOutcome<T>> {
        self.take_one_async(self.request(TakeMode::Pop, wait), |value, &TakenJob { token, .. }| {
            self.store
                .blocking_calls()
                .leave("removing a popped job", move |backend| backend.settle_one(token, Settlement::Pop));
            value
        })
        .await
    }

    pub(crate) async fn claim_one_async(&self, request: TakeRequest) -> Result<TakeOutcome<Claim<T>>> {
        self.take_one_async(request, |value, job| self.claim_of(value, job)).await
    }

    #[inline]
    pub(crate) async fn take_one_async<R>(
        &self,
        request: TakeRequest,
        deliver: impl FnOnce(T, &TakenJob) -> R,
    ) -> Result<TakeOutcome<R>> {
        let job = match self.take_async(request).await? {
            TakeOutcome::Taken(undelivered) => undelivered.deliver().remove(0),
            TakeOutcome::Nothing => return Ok(TakeOutcome::Nothing),
            TakeOutcome::Ended => return Ok(TakeOutcome::Ended),
        };
        let error = match job.decode() {
            Ok(value) => return Ok(TakeOutcome::Taken(deliver(value, &job))),
            Err(error) => error,
        };
        Err(self.set_aside(job, error).await)
    }

    /// As in a blocking batch, a job that cannot be decoded ends it, and makes the next ones small.
    async fn take_batch_async(&self, mode: TakeMode, max: usize) -> Result<Vec<Claim<T>>> {
        let limit = self.batch_limit.0.load(Relaxed);
        let request = TakeRequest { max: max.min(limit), ..self.request(mode, Wait::Forever) };
        let taken = if max == 0 { None } else { self.take_async(request).await?.into_option() };
        let Some(undelivered) = taken else { return Ok(Vec::new()) };
        self.decode_async(undelivered.deliver()).await
    }

    pub(super) async fn decode_async(&self, jobs: TakenJobs) -> Result<Vec<Claim<T>>> {
        let mut rest = UndeliveredJobs::new(jobs, self.store.blocking_calls());
        let error = {
            let mut claims = Vec::new();
            let decoded = rest
                .jobs
                .iter()
                .try_for_each(|job| job.decode().map(|value| claims.push(self.claim_of(value, job))));
            rest.jobs.drain(..claims.len());
            if decoded.is_ok() {
                self.widen_batches()
            } else {
                self.batch_limit.0.store(1, Relaxed)
            }
            match decoded {
                Err(error) if claims.is_empty() => error,
                _ => return Ok(claims),
            }
        };
        Err(self.set_aside(rest.jobs.remove(0), error).await)
    }

    #[inline]
    pub(super) async fn take_async(&self, request: TakeRequest) -> Result<TakeOutcome<UndeliveredJobs>> {
        take_turns().await;
        let (store, awaits) = (&self.store, |taken: &TakeOutcome<UndeliveredJobs>| {
            matches!(taken, TakeOutcome::Nothing).then(|| request.topic())
        });
        store
            .backend()
            .watches()
            .until(request.wait, awaits, |wait| {
                store.0.takes.take(store.blocking_calls(), TakeRequest { wait, ..request })
            })
            .await
    }

    #[inline]
    fn claim_of(&self, value: T, job: &TakenJob) -> Claim<T> {
        let mut guard = ClaimGuard::new(self, job);
        guard.is_of_a_task = true;
        Claim::new(value, job, guard)
    }

    /// Fails a job that cannot be decoded, and returns the error for the caller.
    async fn set_aside(&self, job: TakenJob, error: Error) -> Error {
        let text = error.to_string();
        let stored = self.store.blocking_calls().start(move |backend| {
            backend.settle(&[(job.token, backend.settlement_for_undecodable(&job, &text))])
        });
        stored.await.err().unwrap_or(error)
    }
}

/// A stream goes on after an error that is about one job, and ends after any other.
fn go_on<V, Q>(taken: Result<Option<V>>, queue: Option<Q>) -> Option<(Result<V>, Option<Q>)> {
    let goes_on = matches!(taken, Ok(_) | Err(Error::Decode { .. }));
    Some((taken.transpose()?, queue.filter(|_| goes_on)))
}
