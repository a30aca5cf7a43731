//! What `run` keeps of an attempt, and `log` prints. It is a completed job's result, and a step of a job for
//! each attempt that failed. The field names are a stored and a public format.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sledq::{Claim, Job, JobId, State, Store};

use crate::exit::{CommandError, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// In RFC 3339, with nine decimals, so that these sort as their times do.
    pub started: String,
    pub seconds: f64,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Its start.
    pub stdout: Kept,
    /// Its end.
    pub stderr: Kept,
    /// The job that has the output, if this one shared its command.
    pub output_in: Option<JobId>,
}

/// Part or all of a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    /// The length of the whole.
    pub bytes: u64,
    #[serde(flatten)]
    content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Text(String),
    Base64(String),
}

impl Kept {
    pub fn new(kept: &[u8], bytes: u64) -> Self {
        let content = match str::from_utf8(kept) {
            Ok(text) => Content::Text(text.to_owned()),
            Err(_) => Content::Base64(BASE64_STANDARD.encode(kept)),
        };
        Self { bytes, content }
    }

    pub fn content(&self) -> Result<Vec<u8>> {
        match &self.content {
            Content::Text(text) => Ok(text.clone().into_bytes()),
            Content::Base64(text) => BASE64_STANDARD
                .decode(text)
                .map_err(|error| CommandError::new(format!("the kept output is not base64: {error}"))),
        }
    }
}

impl Record {
    /// For the other jobs of a command, whose first job has `self`.
    pub fn pointing_to(&self, first: JobId) -> Self {
        let (stdout, stderr) = (Kept::new(&[], 0), Kept::new(&[], 0));
        Self { started: self.started.clone(), stdout, stderr, output_in: Some(first), ..*self }
    }

    pub fn save_as_step<T>(&self, claim: &Claim<T>) -> sledq::Result<()> {
        claim.save_step(&self.started, self)
    }

    /// Of the job's last attempt that has ended.
    pub fn of(store: &Store, job: &Job) -> Result<Option<Self>> {
        if job.state() == State::Completed {
            return Ok(job.result()?);
        }
        let Some(last) = store.step_names(job.id())?.pop() else { return Ok(None) };
        Ok(store.step_result(job.id(), &last)?)
    }
}
