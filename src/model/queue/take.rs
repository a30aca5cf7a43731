use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, Result};

/// How large a set of jobs may be, and how long a call waits for it. See
/// [`claim_many`](crate::PersistentQueue::claim_many).
///
/// ```
/// use std::time::Duration;
///
/// let take = sledq::Take::up_to(500).bytes(1 << 20).linger(Duration::from_millis(200));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Take {
    pub(crate) size: SetSize,
    pub(crate) timeout: Option<Duration>,
}

/// When a set is worth taking, and when it is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SetSize {
    pub jobs: usize,
    pub bytes: usize,
    pub linger: Duration,
}

impl Take {
    /// At most this many jobs, which is at least 1. By default the call waits for one job, and takes those that can start then.
    pub const fn up_to(jobs: usize) -> Self {
        Self { size: SetSize { jobs, bytes: usize::MAX, linger: Duration::ZERO }, timeout: None }
    }

    /// At most this many bytes of encoded payloads. A job that is larger comes alone.
    pub const fn bytes(mut self, bytes: usize) -> Self {
        self.size.bytes = bytes;
        self
    }

    /// Waits for a full set until its first job has been ready for this long. The jobs stay in the queue meanwhile. There
    /// is no wait if the queue is closed or full, or if that job has had an attempt.
    pub const fn linger(mut self, time: Duration) -> Self {
        self.size.linger = time;
        self
    }

    /// Ends the wait after this long, with the jobs that can start then, which may be none. A pool ignores it.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl SetSize {
    pub fn check(self) -> Result<Self> {
        if self.jobs == 0 {
            Err(Error::invalid("a set of up to 0 jobs would stay empty; allow at least 1"))
        } else {
            Ok(self)
        }
    }
}
