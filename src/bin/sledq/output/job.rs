//! A job as `list` and `show` give it.

use serde::Serialize;
use sledq::internal::command::ShownPayload;
use sledq::{Job, JobId, Progress, State};

use super::moment;

/// The field names are a public format.
#[derive(Serialize)]
pub struct JobJson<'a> {
    id: JobId,
    queue: &'a str,
    state: State,
    score: i64,
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch: Option<&'a str>,
    attempts: u32,
    max_attempts: u32,
    created: String,
    updated: String,
    due: Option<String>,
    progress: Option<Progress>,
    errors: Vec<ErrorJson<'a>>,
    payload: ShownPayload,
    result: Option<ShownPayload>,
    /// Only `show` looks these up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<JobId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after_batches: Vec<String>,
}

#[derive(Serialize)]
struct ErrorJson<'a> {
    attempt: u32,
    at: String,
    message: &'a str,
}

impl<'a> JobJson<'a> {
    pub fn new(job: &'a Job) -> Self {
        let errors = job.errors().iter().map(|error| ErrorJson {
            attempt: error.attempt(),
            at: moment(error.at()),
            message: error.message(),
        });
        Self {
            id: job.id(),
            queue: job.queue(),
            state: job.state(),
            score: job.score(),
            group: job.group(),
            batch: job.batch(),
            attempts: job.attempts(),
            max_attempts: job.max_attempts(),
            created: moment(job.created()),
            updated: moment(job.updated()),
            due: job.due().map(moment),
            progress: job.progress(),
            errors: errors.collect(),
            payload: ShownPayload::of_payload(job),
            result: ShownPayload::of_result(job),
            after: Vec::new(),
            after_batches: Vec::new(),
        }
    }
}
