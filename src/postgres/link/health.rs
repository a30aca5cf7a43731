//! Whether the server answers, as all connections of a store have found it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::waiting::TimeLimit;

/// A server is silent once it has answered nothing for this many looks, which span two heartbeats. Counting
/// looks, and not time, keeps a process that was itself suspended from blaming the server.
const LOOKS_TO_SILENCE: u32 = 25;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Health {
    answers: AtomicU64,
    is_away: AtomicBool,
    is_silent: AtomicBool,
    has_warned: AtomicBool,
}

impl Health {
    pub fn note_answer(&self) {
        self.answers.fetch_add(1, Relaxed);
        self.is_away.store(false, Relaxed);
        self.is_silent.store(false, Relaxed);
        self.has_warned.store(false, Relaxed);
    }

    /// True once for each outage.
    pub fn should_warn(&self) -> bool {
        !self.has_warned.swap(true, Relaxed)
    }

    pub fn note_absence(&self) {
        self.is_away.store(true, Relaxed);
    }

    /// A call has given up on the server, and none has been answered since.
    pub fn is_away(&self) -> bool {
        self.is_away.load(Relaxed)
    }

    /// It is frozen, or the network drops all packets. Another statement would only hang too.
    pub fn is_silent(&self) -> bool {
        self.is_silent.load(Relaxed)
    }

    /// Repeats `get`, which may take the time that it is given. Past `until`, it goes on for as long as the server
    /// answers others: it is then merely slow. But it keeps the timeout of its caller.
    pub fn wait_for<T>(
        &self,
        until: Option<Instant>,
        mut get: impl FnMut(Duration) -> Option<T>,
    ) -> Option<T> {
        let (mut answers, mut looks) = (self.answers.load(Relaxed), 0);
        let cutoff = TimeLimit::cutoff();
        while looks < LOOKS_TO_SILENCE || until.is_none_or(|until| Instant::now() < until) {
            if let Some(got) = get(LOOK_INTERVAL) {
                return Some(got);
            } else if cutoff.is_some_and(|cutoff| cutoff <= Instant::now()) {
                return None;
            }
            let before = std::mem::replace(&mut answers, self.answers.load(Relaxed));
            looks = if before == answers { looks.saturating_add(1) } else { 0 };
        }
        self.is_silent.store(true, Relaxed);
        None
    }
}
