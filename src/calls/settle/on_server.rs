//! Ending claims on the server.

use crossbeam_channel::SendError;
use serde_json::{Value, json};

use crate::model::{Error, LeaseToken, LostClaims, Result, Settlement};
use crate::postgres::Server;
use crate::postgres::link::call::sql;
use crate::postgres::link::rows::{ClaimEnd, Fate};
use crate::postgres::remote::Remote;
use crate::waiting::TimeLimit;

impl Server {
    /// A failure would give the claims up, so a call with a time limit gets a thread that can be left behind.
    pub fn settle_in_time(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        let Some(cutoff) = TimeLimit::cutoff() else { return self.settle(claims) };
        self.check_open()?;
        let claims = Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.owned())));
        let (remote, (answer_tx, answer_rx)) = (self.remote.clone(), crossbeam_channel::bounded(0));
        let settle = move || {
            let claims =
                Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.borrowed())));
            if let Err(SendError(Err(error))) = answer_tx.send(remote.settle(&claims)) {
                error.report("a job that was popped may come again");
            }
        };
        std::thread::Builder::new()
            .name("sledq-overdue".to_owned())
            .spawn(settle)
            .map_err(Error::no_thread)?;
        answer_rx.recv_deadline(cutoff).unwrap_or_else(|_| {
            TimeLimit::spend_grace();
            Ok(LostClaims::default())
        })
    }
}

impl Remote {
    pub fn complete(&self, claim: LeaseToken) -> Result<()> {
        if self.check_open().is_ok() && self.ahead.defer_ack(claim) {
            return Ok(());
        }
        self.end_claims(vec![ClaimEnd::new(claim, "complete", None, None)])?.into_result()
    }

    pub fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        self.check_open()?;
        let row = |&(claim, settlement): &(LeaseToken, Settlement)| {
            let (how, error, delay) = match settlement {
                Settlement::Pop => ("pop", None, None),
                Settlement::Complete => ("complete", None, None),
                Settlement::Retry { error, after } => ("retry", Some(error), after),
                Settlement::Fail { error } => ("fail", Some(error), None),
                Settlement::Release => ("release", None, None),
                Settlement::Snooze(delay) => ("release", None, Some(delay)),
                Settlement::Lost { crashed } => (if crashed { "crash" } else { "lapse" }, None, None),
            };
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
    pub fn send_ends(&self, ends: Vec<ClaimEnd>) -> Result<Vec<Fate>> {
        let mut ends = Vec::from_iter(ends.into_iter().enumerate());
        ends.sort_by_key(|(_, end)| end.claim.id);
        let column =
            |of: fn(&LeaseToken) -> u64| Vec::from_iter(ends.iter().map(|(_, end)| of(&end.claim) as i64));
        let fates: Vec<Fate> = self.ending_claims(|| {
            self.write(sql!(
                "settle",
                column(|claim| claim.queue.0.into()),
                column(|claim| claim.id.0),
                column(|claim| claim.lease.0),
                json!(Vec::from_iter(ends.iter().map(|(_, end)| end)))
            ))
        })?;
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
