//! The arguments and answers that the public types do not cover.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::fault::Fault;
use crate::model::{Codec, Cursor, Encoded, Encoding, Job, JobId, Record, Result, Shape, When};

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

/// A job to push.
#[derive(Clone, Serialize, Deserialize)]
pub struct WirePush {
    /// In the queue's codec, and with the shape that the call names.
    pub payload: WireBytes,
    /// Whether it is JSON instead.
    #[serde(default)]
    pub is_json: bool,
    /// Its unique key.
    pub key: Option<String>,
}

impl WirePush {
    /// A job with this payload and key.
    pub fn new(Encoded { bytes, encoding }: Encoded, key: Option<String>) -> Self {
        Self { payload: WireBytes(bytes), is_json: encoding.codec() == Codec::Json, key }
    }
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
    pub shape: Option<Arc<Shape>>,
    pub payload: WireBytes,
}

impl Claimed {
    /// How to read its payload.
    pub fn encoding(&self) -> Encoding {
        self.codec.with_shape(self.shape.clone())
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

#[derive(Serialize, Deserialize)]
struct JobParts(
    Arc<str>,
    Codec,
    WireCursor,
    u32,
    Record,
    Option<u32>,
    WireBytes,
    /// Of the payload and the result. An owner of the first release sends none.
    #[serde(default)]
    Option<(Encoding, Encoding)>,
    /// Its batch.
    #[serde(default)]
    Option<Arc<str>>,
);

impl Serialize for WireJob {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Job { queue, encoding, result_encoding, cursor, max_attempts, batch, record, body } =
            self.0.clone();
        let (codec, result_bytes) = (encoding.codec(), record.details.result_bytes);
        JobParts(
            queue,
            codec,
            WireCursor(cursor),
            max_attempts,
            record,
            result_bytes,
            WireBytes(body),
            Some((encoding, result_encoding)),
            batch,
        )
        .serialize(out)
    }
}

impl<'de> Deserialize<'de> for WireJob {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let JobParts(
            queue,
            codec,
            WireCursor(cursor),
            max_attempts,
            mut record,
            result_bytes,
            WireBytes(body),
            encodings,
            batch,
        ) = JobParts::deserialize(input)?;
        let (encoding, result_encoding) = encodings.unwrap_or((codec.without_shape(), codec.without_shape()));
        record.details.result_bytes = result_bytes;
        Ok(Self(Job { queue, encoding, result_encoding, cursor, max_attempts, batch, record, body }))
    }
}

/// The part that pushed jobs have in flows.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireFlow {
    /// The batch that they join, which is made if need be.
    pub batch: Option<String>,
    /// The jobs that they wait for.
    pub after: Vec<JobId>,
    /// The batches that they wait for.
    pub after_batches: Vec<String>,
    /// What they wait for in those.
    pub when: When,
}

/// What to do to a batch.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the variants are the methods of `Batch`")]
pub enum WireBatchChange {
    Seal,
    Cancel,
    Retry,
    Delete,
}
