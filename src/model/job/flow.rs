//! Batches and prerequisites, as values.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Counts, JobId, Timestamp};

/// How many members of a batch one call looks at.
pub(crate) const PAGE_MEMBERS: usize = 128;

/// What a job waits for in each of its prerequisites.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum When {
    /// That it is completed. If it fails or is cancelled, the job is cancelled too, and waits again
    /// if the prerequisite is retried.
    #[default]
    Succeeded,
    /// That it is completed, failed or cancelled.
    Finished,
}

/// Batches draw their ids from the same source as jobs, so an id names one or the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct BatchId(pub u64);

/// A push that is not committed yet, for a later one in the same commit to wait for. It comes from
/// [`Transaction::last_push`](crate::Transaction::last_push) or [`Work::last_push`](crate::Work::last_push).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingPush {
    /// Tells the commits of this process apart.
    pub(crate) commit: u64,
    pub(crate) index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Prerequisite {
    Job(JobId),
    Batch(BatchId),
    Pending(#[serde(with = "crate::model::private_serde")] PendingPush),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Membership {
    /// A handler's follow-up joins the batch of its job, and any other push none.
    #[default]
    Inherited,
    Of(BatchId),
    None,
}

/// The part of a push's options that most pushes lack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FlowOptions {
    pub membership: Membership,
    pub prerequisites: Vec<Prerequisite>,
    pub when: When,
    pub named: Vec<NamedBatch>,
}

/// What the handle knew of a batch that options name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NamedBatch {
    pub id: BatchId,
    /// For the error, since the store forgets the name of a batch that is gone.
    pub name: std::sync::Arc<str>,
    /// The identity of its store.
    #[serde(skip)]
    pub store: usize,
}

impl FlowOptions {
    pub fn batch(&self) -> Option<BatchId> {
        if let Membership::Of(batch) = self.membership { Some(batch) } else { None }
    }
}

/// The part of a job's record that only flows need. Its field names are part of the export format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FlowMarks {
    /// It means nothing once that batch is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<BatchId>,
    /// It has a node, for its prerequisites, dependents or steps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub linked: bool,
    /// How many it was given, so that a repair notices one that is lost.
    pub prerequisites: u32,
    /// Its due time, for when it is released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// It was cancelled for a prerequisite, and waits again if that is retried.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
}

impl FlowMarks {
    pub const NONE: Self =
        Self { batch: None, linked: false, prerequisites: 0, not_before: None, blocked: false };

    #[inline]
    pub fn is_none(&self) -> bool {
        self.batch.is_none() && !self.linked
    }
}

/// What is stored about a batch, besides its counts. Its field names are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BatchSettings {
    pub name: Arc<str>,
    pub sealed: bool,
    pub cancelled: bool,
    pub keep_for: Duration,
    pub finished_at: Option<Timestamp>,
}

impl BatchSettings {
    pub fn check_name(name: &str) -> crate::model::Result<()> {
        if name.is_empty() {
            return Err(crate::model::Error::invalid("a batch's name cannot be empty; give it one"));
        }
        super::options::check_name("batch name", name)
    }

    pub fn new(name: &str) -> Self {
        const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
        Self { name: name.into(), sealed: false, cancelled: false, keep_for: WEEK, finished_at: None }
    }
}

/// A batch at one moment, found without a scan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BatchStatus {
    /// Its name.
    pub name: String,
    /// Its members by state. One that was popped counts as completed, and one that was removed
    /// unfinished as cancelled. A job elsewhere that holds the key of a push into the batch counts as waiting, and then
    /// as failed or not at all.
    pub counts: Counts,
    /// Whether it was sealed.
    pub sealed: bool,
    /// Whether it was cancelled as a whole, and not retried since.
    pub cancelled: bool,
}

impl BatchStatus {
    /// Whether it is sealed or cancelled, and no member is unfinished.
    pub fn is_finished(&self) -> bool {
        (self.sealed || self.cancelled) && self.counts.unfinished() == 0
    }

    /// Whether it is finished, and neither it nor any member has failed or was cancelled.
    pub fn has_succeeded(&self) -> bool {
        self.is_finished() && !self.cancelled && self.counts.failed + self.counts.cancelled == 0
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum BatchChange {
    Seal,
    KeepFor(Duration),
    Cancel,
    Retry,
    Delete,
}
