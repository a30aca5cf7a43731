//! What stands in for the pool in a unit test.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::model::{Encoded, Error, JobId, Progress, QueueSettings, Result};
use crate::queue::handle::DEFAULT_QUEUE;
use crate::store::handle::Store;

/// What the handler is told. Clones share what it has reported.
#[derive(Clone)]
pub(crate) struct Staged {
    pub id: JobId,
    pub queue: String,
    pub attempt: u32,
    pub max_attempts: u32,
    pub pushed_at: SystemTime,
    pub group: Option<String>,
    pub is_cancelled: bool,
    pub is_timed_out: bool,
    pub is_shutting_down: bool,
    pub prerequisites: Vec<JobId>,
    pub reported: Arc<Mutex<Reported>>,
}

#[derive(Default)]
pub(crate) struct Reported {
    /// That of the first follow-up. As in a pool, all must have the same.
    pub store: Option<Store>,
    pub steps: BTreeMap<String, Encoded>,
    pub progress: Option<Progress>,
}

impl Staged {
    pub fn new() -> Self {
        Self {
            id: JobId(1),
            queue: DEFAULT_QUEUE.to_owned(),
            attempt: 1,
            max_attempts: QueueSettings::default().max_attempts,
            pushed_at: SystemTime::now(),
            group: None,
            is_cancelled: false,
            is_timed_out: false,
            is_shutting_down: false,
            prerequisites: Vec::new(),
            reported: Default::default(),
        }
    }

    pub fn report_progress(&self, progress: Progress) -> Result<()> {
        if self.is_cancelled {
            return Err(Error::LeaseLost);
        }
        self.reported.lock().progress = Some(progress);
        Ok(())
    }
}
