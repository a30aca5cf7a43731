//! Taking jobs out, and what happens to one that cannot be decoded.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::claim::Held;
use super::{Claim, Claims, Iter, PersistentQueue, TryIter};
use crate::engine::{Grip, Haul, Outcome, Patience, Taken, Took, Want};
use crate::{Error, Result};

/// Like an `Option`, but it tells a timeout from the end.
pub(crate) enum Got<T> {
    Job(T),
    Nothing,
    Ended,
}

impl<T> Got<T> {
    pub fn into_option(self) -> Option<T> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }
}

/// # Popping and claiming
///
/// A pop removes its job in one commit, so a crash just afterwards loses that job. A claim keeps
/// it in the store until it is acked, so it runs at least once.
///
/// A job that cannot be decoded as `T` moves to failed with its bytes, and that call returns
/// [`Decode`](Error::Decode). A batch just ends before it. No other job is touched.
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// Waits for the next job and removes it. `None` once the queue is closed and finished, or stopped.
    pub fn pop(&self) -> Result<Option<T>> {
        self.pop_one(Patience::Forever, false).map(Got::into_option)
    }

    /// Like [`pop`](Self::pop), but `None` also if no job can start now.
    pub fn try_pop(&self) -> Result<Option<T>> {
        self.pop_one(Patience::None, false).map(Got::into_option)
    }

    /// Like [`pop`](Self::pop), but `None` also after `timeout`.
    pub fn pop_timeout(&self, timeout: Duration) -> Result<Option<T>> {
        self.pop_one(Patience::For(timeout), false).map(Got::into_option)
    }

    /// Waits for one job, and removes up to `max` that can start now. It is empty where
    /// [`pop`](Self::pop) gives `None`.
    pub fn pop_batch(&self, max: usize) -> Result<Vec<T>> {
        // They are removed only once they are decoded, so that a bad one costs none behind it.
        let (values, held): (Vec<_>, Vec<_>) =
            self.claim_many(Grip::PopLater, max)?.into_iter().map(Claim::into_parts).unzip();
        Held::settle_all(held, |_| Outcome::Pop)?;
        Ok(values)
    }

    /// Waits for the next job and claims it. `None` once the queue is closed and finished, or stopped.
    pub fn claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(Patience::Forever, false).map(Got::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also if no job can start now.
    pub fn try_claim(&self) -> Result<Option<Claim<T>>> {
        self.claim_one(Patience::None, false).map(Got::into_option)
    }

    /// Like [`claim`](Self::claim), but `None` also after `timeout`.
    pub fn claim_timeout(&self, timeout: Duration) -> Result<Option<Claim<T>>> {
        self.claim_one(Patience::For(timeout), false).map(Got::into_option)
    }

    /// Waits for one job, and claims up to `max` that can start now. It is empty where
    /// [`claim`](Self::claim) gives `None`.
    ///
    /// A job that was running in a crash comes alone, so that if it was the cause, it does not
    /// use up the attempts of others.
    pub fn claim_batch(&self, max: usize) -> Result<Vec<Claim<T>>> {
        self.claim_many(Grip::Lease, max)
    }

    /// Calls [`pop`](Self::pop) until it gives `None`.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter::new(self)
    }

    /// Calls [`try_pop`](Self::try_pop) until it gives `None`.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter::new(self)
    }

    /// Calls [`claim`](Self::claim) until it gives `None`.
    pub fn claims(&self) -> Claims<'_, T> {
        Claims::new(self)
    }

    #[inline]
    pub(crate) fn pop_one(&self, patience: Patience, as_receiver: bool) -> Result<Got<T>> {
        self.take_one(Want { grip: Grip::Pop, max: 1, as_receiver }, patience, |job| match self.decode(job) {
            Ok(value) => self.engine().confirm_pop(job).map(|()| value),
            Err(error) => self.engine().bury(job, &error.to_string()).and(Err(error)),
        })
    }

    #[inline]
    pub(crate) fn claim_one(&self, patience: Patience, as_receiver: bool) -> Result<Got<Claim<T>>> {
        self.take_one(Want { grip: Grip::Lease, max: 1, as_receiver }, patience, |job| {
            let held = Held::new(self, job);
            match self.decode(job) {
                Ok(value) => Ok(Claim::new(value, job, held)),
                Err(error) => {
                    let text = error.to_string();
                    Held::settle_all(vec![held], |_| Outcome::Fail { error: &text }).and(Err(error))
                }
            }
        })
    }

    #[inline]
    fn take_one<R>(
        &self,
        want: Want,
        patience: Patience,
        open: impl FnOnce(&Taken) -> Result<R>,
    ) -> Result<Got<R>> {
        let mut jobs = Haul::new();
        match self.engine().take(self.info.id, want, patience, &mut jobs)? {
            Took::Jobs => open(&jobs[0]).map(Got::Job),
            Took::Nothing => Ok(Got::Nothing),
            Took::Ended => Ok(Got::Ended),
        }
    }

    fn claim_many(&self, grip: Grip, max: usize) -> Result<Vec<Claim<T>>> {
        let want = Want { grip, max, as_receiver: false };
        let mut jobs = Haul::new();
        if max > 0 {
            self.engine().take(self.info.id, want, Patience::Forever, &mut jobs)?;
        }
        let mut claims = Vec::with_capacity(jobs.len());
        for job in &jobs {
            match self.decode(job) {
                Ok(value) => claims.push(Claim::new(value, job, Held::new(self, job))),
                Err(error) => {
                    // Only the call that has nothing else to return reports it.
                    let (reports, text) = (claims.is_empty(), error.to_string());
                    let rest = jobs[claims.len()..].iter().map(|job| Held::new(self, job)).collect();
                    Held::settle_all(rest, |index| {
                        if reports && index == 0 { Outcome::Fail { error: &text } } else { Outcome::Release }
                    })?;
                    return if reports { Err(error) } else { Ok(claims) };
                }
            }
        }
        Ok(claims)
    }

    /// The job has left the ready tree by now, so even a `Deserialize` that panics must not lose it.
    #[inline]
    fn decode(&self, job: &Taken) -> Result<T> {
        let codec = self.info.codec;
        catch_unwind(AssertUnwindSafe(|| codec.decode(job.id, &job.payload))).unwrap_or_else(|_| {
            Err(Error::Decode { id: job.id, codec, reason: "its `Deserialize` panicked".to_owned() })
        })
    }
}
