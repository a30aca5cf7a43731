//! How long this thread's caller can wait for another process, which may be frozen or away.
//!
//! One call of the API may need several exchanges with an owner or a server. The limit belongs to the thread so that
//! it covers them all. A handle sets it, and a backend obeys it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::model::{Wait, lesser};

/// How long an answer is awaited past the caller's timeout. Even a call with a timeout of zero needs one.
pub(crate) const GRACE: Duration = Duration::from_secs(3);

thread_local!(static CURRENT: Cell<TimeLimit> = const { Cell::new(TimeLimit::NONE) });

#[derive(Clone, Copy)]
pub(crate) struct TimeLimit {
    end: Option<Instant>,
    /// With none, an answer is awaited for as long as the other side shows signs of life.
    grace: Option<Duration>,
}

/// A limit holds until this is dropped. It keeps the one from before.
#[must_use]
pub(crate) struct Limited(Option<TimeLimit>);

impl TimeLimit {
    const NONE: Self = Self { end: None, grace: None };

    /// For a call with a timeout. Any other is left as it is.
    #[inline]
    pub fn of(wait: Wait) -> Limited {
        if let Wait::For(timeout) = wait { Self::after(timeout).enter() } else { Limited(None) }
    }

    pub fn after(timeout: Duration) -> Self {
        Instant::now()
            .checked_add(timeout)
            .map_or(Self::NONE, |end| Self { end: Some(end), grace: Some(GRACE) })
    }

    /// For a caller that can do without the answer.
    pub fn brief() -> Limited {
        Self { end: Some(Instant::now()), grace: None }.enter()
    }

    /// For a caller that waits only so long for each answer.
    pub fn for_answers(time: Duration) -> Limited {
        Self { end: Some(Instant::now()), grace: Some(time) }.enter()
    }

    /// To pass to a thread that works for the same call.
    pub fn current() -> Self {
        CURRENT.get()
    }

    pub fn enter(self) -> Limited {
        let outer = CURRENT.get();
        CURRENT.set(Self { end: lesser(outer.end, self.end), grace: lesser(outer.grace, self.grace) });
        Limited(Some(outer))
    }

    /// When the caller's timeout ends.
    pub fn end() -> Option<Instant> {
        CURRENT.get().end
    }

    /// When to give up on an exchange that begins now.
    #[inline]
    pub fn cutoff() -> Option<Instant> {
        let Self { end, grace } = CURRENT.get();
        let (end, grace) = end.zip(grace)?;
        end.max(Instant::now()).checked_add(grace)
    }

    /// For a call that goes on after one exchange has used up its grace.
    pub fn spend_grace() {
        CURRENT.set(Self { grace: Some(Duration::ZERO), ..CURRENT.get() });
    }

    pub fn is_spent() -> bool {
        CURRENT.get().grace == Some(Duration::ZERO)
    }
}

impl Drop for Limited {
    #[inline]
    fn drop(&mut self) {
        self.0.into_iter().for_each(|outer| CURRENT.set(outer));
    }
}
