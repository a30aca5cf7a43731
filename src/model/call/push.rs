use std::ops::Deref;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::claim::LeaseToken;
use crate::model::{Compression, Encoded, JobId, JobOptions, Pushed, QueueId, ShapeRole, UniqueKey};

/// An estimate of what a push or an ack adds to a commit, besides its payload or result.
const OVERHEAD_BYTES: usize = 192;
/// The same for a job's place in a flow, and for each of its prerequisites.
pub(crate) const LINK_BYTES: usize = 320;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NewJob {
    pub queue: QueueId,
    pub payload: Encoded,
    pub options: BoxedOptions,
    pub key: Option<UniqueKey>,
}

/// Most jobs have the default options, for which this is an empty pointer to move and to test.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BoxedOptions(#[serde(with = "crate::model::private_serde")] Option<Box<JobOptions>>);

impl From<JobOptions> for BoxedOptions {
    #[inline(always)]
    fn from(options: JobOptions) -> Self {
        Self(if options.is_default() { None } else { Some(Box::new(options)) })
    }
}

impl Deref for BoxedOptions {
    type Target = JobOptions;

    #[inline(always)]
    fn deref(&self) -> &JobOptions {
        self.0.as_deref().unwrap_or(JobOptions::DEFAULT)
    }
}

impl BoxedOptions {
    pub const DEFAULT: Self = Self(None);

    #[inline(always)]
    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }
}

impl NewJob {
    /// Whether it is a payload and nothing else.
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        self.options.is_default() && self.key.is_none()
    }

    #[inline(always)]
    pub fn commit_bytes(&self) -> usize {
        OVERHEAD_BYTES + self.payload.bytes.len() + if self.is_bare() { 0 } else { self.bytes_of_extras() }
    }

    #[inline(never)]
    pub fn compress(&mut self, compression: Compression) {
        if let Some(bytes) = compression.compress(&self.payload.bytes) {
            self.payload.bytes = bytes;
            self.options.0.get_or_insert_default().is_compressed = true;
        }
    }

    fn bytes_of_extras(&self) -> usize {
        let group = self.options.group.as_ref().map_or(0, |group| 2 * group.len());
        let links = self.options.flow.as_ref().map_or(0, |flow| 1 + flow.prerequisites.len());
        links * LINK_BYTES + group + self.key.as_ref().map_or(0, |key| key.text().len())
    }
}

/// Completes a claimed job.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ack {
    pub token: LeaseToken,
    pub result: Option<Box<Encoded>>,
    pub sequel: Option<Box<Sequel>>,
}

/// What a job does instead of completing.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Sequel {
    /// It waits for the pushes of its commit, whose ids become the step of this name.
    WaitsAs(Box<str>),
    /// It runs again. But if it has a successor, it completes after all.
    Repeats(Repeat),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Repeat {
    pub after: Duration,
    /// In place of the one that it has.
    pub payload: Option<Encoded>,
    pub is_compressed: bool,
}

impl Repeat {
    pub fn new(after: Duration, mut payload: Option<Encoded>, compression: Compression) -> Self {
        let compress =
            |payload: &mut Encoded| compression.compress(&payload.bytes).map(|bytes| payload.bytes = bytes);
        Self { after, is_compressed: payload.as_mut().and_then(compress).is_some(), payload }
    }
}

impl Ack {
    #[inline]
    pub fn new(token: LeaseToken, result: Option<Encoded>) -> Self {
        Self { token, result: result.map(Box::new), sequel: None }
    }

    pub fn then(self, sequel: Sequel) -> Self {
        Self { sequel: Some(Box::new(sequel)), ..self }
    }

    /// Whether it only completes its job.
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        self.result.is_none() && self.sequel.is_none()
    }

    #[inline]
    pub fn waits_as(&self) -> Option<&str> {
        if let Sequel::WaitsAs(step) = self.sequel.as_deref()? { Some(step) } else { None }
    }

    #[inline]
    pub fn repeat(&self) -> Option<&Repeat> {
        if let Sequel::Repeats(repeat) = self.sequel.as_deref()? { Some(repeat) } else { None }
    }

    /// Its result and then its new payload, as far as it has them.
    #[inline]
    pub fn values(&self) -> impl Iterator<Item = (ShapeRole, &Encoded)> {
        let payload = self.repeat().and_then(|repeat| Some((ShapeRole::Pushed, repeat.payload.as_ref()?)));
        self.result.as_deref().map(|result| (ShapeRole::Kept, result)).into_iter().chain(payload)
    }

    #[inline]
    pub fn commit_bytes(&self) -> usize {
        OVERHEAD_BYTES + if self.is_bare() { 0 } else { self.bytes_of_values() }
    }

    fn bytes_of_values(&self) -> usize {
        self.values().map(|(_, value)| value.bytes.len()).sum()
    }
}

/// One answer for each push, in order.
pub(crate) type PushResults = SmallVec<[Pushed; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum ChannelSide {
    Sender,
    Receiver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SendOutcome {
    Stored(JobId),
    /// No receiver came for a rendezvous.
    NobodyWaiting,
    Disconnected,
}
