//! The commits of a migration. Its start retires the queue's shapes, so a job's own shape says
//! whether it is still to be rewritten, wherever the job moves and whenever the process dies.

use super::by_id::find_in_queue;
use super::prefetch;
use super::queues::store_settings;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::{TreeKind, blob_bytes};
use crate::engine::state::record_layout::{encode_record, record_at};
use crate::model::{
    Encoded, Encoding, Error, JobId, QueueId, QueueOptions, QueueSettings, Record, Result, ScheduleInfo,
    ShapeNo, ShapeRole, SharedBytes,
};
use crate::storage::{Key, Reservation};

/// A migration that this call runs. Dropping it leaves the migration to be resumed.
pub(crate) struct Migration<'a> {
    engine: &'a Engine,
    pub queue: QueueId,
}

/// A job's new body, and the job as it was when that was made.
pub(crate) struct Replacement<Place = (TreeKind, Key)> {
    pub place: Place,
    pub old: Record,
    /// The payload, then the result.
    pub body: SharedBytes,
    pub encoding: Encoding,
    pub is_compressed: bool,
    pub role: ShapeRole,
    pub result_encoding: Option<Encoding>,
}

impl<'a> Migration<'a> {
    /// Stores `options`, and starts a migration unless one is unfinished. `None` if there is no such queue,
    /// or it has had this migration.
    pub fn begin(engine: &'a Engine, name: &str, options: &QueueOptions) -> Result<Option<Self>> {
        let queue = engine.step(|step| {
            let Some(queue) = step.state.queues.named(name) else { return Ok(None) };
            if step.state.is_importing {
                return Err(Error::Importing);
            } else if queue.is_migrating {
                return Err(Error::migrating(name));
            }
            let (id, is_resumed) = (queue.id, queue.settings.migrating_from.is_some());
            let Some(settings) = options.apply_to_migrate(&queue.settings)? else { return Ok(None) };
            settings.check()?;
            step.commit(Reservation::FOR_MOVES, |changes| {
                prefetch::settings(changes, id)?;
                if !is_resumed {
                    changes.queue(id)?.shapes().retire_all()?;
                }
                store_settings(changes, settings)?;
                changes.queue(id).map(|edit| edit.queue.is_migrating = true)
            })?;
            Ok(Some(id))
        })?;
        Ok(queue.map(|queue| Self { engine, queue }))
    }

    /// Says for each whether it was stored. One whose job has changed or gone is passed over.
    pub fn replace_jobs(&self, replacements: &[Replacement]) -> Result<Vec<bool>> {
        let queue = self.queue;
        super::shedding::making_room(self.engine, true, || {
            self.engine.step(|step| {
                let mut found = Vec::new();
                prefetch::each(replacements.iter(), |Replacement { place: (kind, key), old, .. }| {
                    let trees = step.storage.reader();
                    let place = match record_at(trees, queue.tree(*kind), *key)? {
                        Some(_) => Some((*kind, *key)),
                        None => find_in_queue(trees, queue, JobId(key.id))?,
                    };
                    let record =
                        place.map_or(Ok(None), |(kind, key)| record_at(trees, queue.tree(kind), key))?;
                    let is_same = |now: &Record| {
                        (now.shape, now.created, now.details.result_bytes)
                            == (old.shape, old.created, old.details.result_bytes)
                    };
                    found.push(place.zip(record.filter(is_same)));
                    Ok(())
                })?;
                let mut bytes = 0;
                for (found, new) in found.iter_mut().zip(replacements) {
                    let Some((_, record)) = found else { continue };
                    record.shape = step.admit_shape(queue, new.role, &new.encoding)?;
                    record.details.is_compressed = new.is_compressed;
                    if let Some(encoding) = &new.result_encoding {
                        record.details.result_shape = step.admit_shape(queue, ShapeRole::Kept, encoding)?;
                    }
                    bytes += 2 * size_of::<Key>() + encode_record(record).len() + new.body.len()
                        - blob_bytes(&new.body);
                }
                step.storage.shortage().cloned().map_or(Ok(()), Err)?;
                step.edit(queue, Reservation::to_grow(bytes), |edit| {
                    let pairs = || {
                        found.iter().zip(replacements).filter_map(|(found, new)| Some((found.as_ref()?, new)))
                    };
                    edit.commit.require_blobs(pairs().map(|(_, new)| &new.body))?;
                    // Under the same key, so that the job keeps its place, its lease and its unique key.
                    for (((kind, key), record), new) in pairs() {
                        let tree = edit.tree(*kind);
                        edit.commit.remove(tree, *key)?;
                        edit.commit.put(tree, *key, &encode_record(record), &new.body);
                    }
                    // Finished jobs may have outgrown their retention.
                    edit.queue.may_have_timers = true;
                    Ok(found.iter().map(Option::is_some).collect())
                })
            })
        })
    }

    /// Does nothing if the schedule was registered again since it had the shape `old`.
    pub fn replace_schedule(&self, name: &str, old: ShapeNo, payload: &Encoded) -> Result<()> {
        self.engine.step(|step| {
            let shape = step.admit_shape(self.queue, ShapeRole::Pushed, &payload.encoding)?;
            step.edit(self.queue, Reservation::to_grow(payload.bytes.len()), |edit| {
                let schedule =
                    edit.queue.schedules.get(name).filter(|schedule| schedule.info.shape == old).cloned();
                schedule.map_or(Ok(()), |schedule| {
                    edit.schedules().store(
                        ScheduleInfo { shape, ..schedule.info },
                        schedule.timetable,
                        payload.bytes.clone(),
                    )
                })
            })
        })
    }

    /// The caller has seen a moment at which nothing had a retired shape.
    pub fn finish(self) -> Result<()> {
        self.engine.step(|step| {
            let settings = QueueSettings { migrating_from: None, ..step.queue(self.queue)?.settings.clone() };
            step.commit(Reservation::FOR_MOVES, |changes| {
                prefetch::settings(changes, self.queue)?;
                changes.queue(self.queue)?.shapes().remove_retired()?;
                store_settings(changes, settings).map(drop)
            })
        })
    }
}

impl Drop for Migration<'_> {
    fn drop(&mut self) {
        self.engine
            .in_memory(|_, state| state.queues.get_mut(self.queue).map(|queue| queue.is_migrating = false));
    }
}
