//! Listing a queue's jobs, and changing those that are listed.

use std::collections::{BTreeMap, VecDeque};
use std::time::SystemTime;

use super::handle::PersistentQueue;
use crate::calls::{ChangeListed, ListJobs};
use crate::model::{
    Changed, Cursor, Filter, Job, JobChange, JobId, PageRequest, QueueId, Result, State, Timestamp,
    error_summary,
};
use crate::store::handle::Store;

/// Pages double from this size, so that a short listing reads little.
const FIRST_PAGE_JOBS: usize = 64;
const JOBS_PER_CHANGE: usize = 512;
const MAX_ERROR_GROUPS: usize = 1000;

/// A listing from [`PersistentQueue::find`], [`PersistentQueue::jobs`] or [`PersistentQueue::all_jobs`].
///
/// It reads a small page at a time and holds no lock in between. A job that stays where it is
/// comes exactly once; one that moves meanwhile may come twice or not at all. It ends after an error.
#[derive(Debug)]
#[must_use]
pub struct Jobs {
    store: Store,
    queue: QueueId,
    filter: Filter,
    /// What ages are counted from.
    began: Timestamp,
    /// The states still to list. `after` is the place in the first.
    states: VecDeque<State>,
    after: Option<Cursor>,
    page: std::vec::IntoIter<Job>,
    page_jobs: usize,
    looked_at: u64,
    max_looks: u64,
}

/// The jobs whose last errors are alike, from [`Jobs::count_by_error`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorGroup {
    /// What [`Filter::error_summary`] takes. `None` stands for all errors beyond the first 1,000 different ones.
    pub summary: Option<String>,
    /// How many there are.
    pub jobs: u64,
    /// The first that was listed.
    pub example: JobId,
}

impl Jobs {
    pub(super) fn new<T>(queue: &PersistentQueue<T>, filter: Filter) -> Self {
        Self {
            store: queue.store.clone(),
            queue: queue.info.id,
            began: filter.as_of.unwrap_or_else(|| queue.backend().clock().wall()),
            states: filter.states().collect(),
            filter,
            after: None,
            page: Default::default(),
            page_jobs: FIRST_PAGE_JOBS,
            looked_at: 0,
            max_looks: u64::MAX,
        }
    }

    /// Continues after the job that gave `cursor`.
    ///
    /// ```
    /// use sledq::State;
    /// # let dir = tempfile::tempdir()?; let queue = sledq::PersistentQueue::<u32>::open(dir.path())?;
    ///
    /// queue.push_batch(&[10, 20, 30])?;
    /// let page = queue.jobs(State::Ready).take(2).collect::<sledq::Result<Vec<_>>>()?;
    /// let next = queue.jobs(State::Ready).after(page[1].cursor()).next().expect("a third")?;
    /// assert_eq!(next.payload::<u32>()?, 30);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn after(mut self, cursor: Cursor) -> Self {
        self.states.retain(|state| *state >= cursor.state);
        let after = Some(cursor).filter(|_| self.states.front() == Some(&cursor.state));
        Self { after, page: Default::default(), ..self }
    }

    /// Ends once it has looked at this many jobs, whether they match or not. Go on [after](Self::after) its
    /// [`cursor`](Self::cursor), to do a long search in slices.
    pub fn look_at_most(self, jobs: u64) -> Self {
        Self { max_looks: jobs, ..self }
    }

    /// When it began by the store's clock, or the time of [`Filter::as_of`]. Ages count from then.
    pub fn time(&self) -> SystemTime {
        self.began.into()
    }

    /// How many jobs it has looked at.
    pub fn looked_at(&self) -> u64 {
        self.looked_at
    }

    /// The last job that it has looked at. `None` before the first, and once it has found that there are no more.
    pub fn cursor(&self) -> Option<Cursor> {
        self.after
    }

    /// Counts the jobs that have an error by a summary of their last one, the most frequent first.
    ///
    /// The summary has up to 200 characters each of the first and the last line. A number that looks like an id,
    /// because it follows a letter or has five digits or more, is written as `#`. A code such as `E404` or `ORA-00942` stays.
    pub fn count_by_error(&mut self) -> Result<Vec<ErrorGroup>> {
        let mut groups = BTreeMap::<Option<String>, (u64, JobId)>::new();
        for job in self {
            let job = job?;
            if let Some(error) = job.last_error() {
                let line = Some(error_summary(error));
                let has_room = groups.len() < MAX_ERROR_GROUPS || groups.contains_key(&line);
                groups.entry(line.filter(|_| has_room)).or_insert((0, job.id())).0 += 1;
            }
        }
        let mut groups = Vec::from_iter(groups.into_iter().map(|(summary, (jobs, example))| ErrorGroup {
            summary,
            jobs,
            example,
        }));
        groups.sort_by_key(|group| std::cmp::Reverse(group.jobs));
        Ok(groups)
    }

    /// [Retries](Store::retry) the failed and cancelled jobs among them, and returns how many. Like `cancel`
    /// and `purge`, it commits in slices, and passes over a job that has moved since the listing began.
    pub fn retry(&mut self) -> Result<u64> {
        self.change(&JobChange::Retry)
    }

    /// [Cancels](Store::cancel) the unfinished ones, and returns how many.
    pub fn cancel(&mut self) -> Result<u64> {
        self.change(&JobChange::Cancel)
    }

    /// Like [`cancel`](Self::cancel), and keeps `reason` as their last error.
    pub fn cancel_with(&mut self, reason: impl std::fmt::Display) -> Result<u64> {
        self.change(&JobChange::CancelWith(reason.to_string()))
    }

    /// Removes for good those that are not running, and returns how many.
    pub fn purge(&mut self) -> Result<u64> {
        self.change(&JobChange::Purge)
    }

    fn change(&mut self, change: &JobChange) -> Result<u64> {
        self.states.retain(|&state| change.applies_to(state));
        if self.after.is_some_and(|after| !change.applies_to(after.state)) {
            (self.after, self.page) = (None, Default::default());
        }
        // A job that is retried and fails again would otherwise come round for ever. One that is to be
        // cancelled is wanted wherever it has moved.
        let cutoff = if change.applies_to(State::Running) { Timestamp::MAX } else { self.began };
        let mut changed = Changed::default();
        loop {
            let is_new = |job: &Result<Job>| job.as_ref().is_ok_and(|job| job.record.updated > cutoff);
            let slice = self.by_ref().filter(|job| !is_new(job)).take(JOBS_PER_CHANGE);
            let slice = slice.map(|job| Ok(job?.cursor)).collect::<Result<Vec<_>>>()?;
            if slice.is_empty() {
                return Ok(changed.report());
            }
            changed.add(self.store.backend().call(&ChangeListed {
                queue: self.queue,
                jobs: slice,
                change: change.clone(),
            })?);
        }
    }
}

impl Iterator for Jobs {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        while self.looked_at < self.max_looks {
            if let Some(job) = self.page.next() {
                (self.after, self.looked_at) = (Some(job.cursor), self.looked_at + 1);
                if self.filter.matches(&job, self.began) {
                    return Some(Ok(job));
                }
                continue;
            }
            let (&state, is_reversed) = (self.states.front()?, self.filter.is_reversed);
            match self.store.backend().call(&ListJobs {
                queue: self.queue,
                page: PageRequest { state, after: self.after, is_reversed, max: self.page_jobs },
            }) {
                Ok(page) if page.is_empty() => (_, self.after) = (self.states.pop_front(), None),
                Ok(page) => {
                    (self.page, self.page_jobs) = (page.into_iter(), self.page_jobs.saturating_mul(2))
                }
                Err(error) => {
                    self.states.clear();
                    return Some(Err(error));
                }
            }
        }
        None
    }
}
