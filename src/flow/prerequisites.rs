use std::fmt;
use std::sync::Arc;

use super::batch::Members;
use crate::backend::Backend;
use crate::calls::{GetJob, ListDependents, ListPrerequisites, WaitForBatch};
use crate::model::{BatchId, BatchStatus, Error, Job, JobId, Prerequisite, Result, State};
use crate::queue::claim::Claim;
use crate::store::handle::Store;

/// The jobs that a job has waited for, with their states and results, and for a batch its members.
///
/// Each is read when its turn comes. None is ever left out: one that was popped or removed gives
/// [`NoSuchJob`](Error::NoSuchJob), and such members give one [`MembersGone`](Error::MembersGone) after the rest of
/// their batch. It goes on after those, and ends after any other error.
#[must_use]
pub struct Prerequisites {
    /// `None` once it has ended.
    backend: Option<Arc<Backend>>,
    /// The job whose list goes on after `page`.
    dependent: Option<JobId>,
    page: std::vec::IntoIter<Prerequisite>,
    last: Option<Prerequisite>,
    batch: Option<Box<BatchJobs>>,
}

/// All that a batch has waited for.
struct BatchJobs {
    name: String,
    members: Members,
    /// The jobs that held the keys of pushes into it.
    guests: Prerequisites,
    /// How many of the jobs that the batch counts are still to come.
    missing: u64,
}

impl BatchJobs {
    fn new(backend: &Arc<Backend>, batch: BatchId) -> Result<Self> {
        let BatchStatus { name, counts, .. } = backend.call(&WaitForBatch { batch })?;
        Ok(Self {
            name,
            members: Members::new(backend.clone(), batch, None),
            guests: Prerequisites::of(backend, JobId(batch.0)),
            missing: State::ALL.iter().map(|&state| counts.of(state)).sum(),
        })
    }

    fn next(&mut self) -> Option<Result<Job>> {
        let (job, is_counted) = match self.members.next() {
            Some(member) => (member, true),
            None if let Some(guest) = self.guests.next() => {
                let has_completed = guest.as_ref().is_ok_and(|guest| guest.state() == State::Completed);
                (guest, !has_completed)
            }
            None => {
                let jobs = std::mem::take(&mut self.missing);
                return (jobs > 0).then(|| Err(Error::MembersGone { batch: self.name.clone(), jobs }));
            }
        };
        self.missing = self.missing.saturating_sub(is_counted.into());
        Some(job)
    }
}

impl<T> Claim<T> {
    /// The jobs that this one has [waited for](crate::JobOptions::after).
    pub fn prerequisites(&self) -> Prerequisites {
        Prerequisites::of(self.store().backend(), self.id())
    }
}

/// What a job was told to wait for, from [`Store::prerequisites_of`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrerequisiteIds {
    /// Jobs, by id.
    pub jobs: Vec<JobId>,
    /// Batches that are still there, by name.
    pub batches: Vec<String>,
}

impl Store {
    /// The first `max` jobs that were told to wait for this one and have not completed.
    pub fn dependents(&self, job: JobId, max: usize) -> Result<Vec<JobId>> {
        let mut dependents = Vec::new();
        while let (after, max @ 1..) =
            (dependents.last().copied().unwrap_or(JobId(0)), max - dependents.len())
            && let page = self.backend().call(&ListDependents { of: job, after, max })?
            && !page.is_empty()
        {
            dependents.extend(page);
        }
        Ok(dependents)
    }

    /// The prerequisites of a job that has not completed.
    pub fn prerequisites_of(&self, job: JobId) -> Result<PrerequisiteIds> {
        let (mut awaited, mut after) = (PrerequisiteIds::default(), None);
        while let page = self.backend().call(&ListPrerequisites { job, after })?
            && !page.is_empty()
        {
            after = page.last().copied();
            for prerequisite in page {
                match prerequisite {
                    Prerequisite::Job(id) => awaited.jobs.push(id),
                    Prerequisite::Batch(batch) => {
                        awaited.batches.push(self.backend().call(&WaitForBatch { batch })?.name)
                    }
                    Prerequisite::Pending(_) => {}
                }
            }
        }
        Ok(awaited)
    }
}

impl Prerequisites {
    pub(crate) fn of(backend: &Arc<Backend>, dependent: JobId) -> Self {
        Self { dependent: Some(dependent), ..Self::among(Some(backend), Vec::new()) }
    }

    pub(crate) fn among(backend: Option<&Arc<Backend>>, jobs: Vec<JobId>) -> Self {
        let page = Vec::from_iter(jobs.into_iter().map(Prerequisite::Job)).into_iter();
        Self { backend: backend.cloned(), dependent: None, page, last: None, batch: None }
    }

    fn try_next(&mut self, backend: &Arc<Backend>) -> Result<Option<Job>> {
        loop {
            if let Some(member) = self.batch.as_mut().and_then(|batch| batch.next()) {
                return member.map(Some);
            }
            if let (Some(dependent), 0) = (self.dependent, self.page.len()) {
                self.page =
                    backend.call(&ListPrerequisites { job: dependent, after: self.last })?.into_iter();
            }
            self.last = self.page.next();
            match self.last {
                Some(Prerequisite::Job(id)) => {
                    return backend.call(&GetJob { id })?.ok_or(Error::NoSuchJob { id }).map(Some);
                }
                Some(Prerequisite::Batch(batch)) => {
                    self.batch = Some(Box::new(BatchJobs::new(backend, batch)?))
                }
                Some(Prerequisite::Pending(_)) | None => return Ok(None),
            }
        }
    }
}

impl Iterator for Prerequisites {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        let backend = self.backend.take()?;
        let next = self.try_next(&backend).transpose();
        let goes_on = matches!(next, Some(Ok(_) | Err(Error::NoSuchJob { .. } | Error::MembersGone { .. })));
        self.backend = goes_on.then_some(backend);
        next
    }
}

impl fmt::Debug for Prerequisites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prerequisites").finish_non_exhaustive()
    }
}
