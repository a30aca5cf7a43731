use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::batch::Members;
use crate::backend::interface::Backend;
use crate::model::{Job, JobId, Prerequisite, Result};
use crate::queue::claim::Claim;
use crate::store::handle::Store;

/// The jobs that a job has waited for, with their states and results, and for a batch its members.
///
/// Each is read when its turn comes. Those that were popped or purged are left out. It ends after an error.
#[must_use]
pub struct Prerequisites {
    /// `None` once it has ended.
    backend: Option<Arc<dyn Backend>>,
    /// The job whose list goes on after `page`.
    dependent: Option<JobId>,
    page: std::vec::IntoIter<Prerequisite>,
    last: Option<Prerequisite>,
    members: Option<Members>,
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
    /// The first `max` jobs that were told to wait for this one and have not completed, and at most 256.
    pub fn dependents(&self, job: JobId, max: usize) -> Result<Vec<JobId>> {
        self.backend().dependents(job, max)
    }

    /// The prerequisites of a job that has not completed.
    pub fn prerequisites_of(&self, job: JobId) -> Result<PrerequisiteIds> {
        let (mut awaited, mut after) = (PrerequisiteIds::default(), None);
        while let page = self.backend().prerequisites(job, after)?
            && !page.is_empty()
        {
            after = page.last().copied();
            for prerequisite in page {
                match prerequisite {
                    Prerequisite::Job(id) => awaited.jobs.push(id),
                    Prerequisite::Batch(batch) => {
                        awaited.batches.push(self.backend().wait_for_batch(batch, Duration::ZERO)?.name)
                    }
                    Prerequisite::Pending(_) => {}
                }
            }
        }
        Ok(awaited)
    }
}

impl Prerequisites {
    pub(crate) fn of(backend: &Arc<dyn Backend>, dependent: JobId) -> Self {
        Self { dependent: Some(dependent), ..Self::among(Some(backend), Vec::new()) }
    }

    pub(crate) fn among(backend: Option<&Arc<dyn Backend>>, jobs: Vec<JobId>) -> Self {
        let page = Vec::from_iter(jobs.into_iter().map(Prerequisite::Job)).into_iter();
        Self { backend: backend.cloned(), dependent: None, page, last: None, members: None }
    }

    fn try_next(&mut self, backend: &Arc<dyn Backend>) -> Result<Option<Job>> {
        loop {
            if let Some(member) = self.members.as_mut().and_then(Members::next) {
                return member.map(Some);
            }
            if let (Some(dependent), 0) = (self.dependent, self.page.len()) {
                self.page = backend.prerequisites(dependent, self.last)?.into_iter();
            }
            self.last = self.page.next();
            match self.last {
                Some(Prerequisite::Job(id)) => {
                    if let Some(job) = backend.job(id)? {
                        return Ok(Some(job));
                    }
                }
                Some(Prerequisite::Batch(batch)) => {
                    self.members = Some(Members::new(backend.clone(), batch, None))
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
        self.backend = matches!(next, Some(Ok(_))).then_some(backend);
        next
    }
}

impl fmt::Debug for Prerequisites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prerequisites").finish_non_exhaustive()
    }
}
