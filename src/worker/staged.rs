//! What stands in for the pool in a unit test.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::model::{Encoded, Error, JobId, Progress, Result};
use crate::store::handle::Store;

/// What the handler is told, and what it has reported.
pub(crate) struct Staged {
    pub id: JobId,
    pub attempt: u32,
    pub group: Option<String>,
    pub is_cancelled: bool,
    pub is_timed_out: bool,
    pub is_shutting_down: bool,
    /// That of the first follow-up. As in a pool, all must have the same.
    pub store: Option<Store>,
    pub prerequisites: Vec<JobId>,
    pub steps: Mutex<BTreeMap<String, Encoded>>,
    pub progress: Mutex<Option<Progress>>,
}

impl Staged {
    pub fn report_progress(&self, progress: Progress) -> Result<()> {
        if self.is_cancelled {
            return Err(Error::LeaseLost);
        }
        *self.progress.lock() = Some(progress);
        Ok(())
    }
}
