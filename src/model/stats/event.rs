use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use crate::model::{JobId, Timestamp};

/// What a listener from [`Store::events`](crate::Store::events) receives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Something happened to a job, and is committed.
    Job(JobEvent),
    /// The listener was behind, and events were dropped at this point.
    Missed(Missed),
}

/// One step in a job's life.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobEvent {
    pub(crate) kind: EventKind,
    pub(crate) queue: Arc<str>,
    pub(crate) id: JobId,
    pub(crate) at: Timestamp,
    pub(crate) attempt: u32,
    pub(crate) duration: Option<Duration>,
    pub(crate) error: Option<Arc<str>>,
}

impl JobEvent {
    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The name of the job's queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// The job.
    pub fn id(&self) -> JobId {
        self.id
    }

    /// When it happened.
    pub fn at(&self) -> SystemTime {
        self.at.into()
    }

    /// The attempt that it began or ended, from 1. `None` if it did neither.
    pub fn attempt(&self) -> Option<u32> {
        Some(self.attempt).filter(|&attempt| attempt > 0)
    }

    /// How long the attempt that it ended had run, or for a claim how long the job had been ready.
    pub fn duration(&self) -> Option<Duration> {
        self.duration
    }

    /// Why the attempt or the job failed, or was cancelled, cut to 2 KiB.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// For a failure or a lost lease.
    #[cfg(feature = "tracing")]
    pub(crate) fn log(&self) {
        let (queue, id, attempt, error) = (self.queue(), self.id.0, self.attempt, self.error());
        let seconds = self.duration.map(|duration| duration.as_secs_f64());
        macro_rules! log {
    ($level:ident, $message:literal) => {
        tracing::event!(target: "sledq", tracing::Level::$level, queue, id, attempt, seconds, error, $message)
    };
}
        match self.kind {
            EventKind::Retried => log!(WARN, "an attempt failed"),
            EventKind::LeaseLost => log!(WARN, "a lease was lost"),
            _ => log!(ERROR, "a job failed for good"),
        }
    }
}

/// Each kind is counted by the field of [`Totals`](crate::Totals) with its name, and `LeaseLost` by
/// `leases_lost`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "see `Totals`")]
pub enum EventKind {
    // The values number the stored counters.
    Pushed = 0,
    Popped = 1,
    Claimed = 2,
    Completed = 3,
    Retried = 4,
    Failed = 5,
    Cancelled = 6,
    LeaseLost = 7,
    /// It began to wait for prerequisites or children.
    Waited = 8,
    /// Its prerequisites or children have ended, and it is ready or scheduled.
    Unblocked = 9,
    /// It was removed [to make room](crate::WhenFull::DropOldest).
    Dropped = 10,
    /// It was removed because [its time was over](crate::QueueOptions::expire_after).
    Expired = 11,
}

/// A gap in a listener's events.
///
/// It takes the channel's last place and keeps counting while it waits there, so a listener
/// learns of every loss even if no later event comes.
#[derive(Debug)]
pub struct Missed(Arc<AtomicU64>);

/// Set once the count was read, after which it must not change.
const READ: u64 = 1 << 63;

impl Missed {
    /// How many events were dropped. Those around a change of the store's owner count as one.
    pub fn count(&self) -> u64 {
        self.0.fetch_or(READ, Relaxed) & !READ
    }

    /// A new gap: the listener's end, and the one to count with.
    pub(crate) fn first(events: u64) -> (Self, Self) {
        let count = Arc::new(AtomicU64::new(events));
        (Self(count.clone()), Self(count))
    }

    /// Counts more, or returns false if the listener has already taken the gap.
    pub(crate) fn add(&self, events: u64) -> bool {
        Arc::strong_count(&self.0) > 1
            && self
                .0
                .fetch_update(Relaxed, Relaxed, |count| (count & READ == 0).then_some(count + events))
                .is_ok()
    }
}
