//! The parts of a job's record that most jobs never have.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::backoff::Backoff;
use super::handler_options::HandlerOptions;
use super::holder::Holder;
use crate::model::{FlowMarks, JobId, Result, ShapeNo, Timestamp, private_serde};

/// Why an attempt failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobError {
    pub(crate) attempt: u32,
    pub(crate) at: Timestamp,
    pub(crate) message: String,
}

impl JobError {
    /// The attempt that it ended, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When it was recorded.
    pub fn at(&self) -> SystemTime {
        self.at.into()
    }

    /// Its text, cut to 2 KiB.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// How far a job's handler has come, in units of its choosing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// Units finished.
    pub done: u64,
    /// Units in all.
    pub total: u64,
}

/// A job's tie to a key that is held while it is unfinished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyLink {
    /// With the job's id, this hash finds the key.
    Held(#[serde(with = "crate::model::private_serde")] i64),
    /// The job failed or was cancelled, and takes this key again if it is retried.
    Released(Box<str>),
}

/// Its field names are part of the export format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none", with = "crate::model::private_serde")]
    pub backoff: Option<Backoff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_handler: Option<Arc<HandlerOptions>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<KeyLink>,
    #[serde(skip_serializing_if = "Option::is_none", with = "crate::model::private_serde")]
    pub progress: Option<Progress>,
    /// The result is this many bytes at the end of the body.
    #[serde(skip)]
    pub result_bytes: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "crate::model::private_serde")]
    pub errors: Vec<JobError>,
    /// It was running when its process died, and may be what killed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub crashed: bool,
    /// That was not the first crash in a row.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub crashed_again: bool,
    /// Its own, in place of its queue's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// It has started in an ordered queue or group, and is now scheduled or failed. Those behind it wait for it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_place: bool,
    /// It is scheduled since an attempt has failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_backoff: bool,
    /// Its group's budget has counted it, so it may run again even if that is spent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_charged: bool,
    /// Of its payload.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_compressed: bool,
    /// The job that is to take its key over, unless that no longer `follows` it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<JobId>,
    /// It is waiting as the successor of that job. Until then its key is `Released`, and its due time in `flow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<JobId>,
    /// The hash of a key that will outlast it, and whose entry has a [hint](super::unique_key::Hint) to keep true.
    #[serde(skip_serializing_if = "Option::is_none", with = "crate::model::private_serde")]
    pub hinted_key: Option<i64>,
    #[serde(skip_serializing_if = "ShapeNo::is_plain")]
    pub result_shape: ShapeNo,
    /// Its key is freed when it starts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub key_until_start: bool,
    #[serde(skip_serializing_if = "FlowMarks::is_none")]
    pub flow: FlowMarks,
    /// Set while a session is running it.
    #[serde(skip)]
    pub holder: Option<Holder>,
}

static NO_DETAILS: Details = Details {
    max_attempts: None,
    backoff: None,
    time_limit: None,
    group: None,
    for_handler: None,
    key: None,
    progress: None,
    result_bytes: None,
    errors: Vec::new(),
    crashed: false,
    crashed_again: false,
    expires_at: None,
    keeps_place: false,
    in_backoff: false,
    is_charged: false,
    is_compressed: false,
    successor: None,
    follows: None,
    hinted_key: None,
    result_shape: ShapeNo::PLAIN,
    key_until_start: false,
    flow: FlowMarks::NONE,
    holder: None,
};

/// A box that is allocated by the first write, so that a plain job's record is small to move.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct LazyDetails(Option<Box<Details>>);

impl LazyDetails {
    /// Frees the box if it says nothing.
    pub fn shrink(&mut self) {
        self.0.take_if(|details| **details == NO_DETAILS);
    }

    #[inline]
    pub fn get(&self) -> Option<&Details> {
        self.0.as_deref()
    }
}

impl From<Details> for LazyDetails {
    fn from(details: Details) -> Self {
        Self(Some(Box::new(details)))
    }
}

impl Deref for LazyDetails {
    type Target = Details;

    #[inline]
    fn deref(&self) -> &Details {
        self.get().unwrap_or(&NO_DETAILS)
    }
}

impl DerefMut for LazyDetails {
    fn deref_mut(&mut self) -> &mut Details {
        self.0.get_or_insert_default()
    }
}

impl PartialEq for LazyDetails {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Serialize for LazyDetails {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(out)
    }
}

impl<'de> Deserialize<'de> for LazyDetails {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Details::deserialize(input).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobError", deny_unknown_fields)]
struct JobErrorJson {
    attempt: u32,
    at: Timestamp,
    message: String,
}

private_serde!(JobError: JobErrorJson);

/// Unlike the derived traits of [`Progress`], this refuses unknown fields.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Progress", deny_unknown_fields)]
struct ProgressJson {
    done: u64,
    total: u64,
}

private_serde!(Progress: ProgressJson);
