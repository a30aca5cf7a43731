use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::PersistentQueue;
use crate::engine::{Outcome, Taken, Ticket};
use crate::{Codec, JobId, Progress, Result, Store};

/// A job that this thread is working on. It dereferences to the payload.
///
/// The job stays in the store until the claim ends. If the process dies or the lease runs out,
/// the job is ready again; if the claim is dropped, it is retried after its backoff. Each of
/// those uses up an attempt, and fails the job if that was its last.
///
/// Once the lease has run out or the job was cancelled, every method that returns a `Result` fails
/// with [`LeaseLost`](crate::Error::LeaseLost) and changes nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?; let mail = sledq::PersistentQueue::<String>::open(dir.path())?;
/// # fn send(_: &str) -> std::io::Result<()> { Ok(()) }
/// # mail.push(&"hello".to_owned())?;
/// while let Some(claim) = mail.try_claim()? {
///     match send(&claim) {
///         Ok(()) => claim.ack()?,
///         Err(error) => claim.retry(error)?,
///     }
/// }
/// assert!(mail.is_finished());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a dropped claim counts as a failed attempt"]
pub struct Claim<T> {
    value: T,
    attempt: u32,
    group: Option<Arc<str>>,
    held: Held,
}

impl<T> Claim<T> {
    #[inline]
    pub(super) fn new(value: T, job: &Taken, held: Held) -> Self {
        Self { value, attempt: job.record.attempts, group: job.record.details.group.clone(), held }
    }

    pub(super) fn into_parts(self) -> (T, Held) {
        (self.value, self.held)
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.held.ticket.id
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// Makes the lease last at least `duration` from now.
    pub fn extend(&self, duration: Duration) -> Result<()> {
        self.held.store.engine().extend(self.held.ticket, duration)
    }

    /// Stores how far the work has come, for [`Job::progress`](crate::Job::progress).
    pub fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        self.held.store.engine().report_progress(self.held.ticket, Progress { done, total })
    }

    /// The job is completed.
    pub fn ack(self) -> Result<()> {
        self.held.settle(Outcome::Ack(None))
    }

    /// The job is completed, and is kept with `result`. If that cannot be encoded, the claim is dropped.
    pub fn ack_with<R: Serialize + ?Sized>(self, result: &R) -> Result<()> {
        let result = self.held.encode_result(result)?;
        self.held.settle(Outcome::Ack(Some(&result)))
    }

    /// This attempt failed. The job runs again after its backoff, or fails for good if this was
    /// its last attempt.
    pub fn retry(self, error: impl fmt::Display) -> Result<()> {
        self.held.settle(Outcome::Retry { error: &error.to_string(), after: None })
    }

    /// Like [`retry`](Self::retry), with `delay` in place of the backoff.
    pub fn retry_after(self, delay: Duration, error: impl fmt::Display) -> Result<()> {
        self.held.settle(Outcome::Retry { error: &error.to_string(), after: Some(delay) })
    }

    /// The job has failed for good, and is kept with `error`.
    pub fn fail(self, error: impl fmt::Display) -> Result<()> {
        self.held.settle(Outcome::Fail { error: &error.to_string() })
    }

    /// The job is ready again, in its old place, and gets this attempt back.
    pub fn release(self) -> Result<()> {
        self.held.settle(Outcome::Release)
    }

    /// The job runs again after `delay`, and gets this attempt back.
    pub fn snooze(self, delay: Duration) -> Result<()> {
        self.held.settle(Outcome::Snooze(delay))
    }
}

impl<T> Deref for Claim<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Claim<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("id", &self.id())
            .field("attempt", &self.attempt)
            .field("payload", &self.value)
            .finish()
    }
}

/// A claim without its payload. Whatever happens to it, its job does not stay running.
pub(super) struct Held {
    pub store: Store,
    pub ticket: Ticket,
    codec: Codec,
    pub settled: bool,
}

impl Held {
    #[inline]
    pub fn new<T>(queue: &PersistentQueue<T>, job: &Taken) -> Self {
        Self { store: queue.store.clone(), ticket: job.ticket, codec: queue.info.codec, settled: false }
    }

    pub fn encode_result<R: Serialize + ?Sized>(&self, result: &R) -> Result<Arc<[u8]>> {
        self.codec.encode(result, self.store.engine().max_payload_bytes)
    }

    #[inline]
    fn settle(mut self, outcome: Outcome) -> Result<()> {
        self.settled = true;
        self.store.engine().settle(self.ticket, outcome)
    }

    /// Ends claims of one queue in one commit.
    pub fn settle_all<'a>(mut claims: Vec<Self>, outcome: impl Fn(usize) -> Outcome<'a>) -> Result<()> {
        claims.iter_mut().for_each(|held| held.settled = true);
        let outcomes: Vec<_> =
            claims.iter().enumerate().map(|(index, held)| (held.ticket, outcome(index))).collect();
        claims.first().map_or(Ok(()), |held| held.store.engine().settle_all(&outcomes))
    }
}

impl Drop for Held {
    #[inline]
    fn drop(&mut self) {
        if self.settled {
            return;
        }
        let error = if std::thread::panicking() {
            "the thread that held the claim panicked"
        } else {
            "the claim was dropped"
        };
        if let Err(error) = self.store.engine().settle(self.ticket, Outcome::Retry { error, after: None })
            && !error.is_job_gone()
        {
            error.report("returning a dropped claim");
        }
    }
}
