//! Letting threads take the mutex in turns of many commits.
//!
//! A commit takes about a microsecond, and waking a thread tens of them. Threads that alternate
//! commit by commit spend their time on wake-ups and on moving the queue between their caches.
//! So one that finds the mutex taken stands back while the others stay busy, up to a limit.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

/// The others count as done when they make no call for this long.
const LULL: Duration = Duration::from_micros(10);
/// How long a call that would sleep first lets work gather, at least and at most.
const MIN_LINGER: Duration = Duration::from_micros(20);
const MAX_LINGER: Duration = Duration::from_micros(200);

/// How long a call stands back before it joins the mutex's own fair queue.
#[derive(Clone, Copy)]
pub(super) struct Deference(Duration);

impl Deference {
    pub const BRIEF: Self = Self(Duration::from_micros(50));
    /// For pushes. Takers then catch up first, and most jobs never reach a checkpoint.
    pub const LONG: Self = Self(Duration::from_micros(600));
}

/// Tells a thread that stands back whether the others are still busy.
#[derive(Default)]
pub(super) struct Traffic {
    calls: AtomicU32,
}

impl Traffic {
    #[inline]
    pub fn lock<'a, T>(&self, mutex: &'a Mutex<T>, deference: Deference) -> MutexGuard<'a, T> {
        let guard = mutex.try_lock().unwrap_or_else(|| self.lock_in_turn(mutex, deference));
        // Only the mutex's holder writes it.
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
        guard
    }

    #[cold]
    fn lock_in_turn<'a, T>(&self, mutex: &'a Mutex<T>, Deference(limit): Deference) -> MutexGuard<'a, T> {
        self.wait_for_lull(limit);
        mutex.lock()
    }

    /// Lets work gather for a call that found none, which often spares it a sleep.
    pub fn linger(&self) {
        pause(MIN_LINGER);
        self.wait_for_lull(MAX_LINGER);
    }

    fn wait_for_lull(&self, limit: Duration) {
        let started = Instant::now();
        loop {
            let calls = self.calls.load(Relaxed);
            pause(LULL);
            if calls == self.calls.load(Relaxed) || started.elapsed() >= limit {
                return;
            }
        }
    }
}

fn pause(duration: Duration) {
    let started = Instant::now();
    while started.elapsed() < duration {
        std::thread::yield_now();
    }
}
