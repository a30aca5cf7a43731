//! Listing what a job waits for, and what waits for it.

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::engine::runtime::engine::Engine;
use crate::engine::state::flow_layout::{NodeId, neighbours};
use crate::engine::state::layout::{DEPENDENTS, PREREQUISITES};
use crate::model::{BatchId, JobId, Prerequisite, Result, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};

const PAGE_PREREQUISITES: usize = 256;

/// The next few, in order of their ids. Only the end gives none.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListPrerequisites {
    pub job: JobId,
    pub after: Option<Prerequisite>,
}

impl Call for ListPrerequisites {
    type Reply = Vec<Prerequisite>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<Prerequisite>> {
        let from = match self.after {
            Some(Prerequisite::Job(JobId(id)) | Prerequisite::Batch(BatchId(id))) => {
                NodeId(id.saturating_add(1))
            }
            _ => NodeId(0),
        };
        engine.read(|storage, state| {
            let page =
                neighbours(storage.reader(), PREREQUISITES, self.job.into(), from, PAGE_PREREQUISITES)?;
            let name = |NodeId(id)| {
                if state.flows.batch(BatchId(id)).is_some() {
                    Prerequisite::Batch(BatchId(id))
                } else {
                    Prerequisite::Job(JobId(id))
                }
            };
            Ok(page.into_iter().map(|(id, _)| name(id)).collect())
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<Prerequisite>> {
        let after = match self.after {
            Some(Prerequisite::Job(JobId(id)) | Prerequisite::Batch(BatchId(id))) => id,
            _ => 0,
        };
        let name = |(id, is_batch)| {
            if is_batch { Prerequisite::Batch(BatchId(id)) } else { Prerequisite::Job(JobId(id)) }
        };
        Ok(server
            .read::<Vec<_>>(sql!("prerequisites", self.job, JobId(after)))?
            .into_iter()
            .map(name)
            .collect())
    }
}

/// The next few jobs that wait for a job or a batch, in order of their ids.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListDependents {
    pub of: JobId,
    pub after: JobId,
    pub max: usize,
}

impl Call for ListDependents {
    type Reply = Vec<JobId>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<JobId>> {
        engine.read(|storage, _| {
            let page = neighbours(
                storage.reader(),
                DEPENDENTS,
                self.of.into(),
                NodeId(self.after.0.saturating_add(1)),
                self.max.clamp(1, PAGE_PREREQUISITES),
            )?;
            Ok(page.into_iter().take(self.max).map(|(NodeId(id), _)| JobId(id)).collect())
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<JobId>> {
        server.read(sql!("dependents", self.of, self.after, self.max.min(PAGE_PREREQUISITES)))
    }
}
