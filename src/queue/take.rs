//! Taking jobs out, and what happens to one that cannot be decoded.

use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use super::handle::PersistentQueue;
use crate::calls::Confirm;
use crate::model::{
    Error, Result, Settlement, TakeMode, TakeOutcome, TakeRequest, TakenJob, TakenJobs, Wait,
};
use crate::waiting::TimeLimit;

/// # Popping and claiming
///
/// A pop takes its job for good, so a crash just afterwards loses that job. A claim keeps
/// it in the store until it is acked, so it runs at least once.
///
/// A job that cannot be decoded as `T` moves to failed with its bytes, and that call returns
/// [`Decode`](Error::Decode). A batch just ends before it. No other job is touched. A job that a newer
/// version of `T` seems to have written is first retried with backoff, so that an updated worker can take it.
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// Waits for the next job and removes it. `None` once the queue is closed and finished, or stopped.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&7)?;
    /// queue.close();
    /// assert_eq!((queue.pop()?, queue.pop()?), (Some(7), None));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pop(&self) -> Result<Option<T>> {
        self.pop_one(Wait::Forever)
    }

    /// Like [`pop`](Self::pop), but `None` also if no job can start now.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// assert_eq!(queue.try_pop()?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_pop(&self) -> Result<Option<T>> {
        self.pop_one(Wait::Never)
    }

    /// Like [`pop`](Self::pop), but `None` also after `timeout`.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// assert_eq!(queue.pop_timeout(std::time::Duration::from_millis(1))?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pop_timeout(&self, timeout: Duration) -> Result<Option<T>> {
        let _limit = TimeLimit::after(timeout).enter();
        self.pop_one(Wait::For(timeout))
    }

    /// Waits for one job, and removes up to `max` that can start now. It is empty where
    /// [`pop`](Self::pop) gives `None`.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push_batch(&[1, 2, 3])?;
    /// assert_eq!(queue.pop_batch(2)?, [1, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pop_batch(&self, max: usize) -> Result<Vec<T>> {
        loop {
            // They are removed only once they are decoded, so that a bad one costs none behind it.
            if let Some(values) = remove_claimed(self.take_batch(TakeMode::Pop, max)?)? {
                return Ok(values);
            }
        }
    }

    /// Waits for the next job and claims it. `None` once the queue is closed and finished, or stopped.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&7)?;
    /// let job = queue.claim()?.unwrap();
    /// assert_eq!((*job, queue.counts().running), (7, 1));
    /// job.ack()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(self.request(TakeMode::Lease, Wait::Forever)).map(TakeOutcome::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also if no job can start now.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&7)?;
    /// while let Some(job) = queue.try_claim()? {
    ///     job.ack()?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(self.request(TakeMode::Lease, Wait::Never)).map(TakeOutcome::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also after `timeout`.
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Option<Claim<T>>> {
        let _limit = TimeLimit::after(timeout).enter();
        self.claim_one(self.request(TakeMode::Lease, Wait::For(timeout))).map(TakeOutcome::into_option)
    }

    /// Waits for one job, and claims up to `max` that can start now. It is empty where
    /// [`claim`](Self::claim) gives `None`.
    ///
    /// A job that was running in a crash comes alone, so that if it was the cause, it does not
    /// use up the attempts of others.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push_batch(&[1, 2, 3])?;
    /// for job in queue.claim_batch(10)? {
    ///     job.ack()?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim_batch(&self, max: usize) -> Result<Vec<Claim<T>>> {
        self.confirm(self.take_batch(TakeMode::UnconfirmedLease, max)?)
    }

    /// Counts claims that were taken as [`TakeMode::UnconfirmedLease`].
    pub(crate) fn confirm(&self, claims: Vec<Claim<T>>) -> Result<Vec<Claim<T>>> {
        if !claims.is_empty() {
            self.backend().call(&Confirm { claims: claims.iter().map(Claim::token).collect() })?;
        }
        Ok(claims)
    }

    /// A job leaves the store only once it is decoded. If the one that was peeked at is still the next, that takes
    /// one commit. Any other is claimed, decoded and then removed.
    #[inline(always)]
    fn pop_one(&self, wait: Wait) -> Result<Option<T>> {
        let backend = self.backend();
        if let Some((peeked, payload)) = &backend.peek(self.info.id)
            && let Ok(value) = payload.encoding.decode_catching(peeked.job, &payload.bytes)
        {
            let popped = backend.pop_peeked(self.info.id, *peeked);
            self.after_take();
            if popped? {
                return Ok(Some(value));
            }
        }
        self.pop_in_two_commits(wait)
    }

    #[inline(never)]
    fn pop_in_two_commits(&self, wait: Wait) -> Result<Option<T>> {
        loop {
            let popped = self.take_one(self.request(TakeMode::Pop, wait), |job| {
                let value = self.decode_or_set_aside(job)?;
                self.backend().settle_one(job.token, Settlement::Pop).map(|()| value)
            });
            // Before its removal the job was cancelled, or given to another since this process seemed dead.
            if !matches!(popped, Err(Error::LeaseLost)) {
                return popped.map(TakeOutcome::into_option);
            }
        }
    }

    #[inline]
    pub(crate) fn claim_one(&self, request: TakeRequest) -> Result<TakeOutcome<Claim<T>>> {
        self.take_one(request, |job| {
            Ok(Claim::new(self.decode_or_set_aside(job)?, job, ClaimGuard::new(self, job)))
        })
    }

    #[inline(always)]
    pub(crate) fn take_one<R>(
        &self,
        request: TakeRequest,
        open: impl FnOnce(&TakenJob) -> Result<R>,
    ) -> Result<TakeOutcome<R>> {
        let mut jobs = TakenJobs::new();
        match self.take_jobs(&request, &mut jobs)? {
            TakeOutcome::Taken(()) => open(&jobs[0]).map(TakeOutcome::Taken),
            TakeOutcome::Nothing => Ok(TakeOutcome::Nothing),
            TakeOutcome::Ended => Ok(TakeOutcome::Ended),
        }
    }

    #[inline(always)]
    pub(crate) fn decode_or_set_aside(&self, job: &TakenJob) -> Result<T> {
        job.decode().map_err(|error| self.settle_undecodable(job, error))
    }
}

impl<T> PersistentQueue<T> {
    #[cold]
    pub(crate) fn settle_undecodable(&self, job: &TakenJob, error: Error) -> Error {
        let (backend, text) = (self.backend(), error.to_string());
        backend.settle(&[(job.token, backend.settlement_for_undecodable(job, &text))]).err().unwrap_or(error)
    }
}

/// Pops the jobs of these claims. `None` if all of them were lost meanwhile, so that the caller must take others.
pub(super) fn remove_claimed<T>(claims: Vec<Claim<T>>) -> Result<Option<Vec<T>>> {
    let (values, guards): (Vec<_>, Vec<_>) = claims.into_iter().map(Claim::into_value_and_guard).unzip();
    let ids = Vec::from_iter(guards.iter().map(|guard| guard.token.id));
    let lost = FxHashSet::from_iter(ClaimGuard::settle_all(guards, |_| Settlement::Pop)?.0);
    if lost.is_empty() {
        return Ok(Some(values));
    }
    let popped = ids.iter().zip(values).filter(|(id, _)| !lost.contains(id));
    Ok((lost.len() < ids.len()).then(|| popped.map(|(_, value)| value).collect()))
}
