//! What `run` keeps of an attempt, and `log` prints. It is a completed job's result, and a step of a job for
//! each attempt that failed or printed to a file. The field names are a stored and a public format.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sledq::{Claim, Job, JobId, State, Store};

use super::output_file::{Arrived, Fingerprint, OutputFile, Span};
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
    /// Of the [files](super::Files) that its input names, as the command began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}

/// A record that is stored before its output goes to a file.
#[derive(Serialize, Deserialize)]
struct Printing<R> {
    #[serde(flatten)]
    record: R,
    printed_at: Option<Span>,
    /// How many shared the command.
    jobs: Option<usize>,
}

/// What is left to do for a job whose last run may have been killed as it printed.
pub enum Resumption {
    /// It succeeded, and all of its output is in the file.
    Complete(Box<Record>),
    /// It runs again. If its output then begins with these bytes, they are in the file already.
    Continue(Fingerprint),
    Nothing,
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
    /// For one of a command's jobs. Its output is kept with the `first`, if that is another.
    pub fn for_job(&self, first: Option<JobId>, stamp: Option<String>) -> Self {
        let kept = |stream: &Kept| if first.is_some() { Kept::new(&[], 0) } else { stream.clone() };
        let (stdout, stderr) = (kept(&self.stdout), kept(&self.stderr));
        Self { started: self.started.clone(), stdout, stderr, output_in: first, stamp, ..*self }
    }

    pub fn save_as_step<T>(&self, claim: &Claim<T>) -> sledq::Result<()> {
        claim.save_step(&self.started, self)
    }

    pub fn save_before_printing<T>(&self, claims: &[Claim<T>], span: Span) -> sledq::Result<()> {
        let step = Printing { record: self, printed_at: Some(span), jobs: Some(claims.len()) };
        claims[0].save_step(&self.started, &step)
    }

    /// Whether this attempt's failure was stored.
    fn has_failed(&self, job: &Job) -> bool {
        let started = humantime::parse_rfc3339(&self.started).unwrap_or(job.created());
        job.errors().last().is_some_and(|error| error.at() >= started)
    }

    /// All that a finished job's command printed, which is nothing if another job has that.
    pub fn whole_stdout(store: &Store, id: JobId) -> Result<Vec<u8>> {
        let lacks = |cause: String| {
            CommandError::new(format!(
                "the output would lack that of job {id} from an earlier run, since {cause}; append with >> or add \
                 `--earlier-output skip` to get only the rest, or `sledq drop` the queue to run every input again"
            ))
        };
        let job = store.job(id)?.ok_or_else(|| lacks("the job has been purged".to_owned()))?;
        let Some(Self { stdout, .. }) = Self::of(store, &job)? else { return Ok(Vec::new()) };
        match stdout.content()? {
            kept if kept.len() as u64 == stdout.bytes => Ok(kept),
            kept => {
                Err(lacks(format!("--keep-output kept only {} of its {} bytes", kept.len(), stdout.bytes)))
            }
        }
    }

    /// Of the job's last attempt that has ended.
    pub fn of(store: &Store, job: &Job) -> sledq::Result<Option<Self>> {
        if job.state() == State::Completed {
            return job.result();
        }
        let Some(last) = store.step_names(job.id())?.pop() else { return Ok(None) };
        store.step_result(job.id(), &last)
    }
}

impl Resumption {
    /// For a command of `jobs` jobs, of which `id` is the first.
    pub fn of(store: &Store, id: JobId, jobs: usize, file: &OutputFile) -> Result<Self> {
        let last = if file.was_empty() { None } else { store.step_names(id)?.pop() };
        let step = last.map(|name| store.step_result::<Printing<Record>>(id, &name)).transpose()?.flatten();
        let Some(Printing { record, printed_at: Some(span), .. }) =
            step.filter(|step| step.jobs == Some(jobs))
        else {
            return Ok(Self::Nothing);
        };
        Ok(match file.find(span) {
            Arrived::All(_) if record.exit_code == Some(0) => Self::Complete(record.into()),
            // The next attempt prints for itself.
            Arrived::All(_) if store.job(id)?.is_some_and(|job| record.has_failed(&job)) => Self::Nothing,
            Arrived::All(found) | Arrived::Start(found) => Self::Continue(found),
            Arrived::Nothing => Self::Nothing,
        })
    }
}
