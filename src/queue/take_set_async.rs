//! Taking sets from a task.

use serde::de::DeserializeOwned;

use super::claim::Claim;
use super::claim_set::ClaimSet;
use super::handle::PersistentQueue;
use crate::backend::timeouts::{IfDropped, within};
use crate::backend::undelivered::UndeliveredJobs;
use crate::calls::Holds;
use crate::model::{Result, Take, TakeMode, TakeOutcome, TakeRequest, Wait};

/// # Sets, async
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// See [`claim_many`](Self::claim_many). Dropping it spends no attempt.
    pub async fn claim_many_async(&self, take: Take) -> Result<Option<ClaimSet<T>>> {
        let taken = self.take_set_async(take, self.request(TakeMode::UnconfirmedLease, Wait::Never)).await?;
        Ok(taken.map(|claims| ClaimSet::new(self.confirm_later(claims))))
    }

    /// See [`pop_many`](Self::pop_many). Dropping it loses no job.
    pub async fn pop_many_async(&self, take: Take) -> Result<Option<Vec<T>>> {
        let taken = self.take_set_async(take, self.request(TakeMode::Pop, Wait::Never)).await?;
        Ok(taken.map(|claims| self.remove_later(claims)))
    }

    pub(crate) async fn take_set_async(
        &self,
        take: Take,
        request: TakeRequest,
    ) -> Result<Option<Vec<Claim<T>>>> {
        let (calls, clock, plan) =
            (self.store.blocking_calls(), self.backend().clock(), self.plan_set(take, request)?);
        let taking = async {
            loop {
                if let Some(filled) = plan.linger {
                    calls.call_waiting(Holds(filled), plan.time_left(clock)).await?;
                }
                match self.take_async(plan.request(clock)).await? {
                    TakeOutcome::Nothing if !plan.is_over(clock) => {}
                    outcome => return Ok(outcome),
                }
            }
        };
        let taken = match take.timeout {
            Some(timeout) => within(self.backend(), timeout, IfDropped::NoEffect, taking).await?,
            None => taking.await?,
        };
        let mut jobs = match taken {
            TakeOutcome::Taken(undelivered) => undelivered.deliver(),
            TakeOutcome::Nothing => return Ok(Some(Vec::new())),
            TakeOutcome::Ended => return Ok(None),
        };
        let kept = self.halving.jobs_to_keep(jobs.iter());
        drop(UndeliveredJobs::new(jobs.drain(kept..).collect(), calls));
        self.decode_async(jobs).await.map(Some)
    }
}
