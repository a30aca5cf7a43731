//! A stored job as its users see it, whose body is read once the mutex is released.

use super::layout::key_at;
use super::queue::QueueState;
use super::record_layout::decode_record;
use crate::model::{Cursor, Job, Result};
use crate::storage::{PinnedBody, Trees, Value};

#[derive(Clone)]
pub(crate) struct UnreadJob {
    pub job: Job,
    body: PinnedBody,
}

impl UnreadJob {
    /// Without its batch and its worker, which the queue does not know.
    pub fn new(queue: &QueueState, trees: &Trees, cursor: Cursor, value: &Value) -> Result<Self> {
        let record = decode_record(trees, key_at(cursor), &value.head)?;
        let job = Job {
            queue: queue.settings.name.clone(),
            encoding: queue.encoding(record.shape),
            result_encoding: queue.encoding(record.details.result_shape),
            cursor,
            batch: None,
            worker: None,
            max_attempts: queue.max_attempts(&record),
            record,
            body: Default::default(),
            damage: None,
            plain: Default::default(),
        };
        Ok(Self { job, body: trees.pin(&value.body) })
    }

    pub fn read(self) -> Result<Job> {
        let body = self.body.read().map_err(|error| error.about_job(self.job.id()))?;
        Ok(Job { body, ..self.job })
    }

    /// A job whose body is damaged is listed without it, so that it hides no other and can be purged.
    pub fn read_for_listing(self) -> Result<Job> {
        let Self { mut job, body } = self;
        match body.read().map_err(|error| error.about_job(job.id())) {
            Ok(body) => job.body = body,
            Err(error) if error.is_damage() => {
                job.record.add_error(job.record.updated, &error.to_string());
                job.damage = Some(error);
            }
            Err(error) => return Err(error),
        }
        Ok(job)
    }
}
