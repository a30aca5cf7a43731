//! How long a call waits, and what can be waited for.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, SystemTime};

use crossbeam_channel::Sender;
use serde::{Deserialize, Serialize};

use super::claim::LeaseToken;
use crate::model::{JobId, PoolId, QueueId, Room, SetSize, Timestamp};

/// How long a call may wait for what it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wait {
    Never,
    For(Duration),
    Forever,
    /// The caller waits for a [`Topic`] between its calls, so this one waits only for the disk. A push
    /// names the place in line that it has by then.
    ByCaller(Option<(QueueId, Ticket)>),
}

impl Wait {
    #[inline]
    pub fn waits_indefinitely(self) -> bool {
        matches!(self, Self::Forever | Self::ByCaller(_))
    }
}

/// Orders the pushers that wait, across all queues and processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Ticket(pub i64);

impl Ticket {
    pub fn draw() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        LAST.fetch_max(Timestamp::from(SystemTime::now()).0.max(0) as u64, Relaxed);
        Self(LAST.fetch_add(1, Relaxed) as i64)
    }
}

/// A state of a queue that a caller can wait for without changing anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Condition {
    /// A take would not have to wait: a job can start, or none ever will.
    Work,
    /// Like `Work`, for a channel's receiver.
    Message,
    Stopped,
}

/// Something that holds or does not, and that can be awaited without a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Topic {
    Queue(QueueId, Condition),
    /// Like `Queue`, but jobs that can start count only once they fill a set or have lingered long enough.
    Set(QueueId, Condition, SetSize),
    /// It is this ticket's turn to push that much, or the queue is closed or stopped.
    Room(QueueId, Room, Ticket),
    /// The job or batch is finished or gone.
    End(JobId),
    /// The message of a rendezvous was received, or never will be.
    Handover(QueueId, JobId),
    Lost(LeaseToken),
    /// The pool can start a job, or has ended.
    Pool(PoolId),
    /// The pool is shutting down. Only its own process knows, and says so.
    Shutdown(PoolId),
    /// For a wait that only its deadline ends.
    Time,
}

/// A message to the thread that looks after the awaited topics.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notification {
    /// It may hold now, or its waiters have changed.
    Check(Topic),
    Holds(Topic),
    /// Every waiter must ask again.
    All,
}

/// Stands in a list of waiters for those who await a topic. It can be notified under the store's mutex,
/// which a task's waker cannot.
pub(crate) struct Subscription {
    pub topic: Topic,
    is_armed: AtomicBool,
    to: Sender<Notification>,
}

impl Subscription {
    pub fn new(topic: Topic, to: Sender<Notification>) -> Self {
        Self { topic, is_armed: true.into(), to }
    }

    pub fn arm(&self) {
        self.is_armed.store(true, Relaxed);
    }

    /// Does nothing until it is armed again.
    #[inline]
    pub fn notify(&self) {
        if self.is_armed.load(Relaxed) && self.is_armed.swap(false, Relaxed) {
            // If the thread has ended, it has woken all.
            let _ = self.to.send(Notification::Check(self.topic));
        }
    }
}

/// What a look at a topic found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probed {
    Holds,
    /// With the moment at which time alone could change that.
    NotYet(Option<std::time::Instant>),
}
