use std::fmt;
use std::time::Duration;

use super::claim::{Claim, ClaimGuard};
use crate::calls::Extend;
use crate::model::{JobId, Result, Settlement};

/// Jobs that were [claimed together](crate::PersistentQueue::claim_many), in their order.
///
/// Each method that ends it is that of a [`Claim`], for all of its jobs in one commit. A job may have been cancelled
/// meanwhile, or its lease may have run out. Such jobs are passed over, and the call returns their ids.
///
/// If it is dropped, its jobs are retried after their backoff.
///
/// ```
/// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
/// queue.push_batch(&[1, 2, 3])?;
/// let mut sent = queue.claim_many(sledq::Take::up_to(10))?.unwrap();
/// let refused = sent.split_off(2);
/// assert_eq!(sent.iter().sum::<u32>(), 3);
/// sent.ack()?;
/// refused.retry("the server took only two")?;
/// # Ok::<(), sledq::Error>(())
/// ```
#[must_use = "a dropped set counts as a failed attempt"]
pub struct ClaimSet<T> {
    claims: Vec<Claim<T>>,
}

impl<T> ClaimSet<T> {
    pub(crate) fn new(claims: Vec<Claim<T>>) -> Self {
        Self { claims }
    }

    /// How many jobs it has.
    pub fn len(&self) -> usize {
        self.claims.len()
    }

    /// Whether it has none, as after a timeout.
    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    /// The payloads.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> + DoubleEndedIterator + Clone {
        self.claims.iter().map(|claim| &**claim)
    }

    /// The claim on each job, with its id and its attempt.
    pub fn claims(&self) -> &[Claim<T>] {
        &self.claims
    }

    /// The claims, to be ended one by one.
    pub fn into_claims(mut self) -> Vec<Claim<T>> {
        std::mem::take(&mut self.claims)
    }

    /// Moves the jobs from the index `at` on into a set of their own. That is empty if there are none.
    pub fn split_off(&mut self, at: usize) -> Self {
        Self::new(self.claims.split_off(at.min(self.len())))
    }

    /// Splits it into the jobs that `is_first` holds for, and the others.
    pub fn partition(self, mut is_first: impl FnMut(&T) -> bool) -> (Self, Self) {
        let (first, others) = self.into_claims().into_iter().partition(|claim| is_first(claim));
        (Self::new(first), Self::new(others))
    }

    /// See [`Claim::extend`].
    pub fn extend(&self, duration: Duration) -> Result<Vec<JobId>> {
        let Some(first) = self.claims.first() else { return Ok(Vec::new()) };
        Ok(first.store().backend().call(&self.extension(duration))?.0)
    }

    pub(super) fn extension(&self, duration: Duration) -> Extend {
        Extend { claims: self.claims.iter().map(Claim::token).collect(), duration }
    }

    /// See [`Claim::ack`].
    pub fn ack(mut self) -> Result<Vec<JobId>> {
        self.settle(Settlement::Complete)
    }

    /// See [`Claim::retry`].
    pub fn retry(mut self, error: impl fmt::Display) -> Result<Vec<JobId>> {
        self.settle(Settlement::Retry { error: &error.to_string(), after: None })
    }

    /// See [`Claim::retry_after`].
    pub fn retry_after(mut self, delay: Duration, error: impl fmt::Display) -> Result<Vec<JobId>> {
        self.settle(Settlement::Retry { error: &error.to_string(), after: Some(delay) })
    }

    /// See [`Claim::fail`].
    pub fn fail(mut self, error: impl fmt::Display) -> Result<Vec<JobId>> {
        self.settle(Settlement::Fail { error: &error.to_string() })
    }

    /// See [`Claim::release`].
    pub fn release(mut self) -> Result<Vec<JobId>> {
        self.settle(Settlement::Release)
    }

    /// See [`Claim::snooze`].
    pub fn snooze(mut self, delay: Duration) -> Result<Vec<JobId>> {
        self.settle(Settlement::Snooze(delay))
    }

    fn settle(&mut self, settlement: Settlement) -> Result<Vec<JobId>> {
        Ok(ClaimGuard::settle_all(self.take_guards(), |_| settlement)?.0)
    }

    pub(super) fn take_guards(&mut self) -> Vec<ClaimGuard> {
        self.claims.drain(..).map(|claim| claim.into_value_and_guard().1).collect()
    }
}

impl<T> Drop for ClaimSet<T> {
    fn drop(&mut self) {
        #[cfg(feature = "async")]
        if self.claims.first().is_some_and(|claim| claim.guard.is_of_a_task) {
            return ClaimGuard::drop_all_later(self.take_guards());
        }
        if let Err(error) = self.settle(ClaimGuard::for_a_drop())
            && !error.is_job_gone()
        {
            error.report("returning a dropped set");
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for ClaimSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.claims).finish()
    }
}
