//! Running the closure.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::earlier::{CRASHES_TO_SET_ASIDE, SET_ASIDE};
use super::progress::Tally;
use crate::model::{Error, JobId, Result, catch_panic};
use crate::queue::claim::Claim;
use crate::queue::handle::PersistentQueue;

pub(super) struct Worker<'a, I, F> {
    pub queue: &'a PersistentQueue<I>,
    pub tally: &'a Tally,
    pub attempts: u32,
    pub function: F,
}

impl<I: DeserializeOwned, R: Serialize, E: Display, F: Fn(&I) -> Result<R, E>> Worker<'_, I, F> {
    /// Until the queue is closed and finished, or stopped.
    pub fn run(&self) -> Result<()> {
        loop {
            match self.queue.claim().and_then(|claim| claim.map(|claim| self.apply(claim)).transpose()) {
                Ok(None) => return Ok(()),
                Ok(Some(())) => {}
                // The job has failed or was cancelled, which its result will say.
                Err(Error::Decode { .. } | Error::LeaseLost) => self.tally.note_done(),
                Err(error) => return Err(error),
            }
        }
    }

    /// For once the queue is closed and finished. Those with the fewest crashes go first, so the guilty one holds up no other.
    pub fn run_alone(&self, mut suspects: Vec<(usize, JobId)>) -> Result<()> {
        suspects.sort_unstable();
        for (crashes, id) in suspects {
            self.queue.store().retry(id)?;
            if crashes >= CRASHES_TO_SET_ASIDE {
                self.queue.try_claim()?.map_or(Ok(()), |claim| claim.fail(SET_ASIDE))?;
                self.tally.note_done();
            }
            self.run()?;
        }
        Ok(())
    }

    fn apply(&self, claim: Claim<I>) -> Result<()> {
        let outcome = catch_panic(|| {
            let result = (self.function)(&claim).map_err(|error| format!("{error:#}"))?;
            claim.encode_result(&result).map_err(|error| format!("its result cannot be stored: {error}"))
        });
        match outcome.unwrap_or_else(|message| Err(format!("it panicked: {message}"))) {
            Ok(result) => claim.ack_with_encoded(result)?,
            Err(error) if claim.attempt() < self.attempts => return claim.retry(error),
            Err(error) => claim.fail(error)?,
        }
        self.tally.note_done();
        Ok(())
    }
}
