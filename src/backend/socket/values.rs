//! The arguments and answers that the public types do not cover.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::fault::Fault;
use crate::model::{Codec, Content, Cursor, Error, Job, JobId, Record, Result, SizeLimits, check_key};

/// Bytes as they are stored. They travel as base64.
#[derive(Clone)]
pub struct WireBytes(pub Arc<[u8]>);

impl Serialize for WireBytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&Base64Display::new(&self.0, &BASE64_STANDARD))
    }
}

impl<'de> Deserialize<'de> for WireBytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(input)?).map_err(D::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

/// What a queue accepts. The default is for a new queue in a new store.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PayloadRules {
    /// How it stores payloads.
    pub codec: Codec,
    /// The owner's limit on a payload.
    pub max_payload_bytes: usize,
}

impl Default for PayloadRules {
    fn default() -> Self {
        Self { codec: Codec::Json, max_payload_bytes: SizeLimits::default().payload_bytes }
    }
}

impl PayloadRules {
    /// Encodes a string.
    pub fn text(&self, text: &str) -> Result<WireBytes> {
        self.codec.encode(text, self.max_payload_bytes).map(WireBytes)
    }

    /// Fails where [`text`](Self::text) would, and mostly without encoding.
    pub fn check_text(&self, text: &str) -> Result<()> {
        // An escape has at most six bytes, and quotes or a length at most nine.
        let surely_fits = text.len().saturating_mul(6).saturating_add(9) <= self.max_payload_bytes;
        if surely_fits { Ok(()) } else { self.text(text).map(drop) }
    }

    /// Checks JSON and keeps its spelling, so that no number loses a digit.
    pub fn json(&self, source: &str) -> Result<WireBytes> {
        let json: &RawValue = serde_json::from_str(source).map_err(|error| {
            let reason = error.to_string().replace(" at line 1 column ", " at column ");
            Error::invalid(format!("this is not JSON ({reason}); give one whole value, or drop --json"))
        })?;
        Codec::check_payload_size(json.get().len(), self.max_payload_bytes)?;
        // In valid JSON a line break can only be space between tokens.
        let one_line = json.get().bytes().map(|byte| if b"\r\n".contains(&byte) { b' ' } else { byte });
        Ok(WireBytes(one_line.collect()))
    }

    /// Fails if a push would refuse this unique key.
    pub fn check_key(&self, key: &str) -> Result<()> {
        check_key(key)
    }
}

/// A job to push.
#[derive(Clone, Serialize, Deserialize)]
pub struct WirePush {
    /// In the queue's codec.
    pub payload: WireBytes,
    /// Its unique key.
    pub key: Option<String>,
}

/// How far a push came. It deals with its entries in order, until the queue is full.
#[derive(Default, Serialize, Deserialize)]
pub struct PushReply {
    /// Entries that became jobs.
    pub new: usize,
    /// Entries whose key was taken.
    pub duplicates: usize,
    /// The id of the first new job.
    pub first_id: Option<JobId>,
    /// What stopped it, if that was not the queue's bound.
    pub fault: Option<Fault>,
}

/// Why a job is taken.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TakePurpose {
    /// To print it. If the taker vanishes, it is as if it had not been taken.
    Pop,
    /// To run it. If the taker vanishes, that costs an attempt.
    Work,
}

/// What a take found.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TakeReply {
    /// The job is the caller's until it settles it or vanishes.
    Job(Claimed),
    /// No job can start now.
    Nothing,
    /// No job is ready, scheduled or running.
    Finished,
    /// The owner closed or stopped the queue, so no job will come.
    Ended,
}

/// A job that was taken.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "the fields are those of `Job`")]
pub struct Claimed {
    pub id: JobId,
    pub attempt: u32,
    pub max_attempts: u32,
    pub time_limit: Option<Duration>,
    pub codec: Codec,
    pub payload: WireBytes,
}

impl Claimed {
    /// Its payload, for a reader that does not know the type.
    pub fn content(&self) -> Content<'_> {
        Content::of(self.codec, &self.payload.0)
    }
}

/// How a taken job ends.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants are the methods of `Claim`")]
pub enum WireSettlement {
    Ack,
    Pop,
    Retry { error: String, after: Option<Duration> },
    Fail { error: String },
    Release,
}

/// A [`Cursor`] that can travel.
#[derive(Clone, Copy)]
pub struct WireCursor(pub Cursor);

impl Serialize for WireCursor {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for WireCursor {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map(Self).map_err(D::Error::custom)
    }
}

/// A [`Job`] that can travel, which the public type does not promise.
pub struct WireJob(pub Job);

type JobParts = (Arc<str>, Codec, WireCursor, u32, Record, Option<u32>, WireBytes);

impl Serialize for WireJob {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Job { queue, codec, cursor, max_attempts, record, body } = &self.0;
        (
            queue,
            codec,
            WireCursor(*cursor),
            max_attempts,
            record,
            record.details.result_bytes,
            WireBytes(body.clone()),
        )
            .serialize(out)
    }
}

impl<'de> Deserialize<'de> for WireJob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (queue, codec, WireCursor(cursor), max_attempts, record, result_bytes, WireBytes(body)) =
            JobParts::deserialize(input)?;
        let mut record: Record = record;
        record.details.result_bytes = result_bytes;
        Ok(Self(Job { queue, codec, cursor, max_attempts, record, body }))
    }
}
