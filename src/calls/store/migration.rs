//! Migrating a queue on the server. The rounds are those of a local store.

use serde_json::{Value, json};

use crate::calls::schedules::on_server::store_call;
use crate::engine::jobs::migration::Replacement;
use crate::maintenance::migrate::{Convert, Rewriting, Round};
use crate::model::{
    Encoded, JobId, QueueId, QueueOptions, Result, ScheduleInfo, ShapeEntry, ShapeNo, ShapeRole,
};
use crate::postgres::link::call::sql;
use crate::postgres::remote::Remote;
use crate::postgres::state::definitions::Definition;
use crate::postgres::state::session::{Signal, SignalKind};

/// Dropping it leaves the migration to be resumed.
struct Migration<'a> {
    remote: &'a Remote,
    queue: QueueId,
}

impl Remote {
    pub fn migrate(&self, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
        let Some(queue) = self.queue_named(name)? else { return self.open_queue(name, options).map(|_| 0) };
        let Some(migration) = Migration::begin(self, queue, options)? else { return Ok(0) };
        let (mut converted, mut is_first) = (0, true);
        loop {
            let (jobs, has_met_old) = migration.run_round(convert, is_first)?;
            (converted, is_first) = (converted + jobs, false);
            if !has_met_old {
                return migration.finish().map(|()| converted);
            }
        }
    }
}

impl<'a> Migration<'a> {
    /// `None` if the queue has had this migration.
    fn begin(remote: &'a Remote, queue: QueueId, options: &QueueOptions) -> Result<Option<Self>> {
        remote.tidy()?;
        loop {
            let old = remote.definition(queue)?;
            let Some(settings) = options.apply_to_migrate(&old.settings)? else { return Ok(None) };
            settings.check()?;
            let mut new = Definition { settings, ..(*old).clone() };
            for (number, entry) in old.shapes.iter().filter(|_| old.settings.migrating_from.is_none()) {
                new.shapes.insert(number, ShapeEntry { retired: true, ..entry.clone() });
            }
            if remote.write(sql!("begin_migration", queue, old.version, new.rules(), new.body()).alone())? {
                remote.session.state.lock().migrating.insert(queue);
                return Ok(Some(Self { remote, queue }));
            }
        }
    }

    /// Returns how many jobs it converted, and whether it met anything old.
    fn run_round(&self, convert: Convert, is_first: bool) -> Result<(u64, bool)> {
        let Self { remote, queue } = *self;
        let Definition { shapes, settings, .. } = (*remote.definition(queue)?).clone();
        let mut round =
            Round::new(self, convert, shapes, settings, remote.size_limits.payload_bytes, is_first);
        // Schedules come first, since they make more of what they hold.
        for info in remote.schedules(queue)? {
            if let Some(schedule) = remote.schedule(queue, &info.name)? {
                round.shapes = remote.definition_since(queue, schedule.version)?.shapes.clone();
                round.schedule(&schedule.info, &schedule.payload)?;
            }
        }
        let mut after = JobId(0);
        while let page = remote.read_jobs(sql!("jobs_after", queue, after))?
            && let Some(last) = page.last()
        {
            // Unlike a snapshot, a later page may have shapes that are newer than the round.
            (after, round.shapes) =
                (last.row.id, remote.definition_since(queue, last.context.version)?.shapes.clone());
            page.into_iter().try_for_each(|job| {
                round.job(job.row.id, job.row.id, job.row.state, job.record, &job.body)
            })?;
        }
        round.finish()
    }

    fn finish(self) -> Result<()> {
        let finish = |new: &mut Definition| {
            new.shapes.obsolete().into_iter().for_each(|number| new.shapes.remove(number));
            Ok(new.settings.migrating_from.take().is_some())
        };
        self.remote.redefine(self.queue, finish).map(drop)
    }
}

impl Rewriting for Migration<'_> {
    type Place = JobId;

    fn replace_jobs(&self, replacements: &[Replacement<JobId>]) -> Result<Vec<bool>> {
        let queue = self.queue;
        let values = Vec::from_iter(replacements.iter().flat_map(|new| {
            [(queue, new.role, &new.encoding)]
                .into_iter()
                .chain(new.result_encoding.iter().map(|result| (queue, ShapeRole::Kept, result)))
        }));
        self.remote.with_shapes(&values, |shapes, versions| {
            let mut shapes = shapes.iter();
            let rows = Value::from_iter(replacements.iter().map(|new| {
                let (shape, result_shape) =
                    (shapes.next(), new.result_encoding.as_ref().and_then(|_| shapes.next()));
                json!({
                    "id": new.place, "old_shape": new.old.shape, "created": new.old.created.0, "shape": shape,
                    "result_shape": result_shape, "is_compressed": new.is_compressed,
                })
            }));
            let payloads = Vec::from_iter(
                replacements.iter().map(|new| new.old.split_body(&new.body).unwrap_or_default().0),
            );
            self.remote.write(sql!("replace_payloads", queue, versions[&queue], rows, payloads))
        })
    }

    fn replace_schedule(&self, name: &str, old: ShapeNo, payload: &Encoded) -> Result<()> {
        let Self { remote, queue } = *self;
        remote.with_shapes(&[(queue, ShapeRole::Pushed, &payload.encoding)], |shapes, versions| {
            let Some(stored) = remote.schedule(queue, name)?.filter(|stored| stored.info.shape == old) else {
                return Ok(Some(()));
            };
            let info = ScheduleInfo { shape: shapes[0], ..stored.info };
            let is_stored = remote.write::<Option<bool>>(store_call(
                queue,
                versions[&queue],
                Some(stored.revision),
                &info,
                &payload.bytes,
            ))?;
            Ok((is_stored == Some(true)).then_some(()))
        })
    }
}

impl Drop for Migration<'_> {
    fn drop(&mut self) {
        // If this fails, the next heartbeat or the end of the session withdraws it.
        self.remote.session.state.lock().migrating.remove(&self.queue);
        _ = self.remote.send_signals(&[Signal::new(self.queue, SignalKind::Migrating)], false);
    }
}
