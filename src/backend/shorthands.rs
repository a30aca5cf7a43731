//! Short ways to make the calls that every job passes. In this process, some of them spare a call its general form.

use std::sync::Arc;
use std::time::Instant;

use super::flavor::Backend;
use crate::calls::{Call, Commit, GetStatus, Holds, IsHeld, Settle, SignalQueue, TakeJobs};
use crate::engine::jobs::{push, take};
use crate::model::{
    Ack, Encoded, Error, JobId, LeaseToken, LostClaims, NewJob, PayloadId, PushResults, QueueId, QueueSignal,
    QueueStatus, Result, Settlement, TakeOutcome, TakeRequest, TakenJobs, Topic, Wait,
};
use crate::waiting::TimeLimit;

impl Backend {
    pub fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        self.call_waiting(&Commit { jobs: jobs.into(), acks: acks.into() }, wait)
    }

    /// A commit of one push without a key.
    pub fn push(&self, job: &NewJob, wait: Wait) -> Result<JobId> {
        let Some(local) = self.local() else {
            return Ok(self.commit(std::slice::from_ref(job), &[], wait)?[0].id());
        };
        local.engine().accept(|engine| match push::push_at_once(engine, job, wait, false)? {
            Some(id) => Ok(id),
            None => {
                let mut results = PushResults::new();
                push::commit(engine, std::slice::from_ref(job), &[], wait, &mut results)
                    .map(|()| results[0].id())
            }
        })
    }

    /// Acks one claim. If that fails, the attempt has failed for that reason.
    #[inline(always)]
    pub fn ack_or_drop(&self, ack: &Ack) -> Result<()> {
        self.commit_with(&[], ack).inspect_err(|error| self.fail_attempt(ack.token, error))
    }

    #[inline(always)]
    pub fn commit_with(&self, jobs: &[NewJob], ack: &Ack) -> Result<()> {
        match self.local() {
            Some(local) if jobs.is_empty() && ack.is_bare() => push::ack(local.engine(), ack.token),
            _ => self.commit(jobs, std::slice::from_ref(ack), Wait::Never).map(drop),
        }
    }

    #[cold]
    fn fail_attempt(&self, claim: LeaseToken, error: &Error) {
        if !matches!(error, Error::WouldBlock) {
            // If this fails too, the lease has run out instead, and the caller has the first error.
            let _ = self
                .settle(&[(claim, Settlement::Retry { error: &error.describe_failed_ack(), after: None })]);
        }
    }

    pub fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        self.call_waiting(&TakeJobs(request), request.wait)
    }

    /// Like [`take`](Self::take), for a caller that has room for the jobs and is spared moving them.
    pub fn take_into(&self, request: &TakeRequest, jobs: &mut TakenJobs) -> Result<TakeOutcome<()>> {
        match self.local() {
            Some(local) => take::take(local.engine(), request, jobs),
            None => Ok(self.take(*request)?.map(|taken| *jobs = taken)),
        }
    }

    /// The payload of the job that a take is likely to get, if that can be told cheaply. It spares a pop its second commit.
    pub fn peek(&self, queue: QueueId) -> Option<(PayloadId, Encoded)> {
        take::peek(self.local()?.engine(), queue)
    }

    /// Removes the job that was [peeked](Self::peek) at, if it is still the next. Returns whether it did.
    pub fn pop_peeked(&self, queue: QueueId, peeked: PayloadId) -> Result<bool> {
        self.local().map_or(Ok(false), |local| take::pop_peeked(local.engine(), queue, peeked))
    }

    pub fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        self.call(&Settle(claims.into()))
    }

    #[inline]
    pub fn settle_one(&self, claim: LeaseToken, settlement: Settlement) -> Result<()> {
        self.settle(&[(claim, settlement)])?.into_result()
    }

    pub fn is_held(&self, claim: LeaseToken) -> bool {
        self.call(&IsHeld { claim }).unwrap_or(false)
    }

    /// A queue that is deleted, or whose store is closed, looks closed and empty.
    pub fn status(&self, queue: QueueId) -> QueueStatus {
        self.call(&GetStatus { queue }).unwrap_or_else(|_| QueueStatus::gone())
    }

    pub fn signal(&self, queue: QueueId, signal: QueueSignal) {
        let _ = self.call(&SignalQueue { queue, signal });
    }

    /// Returns whether the topic held before the wait was over.
    pub fn wait_until(&self, topic: Topic, wait: Wait) -> Result<bool> {
        let _limit = TimeLimit::of(wait);
        match self.watches().block_until(
            wait,
            |holds| Holds(topic).awaits(holds),
            |_| self.call(&Holds(topic)),
        ) {
            // That it has not come in time is all that the caller asks. Its next call meets the error.
            Err(Error::Unreachable { .. }) if TimeLimit::end().is_some_and(|end| end <= Instant::now()) => {
                Ok(false)
            }
            held => held,
        }
    }

    /// Tells the open stores of this process apart.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(self.watches()).addr()
    }

    /// Fails unless a handle from the store with that identity may be used with this backend.
    pub fn check_identity(&self, identity: usize) -> Result<()> {
        let reason =
            "that queue, claim or batch belongs to another store; one commit or pool covers one store";
        if identity == self.identity() { Ok(()) } else { Err(Error::invalid(reason)) }
    }
}
