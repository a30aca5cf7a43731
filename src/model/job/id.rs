use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a job within its store. Ids grow with each push and are never reused; after a crash
/// they jump ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(pub(crate) u64);

impl From<JobId> for u64 {
    fn from(id: JobId) -> Self {
        id.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a push with a unique key did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pushed {
    /// The job was stored.
    New(JobId),
    /// Nothing was stored, because this earlier job took the key.
    Duplicate(JobId),
}

impl Pushed {
    /// The job that has the key. For a push that may [update](crate::OnDuplicate), it is that job's successor if there is one.
    pub fn id(self) -> JobId {
        match self {
            Self::New(id) | Self::Duplicate(id) => id,
        }
    }

    /// Whether a job was stored.
    pub fn is_new(self) -> bool {
        matches!(self, Self::New(_))
    }
}

/// A number that the store gives each queue name, and never gives again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct QueueId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PoolId(pub u64);
