use std::time::Duration;

use super::payload::AnyPayload;
use super::queue::UntypedQueue;
use crate::model::{JobId, Result, Settlement, TakeMode, Wait};
use crate::queue::claim::{Claim, ClaimGuard};

/// A job that is to be removed once it is delivered. If this is dropped or its process dies, the job is as it was.
#[must_use = "the job stays unless the pop is finished"]
pub struct PendingPop {
    payload: AnyPayload,
    guard: ClaimGuard,
}

impl PendingPop {
    /// Takes the next job. `None` if none came in time.
    pub fn begin(queue: &UntypedQueue, timeout: Duration) -> Result<Option<Self>> {
        let wait = if timeout.is_zero() { Wait::Never } else { Wait::For(timeout) };
        let parts = queue.claim_as(TakeMode::Pop, wait)?.map(Claim::into_value_and_guard);
        Ok(parts.map(|(payload, guard)| Self { payload, guard }))
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.guard.token.id
    }

    /// Its payload.
    pub fn payload(&self) -> &AnyPayload {
        &self.payload
    }

    /// Removes the job, or fails with [`LeaseLost`](crate::Error::LeaseLost) if it was cancelled meanwhile.
    pub fn finish(mut self) -> Result<()> {
        self.settle(Settlement::Pop)
    }

    fn settle(&mut self, settlement: Settlement) -> Result<()> {
        let was_settled = std::mem::replace(&mut self.guard.settled, true);
        if was_settled { Ok(()) } else { self.guard.store.backend().settle_one(self.guard.token, settlement) }
    }
}

impl Drop for PendingPop {
    fn drop(&mut self) {
        if let Err(error) = self.settle(Settlement::Release)
            && !error.is_job_gone()
        {
            error.report("returning a job that was not delivered");
        }
    }
}
