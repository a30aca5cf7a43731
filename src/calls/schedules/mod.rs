//! Registering and reading schedules.

#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::calls::push::check_commit;
use crate::engine::jobs::schedules;
use crate::engine::policy::schedules::stored_payload;
use crate::engine::runtime::engine::Engine;
use crate::model::{Encoded, JobId, NewJob, QueueId, Result, Schedule, ScheduleInfo, SizeLimits, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::Reservation;

/// Adds a schedule that pushes `job`, or replaces the one of that name in the job's queue.
#[derive(Serialize, Deserialize)]
pub(crate) struct SetSchedule {
    pub name: String,
    #[serde(with = "crate::model::private_serde")]
    pub schedule: Schedule,
    pub job: NewJob,
}

impl Call for SetSchedule {
    type Reply = ();
    const EFFECT: Effect = Effect::Accepts;

    fn check(&self, limits: SizeLimits) -> Result<()> {
        check_commit(std::slice::from_ref(&self.job), &[], limits)
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        schedules::set(engine, &self.name, &self.schedule, &self.job)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        server.set_schedule(&self.name, &self.schedule, &self.job)
    }
}

/// Replies whether there was one.
#[derive(Serialize, Deserialize)]
pub(crate) struct RemoveSchedule {
    pub queue: QueueId,
    pub name: String,
}

impl Call for RemoveSchedule {
    type Reply = bool;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        engine.step(|step| match step.earlier_answer()? {
            Some(removed) => Ok(removed),
            None => step.commit(Reservation::FOR_MOVES, |changes| {
                let removed = changes.queue(self.queue)?.schedules().remove(&self.name)?;
                changes.keep_answer(removed)
            }),
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<bool> {
        server.write(sql!("remove_schedule", self.queue, self.name.as_bytes()))
    }
}

/// Pushes the job of a schedule, and leaves its slots as they are. `None` if there is no such schedule.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunSchedule {
    pub queue: QueueId,
    pub name: String,
}

impl Call for RunSchedule {
    type Reply = Option<JobId>;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<JobId>> {
        schedules::run_now(engine, self.queue, &self.name)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<JobId>> {
        server.write(sql!("run_schedule", self.queue, self.name.as_bytes()))
    }
}

/// In order of their names.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListSchedules {
    pub queue: QueueId,
}

impl Call for ListSchedules {
    type Reply = Vec<ScheduleInfo>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Vec<ScheduleInfo>> {
        engine.read(|_, state| Ok(state.queues.get(self.queue)?.schedules.infos()))
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Vec<ScheduleInfo>> {
        server.schedules(self.queue)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SchedulePayload {
    pub queue: QueueId,
    pub name: String,
}

impl Call for SchedulePayload {
    type Reply = Option<Encoded>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<Encoded>> {
        engine.read(|storage, state| {
            let queue = state.queues.get(self.queue)?;
            let Some(schedule) = queue.schedules.get(&self.name) else { return Ok(None) };
            Ok(Some(Encoded {
                bytes: stored_payload(storage.reader(), self.queue, schedule)?,
                encoding: queue.encoding(schedule.info.shape),
            }))
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<Encoded>> {
        while let Some(schedule) = server.schedule(self.queue, &self.name)? {
            let definition = server.definition_since(self.queue, schedule.version)?;
            if definition.version == schedule.version {
                return Ok(Some(Encoded {
                    bytes: schedule.payload.into(),
                    encoding: definition.encoding(schedule.info.shape),
                }));
            }
        }
        Ok(None)
    }
}
