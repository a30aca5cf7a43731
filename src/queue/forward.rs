//! Draining a queue into one of another store.
//!
//! No commit spans two stores. So a job is held here, pushed there under a unique key, and then removed
//! here. After a kill between the last two, the key turns the second push away.

use std::time::Duration;

use super::handle::PersistentQueue;
use crate::calls::SyncStore;
use crate::model::{
    Codec, Condition, Error, Hold, JobOptions, NewJob, Result, Settlement, TakeMode, TakeOutcome,
    TakeRequest, TakenJob, Topic, Wait,
};

const JOBS_PER_COMMIT: usize = 256;
/// More than a copy has in its key, group and record.
const BYTES_BESIDE_PAYLOAD: usize = 2048;
/// A forwarder that was killed must be back within this time, or its last jobs may arrive twice.
const KEY_HOLD: Duration = Duration::from_secs(30 * 24 * 3600);
const PAUSE: Duration = Duration::from_secs(1);

/// # Forwarding
impl<T> PersistentQueue<T> {
    /// Moves each job to `to` as it becomes ready, until this queue is stopped, or closed and finished.
    /// Returns how many. While `to` is out of reach or full, the jobs stay here and it keeps trying.
    ///
    /// Each arrives once, whatever is killed, if the forwarding goes on within 30 days. It keeps its payload,
    /// score, group, attempt limit, backoff and time limit, and gets a new id. Its unique key stays
    /// behind, where it counts as popped. One that is too large for `to` fails here.
    ///
    /// A flow cannot span stores. So a job that is in a batch, or has prerequisites, dependents or steps, stays ready
    /// here, and the call ends with [`Invalid`](Error::Invalid).
    ///
    /// ```
    /// use sledq::Store;
    ///
    /// let (outbox, central) = (Store::temporary()?.queue("mail")?, Store::temporary()?.queue::<u32>("mail")?);
    /// outbox.push(&7)?;
    /// outbox.close();
    /// assert_eq!(outbox.forward(&central)?, 1);
    /// assert_eq!(central.pop()?, Some(7));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn forward(&self, to: &Self) -> Result<u64> {
        let (mut moved, mut is_held_up) = (0, false);
        loop {
            match self.forward_some(to, Wait::Forever) {
                Ok(Some(jobs)) => (moved, is_held_up) = (moved + jobs, false),
                Ok(None) => return Ok(moved),
                Err(error @ (Error::Unreachable { .. } | Error::Full { .. } | Error::Importing)) => {
                    if !std::mem::replace(&mut is_held_up, true) {
                        error.report("forwarding is held up, and keeps trying");
                    }
                    self.backend()
                        .wait_until(Topic::Queue(self.info.id, Condition::Stopped), Wait::For(PAUSE))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Like [`forward`](Self::forward), for the jobs that can start now. It ends at the first error.
    pub fn try_forward(&self, to: &Self) -> Result<u64> {
        std::iter::from_fn(|| self.forward_some(to, Wait::Never).transpose()).sum()
    }

    /// `None` if there was no job.
    fn forward_some(&self, to: &Self, wait: Wait) -> Result<Option<u64>> {
        if self.info.id == to.info.id && self.backend().canonical_name() == to.backend().canonical_name() {
            return Err(Error::invalid("a queue cannot be forwarded to itself; name another"));
        }
        let there = to.status();
        let max = there
            .bound
            .map_or(JOBS_PER_COMMIT, |max| max.saturating_sub(there.len()).clamp(1, JOBS_PER_COMMIT));
        let request = TakeRequest { max, ..self.request(TakeMode::Blameless, wait) };
        let TakeOutcome::Taken(jobs) = self.backend().take(request)? else { return Ok(None) };

        let (jobs, in_flows): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| job.record.details.flow.is_none());
        let (mut copies, mut refusals) = (Vec::new(), Vec::new());
        for job in &jobs {
            refusals.push(
                self.copy_for(to, job).map(|copy| copies.push(copy)).err().map(|error| error.to_string()),
            );
        }
        // The copies must survive a power cut before the jobs go from here.
        let pushed = to.push_copies(&copies).and_then(|()| to.backend().call(&SyncStore));
        let mut ends = Vec::from_iter(jobs.iter().zip(&refusals).map(|(job, refusal)| match refusal {
            Some(error) => (job.token, Settlement::Fail { error }),
            None => (job.token, if pushed.is_ok() { Settlement::Pop } else { Settlement::Release }),
        }));
        ends.extend(in_flows.iter().map(|job| (job.token, Settlement::Release)));
        pushed.and(self.backend().settle(&ends))?;
        match in_flows.first() {
            None => Ok(Some(copies.len() as u64)),
            Some(job) => Err(Error::invalid(format!(
                "job {} is part of a flow, which cannot follow it to another store, so it stays; work it here or cancel it, and then go on",
                job.id()
            ))),
        }
    }

    /// In several commits if need be. Should only some succeed, their keys turn those away the next time.
    fn push_copies(&self, copies: &[NewJob]) -> Result<()> {
        let largest = copies.iter().map(|copy| copy.payload.bytes.len()).max().unwrap_or(0);
        let jobs = self.backend().size_limits().commit_bytes / (largest + BYTES_BESIDE_PAYLOAD);
        copies
            .chunks(jobs.max(1))
            .try_for_each(|copies| self.backend().commit(copies, &[], Wait::Never).map(drop))
    }

    fn copy_for(&self, to: &Self, job: &TakenJob) -> Result<NewJob> {
        // The time of its push tells it from the job with the same id in another store.
        let key = format!("forwarded {} {} {}", self.info.name, job.id(), job.record.created.0);
        let details = &job.record.details;
        let options = JobOptions {
            max_attempts: details.max_attempts,
            backoff: details.backoff.map(Box::new),
            time_limit: details.time_limit,
            group: details.group.clone(),
            for_handler: details.for_handler.clone(),
            ..JobOptions::new().score(job.record.score).hold_key(Hold::For(KEY_HOLD))
        };
        let payload = |_, max_bytes| {
            let payload = job.plain_payload()?;
            Codec::check_payload_size(payload.bytes.len(), max_bytes).map(|()| payload)
        };
        to.prepare_for(None, Some(&key), payload, options)
    }
}
