//! Taking jobs in sets.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::claim::Claim;
use super::claim_set::ClaimSet;
use super::handle::PersistentQueue;
use super::take::remove_claimed;
use crate::model::{
    Clock, Condition, Deadline, Result, SetRequest, SetSize, Take, TakeMode, TakeOutcome, TakeRequest,
    TakenJobs, Topic, Wait,
};
use crate::waiting::TimeLimit;

/// # Sets
///
/// A set is the jobs of one call, up to a number and a size that a [`Take`] gives. Each call gives `None` once the queue is
/// closed and finished, or stopped. After a timeout it gives an empty set instead.
///
/// A set ends before a job that cannot be decoded, as a batch does.
impl<T: DeserializeOwned> PersistentQueue<T> {
    /// Claims a set, to be acked or retried in one call.
    ///
    /// A set that was cut off by a crash comes back whole and with no other job. If it is cut off again it is halved, so that a
    /// job which kills its process ends up alone.
    ///
    /// ```
    /// use std::time::Duration;
    /// # let lines = sledq::Store::temporary()?.queue::<String>("lines")?;
    /// # fn post(_: Vec<&String>) -> std::io::Result<()> { Ok(()) }
    /// # lines.push(&"one".to_owned())?; lines.close();
    ///
    /// let take = sledq::Take::up_to(500).linger(Duration::from_millis(200));
    /// while let Some(set) = lines.claim_many(take)? {
    ///     match post(set.iter().collect()) {
    ///         Ok(()) => set.ack()?,
    ///         Err(error) => set.retry(error)?,
    ///     };
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim_many(&self, take: Take) -> Result<Option<ClaimSet<T>>> {
        let taken = self.take_set(take, self.request(TakeMode::UnconfirmedLease, Wait::Never))?;
        taken.map(|claims| self.confirm(claims).map(ClaimSet::new)).transpose()
    }

    /// Removes a set of jobs for good.
    ///
    /// ```
    /// use sledq::Take;
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    ///
    /// queue.push_batch(&[1, 2, 3])?;
    /// let take = Take::up_to(10).timeout(std::time::Duration::ZERO);
    /// assert_eq!(queue.pop_many(take)?, Some(vec![1, 2, 3]));
    /// assert_eq!(queue.pop_many(take)?, Some(vec![]));
    /// queue.close();
    /// assert_eq!(queue.pop_many(take)?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pop_many(&self, take: Take) -> Result<Option<Vec<T>>> {
        loop {
            let Some(claims) = self.take_set(take, self.request(TakeMode::Pop, Wait::Never))? else {
                return Ok(None);
            };
            if let Some(values) = remove_claimed(claims)? {
                return Ok(Some(values));
            }
        }
    }

    /// `request` gives the mode, and whether it is a channel's.
    pub(crate) fn take_set(&self, take: Take, request: TakeRequest) -> Result<Option<Vec<Claim<T>>>> {
        let (backend, plan) = (self.backend(), self.plan_set(take, request)?);
        let _limit = take.timeout.map(|timeout| TimeLimit::after(timeout).enter());
        let mut jobs = TakenJobs::new();
        loop {
            if let Some(filled) = plan.linger {
                backend.wait_until(filled, plan.time_left(backend.clock()))?;
            }
            match self.take_jobs(&plan.request(backend.clock()), &mut jobs)? {
                TakeOutcome::Taken(()) => break,
                TakeOutcome::Ended => return Ok(None),
                TakeOutcome::Nothing if plan.is_over(backend.clock()) => return Ok(Some(Vec::new())),
                // Another taker was faster.
                TakeOutcome::Nothing => {}
            }
        }
        let (kept, rest) = jobs.split_at(self.halving.jobs_to_keep(jobs.iter()));
        // If that fails, their leases are over, and the next call meets the error.
        _ = self.give_back(rest, None);
        let mut claims = Vec::new();
        if self.decode_into(&mut claims, kept)? {
            self.widen_batches();
        }
        Ok(Some(claims))
    }

    pub(super) fn widen_batches(&self) {
        self.batch_limit.0.store(self.batch_limit.0.load(Relaxed).saturating_mul(2), Relaxed);
    }

    pub(super) fn plan_set(&self, take: Take, request: TakeRequest) -> Result<SetPlan> {
        let size = take.size.check()?;
        let size = SetSize { jobs: size.jobs.min(self.batch_limit.0.load(Relaxed)), ..size };
        let condition = if request.as_receiver { Condition::Message } else { Condition::Work };
        Ok(SetPlan {
            request: TakeRequest {
                max: size.jobs,
                set: Some(SetRequest { bytes: size.bytes, joins: None }),
                ..request
            },
            linger: (!size.linger.is_zero()).then_some(Topic::Set(self.info.id, condition, size)),
            deadline: take.timeout.map(|timeout| Deadline::after(timeout, self.backend().clock())),
        })
    }
}

/// The waits of one call. One that lingers waits for a topic and then takes what there is, so it holds no job meanwhile.
pub(super) struct SetPlan {
    request: TakeRequest,
    pub linger: Option<Topic>,
    deadline: Option<Deadline>,
}

impl SetPlan {
    pub fn request(&self, clock: &Clock) -> TakeRequest {
        TakeRequest {
            wait: if self.linger.is_some() { Wait::Never } else { self.time_left(clock) },
            ..self.request
        }
    }

    pub fn time_left(&self, clock: &Clock) -> Wait {
        self.deadline.map_or(Wait::Forever, |Deadline { tick, real }| {
            let real = real.map_or(Duration::MAX, |real| real.saturating_duration_since(Instant::now()));
            Wait::For(tick.since(clock.tick()).min(real))
        })
    }

    /// For after a take that found nothing.
    pub fn is_over(&self, clock: &Clock) -> bool {
        self.deadline.is_some_and(|deadline| self.linger.is_none() || deadline.has_come(clock.tick()))
    }
}
