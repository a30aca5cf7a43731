//! A job as `list` and `show` give it.

use serde::Serialize;
use sledq::{AnyPayload, Job, JobId, Progress, State};

use super::{Align, Listing, moment, shorten};
use crate::exit::Result;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    follows: Option<JobId>,
    attempts: u32,
    max_attempts: u32,
    created: String,
    updated: String,
    due: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    started: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<&'a str>,
    progress: Option<Progress>,
    errors: Vec<ErrorJson<'a>>,
    payload: AnyPayload,
    result: Option<AnyPayload>,
    /// Only `show` looks these up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<JobId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after_batches: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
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
            follows: job.follows(),
            attempts: job.attempts(),
            max_attempts: job.max_attempts(),
            created: moment(job.created()),
            updated: moment(job.updated()),
            due: job.due().map(moment),
            started: job.started().map(moment),
            worker: job.worker(),
            progress: job.progress(),
            errors: errors.collect(),
            payload: job.any_payload(),
            result: job.any_result(),
            after: Vec::new(),
            after_batches: Vec::new(),
            steps: Vec::new(),
        }
    }
}

/// Returns how many there were.
pub fn print_jobs(jobs: impl Iterator<Item = Result<Job>>, json: bool) -> Result<u64> {
    use Align::{Left, Right};
    let headings = [
        ("ID", Right),
        ("STATE", Left),
        ("ATTEMPTS", Right),
        ("DUE OR SINCE", Left),
        ("PAYLOAD", Left),
        ("LAST ERROR", Left),
    ];
    let mut printed = 0;
    Listing::print(json, &headings, |listing| {
        for job in jobs {
            let job = job?;
            listing.add(|| JobJson::new(&job), || row(&job))?;
            printed += 1;
        }
        Ok(())
    })?;
    Ok(printed)
}

fn row(job: &Job) -> [String; 6] {
    [
        job.id().to_string(),
        job.state().to_string(),
        format!("{}/{}", job.attempts(), job.max_attempts()),
        moment(job.due().unwrap_or(job.updated())),
        shorten(&job.any_payload().to_string()),
        shorten(job.last_error().unwrap_or_default()),
    ]
}
