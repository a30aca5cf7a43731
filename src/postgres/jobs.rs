//! Reading jobs, steps and counts.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{Counts, Cursor, Encoded, Error, Job, JobId, QueueId, QueueStatus, Result, Stats, Wait};
use crate::postgres::link::call::{SqlCall, sql};
use crate::postgres::link::rows::{Bytes, ShownJob, Text};
use crate::postgres::remote::Remote;
use crate::postgres::state::definitions::Definition;

#[derive(Deserialize)]
struct StatusRow {
    counts: Counts,
    bound: Option<usize>,
    is_closed: bool,
    is_paused: bool,
}

#[derive(Deserialize)]
pub struct StepRow {
    pub job: JobId,
    pub name: Text,
    encoding: Bytes,
    result: Bytes,
}

impl Remote {
    /// The job with the definition that its shapes are numbered by. `None` if it has gone since it was read.
    pub fn with_definition(&self, mut job: ShownJob) -> Result<Option<(ShownJob, Arc<Definition>)>> {
        loop {
            let definition = self.definition_since(job.queue(), job.context.version)?;
            if definition.version == job.context.version {
                return Ok(Some((job, definition)));
            }
            // A migration may have come between the two.
            let Some(again) = self.read_jobs(sql!("job_by_id", job.row.id))?.pop() else { return Ok(None) };
            job = again;
        }
    }

    pub fn jobs_of(&self, call: SqlCall) -> Result<Vec<Job>> {
        self.tidy()?;
        let view = |shown: ShownJob| {
            let cursor = Cursor {
                state: shown.row.state,
                lane: shown.row.lane,
                rank: shown.row.rank,
                id: shown.row.id,
            };
            Ok(self.with_definition(shown)?.map(|(ShownJob { record, body, context, .. }, definition)| Job {
                damage: None,
                plain: Default::default(),
                queue: definition.settings.name.clone(),
                encoding: definition.encoding(record.shape),
                result_encoding: definition.encoding(record.details.result_shape),
                cursor,
                max_attempts: record.details.max_attempts.unwrap_or(definition.settings.max_attempts),
                batch: context.batch_name,
                worker: context.worker,
                record,
                body,
            }))
        };
        self.read_jobs(call)?.into_iter().filter_map(|shown| view(shown).transpose()).collect()
    }

    pub fn job(&self, id: JobId) -> Result<Option<Job>> {
        match self.jobs_of(sql!("job_by_id", id)) {
            Err(Error::QueueDeleted) => Ok(None),
            found => Ok(found?.pop()),
        }
    }

    /// Like [`job`](Self::job). For a caller that waits, it is found even if retention has removed it meanwhile.
    pub fn awaited_job(&self, id: JobId, wait: Wait) -> Result<Option<Job>> {
        if wait == Wait::Never || self.read_only {
            return self.job(id);
        } else if !self.session.renew_wait(id) {
            // Noted first, so that a `stop_awaiting` under way spares it.
            self.session.state.lock().awaited.insert(id, Instant::now());
            let told = self.read::<IgnoredAny>(sql!("await_job", id));
            told.inspect_err(|_| _ = self.session.state.lock().awaited.remove(&id))?;
        }
        self.job(id)?.map_or_else(|| Ok(self.jobs_of(sql!("awaited_copy", id))?.pop()), |job| Ok(Some(job)))
    }

    pub fn status(&self, queue: QueueId) -> Result<QueueStatus> {
        self.tidy()?;
        let StatusRow { counts, bound, is_closed, is_paused } = self.read(sql!("status", queue))?;
        Ok(QueueStatus { counts, bound, is_closed, is_paused, ..QueueStatus::default() })
    }

    /// Of one queue, or of all in order of their names.
    pub fn stats(&self, queue: Option<QueueId>) -> Result<Vec<Stats>> {
        self.tidy()?;
        let rows: Vec<(Text, Stats)> = self.read(sql!("stats", queue.map(|queue| i64::from(queue.0))))?;
        let mut all = Vec::from_iter(rows.into_iter().map(|(Text(name), stats)| Stats { name, ..stats }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub fn step_result(&self, step: &StepRow) -> Result<Encoded> {
        let encoding = serde_json::from_slice(&step.encoding.0)
            .map_err(|error| self.corrupt(error).about_job(step.job))?;
        Ok(Encoded { bytes: step.result.0[..].into(), encoding })
    }
}
