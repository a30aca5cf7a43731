use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::PersistentQueue;
use crate::calls::{Extend, ReportProgress, SaveStep};
use crate::model::{
    Ack, Codec, Compression, Encoded, JobId, LeaseToken, LostClaims, Progress, Repeat, Result, Sequel,
    Settlement, TakenJob, check_name,
};
use crate::store::handle::Store;

/// A job that this thread or task is working on. It dereferences to the payload.
///
/// The job stays in the store until the claim ends, however long that takes. If the process dies, the job is ready
/// again; if the claim is dropped, it is retried after its backoff. Each of those uses up an attempt, and fails the
/// job if that was its last. So does the end of a [lease](crate::QueueOptions::lease), if one was asked for.
///
/// Once the job was cancelled or its lease has run out, every method that returns a `Result` fails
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
    score: i64,
    attempt: u32,
    max_attempts: u32,
    time_limit: Option<Duration>,
    group: Option<Arc<str>>,
    pub(super) guard: ClaimGuard,
}

impl<T> Claim<T> {
    #[inline]
    pub(crate) fn new(value: T, job: &TakenJob, guard: ClaimGuard) -> Self {
        Self {
            value,
            score: job.record.score,
            attempt: job.record.attempts,
            max_attempts: job.max_attempts,
            time_limit: job.record.details.time_limit,
            group: job.record.details.group.clone(),
            guard,
        }
    }

    pub(crate) fn into_value_and_guard(self) -> (T, ClaimGuard) {
        (self.value, self.guard)
    }

    pub(crate) fn token(&self) -> LeaseToken {
        self.guard.token
    }

    pub(crate) fn store(&self) -> &Store {
        &self.guard.store
    }

    /// Gives up the payload by value, and a claim that goes on without it.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<String>("pages")?;
    /// # queue.push(&"<html>".to_owned())?;
    /// let (page, claim) = queue.claim()?.unwrap().into_parts();
    /// let bytes: Vec<u8> = page.into_bytes();
    /// claim.ack()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn into_parts(self) -> (T, Claim<()>) {
        let Self { value, score, attempt, max_attempts, time_limit, group, guard } = self;
        (value, Claim { value: (), score, attempt, max_attempts, time_limit, group, guard })
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.guard.token.id
    }

    /// Which attempt this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How many attempts the job is allowed.
    pub fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// The job's [time limit](crate::JobOptions::time_limit), or else its queue's. Only a pool looks at it by itself.
    pub fn time_limit(&self) -> Option<Duration> {
        self.time_limit
    }

    /// The job's group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// The job's [score](crate::Job::score).
    pub fn score(&self) -> i64 {
        self.score
    }

    /// A span with its queue, id and attempt, to enter while it is worked. A pool does that for its handlers.
    #[cfg(feature = "tracing")]
    pub fn span(&self) -> tracing::Span {
        crate::model::log::attempt_span(&self.guard.queue, self.id(), self.attempt)
    }

    /// False once the lease has run out or the job was cancelled.
    pub fn is_held(&self) -> bool {
        self.guard.store.backend().is_held(self.guard.token)
    }

    /// Stores `result` with the job at once, as a [step](crate::Work::step). If it has one of that name, that stays.
    /// [`Store::step_result`] reads it back.
    pub fn save_step<R: Serialize + ?Sized>(&self, name: &str, result: &R) -> Result<()> {
        check_name("step name", name)?;
        self.guard.store.backend().call(&SaveStep {
            claim: self.guard.token,
            name: name.into(),
            result: self.guard.encode_result(result)?,
        })
    }

    /// Makes the lease last at least `duration` from now. A claim that had no lease gets one that ends then, so
    /// calling this as a heartbeat hands the job on if the work hangs.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.extend(std::time::Duration::from_secs(600))?; // before a slow part of the work
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn extend(&self, duration: Duration) -> Result<()> {
        self.guard.store.backend().call(&Extend { claims: vec![self.guard.token], duration })?.into_result()
    }

    /// Stores how far the work has come, for [`Job::progress`](crate::Job::progress).
    pub fn report_progress(&self, done: u64, total: u64) -> Result<()> {
        self.guard
            .store
            .backend()
            .call(&ReportProgress { claim: self.guard.token, progress: Progress { done, total } })
    }

    /// The job is completed.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.ack()?;
    /// assert_eq!(queue.counts().completed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ack(self) -> Result<()> {
        self.guard.ack(None)
    }

    /// The job is completed, and is kept with `result`. If that cannot be encoded, the claim is dropped.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.ack_with("seven")?;
    /// assert_eq!(queue.store().job(id)?.unwrap().result::<String>()?.unwrap(), "seven");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ack_with<R: Serialize + ?Sized>(self, result: &R) -> Result<()> {
        let result = self.guard.encode_result(result)?;
        self.guard.ack(Some(result))
    }

    /// With [`ack_with_encoded`](Self::ack_with_encoded), for a caller that keeps the claim if this fails.
    pub(crate) fn encode_result<R: Serialize + ?Sized>(&self, result: &R) -> Result<Encoded> {
        self.guard.encode_result(result)
    }

    pub(crate) fn ack_with_encoded(self, result: Encoded) -> Result<()> {
        self.guard.ack(Some(result))
    }

    /// This run has succeeded, and the job is due again after `delay`, as with [`Work::repeat_after`](crate::Work::repeat_after).
    pub fn repeat_after(self, delay: Duration) -> Result<()> {
        let ack = self.guard.repeat(delay, None);
        self.guard.end(&ack)
    }

    /// Like [`repeat_after`](Self::repeat_after), with a new payload. If that cannot be encoded, the claim is dropped.
    pub fn repeat_with(self, delay: Duration, payload: &T) -> Result<()>
    where
        T: Serialize + DeserializeOwned,
    {
        let ack = self.guard.repeat(delay, Some(self.guard.encode_payload(payload)?));
        self.guard.end(&ack)
    }

    /// This attempt failed. The job runs again after its backoff, or fails for good if this was
    /// its last attempt.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.retry("the server is busy")?;
    /// assert_eq!(queue.store().job(id)?.unwrap().last_error(), Some("the server is busy"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retry(self, error: impl fmt::Display) -> Result<()> {
        self.guard.settle(Settlement::Retry { error: &error.to_string(), after: None })
    }

    /// Like [`retry`](Self::retry), with `delay` in place of the backoff.
    pub fn retry_after(self, delay: Duration, error: impl fmt::Display) -> Result<()> {
        self.guard.settle(Settlement::Retry { error: &error.to_string(), after: Some(delay) })
    }

    /// The job has failed for good, and is kept with `error`.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.fail("no such account")?;
    /// assert_eq!(queue.counts().failed, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn fail(self, error: impl fmt::Display) -> Result<()> {
        self.guard.settle(Settlement::Fail { error: &error.to_string() })
    }

    /// The job is ready again, in its old place, and gets this attempt back.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.release()?;
    /// assert_eq!(queue.claim()?.unwrap().attempt(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn release(self) -> Result<()> {
        self.guard.settle(Settlement::Release)
    }

    /// The job runs again after `delay`, and gets this attempt back.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// # let id = queue.push(&7)?; let job = queue.claim()?.unwrap();
    /// job.snooze(std::time::Duration::from_secs(60))?;
    /// assert_eq!(queue.counts().scheduled, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn snooze(self, delay: Duration) -> Result<()> {
        self.guard.settle(Settlement::Snooze(delay))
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
pub(crate) struct ClaimGuard {
    pub store: Store,
    pub token: LeaseToken,
    codec: Codec,
    compression: Compression,
    #[cfg(feature = "tracing")]
    queue: Arc<str>,
    pub settled: bool,
    /// Dropping it must not block.
    #[cfg(feature = "async")]
    pub is_of_a_task: bool,
}

impl ClaimGuard {
    #[inline]
    pub fn new<T>(queue: &PersistentQueue<T>, job: &TakenJob) -> Self {
        Self {
            store: queue.store.clone(),
            token: job.token,
            codec: queue.info.codec,
            compression: queue.info.compression,
            #[cfg(feature = "tracing")]
            queue: queue.info.name.clone(),
            settled: false,
            #[cfg(feature = "async")]
            is_of_a_task: false,
        }
    }

    pub fn encode_result<R: Serialize + ?Sized>(&self, result: &R) -> Result<Encoded> {
        self.codec.encode_result(result, self.store.backend().size_limits().payload_bytes)
    }

    pub fn encode_payload<P: Serialize + DeserializeOwned>(&self, payload: &P) -> Result<Encoded> {
        self.codec.encode_payload(payload, self.store.backend().size_limits().payload_bytes)
    }

    pub fn repeat(&self, delay: Duration, payload: Option<Encoded>) -> Ack {
        Ack::new(self.token, None).then(Sequel::Repeats(Repeat::new(delay, payload, self.compression)))
    }

    #[inline]
    fn ack(self, result: Option<Encoded>) -> Result<()> {
        let ack = Ack::new(self.token, result);
        self.end(&ack)
    }

    #[inline(always)]
    fn end(mut self, ack: &Ack) -> Result<()> {
        self.settled = true;
        self.store.backend().ack_or_drop(ack)
    }

    #[inline]
    fn settle(mut self, settlement: Settlement) -> Result<()> {
        self.settled = true;
        self.store.backend().settle_one(self.token, settlement)
    }

    pub(super) fn for_a_drop() -> Settlement<'static> {
        if std::thread::panicking() {
            Settlement::Retry { error: "the thread that held the claim panicked", after: None }
        } else {
            Settlement::DROPPED
        }
    }

    /// Ends claims in one commit, passing over those that are lost already.
    pub fn settle_all<'a>(
        mut claims: Vec<Self>,
        settlement_of: impl Fn(usize) -> Settlement<'a>,
    ) -> Result<LostClaims> {
        claims.iter_mut().for_each(|guard| guard.settled = true);
        let settlements: Vec<_> =
            claims.iter().enumerate().map(|(index, guard)| (guard.token, settlement_of(index))).collect();
        claims.first().map_or(Ok(LostClaims::default()), |guard| guard.store.backend().settle(&settlements))
    }
}

impl Drop for ClaimGuard {
    #[inline]
    fn drop(&mut self) {
        if self.settled {
            return;
        }
        let settlement = Self::for_a_drop();
        #[cfg(feature = "async")]
        if self.is_of_a_task {
            let token = self.token;
            return self
                .store
                .blocking_calls()
                .leave("returning a dropped claim", move |backend| backend.settle_one(token, settlement));
        }
        if let Err(error) = self.store.backend().settle_one(self.token, settlement)
            && !error.is_job_gone()
        {
            error.report("returning a dropped claim");
        }
    }
}
