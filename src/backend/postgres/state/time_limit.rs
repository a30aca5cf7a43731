//! How long this thread's caller can wait for a server that is away.
//!
//! One call of the API may need several statements. The limit belongs to the thread so that it covers them all.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::model::{Wait, lesser};

thread_local!(static END: Cell<Option<Instant>> = const { Cell::new(None) });

/// It holds until it is dropped, and keeps the limit from before.
#[must_use]
pub struct TimeLimit(Option<Instant>);

impl TimeLimit {
    pub fn of(wait: Wait) -> Self {
        let end = if let Wait::For(timeout) = wait { Instant::now().checked_add(timeout) } else { None };
        Self(END.replace(lesser(END.get(), end)))
    }

    /// For a caller that can do without the answer.
    pub fn brief() -> Self {
        Self::of(Wait::For(Duration::ZERO))
    }

    pub fn end() -> Option<Instant> {
        END.get()
    }
}

impl Drop for TimeLimit {
    fn drop(&mut self) {
        END.set(self.0);
    }
}
