//! What earlier calls have left in the queue. None of it may run unless this call names its input.

use std::collections::HashMap;

use super::id_set::IdSet;
use crate::model::{CRASH_ERROR, Job, JobId, Result, State};
use crate::queue::handle::PersistentQueue;

/// An input that was running in so many crashes in a row runs last, and alone.
pub(super) const CRASHES_TO_RUN_ALONE: usize = 2;
/// A job keeps no more errors than this.
pub(super) const CRASHES_TO_SET_ASIDE: usize = 5;
pub(super) const SET_ASIDE: &str = "it is set aside, since its process died five times in a row while it ran; to try it again, use `sledq retry` or a new version";
/// Jobs start in the order of their ids, so after this many that never did, none has.
const MAX_UNSTARTED: usize = 10_000;

/// What a key that is taken stands for.
pub(super) enum Holder {
    /// Its job is completed or set aside, or this call has seen to it.
    Settled,
    /// Its job is cancelled, and was running in so many crashes.
    CutOff(usize),
    /// Its job was removed before it had a result.
    Gone,
}

pub(super) struct Earlier {
    /// `None` if no job was ever removed.
    stored: Option<IdSet>,
    cut_off: HashMap<JobId, usize>,
}

impl Earlier {
    /// Removes the jobs that have no result, but for those whose crashes must be remembered.
    pub fn sort_out<I>(queue: &PersistentQueue<I>) -> Result<Self> {
        let (store, mut cut_off, mut unstarted) = (queue.store(), HashMap::new(), 0);
        let mut stored = IdSet::default();
        for job in queue.jobs(State::Ready) {
            let job = job?;
            unstarted = if job.errors().is_empty() { unstarted + 1 } else { 0 };
            if unstarted > MAX_UNSTARTED {
                break;
            } else if crashes(&job) > 0 {
                store.cancel(job.id())?;
            }
        }
        queue.clear()?;
        for job in queue.jobs(State::Cancelled).chain(queue.jobs(State::Failed)) {
            let job = job?;
            match crashes(&job) {
                0 if job.state() == State::Failed && job.last_error() == Some(SET_ASIDE) => {
                    _ = stored.insert(job.id())
                }
                0 => _ = store.purge(job.id())?,
                crashes => _ = cut_off.insert(job.id(), crashes),
            }
        }
        let stats = queue.stats()?;
        if State::ALL.iter().map(|&state| stats.counts.of(state)).sum::<u64>() == stats.totals.pushed {
            return Ok(Self { stored: None, cut_off });
        }
        queue.jobs(State::Completed).try_for_each(|job| job.map(|job| _ = stored.insert(job.id())))?;
        Ok(Self { stored: Some(stored), cut_off })
    }

    /// For a job that this call has pushed.
    pub fn note(&mut self, id: JobId) {
        self.stored.iter_mut().for_each(|stored| _ = stored.insert(id));
    }

    /// From then on the job counts as settled.
    pub fn take(&mut self, id: JobId) -> Holder {
        let is_unknown = self.stored.as_mut().is_some_and(|stored| stored.insert(id));
        match self.cut_off.remove(&id) {
            Some(crashes) => Holder::CutOff(crashes),
            None if is_unknown => Holder::Gone,
            None => Holder::Settled,
        }
    }
}

/// In a row, up to its last attempt.
fn crashes(job: &Job) -> usize {
    job.errors().iter().rev().take_while(|error| error.message() == CRASH_ERROR).count()
}
