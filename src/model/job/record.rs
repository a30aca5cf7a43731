//! All that is stored about a job apart from its payload.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::details::{JobError, KeyLink, LazyDetails};
use super::handler_options::HandlerOptions;
use super::options::{JobOptions, check_attempts, check_key, check_name};
use crate::model::{Error, Result, ShapeNo, Timestamp};

/// The error of an attempt that a crash has cut off.
pub(crate) const CRASH_ERROR: &str = "the process ended while the job was running";
const MAX_ERRORS: usize = 5;
const MAX_ERROR_BYTES: usize = 2 << 10;

pub(crate) fn cut_error(message: &str) -> &str {
    &message[..message.floor_char_boundary(MAX_ERROR_BYTES)]
}

/// Its field names are part of the export format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Record {
    pub score: i64,
    pub created: Timestamp,
    /// When it entered its state.
    pub updated: Timestamp,
    /// Set exactly while it is scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due: Option<Timestamp>,
    pub attempts: u32,
    /// Of its payload.
    #[serde(skip_serializing_if = "ShapeNo::is_plain")]
    pub shape: ShapeNo,
    #[serde(flatten)]
    pub details: LazyDetails,
    /// When its last attempt began. While it runs, `updated` says that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
}

impl Record {
    #[inline(always)]
    pub fn new(options: &JobOptions, shape: ShapeNo, now: Timestamp) -> Self {
        let JobOptions { max_attempts, backoff, time_limit, group, for_handler, expire_after, .. } = options;
        let mut details = LazyDetails::default();
        if max_attempts.is_some()
            || backoff.is_some()
            || time_limit.is_some()
            || group.is_some()
            || for_handler.is_some()
            || expire_after.is_some()
            || options.is_compressed
        {
            let details = &mut *details;
            (details.max_attempts, details.backoff) = (*max_attempts, backoff.as_deref().copied());
            (details.time_limit, details.group) = (*time_limit, group.clone());
            details.for_handler.clone_from(for_handler);
            details.is_compressed = options.is_compressed;
            details.expires_at = expire_after.map(|nanos| now.plus(Duration::from_nanos(nanos.get())));
        }
        let (score, due) = (options.effective_score(), options.due(now));
        Self { score, created: now, updated: now, due, attempts: 0, shape, details, started: None }
    }

    /// When it expires, in a queue whose jobs do so `after` that long.
    #[inline]
    pub fn expiry(&self, after: Option<Duration>) -> Option<Timestamp> {
        self.details.get().and_then(|details| details.expires_at).or_else(|| Some(self.created.plus(after?)))
    }

    /// For a job that is replaced or repeated, which counts as a push at `now`. Its queue's jobs expire `after` that long.
    pub fn renew(&mut self, now: Timestamp, after: Option<Duration>) {
        // It is no longer in push order, so it needs an expiry of its own.
        let expires_at = self.expiry(after).map(|expiry| now.plus(expiry.since(self.created)));
        (self.created, self.updated, self.attempts) = (now, now, 0);
        let details = &mut *self.details;
        (details.expires_at, details.progress, details.errors) = (expires_at, None, Vec::new());
        (details.crashed, details.crashed_again, details.in_backoff) = (false, false, false);
    }

    pub fn add_error(&mut self, at: Timestamp, message: &str) {
        if self.details.errors.len() >= MAX_ERRORS {
            self.details.errors.remove(0);
        }
        let message = cut_error(message).to_owned();
        self.details.errors.push(JobError { attempt: self.attempts, at, message });
    }

    #[inline]
    pub fn forget_holder(&mut self) {
        if self.details.holder.is_some() {
            self.details.holder = None;
            self.details.shrink();
        }
    }

    /// Splits a body into payload and result. `None` if it is too short to hold the result.
    pub fn split_body<'a>(&self, body: &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
        let (payload, result) =
            body.split_at(body.len().checked_sub(self.details.result_bytes.unwrap_or(0) as usize)?);
        Some((payload, self.details.result_bytes.map(|_| result)))
    }

    /// Checks a record that came from outside against the bounds that keep a head small.
    pub fn check(&self) -> Result<()> {
        check_attempts(self.details.max_attempts)?;
        self.details.for_handler.as_deref().map_or(Ok(()), HandlerOptions::check)?;
        match self.details.group.as_deref() {
            Some("") => return Err(Error::invalid("a job's group cannot be empty; leave it out")),
            Some(group) => check_name("group name", group)?,
            None => {}
        }
        if let Some(KeyLink::Released(key)) = &self.details.key {
            check_key(key)?;
        }
        if self.details.errors.len() > MAX_ERRORS {
            return Err(Error::invalid(format!(
                "a job keeps at most {MAX_ERRORS} errors; drop the older ones"
            )));
        }
        self.details.errors.iter().try_for_each(|error| {
            Error::check_size("error message", error.message.len(), MAX_ERROR_BYTES, "shorten it")
        })
    }
}
