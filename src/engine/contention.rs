//! Stepping aside for a moment before sleeping.
//!
//! A commit takes about a microsecond, and waking a thread tens of them. Threads that take turns
//! commit by commit spend their time on wake-ups and on moving the queue between their caches.
//! One that stands back lets the other work through a batch.

use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

const MOMENT: Duration = Duration::from_micros(30);
/// After this many moments the mutex's own fair queue takes over, so nobody starves.
const MAX_MOMENTS: u32 = 8;

pub(super) fn stand_back() {
    let started = Instant::now();
    while started.elapsed() < MOMENT {
        std::thread::yield_now();
    }
}

#[cold]
pub(super) fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let mut attempts = (0..MAX_MOMENTS).map(|_| {
        stand_back();
        mutex.try_lock()
    });
    attempts.find_map(|guard| guard).unwrap_or_else(|| mutex.lock())
}
