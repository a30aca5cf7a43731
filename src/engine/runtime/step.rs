//! How one step of a call ends.

use std::sync::Arc;

use parking_lot::Condvar;

use crate::engine::state::alarm::Alarm;
use crate::model::QueueId;

pub(crate) enum Step<T> {
    Done(T),
    /// Let other threads in, and step again.
    Again,
    /// Step again when woken.
    Sleep(Box<Sleep>),
}

pub(crate) struct Sleep {
    pub on: Arc<Condvar>,
    pub role: Role,
    pub alarm: Alarm,
}

/// What a sleeping thread waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A job of this queue.
    Taker(QueueId),
    /// Room in this queue.
    Pusher(QueueId),
    /// A job for its pool.
    Worker,
    /// The end of some job.
    Watcher,
}

impl<T> Step<T> {
    pub fn sleep(sleep: Sleep) -> Self {
        Self::Sleep(Box::new(sleep))
    }

    #[inline]
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Done(value) => Step::Done(map(value)),
            Self::Again => Step::Again,
            Self::Sleep(sleep) => Step::Sleep(sleep),
        }
    }
}

impl Step<()> {
    /// For bulk work, which steps again until it is `done`.
    pub fn until(done: bool) -> Self {
        if done { Self::Done(()) } else { Self::Again }
    }
}
