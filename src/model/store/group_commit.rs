//! Group commit: when a sync that several threads share should start.
//!
//! Threads that commit in a loop come back just after the sync that served them. If the next one
//! started at once it would leave without them, and each sync would serve only half the threads.

use std::time::{Duration, Instant};

/// However slow the disk, a thread waits no longer than this for others to join it.
const MAX_WAIT: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct GroupCommit {
    /// Threads that have asked for a sync since the last one started.
    arrived: usize,
    /// Those that the last sync served, and those that came during it.
    expected: usize,
    /// Threads that are not back by this time are not waited for.
    deadline: Option<Instant>,
}

/// A sync under way.
pub(crate) struct RunningSync {
    threads: usize,
    at: Instant,
}

impl GroupCommit {
    pub fn arrive(&mut self) {
        self.arrived += 1;
    }

    /// Until when more threads are worth waiting for, if any are.
    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        self.deadline.filter(|&deadline| self.arrived < self.expected && now < deadline)
    }

    pub fn start_sync(&mut self, now: Instant) -> RunningSync {
        RunningSync { threads: std::mem::take(&mut self.arrived), at: now }
    }

    pub fn end_sync(&mut self, sync: RunningSync, now: Instant) {
        self.expected = sync.threads + self.arrived;
        self.deadline = Some(now + (now - sync.at).min(MAX_WAIT));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNC: Duration = Duration::from_micros(200);

    fn after_a_sync(served: usize, came_meanwhile: usize) -> (GroupCommit, Instant) {
        let (mut group_commit, start) = (GroupCommit::default(), Instant::now());
        (0..served).for_each(|_| group_commit.arrive());
        let sync = group_commit.start_sync(start);
        (0..came_meanwhile).for_each(|_| group_commit.arrive());
        group_commit.end_sync(sync, start + SYNC);
        (group_commit, start + SYNC)
    }

    #[test]
    fn a_lone_thread_never_waits() {
        let (mut group_commit, now) = after_a_sync(1, 0);
        group_commit.arrive();
        assert_eq!(group_commit.gathers_until(now), None);
    }

    #[test]
    fn waits_until_all_are_back_but_no_longer_than_a_sync_takes() {
        let (mut group_commit, now) = after_a_sync(2, 1);
        group_commit.arrive();
        assert_eq!(group_commit.gathers_until(now), Some(now + SYNC));
        assert_eq!(group_commit.gathers_until(now + SYNC), None);
        group_commit.arrive();
        assert_eq!(group_commit.gathers_until(now), None);
    }
}
