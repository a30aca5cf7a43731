//! Reading jobs, batches and statistics.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::backend::postgres::link::call::{Call, call};
use crate::backend::postgres::link::rows::{AFTER_ALL, BEFORE_ALL, Bytes, ShownJob, Text};
use crate::backend::postgres::remote::Remote;
use crate::backend::postgres::state::definitions::Definition;
use crate::backend::time_limit::TimeLimit;
use crate::engine::state::activity::{HISTORY_SPAN, MINUTE, RECENT_PERIOD, RECENT_SPAN};
use crate::model::{
    BatchId, BatchStatus, Counts, Cursor, Encoded, Error, GroupStatus, HistoryRequest, Job, JobId, Limits,
    PageRequest, Prerequisite, QueueId, QueueStatus, Result, Sample, Stats, StoredJson, Timestamp, Timing,
    Verified,
};

const MAX_PAGE_JOBS: usize = 1024;

#[derive(Deserialize)]
struct StatusRow {
    counts: Counts,
    bound: Option<usize>,
    is_closed: bool,
    is_paused: bool,
}

#[derive(Deserialize)]
struct GroupRow {
    name: Text,
    running: u32,
    limits: StoredJson<Limits>,
    throttled_for: Option<Duration>,
    paused_until: Option<i64>,
}

#[derive(Deserialize)]
struct SampleRow {
    start: i64,
    pushed: u64,
    done: u64,
    retried: u64,
    failed: u64,
    leases_lost: u64,
    backlog: u64,
    waiting: Timing,
    running: Timing,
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
            let Some(again) = self.read_jobs(call!("job_by_id", job.row.id))?.pop() else { return Ok(None) };
            job = again;
        }
    }

    pub fn jobs_of(&self, call: Call) -> Result<Vec<Job>> {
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
        match self.jobs_of(call!("job_by_id", id)) {
            Err(Error::QueueDeleted) => Ok(None),
            found => Ok(found?.pop()),
        }
    }

    pub fn page(
        &self,
        queue: QueueId,
        PageRequest { state, after, is_reversed, max }: PageRequest,
    ) -> Result<Vec<Job>> {
        let start = if is_reversed { AFTER_ALL } else { BEFORE_ALL };
        let (lane, rank, id) =
            after.map_or(start, |after| (after.lane.into(), after.rank, after.id.0 as i64));
        self.jobs_of(call!("page", queue, state, lane, rank, id, is_reversed, max.clamp(1, MAX_PAGE_JOBS)))
    }

    pub fn status(&self, queue: QueueId) -> Result<QueueStatus> {
        let _limit = TimeLimit::brief();
        self.tidy()?;
        let StatusRow { counts, bound, is_closed, is_paused } = self.read(call!("status", queue))?;
        Ok(QueueStatus { counts, bound, is_closed, is_paused, ..QueueStatus::default() })
    }

    /// Of one queue, or of all in order of their names.
    pub fn stats(&self, queue: Option<QueueId>) -> Result<Vec<Stats>> {
        self.tidy()?;
        let rows: Vec<(Text, Stats)> = self.read(call!("stats", queue.map(|queue| i64::from(queue.0))))?;
        let mut all = Vec::from_iter(rows.into_iter().map(|(Text(name), stats)| Stats { name, ..stats }));
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub fn history(&self, request: HistoryRequest) -> Result<Vec<Sample>> {
        const WHOLE_STORE: QueueId = QueueId(0);
        let (queue, period, span) = match request {
            HistoryRequest::Recent => (WHOLE_STORE, RECENT_PERIOD, RECENT_SPAN),
            // The minute that the span begins in counts too.
            HistoryRequest::Minutes(queue, span) => {
                (queue.unwrap_or(WHOLE_STORE), MINUTE, span.saturating_add(MINUTE).min(HISTORY_SPAN))
            }
        };
        self.tidy()?;
        let sample =
            |SampleRow { start, pushed, done, retried, failed, leases_lost, backlog, waiting, running }| {
                Sample {
                    start: Timestamp(start),
                    pushed,
                    done,
                    retried,
                    failed,
                    leases_lost,
                    backlog,
                    waiting,
                    running,
                }
            };
        Ok(self.read::<Vec<_>>(call!("samples", queue, period, span))?.into_iter().map(sample).collect())
    }

    pub fn groups(&self, queue: QueueId, max: usize) -> Result<Vec<GroupStatus>> {
        self.tidy()?;
        let status = |GroupRow { name, running, limits, throttled_for, paused_until }| GroupStatus {
            name: name.0,
            running,
            limits: limits.0,
            throttled_for,
            paused_until: paused_until.map(Timestamp),
        };
        Ok(self
            .read::<Vec<_>>(call!("group_statuses", queue, max.min(MAX_PAGE_JOBS)))?
            .into_iter()
            .map(status)
            .collect())
    }

    pub fn batch_status(&self, batch: BatchId) -> Result<BatchStatus> {
        self.tidy()?;
        self.read(call!("batch_status", batch)).map(named_batch)
    }

    pub fn batches(&self) -> Result<Vec<BatchStatus>> {
        self.tidy()?;
        Ok(self.read::<Vec<_>>(call!("batch_statuses"))?.into_iter().map(named_batch).collect())
    }

    pub fn prerequisites(&self, job: JobId, after: Option<Prerequisite>) -> Result<Vec<Prerequisite>> {
        let after = match after {
            Some(Prerequisite::Job(JobId(id)) | Prerequisite::Batch(BatchId(id))) => id,
            _ => 0,
        };
        let name = |(id, is_batch)| {
            if is_batch { Prerequisite::Batch(BatchId(id)) } else { Prerequisite::Job(JobId(id)) }
        };
        Ok(self.read::<Vec<_>>(call!("prerequisites", job, JobId(after)))?.into_iter().map(name).collect())
    }

    pub fn step_result(&self, step: &StepRow) -> Result<Encoded> {
        let encoding = serde_json::from_slice(&step.encoding.0)
            .map_err(|error| self.corrupt(error).about_job(step.job))?;
        Ok(Encoded { bytes: step.result.0[..].into(), encoding })
    }

    pub fn verify(&self) -> Result<Verified> {
        self.tidy()?;
        let (verified, problem): (_, Option<String>) = self.read(call!("verify"))?;
        problem.map_or(Ok(verified), |problem| Err(self.corrupt(problem)))
    }
}

fn named_batch((Text(name), status): (Text, BatchStatus)) -> BatchStatus {
    BatchStatus { name, ..status }
}
