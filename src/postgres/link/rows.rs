//! Values as the schema's functions take and give them in JSON.

use std::sync::Arc;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{
    Backoff, BatchId, Details, Encoding, FlowMarks, GroupRule, HandlerOptions, JobError, JobId, KeyLink,
    LeaseToken, Limits, Private, Progress, QueueId, Record, ShapeNo, SharedBytes, State, Timestamp,
    UniqueKey, cut_error,
};

/// A `bytea`, which JSON has in hexadecimal.
#[derive(Clone, Default)]
pub struct Bytes(pub Vec<u8>);

/// Text in a `bytea`, which unlike `text` can hold a NUL.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Text(pub String);

fn write_hex<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("\\x{}", hex::encode(bytes)))
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        write_hex(&self.0, out)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        hex::decode(String::deserialize(input)?.trim_start_matches("\\x")).map(Self).map_err(D::Error::custom)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        write_hex(self.0.as_bytes(), out)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::from_utf8(Bytes::deserialize(input)?.0).map(Self).map_err(D::Error::custom)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

/// The columns of `jobs` that a client reads or imports. The type `bare_job` has only those without a default.
#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub id: JobId,
    pub queue: u32,
    pub state: State,
    #[serde(default)]
    pub lane: u32,
    #[serde(default)]
    pub rank: i64,
    score: i64,
    created: i64,
    updated: i64,
    due: Option<i64>,
    started: Option<i64>,
    attempts: u32,
    max_attempts: Option<u32>,
    backoff: Option<Private<Backoff>>,
    time_limit: Option<Duration>,
    for_handler: Option<Text>,
    #[serde(default)]
    group_name: Text,
    key: Option<Text>,
    #[serde(default)]
    key_until_start: bool,
    progress: Option<Progress>,
    #[serde(default)]
    errors: Vec<ErrorRow>,
    #[serde(default)]
    crashed: bool,
    shape: ShapeNo,
    result_shape: Option<ShapeNo>,
    pub lease: Option<u64>,
    batch: Option<BatchId>,
    #[serde(default)]
    linked: bool,
    #[serde(default)]
    prerequisites: u32,
    not_before: Option<i64>,
    #[serde(default)]
    blocked: bool,
    expires_at: Option<i64>,
    crashed_again: Option<bool>,
    keeps_place: Option<bool>,
    in_backoff: Option<bool>,
    is_charged: Option<bool>,
    is_compressed: Option<bool>,
    successor: Option<JobId>,
    follows: Option<JobId>,
}

#[derive(Serialize, Deserialize)]
struct ErrorRow {
    attempt: u32,
    at: i64,
    message: Text,
}

pub struct ShownJob {
    pub row: JobRow,
    pub record: Record,
    /// The payload, then the result.
    pub body: SharedBytes,
    pub context: JobContext,
}

/// What other tables say about a job.
pub struct JobContext {
    /// Of its queue's definition.
    pub version: i64,
    pub batch_name: Option<Arc<str>>,
    pub worker: Option<Arc<str>>,
}

impl ShownJob {
    pub fn new(row: JobRow, payload: &[u8], result: Option<&[u8]>, context: JobContext) -> Self {
        let key =
            row.key.as_ref().and_then(|Text(key)| match row.state.is_finished() || row.follows.is_some() {
                true => Some(KeyLink::Released(key.as_str().into())),
                false => UniqueKey::new(key).ok().map(|key| KeyLink::Held(key.hash())),
            });
        let error = |error: &ErrorRow| JobError {
            attempt: error.attempt,
            at: Timestamp(error.at),
            message: error.message.0.clone(),
        };
        let details = Details {
            max_attempts: row.max_attempts,
            backoff: row.backoff.as_ref().map(|backoff| backoff.0),
            time_limit: row.time_limit,
            for_handler: row
                .for_handler
                .as_ref()
                .and_then(|Text(json)| HandlerOptions::from_json(json.as_bytes())),
            group: Some(row.group_name.0.as_str()).filter(|name| !name.is_empty()).map(Arc::from),
            key,
            progress: row.progress,
            result_bytes: result.map(|result| result.len() as u32),
            errors: row.errors.iter().map(error).collect(),
            crashed: row.crashed,
            crashed_again: row.crashed_again.unwrap_or(false),
            expires_at: row.expires_at.map(Timestamp),
            keeps_place: row.keeps_place.unwrap_or(false),
            in_backoff: row.in_backoff.unwrap_or(false),
            is_charged: row.is_charged.unwrap_or(false),
            is_compressed: row.is_compressed.unwrap_or(false),
            successor: row.successor,
            follows: row.follows,
            hinted_key: None,
            result_shape: row.result_shape.unwrap_or_default(),
            key_until_start: row.key_until_start,
            flow: FlowMarks {
                batch: row.batch,
                linked: row.linked,
                prerequisites: row.prerequisites,
                not_before: row.not_before.map(Timestamp),
                blocked: row.blocked,
            },
            holder: None,
        };
        let record = Record {
            score: row.score,
            created: Timestamp(row.created),
            updated: Timestamp(row.updated),
            due: row.due.map(Timestamp),
            attempts: row.attempts,
            shape: row.shape,
            details: details.into(),
            started: row.started.map(Timestamp),
        };
        Self {
            row,
            record,
            context,
            body: result.map_or_else(|| payload.into(), |result| [payload, result].concat().into()),
        }
    }

    pub fn queue(&self) -> QueueId {
        QueueId(self.row.queue)
    }
}

impl JobRow {
    /// For an import. The server works its place out, and a key that it holds comes with the keys.
    pub fn of(queue: QueueId, id: JobId, state: State, record: &Record) -> Self {
        let details = &*record.details;
        let error = |error: &JobError| ErrorRow {
            attempt: error.attempt,
            at: error.at.0,
            message: error.message().into(),
        };
        Self {
            id,
            queue: queue.0,
            state,
            lane: 0,
            rank: 0,
            score: record.score,
            created: record.created.0,
            updated: record.updated.0,
            due: record.due.map(|time| time.0),
            started: record.started.map(|time| time.0),
            attempts: record.attempts,
            max_attempts: details.max_attempts,
            backoff: details.backoff.map(Private),
            time_limit: details.time_limit,
            for_handler: details.for_handler.as_ref().map(|options| Text(options.to_json())),
            group_name: details.group.as_deref().unwrap_or_default().into(),
            key: if let Some(KeyLink::Released(key)) = &details.key {
                Some(Text::from(&**key))
            } else {
                None
            },
            key_until_start: details.key_until_start,
            progress: details.progress,
            errors: details.errors.iter().map(error).collect(),
            crashed: details.crashed,
            shape: record.shape,
            result_shape: details.result_bytes.map(|_| details.result_shape),
            lease: None,
            batch: details.flow.batch,
            linked: details.flow.linked,
            prerequisites: details.flow.prerequisites,
            not_before: details.flow.not_before.map(|time| time.0),
            blocked: details.flow.blocked,
            expires_at: details.expires_at.map(|time| time.0),
            crashed_again: details.crashed_again.then_some(true),
            keeps_place: details.keeps_place.then_some(true),
            in_backoff: details.in_backoff.then_some(true),
            is_charged: details.is_charged.then_some(true),
            is_compressed: details.is_compressed.then_some(true),
            successor: details.successor,
            follows: details.follows,
        }
    }
}

#[derive(Deserialize)]
pub struct RuleRow {
    name: Text,
    limits: Private<Limits>,
    paused_until: Option<i64>,
    used: u64,
}

impl From<RuleRow> for GroupRule {
    fn from(row: RuleRow) -> Self {
        Self {
            name: row.name.0.into(),
            limits: row.limits.0,
            paused_until: row.paused_until.map(Timestamp),
            used: row.used,
        }
    }
}

/// A place in the index of a state: lane, rank and id.
pub type Place = (i64, i64, i64);
pub const BEFORE_ALL: Place = (-1, 0, 0);
pub const AFTER_ALL: Place = (i64::MAX, 0, 0);

/// How a claim is to end, as `settle` in `settle.sql` takes it.
#[derive(Serialize)]
pub struct ClaimEnd {
    #[serde(skip)]
    pub claim: LeaseToken,
    how: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<Duration>,
}

impl ClaimEnd {
    pub fn new(claim: LeaseToken, how: &'static str, error: Option<&str>, delay: Option<Duration>) -> Self {
        Self { claim, how, reason: error.map(cut_error).map(Text::from), delay }
    }
}

/// What became of a claim in `settle`.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Settled,
    Lost,
    QueueDeleted,
}

/// A step has its own, since its queue's table of shapes is not for it.
pub fn step_encoding(encoding: &Encoding) -> Vec<u8> {
    serde_json::json!(encoding).to_string().into_bytes()
}
