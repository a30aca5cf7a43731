//! A job as `list` and `show` give it.

use serde::Serialize;
use sledq::{AnyPayload, Job, JobId, Progress, State};

use super::{Table, json_line, moment, print};
use crate::exit::{Result, Status};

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
    payload: AnyPayload,
    result: Option<AnyPayload>,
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
            payload: job.any_payload(),
            result: job.any_result(),
            after: Vec::new(),
            after_batches: Vec::new(),
        }
    }
}

/// As rows of `table`, or without one as JSON. What came before an error is printed too.
pub fn print_jobs<const N: usize>(
    mut jobs: impl Iterator<Item = sledq::Result<Job>>,
    mut table: Option<&mut Table>,
    row: fn(&Job) -> [String; N],
) -> Result {
    const CHUNK_BYTES: usize = 64 << 10;
    let mut lines = String::new();
    let listed = jobs.try_for_each(|job| {
        if let Some(table) = &mut table {
            table.add(row(&job?));
            return table.print_if_long();
        }
        lines += &json_line(&JobJson::new(&job?))?;
        if lines.len() > CHUNK_BYTES { print(&std::mem::take(&mut lines)) } else { Ok(()) }
    });
    listed.and(print(&table.map_or(lines, Table::draw))).map(|()| Status::Done)
}
