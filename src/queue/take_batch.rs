//! Taking a batch that ends before the first job that cannot be decoded.
//!
//! The jobs behind that one are given back. So that a run of bad jobs costs no more than their
//! number, a handle that has met one takes a single job next, and then twice as many each time.

use std::sync::atomic::Ordering::Relaxed;

use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use super::handle::PersistentQueue;
use crate::model::{Result, Settlement, TakeMode, TakeRequest, TakenJob, TakenJobs, Wait};

impl<T: DeserializeOwned> PersistentQueue<T> {
    pub(super) fn take_batch(&self, mode: TakeMode, max: usize) -> Result<Vec<Claim<T>>> {
        let mut claims = Vec::new();
        while claims.len() < max {
            let limit = self.batch_limit.0.load(Relaxed);
            let (wanted, wait) =
                (limit.min(max - claims.len()), if claims.is_empty() { Wait::Forever } else { Wait::Never });
            let mut jobs = TakenJobs::new();
            match self.take_jobs(&TakeRequest { max: wanted, ..self.request(mode, wait) }, &mut jobs) {
                // The jobs in hand are committed, so the error is left for the next call to meet.
                Err(_) if !claims.is_empty() => break,
                outcome => outcome?,
            };
            // A job that was running in a crash comes alone.
            let has_crashed = jobs.first().is_some_and(|job| job.record.details.crashed);
            if has_crashed && !claims.is_empty() {
                self.give_back(&jobs, None)?;
                break;
            }
            if !self.decode_into(&mut claims, &jobs)? || jobs.len() < wanted || has_crashed {
                break;
            }
            if wanted == limit {
                self.batch_limit.0.store(limit.saturating_mul(2), Relaxed);
            }
        }
        Ok(claims)
    }

    /// Returns whether all could be decoded.
    pub(super) fn decode_into(&self, claims: &mut Vec<Claim<T>>, jobs: &[TakenJob]) -> Result<bool> {
        claims.reserve(jobs.len());
        for (index, job) in jobs.iter().enumerate() {
            match job.decode() {
                Ok(value) => claims.push(Claim::new(value, job, ClaimGuard::new(self, job))),
                Err(error) => {
                    self.batch_limit.0.store(1, Relaxed);
                    // Only the call that has nothing else to return reports it.
                    let reported = claims.is_empty().then_some(error);
                    self.give_back(&jobs[index..], reported.as_ref().map(ToString::to_string).as_deref())?;
                    return reported.map_or(Ok(false), Err);
                }
            }
        }
        Ok(true)
    }

    /// With an error, the first job could not be decoded.
    pub(super) fn give_back(&self, jobs: &[TakenJob], error: Option<&str>) -> Result<()> {
        let guards = jobs.iter().map(|job| ClaimGuard::new(self, job)).collect();
        ClaimGuard::settle_all(guards, |index| match error {
            Some(error) if index == 0 => self.backend().settlement_for_undecodable(&jobs[0], error),
            _ => Settlement::Release,
        })
        .map(drop)
    }
}
