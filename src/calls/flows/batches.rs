//! Making, reading and changing batches.

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::engine::jobs::batches;
use crate::engine::runtime::engine::Engine;
use crate::model::{
    BatchChange, BatchId, BatchSettings, BatchStatus, Changed, Error, Job, JobId, Result, State, Topic, Wait,
};
#[cfg(feature = "postgres")]
use crate::postgres::link::rows::Text;
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::Reservation;

/// The batch of that name, made if need be.
#[derive(Serialize, Deserialize)]
pub(crate) struct OpenBatch {
    pub name: String,
}

impl Call for OpenBatch {
    type Reply = BatchId;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<BatchId> {
        BatchSettings::check_name(&self.name)?;
        engine.step(|step| match step.state.flows.named(&self.name) {
            Some(id) => Ok(id),
            None if step.state.is_importing => Err(Error::Importing),
            None => step.commit(Reservation::to_grow(self.name.len()).with_ids(1), |changes| {
                changes.flows().add_batch(None, BatchSettings::new(&self.name))
            }),
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<BatchId> {
        BatchSettings::check_name(&self.name)?;
        let make = || {
            server.write(sql!("open_batch", self.name.as_bytes(), BatchSettings::new(&self.name).keep_for))
        };
        server.find_batch(&self.name)?.map_or_else(make, Ok)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FindBatch {
    pub name: String,
}

impl Call for FindBatch {
    type Reply = Option<BatchId>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<BatchId>> {
        engine.read(|_, state| Ok(state.flows.named(&self.name)))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<BatchId>> {
        server.find_batch(&self.name)
    }
}

/// In order of their names.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListBatches;

impl Call for ListBatches {
    type Reply = Vec<BatchStatus>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<BatchStatus>> {
        engine.read(|storage, state| {
            Ok(state.flows.batches().map(|(_, batch)| batch.status(storage.trees())).collect())
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<BatchStatus>> {
        server.tidy()?;
        Ok(server.read::<Vec<_>>(sql!("batch_statuses"))?.into_iter().map(named_batch).collect())
    }
}

/// Its status once it is finished, or when the wait is over.
#[derive(Serialize, Deserialize)]
pub(crate) struct WaitForBatch {
    pub batch: BatchId,
}

impl Call for WaitForBatch {
    type Reply = BatchStatus;
    const EFFECT: Effect = Effect::Reads;

    fn awaits(&self, status: &Self::Reply) -> Option<Topic> {
        (!status.is_finished()).then_some(Topic::End(JobId(self.batch.0)))
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<BatchStatus> {
        batches::wait(engine, self.batch, wait)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<BatchStatus> {
        server.tidy()?;
        server.read(sql!("batch_status", self.batch)).map(named_batch)
    }
}

/// Counts the members that it cancels or retries. It may commit in slices.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChangeBatch {
    pub batch: BatchId,
    pub change: BatchChange,
}

impl Call for ChangeBatch {
    type Reply = Changed;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Changed> {
        batches::change(engine, self.batch, self.change)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Changed> {
        server.change_batch(self.batch, self.change)
    }
}

/// The jobs among the next few members, and where to go on unless that was the end.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListMembers {
    pub batch: BatchId,
    pub state: Option<State>,
    pub after: Option<JobId>,
}

impl Call for ListMembers {
    type Reply = (Vec<Job>, Option<JobId>);
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<(Vec<Job>, Option<JobId>)> {
        batches::page(engine, self.batch, self.state, self.after)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<(Vec<Job>, Option<JobId>)> {
        let jobs = server.jobs_of(sql!("members", self.batch, self.state, self.after.unwrap_or(JobId(0))))?;
        let last = jobs.last().map(Job::id);
        Ok((jobs, last))
    }
}

#[cfg(feature = "postgres")]
fn named_batch((Text(name), status): (Text, BatchStatus)) -> BatchStatus {
    BatchStatus { name, ..status }
}
