//! Letting threads take the mutex in turns of many commits.
//!
//! A commit takes about a microsecond, and waking a thread tens of them. Threads that alternate
//! commit by commit spend their time on wake-ups and on moving the queue between their caches.
//! So one that finds the mutex taken backs off while the others stay busy, up to a limit.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

/// The others count as done when they make no call for this long.
const QUIET_TIME: Duration = Duration::from_micros(10);
/// A holder that takes longer than this may be waiting for the disk.
const LONGEST_SPIN: Duration = Duration::from_micros(500);
/// How long a call that found no work spins before it sleeps, at least and at most.
const MIN_SPIN: Duration = Duration::from_micros(20);
const MAX_SPIN: Duration = Duration::from_micros(200);

/// How long a call backs off at most, before it joins the mutex's own fair queue.
#[derive(Clone, Copy)]
pub(crate) struct LockBackoff(Duration);

impl LockBackoff {
    pub const BRIEF: Self = Self(Duration::from_micros(50));
    /// For pushes. Takers then catch up first, and most jobs never reach a checkpoint.
    pub const LONG: Self = Self(Duration::from_micros(600));
}

/// Tells a thread that backs off whether the others are still busy.
#[derive(Default)]
pub(super) struct LockTraffic {
    calls: AtomicU32,
}

impl LockTraffic {
    #[inline(always)]
    pub fn lock<'a, T>(&self, mutex: &'a Mutex<T>, backoff: LockBackoff) -> MutexGuard<'a, T> {
        let guard = mutex.try_lock().unwrap_or_else(|| self.lock_in_turn(mutex, backoff));
        // Only the mutex's holder writes it.
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
        guard
    }

    #[inline]
    pub fn lock_without_blocking<'a, T>(&self, mutex: &'a Mutex<T>) -> Option<MutexGuard<'a, T>> {
        let guard = mutex.try_lock().or_else(|| mutex.try_lock_for(LONGEST_SPIN))?;
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
        Some(guard)
    }

    #[cold]
    fn lock_in_turn<'a, T>(&self, mutex: &'a Mutex<T>, LockBackoff(limit): LockBackoff) -> MutexGuard<'a, T> {
        self.wait_until_quiet(limit);
        mutex.lock()
    }

    /// Gives other threads a moment to add work, which is cheaper than being put to sleep and woken.
    pub fn spin_before_sleep(&self) {
        pause(MIN_SPIN);
        self.wait_until_quiet(MAX_SPIN);
    }

    fn wait_until_quiet(&self, limit: Duration) {
        let started = Instant::now();
        loop {
            let calls = self.calls.load(Relaxed);
            pause(QUIET_TIME);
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
