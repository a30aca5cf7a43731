//! Registering and firing schedules.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::calls::push::on_server::push_row;
use crate::model::{
    Encoded, Encoding, JobId, NewJob, Private, QueueId, Result, Schedule, ScheduleInfo, ShapeNo, ShapeRole,
    Timestamp,
};
use crate::postgres::link::call::{SqlCall, sql};
use crate::postgres::link::rows::Bytes;
use crate::postgres::remote::Remote;

#[derive(Deserialize)]
pub struct ScheduleRow {
    queue: u32,
    revision: i64,
    entry: Bytes,
    next_slot: i64,
    last_job: Option<JobId>,
    shape: ShapeNo,
}

pub struct StoredSchedule {
    pub info: ScheduleInfo,
    pub payload: Vec<u8>,
    pub revision: i64,
    /// Of the definition that its shape is numbered by.
    pub version: i64,
}

/// `revision` is that of the one that it replaces.
pub fn store_call(
    queue: QueueId,
    version: i64,
    revision: Option<i64>,
    info: &ScheduleInfo,
    payload: &[u8],
) -> SqlCall {
    let no_payload = Encoded { bytes: Default::default(), encoding: Encoding::Json };
    let push = push_row(
        &NewJob { queue, payload: no_payload, options: info.options.clone().into(), key: None },
        info.shape,
    );
    let (entry, last_job) =
        (json!(Private(info.clone())).to_string().into_bytes(), info.last_job.map(|id| id.0 as i64));
    sql!(
        "store_schedule",
        queue,
        version,
        info.name.as_bytes(),
        revision,
        entry,
        info.next,
        last_job,
        push,
        payload
    )
}

impl Remote {
    pub fn schedule_info(&self, row: &ScheduleRow) -> Result<ScheduleInfo> {
        let Private(info) = serde_json::from_slice(&row.entry.0).map_err(|error| self.corrupt(error))?;
        Ok(ScheduleInfo { next: Timestamp(row.next_slot), last_job: row.last_job, shape: row.shape, ..info })
    }

    pub fn schedules(&self, queue: QueueId) -> Result<Vec<ScheduleInfo>> {
        self.read::<Vec<_>>(sql!("schedule_list", queue))?.iter().map(|row| self.schedule_info(row)).collect()
    }

    pub fn stored_schedule(
        &self,
        (row, Bytes(payload), version): (ScheduleRow, Bytes, i64),
    ) -> Result<StoredSchedule> {
        Ok(StoredSchedule { info: self.schedule_info(&row)?, payload, revision: row.revision, version })
    }

    pub fn schedule(&self, queue: QueueId, name: &str) -> Result<Option<StoredSchedule>> {
        self.read::<Option<_>>(sql!("schedule_named", queue, name.as_bytes()))?
            .map(|found| self.stored_schedule(found))
            .transpose()
    }

    pub fn set_schedule(&self, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()> {
        let (timetable, wanted) =
            (schedule.rule.compile()?, ScheduleInfo::new(name, schedule, &job.options)?);
        let (next, now) = self.with_shapes(
            &[(job.queue, ShapeRole::Pushed, &job.payload.encoding)],
            |shapes, versions| {
                let (old, now) =
                    (self.schedule(job.queue, name)?, Timestamp(self.read(sql!("server_time"))?));
                let mut info =
                    ScheduleInfo { next: timetable.after(now, now), shape: shapes[0], ..wanted.clone() };
                old.iter().for_each(|old| info.follow(&old.info));
                let store = store_call(
                    job.queue,
                    versions[&job.queue],
                    old.as_ref().map(|old| old.revision),
                    &info,
                    &job.payload.bytes,
                );
                let is_stored = old.is_some_and(|old| old.info == info && old.payload == *job.payload.bytes)
                    || self.write::<Option<bool>>(store)? == Some(true);
                Ok(is_stored.then_some((info.next, now)))
            },
        )?;
        if let Some(stored) = (next <= now).then(|| self.schedule(job.queue, name)).transpose()?.flatten() {
            self.fire(job.queue, stored.revision, &stored.info, now)?;
        }
        self.waking.upkeep.notify();
        Ok(())
    }

    /// The first take from a queue fires what its schedules missed while nobody had the store open.
    pub fn arm_schedules(&self, queue: QueueId) -> Result<()> {
        self.check_may_write()?;
        if self.firing.taken_from.lock().insert(queue) { self.fire_due_schedules().map(drop) } else { Ok(()) }
    }

    /// Returns how long it is to the next slot.
    pub fn fire_due_schedules(&self) -> Result<Option<Duration>> {
        let mut unreadable = self.lock_in_time(&self.firing.unreadable)?;
        let (since, mut first_now) = (self.firing.since.get().copied().unwrap_or(Timestamp::MAX), None);
        loop {
            let taken_from = Vec::from_iter(self.firing.taken_from.lock().iter().copied());
            let (now, due, next): (i64, Vec<ScheduleRow>, Option<i64>) =
                self.read(sql!("due_schedules", since, &taken_from[..], unreadable.clone()))?;
            // Schedules may fall due faster than they can fire, so this call ends with those that were due at its start.
            let until = *first_now.get_or_insert(now);
            if !due.iter().any(|row| row.next_slot <= until) {
                return Ok(if due.is_empty() {
                    next.map(|next| Timestamp(next).since(Timestamp(now)))
                } else {
                    Some(Duration::ZERO)
                });
            }
            for row in due {
                if !self.fire(QueueId(row.queue), row.revision, &self.schedule_info(&row)?, Timestamp(now))? {
                    unreadable.push(row.revision);
                }
            }
        }
    }

    /// Returns false if its rule cannot be read here.
    fn fire(&self, queue: QueueId, revision: i64, info: &ScheduleInfo, now: Timestamp) -> Result<bool> {
        let Some(timetable) = info.timetable_or_warn() else { return Ok(false) };
        if info.next <= now {
            let (jobs, next) =
                (timetable.jobs_due(info.next, now, info.schedule.missed), timetable.after(now, info.next));
            self.run(sql!(
                "fire_schedule",
                queue,
                info.name.as_bytes(),
                revision,
                jobs,
                info.schedule.skip_if_unfinished,
                next
            ))?;
        }
        Ok(true)
    }
}
