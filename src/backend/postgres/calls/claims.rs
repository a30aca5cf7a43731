//! Taking jobs, and ending claims.

use serde_json::{Value, json};

use crate::backend::postgres::link::call::call;
use crate::backend::postgres::link::rows::{ClaimEnd, Fate};
use crate::backend::postgres::remote::Remote;
use crate::model::{
    Encoded, Error, LeaseNo, LeaseToken, LostClaims, QueueId, Result, Settlement, TakeMode, TakeOutcome,
    TakeRequest, TakenJob, TakenJobs,
};

impl Remote {
    /// One try.
    pub fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        self.check_open()?;
        if self.session.is_stopped(request.queue) {
            return Ok(TakeOutcome::Ended);
        }
        let mode = match request.mode {
            TakeMode::Pop => "pop",
            TakeMode::InHand => "in_hand",
            TakeMode::Lease => "lease",
            TakeMode::UnconfirmedLease => "unconfirmed",
            TakeMode::UntilSettled => "held",
            TakeMode::Blameless => "blameless",
        };
        let jobs = self.start_jobs(request.queue, mode, request.max)?;
        Ok(match jobs.is_empty() {
            false => TakeOutcome::Taken(jobs),
            true if self.outlook(request.queue)?.gives_no_more(request.as_receiver) => TakeOutcome::Ended,
            true => TakeOutcome::Nothing,
        })
    }

    pub fn start_jobs(&self, queue: QueueId, mode: &str, max: usize) -> Result<TakenJobs> {
        self.arm_schedules(queue)?;
        let shown = self.take_jobs(call!("take", queue, mode, max, self.size_limits.commit_bytes))?;
        let tokens = Vec::from_iter(shown.iter().map(|job| LeaseToken {
            queue,
            id: job.row.id,
            lease: LeaseNo(job.row.lease.unwrap_or(0)),
        }));
        let mut taken = TakenJobs::new();
        for (job, &token) in shown.into_iter().zip(&tokens) {
            let defined = self
                .with_definition(job)
                .inspect_err(|_| self.session.lapse_later(tokens.iter().copied()))?;
            taken.extend(defined.map(|(job, definition)| TakenJob {
                token,
                max_attempts: job.record.details.max_attempts.unwrap_or(definition.settings.max_attempts),
                payload: Encoded { bytes: job.body, encoding: definition.encoding(job.record.shape) },
                record: job.record,
            }));
        }
        Ok(taken)
    }

    pub fn complete(&self, claim: LeaseToken) -> Result<()> {
        self.end_claims(vec![ClaimEnd::new(claim, "complete", None, None)])?.into_result()
    }

    pub fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        self.check_open()?;
        let row = |&(claim, settlement): &(LeaseToken, Settlement)| {
            let (how, error, delay) = match settlement {
                Settlement::Pop => ("pop", None, None),
                Settlement::Retry { error, after } => ("retry", Some(error), after),
                Settlement::Fail { error } => ("fail", Some(error), None),
                Settlement::Release => ("release", None, None),
                Settlement::Snooze(delay) => ("release", None, Some(delay)),
                Settlement::Lost { crashed } => (if crashed { "crash" } else { "lapse" }, None, None),
            };
            if let Some(error) = error {
                crate::model::log::trace!(WARN, id = claim.id.0, error = error, "an attempt failed");
            }
            ClaimEnd::new(claim, how, error, delay)
        };
        self.end_claims(claims.iter().map(row).collect())
            .inspect_err(|_| self.session.lapse_later(claims.iter().map(|(claim, _)| *claim)))
    }

    pub fn lapse(&self, claims: &[LeaseToken]) -> Result<()> {
        let ends = Vec::from_iter(claims.iter().map(|&claim| ClaimEnd::new(claim, "lapse", None, None)));
        if ends.is_empty() { Ok(()) } else { self.send_ends(ends).map(drop) }
    }

    /// Workers that end their claims at the same time share a commit.
    fn end_claims(&self, ends: Vec<ClaimEnd>) -> Result<LostClaims> {
        self.check_open()?;
        let jobs = Vec::from_iter(ends.iter().map(|end| end.claim.id));
        let fates = self.settlements.run(ends, |callers| {
            let sizes = Vec::from_iter(callers.iter().map(Vec::len));
            let mut fates = self.send_ends(callers.into_iter().flatten().collect()).map(Vec::into_iter);
            let share =
                |size| fates.as_mut().map(|fates| fates.take(size).collect()).map_err(|error| error.clone());
            sizes.into_iter().map(share).collect()
        })?;
        if fates.contains(&Fate::QueueDeleted) {
            return Err(Error::QueueDeleted);
        }
        Ok(LostClaims(
            jobs.into_iter().zip(fates).filter(|(_, fate)| *fate == Fate::Lost).map(|(id, _)| id).collect(),
        ))
    }

    /// The server gets them in the order of their ids, in which it locks them.
    fn send_ends(&self, ends: Vec<ClaimEnd>) -> Result<Vec<Fate>> {
        let mut ends = Vec::from_iter(ends.into_iter().enumerate());
        ends.sort_by_key(|(_, end)| end.claim.id);
        let column =
            |of: fn(&LeaseToken) -> u64| Vec::from_iter(ends.iter().map(|(_, end)| of(&end.claim) as i64));
        let fates: Vec<Fate> = self.write(call!(
            "settle",
            column(|claim| claim.queue.0.into()),
            column(|claim| claim.id.0),
            column(|claim| claim.lease.0),
            json!(Vec::from_iter(ends.iter().map(|(_, end)| end)))
        ))?;
        let mut fates = Vec::from_iter(ends.iter().map(|(index, _)| *index).zip(fates));
        fates.sort_by_key(|(index, _)| *index);
        Ok(fates.into_iter().map(|(_, fate)| fate).collect())
    }
}

/// For the functions that only need to know which claims are meant.
pub fn claim_rows(claims: &[LeaseToken]) -> Value {
    claims
        .iter()
        .map(|claim| json!({ "queue": claim.queue.0, "id": claim.id, "lease": claim.lease.0 }))
        .collect()
}
