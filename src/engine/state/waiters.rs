//! The threads that sleep on one queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Condvar;
use rustc_hash::FxHashMap;

use super::alarm::Alarm;
use crate::model::{JobId, PoolId};

#[derive(Default)]
pub(crate) struct Waiters {
    /// Woken one at a time. Each wakes the next as it leaves, so one of them always knows the
    /// queue's next alarm.
    pub takers: Arc<Condvar>,
    pub line: PushLine,
    /// The senders of a rendezvous, each of which waits for its message to be received.
    pub senders: FxHashMap<JobId, Arc<Condvar>>,
    /// Threads that wait for work and take none. They are woken like pools.
    pub watchers: Vec<Arc<Condvar>>,
    /// Pools that take from this queue, woken like `takers`.
    pub pools: Vec<PoolLink>,
    /// Pools that hold back while this queue is full.
    pub feeders: Vec<PoolLink>,
    pub num_takers: usize,
    pub num_pushers: usize,
    /// The alarm that the last taker to fall asleep was given.
    pub alarm: Alarm,
}

pub(crate) struct PoolLink {
    pub id: PoolId,
    pub workers: Arc<Condvar>,
}

impl Waiters {
    pub fn wake_all(&self) {
        let pools = self.pools.iter().chain(&self.feeders).map(|pool| &pool.workers);
        let pushers = self.line.places.values().map(|place| &place.on).chain(self.senders.values());
        let all = [&self.takers].into_iter().chain(&self.watchers).chain(pools).chain(pushers);
        all.for_each(|sleepers| _ = sleepers.notify_all());
    }
}

/// Orders the pushers that wait, across all queues.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(pub u64);

/// The pushers that wait for room. Only the first is ever woken for it, and wakes the next as it leaves.
#[derive(Default)]
pub(crate) struct PushLine {
    places: BTreeMap<Ticket, Place>,
    /// Of all places.
    jobs: usize,
}

pub(crate) struct Place {
    pub jobs: usize,
    pub on: Arc<Condvar>,
}

impl PushLine {
    #[inline]
    pub fn first(&self) -> Option<&Place> {
        self.places.first_key_value().map(|(_, place)| place)
    }

    /// The room that a push must leave for others. Letting it pass the line when there is that
    /// much spares every push a sleep, once a line has formed.
    #[inline]
    pub fn room_to_leave(&self, ticket: Option<Ticket>) -> usize {
        match ticket {
            None => self.jobs,
            Some(ticket) if self.places.range(..ticket).next().is_none() => 0,
            Some(ticket) => self.jobs - self.places.get(&ticket).map_or(0, |place| place.jobs),
        }
    }

    /// Returns what to sleep on.
    pub fn join(&mut self, ticket: Ticket, jobs: usize) -> Arc<Condvar> {
        let place = self.places.entry(ticket).or_insert_with(|| Place { jobs: 0, on: Arc::default() });
        self.jobs = self.jobs - std::mem::replace(&mut place.jobs, jobs) + jobs;
        place.on.clone()
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.jobs -= self.places.remove(&ticket).map_or(0, |place| place.jobs);
    }
}
