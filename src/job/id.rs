use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Error;

/// Names a job within its store. Ids grow with each push and are never reused; after a crash
/// they jump ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(pub(crate) u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse()
            .map(Self)
            .map_err(|_| Error::invalid(format!("{text:?} is not a job id; an id is a whole number")))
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
    /// The job that has the key.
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

/// Ids come in stretches, so a bit for each is a few bits of memory a job.
#[derive(Default)]
pub(crate) struct IdSet(FxHashMap<u64, u64>);

impl IdSet {
    /// Returns false if the id was there already.
    pub fn insert(&mut self, id: JobId) -> bool {
        let is_new = !self.contains(id);
        *self.0.entry(id.0 / 64).or_default() |= 1 << (id.0 % 64);
        is_new
    }

    pub fn contains(&self, id: JobId) -> bool {
        self.0.get(&(id.0 / 64)).is_some_and(|word| word >> (id.0 % 64) & 1 == 1)
    }
}
