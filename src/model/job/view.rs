use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use serde::de::DeserializeOwned;

use super::cursor::Cursor;
use super::details::{JobError, Progress};
use super::id::JobId;
use super::record::Record;
use super::state::State;
use crate::model::{Codec, Encoding, Error, Result, SharedBytes, decompress};

/// A job as it was when it was listed or looked up.
#[derive(Clone)]
pub struct Job {
    pub(crate) queue: Arc<str>,
    pub(crate) encoding: Encoding,
    pub(crate) result_encoding: Encoding,
    pub(crate) cursor: Cursor,
    pub(crate) max_attempts: u32,
    pub(crate) batch: Option<Arc<str>>,
    pub(crate) worker: Option<Arc<str>>,
    pub(crate) record: Record,
    /// The payload, then the result.
    pub(crate) body: SharedBytes,
    /// Why the body is empty, if it could not be read.
    pub(crate) damage: Option<Error>,
    /// A compressed payload, once it is asked for.
    pub(crate) plain: OnceLock<Result<Vec<u8>>>,
}

// The error that it may hold is only ever read.
impl std::panic::UnwindSafe for Job {}
impl std::panic::RefUnwindSafe for Job {}

impl Job {
    /// Its id.
    pub fn id(&self) -> JobId {
        self.cursor.id
    }

    /// The name of its queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        self.cursor.state
    }

    /// Its score, with its priority worked in.
    pub fn score(&self) -> i64 {
        self.record.score
    }

    /// Its group, if it has one.
    pub fn group(&self) -> Option<&str> {
        self.record.details.group.as_deref()
    }

    /// The name of its batch, if it is in one.
    pub fn batch(&self) -> Option<&str> {
        self.batch.as_deref()
    }

    /// The attempts that it has used, a running one included.
    pub fn attempts(&self) -> u32 {
        self.record.attempts
    }

    /// The attempts that it is allowed.
    pub fn max_attempts(&self) -> u32 {
        self.max_attempts
    }

    /// If it is waiting as a *successor*, the job that it waits for. An [update](crate::OnDuplicate) of a running job's key makes one.
    pub fn follows(&self) -> Option<JobId> {
        self.record.details.follows
    }

    /// When it was pushed, or last replaced or repeated.
    pub fn created(&self) -> SystemTime {
        self.record.created.into()
    }

    /// When it entered its state.
    pub fn updated(&self) -> SystemTime {
        self.record.updated.into()
    }

    /// When its last attempt started, if it has had one that did not end in a kill.
    pub fn started(&self) -> Option<SystemTime> {
        if self.state() == State::Running {
            Some(self.updated())
        } else {
            self.record.started.map(Into::into)
        }
    }

    /// Who is running it, for people to read: a program and its process id.
    pub fn worker(&self) -> Option<&str> {
        self.worker.as_deref()
    }

    /// When it becomes ready, if it is scheduled.
    pub fn due(&self) -> Option<SystemTime> {
        self.record.due.map(Into::into)
    }

    /// Its last five errors, oldest first.
    pub fn errors(&self) -> &[JobError] {
        &self.record.details.errors
    }

    /// The text of its last error.
    pub fn last_error(&self) -> Option<&str> {
        self.errors().last().map(JobError::message)
    }

    /// What its latest attempt last reported.
    pub fn progress(&self) -> Option<Progress> {
        self.record.details.progress
    }

    /// Decodes its payload. As `serde_json::Value`, that needs no knowledge of the type that wrote it.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        self.damage.clone().map_or(Ok(()), Err)?;
        self.encoding.decode(self.id(), self.plain_payload()?)
    }

    /// Decodes its result, if it was acked with one.
    pub fn result<R: DeserializeOwned>(&self) -> Result<Option<R>> {
        self.damage.clone().map_or(Ok(()), Err)?;
        self.result_bytes().map(|bytes| self.result_encoding.decode_result(self.id(), bytes)).transpose()
    }

    /// For a listed job whose payload or result the disk has damaged, what [`payload`](Self::payload) and
    /// [`result`](Self::result) fail with. Such a job has no bytes, and shows the damage as its last error.
    pub fn damage(&self) -> Option<&Error> {
        self.damage.as_ref()
    }

    /// Its payload as its codec wrote it, which is there even when it cannot be decoded.
    pub fn payload_bytes(&self) -> &[u8] {
        self.plain_payload().unwrap_or_else(|_| self.stored_payload())
    }

    fn plain_payload(&self) -> Result<&[u8]> {
        if !self.record.details.is_compressed {
            return Ok(self.stored_payload());
        }
        let plain = self.plain.get_or_init(|| decompress(self.id(), self.codec(), self.stored_payload()));
        plain.as_deref().map_err(Error::clone)
    }

    fn stored_payload(&self) -> &[u8] {
        self.record.split_body(&self.body).unwrap_or_default().0
    }

    /// Its result as it is stored.
    pub fn result_bytes(&self) -> Option<&[u8]> {
        self.record.split_body(&self.body)?.1
    }

    /// How its payload is encoded. So is its result, unless that needed JSON or is from before a migration.
    pub fn codec(&self) -> Codec {
        self.encoding.codec()
    }

    /// Its place in a listing, for [`Jobs::after`](crate::Jobs::after).
    pub fn cursor(&self) -> Cursor {
        self.cursor
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("id", &self.id())
            .field("queue", &self.queue())
            .field("state", &self.state())
            .field("score", &self.score())
            .field("attempts", &self.attempts())
            .field("last_error", &self.last_error())
            .finish_non_exhaustive()
    }
}
