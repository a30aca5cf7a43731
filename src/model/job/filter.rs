use std::time::{Duration, SystemTime};

use super::error_summary::error_summary;
use super::state::State;
use super::text_search::TextSearch;
use super::view::Job;
use crate::model::{Content, Timestamp};

/// Which jobs [`PersistentQueue::find`](crate::PersistentQueue::find) gives: those that meet every condition.
///
/// ```
/// use sledq::{Filter, State};
///
/// let mail = sledq::Store::temporary()?.queue::<String>("mail")?;
/// mail.push_batch(&["to acme".to_owned(), "to initech".to_owned()])?;
/// mail.claim_batch(2)?.into_iter().try_for_each(|claim| claim.fail("a timeout"))?;
///
/// let filter = Filter::new().state(State::Failed).payload_contains("acme").error_contains("timeout");
/// assert_eq!(mail.find(filter.clone()).count(), 1);
/// assert_eq!(mail.find(filter).retry()?, 1);
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    states: Vec<State>,
    payload: Option<String>,
    error: Option<String>,
    error_summary: Option<String>,
    is_loose: bool,
    group: Option<String>,
    batch: Option<String>,
    older_than: Duration,
    newer_than: Option<Duration>,
    pub(crate) as_of: Option<Timestamp>,
    pub(crate) is_reversed: bool,
}

impl Filter {
    /// Matches every job.
    pub fn new() -> Self {
        Self::default()
    }

    /// In this state, or any other that was named.
    pub fn state(mut self, state: State) -> Self {
        self.states.push(state);
        self
    }

    /// Its payload holds `text`, in the same letter case. A string is searched as it is, any other value as JSON
    /// with or without its escapes, and one without a shape as its bytes.
    pub fn payload_contains(self, text: impl Into<String>) -> Self {
        Self { payload: Some(text.into()), ..self }
    }

    /// Its last error holds `text`, in the same letter case.
    pub fn error_contains(self, text: impl Into<String>) -> Self {
        Self { error: Some(text.into()), ..self }
    }

    /// Compares text as people type it: a payload's or an error's letter case does not matter, and a space at either end
    /// of the wanted text stands for the edge of a word. So `"ann "` finds `{"to":"Ann"}`, and not `Anna`.
    pub fn loosely(self) -> Self {
        Self { is_loose: true, ..self }
    }

    /// Its last error has exactly this [summary](crate::Jobs::count_by_error).
    pub fn error_summary(self, summary: impl Into<String>) -> Self {
        Self { error_summary: Some(summary.into()), ..self }
    }

    /// In this group. Jobs without one are in the group `""`.
    pub fn group(self, name: impl Into<String>) -> Self {
        Self { group: Some(name.into()), ..self }
    }

    /// A member of the batch of that name.
    pub fn batch(self, name: impl Into<String>) -> Self {
        Self { batch: Some(name.into()), ..self }
    }

    /// It has been in its state for at least `age`.
    pub fn older_than(self, age: Duration) -> Self {
        Self { older_than: age, ..self }
    }

    /// It has been in its state for less than `age`.
    pub fn newer_than(self, age: Duration) -> Self {
        Self { newer_than: Some(age), ..self }
    }

    /// It matched at `time` already, and ages count from then. So a change that someone confirms later touches no job
    /// that they were not asked about. Take the time from [`Jobs::time`](crate::Jobs::time).
    ///
    /// A job that has changed since then matches only if the filter asks for no state, age or error.
    ///
    /// ```
    /// use sledq::{Filter, ManualClock, State, Store};
    /// use std::time::{Duration, SystemTime};
    ///
    /// let clock = ManualClock::new(SystemTime::now());
    /// let queue = Store::options().clock(clock.clone()).open_temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&1)?;
    /// let counted = queue.jobs(State::Ready);
    /// let confirmed = Filter::new().state(State::Ready).as_of(counted.time());
    /// assert_eq!(counted.count(), 1);
    ///
    /// clock.advance(Duration::from_secs(10));
    /// queue.push(&2)?;
    /// assert_eq!(queue.find(confirmed).purge()?, 1);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn as_of(self, time: SystemTime) -> Self {
        Self { as_of: Some(time.into()), ..self }
    }

    /// Lists each state [from its end](crate::PersistentQueue::jobs): the job that finished last, or that is last in line.
    pub fn newest_first(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    pub(crate) fn states(&self) -> impl Iterator<Item = State> {
        State::ALL.iter().copied().filter(|state| self.states.is_empty() || self.states.contains(state))
    }

    /// Whether it asks only for what a job has had since its push.
    fn ignores_changes(&self) -> bool {
        let asks_age = !self.older_than.is_zero() || self.newer_than.is_some();
        self.states.is_empty() && !asks_age && self.error.is_none() && self.error_summary.is_none()
    }

    /// For a job in one of its states.
    pub(crate) fn matches(&self, job: &Job, now: Timestamp) -> bool {
        let age = now.since(job.record.updated);
        let search = |wanted| TextSearch { wanted, is_loose: self.is_loose };
        let payload_holds =
            |text| search(text).is_in_payload(&Content::of(&job.encoding, job.payload_bytes()));
        self.as_of.is_none_or(|time| {
            job.record.updated <= time || job.record.created <= time && self.ignores_changes()
        }) && age >= self.older_than
            && self.newer_than.is_none_or(|limit| age < limit)
            && self.group.as_deref().is_none_or(|group| job.group().unwrap_or_default() == group)
            && self.batch.as_deref().is_none_or(|batch| job.batch() == Some(batch))
            && self
                .error
                .as_deref()
                .is_none_or(|text| job.last_error().is_some_and(|error| search(text).is_in(error)))
            && self
                .error_summary
                .as_deref()
                .is_none_or(|summary| job.last_error().is_some_and(|error| error_summary(error) == summary))
            && self.payload.as_deref().is_none_or(payload_holds)
    }
}
