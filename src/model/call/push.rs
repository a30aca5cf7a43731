use std::ops::Deref;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::claim::LeaseToken;
use crate::model::{Encoded, JobId, JobOptions, Pushed, QueueId, UniqueKey};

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
    /// With the name of a step, the job is not completed. It waits for the pushes of its commit, whose
    /// ids become that step.
    pub waits_as: Option<Box<str>>,
}

impl Ack {
    #[inline]
    pub fn new(token: LeaseToken, result: Option<Encoded>) -> Self {
        Self { token, result: result.map(Box::new), waits_as: None }
    }

    /// Whether it only completes its job.
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        self.result.is_none() && self.waits_as.is_none()
    }

    #[inline]
    pub fn commit_bytes(&self) -> usize {
        OVERHEAD_BYTES + self.result.as_ref().map_or(0, |result| result.bytes.len())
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
