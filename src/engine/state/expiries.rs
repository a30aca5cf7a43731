//! When a queue must next look for expired jobs. There is no index of expiries: a *sweep* walks the queue, removes
//! what has expired, and notes the earliest expiry of the rest.

use crate::model::{Timestamp, lesser};
use crate::storage::Key;

#[derive(Default)]
pub(crate) struct Expiries {
    /// Whether any job can expire.
    pub are_in_use: bool,
    /// Whether it may have jobs with an expiry of their own, which may stand anywhere in it.
    pub has_own: bool,
    /// No job expires before this. `None` if the queue was last seen empty.
    pub next: Option<Timestamp>,
    /// A sweep that had to look at many jobs is followed by a rest until then.
    pub not_before: Option<Timestamp>,
    pub sweep: Option<ExpirySweep>,
    /// Whether the last sweep left the queue empty.
    pub was_empty: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ExpirySweep {
    /// How many of the queue's trees it is done with.
    pub trees_done: usize,
    pub from: Key,
    pub jobs_passed: u32,
    pub has_met_own: bool,
}

impl Expiries {
    pub const AT_ONCE: Timestamp = Timestamp(i64::MIN);

    /// For an open, or a change of the queue's own time. Nothing is known then.
    pub fn start_over(&mut self, has_usual_time: bool) {
        let are_in_use = has_usual_time || self.has_own;
        *self = Self {
            are_in_use,
            has_own: self.has_own,
            next: are_in_use.then_some(Self::AT_ONCE),
            ..Self::default()
        };
    }

    pub fn note(&mut self, expiry: Option<Timestamp>) {
        self.next = lesser(self.next, expiry);
    }

    /// When a sweep is to begin or to go on.
    pub fn timer(&self) -> Option<Timestamp> {
        if self.sweep.is_some() {
            Some(Self::AT_ONCE)
        } else {
            self.next.map(|next| self.not_before.map_or(next, |time| next.max(time)))
        }
    }
}
