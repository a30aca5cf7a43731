use std::time::Duration;

/// How long a call may wait for what it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Never,
    For(Duration),
    Forever,
}

/// A state of a queue that a caller can wait for without changing anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// A push would not have to wait: the queue has room, or is closed or stopped.
    Room,
    /// A take would not have to wait: a job can start, or none ever will.
    Work,
    /// Like `Work`, or the queue is finished.
    WorkOrFinished,
}
