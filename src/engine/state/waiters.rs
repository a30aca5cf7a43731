//! The threads that sleep on one queue.

use std::sync::Arc;

use parking_lot::Condvar;

use super::alarm::Alarm;

#[derive(Default)]
pub(crate) struct Waiters {
    /// Woken one at a time. Each wakes the next as it leaves, so one of them always knows the
    /// queue's next alarm.
    pub takers: Arc<Condvar>,
    /// Woken together, as each waits for something else: room for its batch, or its receiver.
    pub pushers: Arc<Condvar>,
    /// Pools that take from this queue, woken like `takers`.
    pub pools: Vec<Arc<Condvar>>,
    /// Pools that hold back while this queue is full.
    pub feeders: Vec<Arc<Condvar>>,
    pub num_takers: usize,
    pub num_pushers: usize,
    /// The alarm that the last taker to fall asleep was given.
    pub alarm: Alarm,
}

impl Waiters {
    pub fn wake_all(&self) {
        let all = [&self.takers, &self.pushers].into_iter().chain(&self.pools).chain(&self.feeders);
        all.for_each(|sleepers| _ = sleepers.notify_all());
    }
}
