//! Reading and changing stored jobs.

#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::engine::jobs::{bulk, by_id, listing};
use crate::engine::runtime::engine::Engine;
#[cfg(feature = "postgres")]
use crate::model::Error;
use crate::model::{
    BulkChange, Changed, Cursor, Job, JobChange, JobId, PageRequest, QueueId, Result, Topic, Wait,
};
#[cfg(feature = "postgres")]
use crate::postgres::link::rows::{AFTER_ALL, BEFORE_ALL};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

#[derive(Serialize, Deserialize)]
pub(crate) struct GetJob {
    pub id: JobId,
}

impl Call for GetJob {
    type Reply = Option<Job>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<Job>> {
        by_id::get(engine, self.id)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<Job>> {
        server.job(self.id)
    }
}

/// The job once it is finished, or `None` if it is not in time.
#[derive(Serialize, Deserialize)]
pub(crate) struct WaitForJob {
    pub id: JobId,
}

impl Call for WaitForJob {
    type Reply = Option<Job>;
    const EFFECT: Effect = Effect::Reads;

    fn awaits(&self, job: &Self::Reply) -> Option<Topic> {
        job.is_none().then_some(Topic::End(self.id))
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<Option<Job>> {
        by_id::wait_for(engine, self.id, wait)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, wait: Wait) -> Result<Option<Job>> {
        let job = server.awaited_job(self.id, wait)?.ok_or(Error::NoSuchJob { id: self.id })?;
        Ok(Some(job).filter(|job| job.state().is_finished()))
    }
}

/// The next few jobs of one state. Only the end gives none.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListJobs {
    pub queue: QueueId,
    pub page: PageRequest,
}

impl Call for ListJobs {
    type Reply = Vec<Job>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<Job>> {
        listing::page(engine, self.queue, self.page)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<Job>> {
        let PageRequest { state, after, is_reversed, max } = self.page;
        let start = if is_reversed { AFTER_ALL } else { BEFORE_ALL };
        let (lane, rank, id) =
            after.map_or(start, |after| (after.lane.into(), after.rank, after.id.0 as i64));
        server.jobs_of(sql!(
            "page",
            self.queue,
            state,
            lane,
            rank,
            id,
            is_reversed,
            max.clamp(1, listing::MAX_PAGE_JOBS)
        ))
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeJob {
    pub id: JobId,
    pub change: JobChange,
}

impl Call for ChangeJob {
    type Reply = Changed;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Changed> {
        by_id::change(engine, self.id, &self.change)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Changed> {
        server.change_job(self.id, &self.change)
    }
}

/// Changes those jobs that are still where a listing found them.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeListed {
    pub queue: QueueId,
    #[serde(with = "crate::model::private_serde")]
    pub jobs: Vec<Cursor>,
    pub change: JobChange,
}

impl Call for ChangeListed {
    type Reply = Changed;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Changed> {
        by_id::change_listed(engine, self.queue, &self.jobs, &self.change)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Changed> {
        server.change_listed(self.queue, &self.jobs, &self.change)
    }
}

/// It may commit in slices.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeAll {
    pub queue: QueueId,
    pub change: BulkChange,
}

impl Call for ChangeAll {
    type Reply = Changed;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Changed> {
        bulk::change_all(engine, self.queue, self.change)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Changed> {
        server.change_all(self.queue, self.change)
    }
}
