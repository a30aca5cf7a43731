//! Taking jobs out, and what happens to one that cannot be decoded.

use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use super::handle::PersistentQueue;
use crate::model::{
    Encoded, Error, Result, Settlement, TakeMode, TakeOutcome, TakeRequest, TakenJob, Wait, catch_panic,
};

/// # Popping and claiming
///
/// A pop removes its job in one commit, so a crash just afterwards loses that job. A claim keeps
/// it in the store until it is acked, so it runs at least once.
///
/// A job that cannot be decoded as `T` moves to failed with its bytes, and that call returns
/// [`Decode`](Error::Decode). A batch just ends before it. No other job is touched.
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// Waits for the next job and removes it. `None` once the queue is closed and finished, or stopped.
    pub fn pop(&self) -> Result<Option<T>> {
        self.pop_one(Wait::Forever, false).map(TakeOutcome::into_option)
    }

    /// Like [`pop`](Self::pop), but `None` also if no job can start now.
    pub fn try_pop(&self) -> Result<Option<T>> {
        self.pop_one(Wait::Never, false).map(TakeOutcome::into_option)
    }

    /// Like [`pop`](Self::pop), but `None` also after `timeout`.
    pub fn pop_timeout(&self, timeout: Duration) -> Result<Option<T>> {
        self.pop_one(Wait::For(timeout), false).map(TakeOutcome::into_option)
    }

    /// Waits for one job, and removes up to `max` that can start now. It is empty where
    /// [`pop`](Self::pop) gives `None`.
    pub fn pop_batch(&self, max: usize) -> Result<Vec<T>> {
        loop {
            // They are removed only once they are decoded, so that a bad one costs none behind it.
            let (values, guards): (Vec<_>, Vec<_>) =
                self.claim_many(TakeMode::DeferredPop, max)?.into_iter().map(Claim::into_parts).unzip();
            let ids = Vec::from_iter(guards.iter().map(|guard| guard.token.id));
            let lost = FxHashSet::from_iter(ClaimGuard::settle_all(guards, |_| Settlement::Pop)?.0);
            if lost.is_empty() {
                return Ok(values);
            } else if lost.len() < ids.len() {
                let popped = ids.iter().zip(values).filter(|(id, _)| !lost.contains(id));
                return Ok(popped.map(|(_, value)| value).collect());
            }
        }
    }

    /// Waits for the next job and claims it. `None` once the queue is closed and finished, or stopped.
    pub fn claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(Wait::Forever, false).map(TakeOutcome::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also if no job can start now.
    pub fn try_claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(Wait::Never, false).map(TakeOutcome::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also after `timeout`.
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Option<Claim<T>>> {
        self.claim_one(Wait::For(timeout), false).map(TakeOutcome::into_option)
    }

    /// Waits for one job, and claims up to `max` that can start now. It is empty where
    /// [`claim`](Self::claim) gives `None`.
    ///
    /// A job that was running in a crash comes alone, so that if it was the cause, it does not
    /// use up the attempts of others.
    pub fn claim_batch(&self, max: usize) -> Result<Vec<Claim<T>>> {
        let claims = self.claim_many(TakeMode::UnconfirmedLease, max)?;
        if !claims.is_empty() {
            self.backend().confirm(&Vec::from_iter(claims.iter().map(Claim::token)))?;
        }
        Ok(claims)
    }

    #[inline]
    pub(crate) fn pop_one(&self, wait: Wait, as_receiver: bool) -> Result<TakeOutcome<T>> {
        loop {
            match self.take_one(TakeMode::Pop, wait, as_receiver, |job| self.finish_pop(job)) {
                // Before its removal the job was cancelled, or given to another since this process seemed dead.
                Err(Error::LeaseLost) => {}
                popped => return popped,
            }
        }
    }

    #[inline]
    fn finish_pop(&self, job: &TakenJob) -> Result<T> {
        let settle = |settlement: Settlement| self.backend().settle_one(job.token, settlement);
        match (self.decode(job), job.is_removed()) {
            (Ok(value), true) => Ok(value),
            (Ok(value), false) => settle(Settlement::Pop).map(|()| value),
            (Err(error), true) => self.backend().restore_as_failed(job, &error.to_string()).and(Err(error)),
            (Err(error), false) => settle(Settlement::Fail { error: &error.to_string() }).and(Err(error)),
        }
    }

    #[inline]
    pub(crate) fn claim_one(&self, wait: Wait, as_receiver: bool) -> Result<TakeOutcome<Claim<T>>> {
        self.take_one(TakeMode::Lease, wait, as_receiver, |job| {
            let guard = ClaimGuard::new(self, job);
            match self.decode(job) {
                Ok(value) => Ok(Claim::new(value, job, guard)),
                Err(error) => {
                    let text = error.to_string();
                    ClaimGuard::settle_all(vec![guard], |_| Settlement::Fail { error: &text }).and(Err(error))
                }
            }
        })
    }

    #[inline]
    fn take_one<R>(
        &self,
        mode: TakeMode,
        wait: Wait,
        as_receiver: bool,
        open: impl FnOnce(&TakenJob) -> Result<R>,
    ) -> Result<TakeOutcome<R>> {
        match &self.take_jobs(TakeRequest { queue: self.info.id, mode, max: 1, as_receiver, wait })? {
            TakeOutcome::Taken(jobs) => open(&jobs[0]).map(TakeOutcome::Taken),
            TakeOutcome::Nothing => Ok(TakeOutcome::Nothing),
            TakeOutcome::Ended => Ok(TakeOutcome::Ended),
        }
    }

    /// The job has left the ready tree by now, so even a `Deserialize` that panics must not lose it.
    #[inline]
    pub(crate) fn decode(&self, job: &TakenJob) -> Result<T> {
        let Encoded { bytes, encoding } = &job.payload;
        catch_panic(|| encoding.decode(job.id(), bytes)).unwrap_or_else(|_| {
            Err(Error::Decode {
                id: job.id(),
                codec: encoding.codec(),
                reason: "its `Deserialize` panicked".to_owned(),
            })
        })
    }
}
