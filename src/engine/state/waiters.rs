//! The threads that sleep on one queue, and the subscriptions of those who wait without one.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Condvar;
use rustc_hash::FxHashMap;

use super::alarm::Alarm;
use crate::model::{JobId, PoolId, Room, Subscription, Ticket};

#[derive(Default)]
pub(crate) struct Waiters {
    /// Woken one at a time. Each wakes the next as it leaves, so one of them always knows the
    /// queue's next alarm.
    pub takers: Arc<Condvar>,
    pub line: PushLine,
    /// The senders of a rendezvous, each of which waits for its message to be received.
    pub senders: FxHashMap<JobId, Waiter>,
    /// One for each condition that is awaited. They are notified as pools are woken.
    pub subscriptions: Vec<Subscription>,
    /// Pools that take from this queue, woken like `takers`.
    pub pools: Vec<PoolLink>,
    /// Pools that hold back while this queue is full.
    pub feeders: Vec<PoolLink>,
    pub num_takers: usize,
    pub num_pushers: usize,
    /// The alarm that the last taker to fall asleep was given.
    pub alarm: Alarm,
}

pub(crate) enum Waiter {
    Thread(Arc<Condvar>),
    Subscription(Subscription),
}

impl Waiter {
    pub fn wake(&self) {
        match self {
            Self::Thread(on) => _ = on.notify_one(),
            Self::Subscription(subscription) => subscription.notify(),
        }
    }
}

pub(crate) struct PoolLink {
    pub id: PoolId,
    pub workers: Arc<IdleWorkers>,
}

#[derive(Default)]
pub(crate) struct IdleWorkers {
    pub threads: Arc<Condvar>,
    pub subscription: OnceLock<Subscription>,
}

impl IdleWorkers {
    #[inline]
    pub fn wake_one(&self) {
        self.threads.notify_one();
        self.subscription.get().into_iter().for_each(Subscription::notify);
    }

    pub fn wake_all(&self) {
        self.threads.notify_all();
        self.subscription.get().into_iter().for_each(Subscription::notify);
    }
}

impl Waiters {
    /// Whether a commit has nobody to wake. The sender of a rendezvous is woken by the move of its message.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.num_takers
            + self.pools.len()
            + self.subscriptions.len()
            + self.feeders.len()
            + self.line.places.len()
            == 0
    }

    pub fn wake_all(&self) {
        self.takers.notify_all();
        self.subscriptions.iter().for_each(Subscription::notify);
        self.pools.iter().chain(&self.feeders).for_each(|pool| pool.workers.wake_all());
        self.line
            .places
            .values()
            .map(|place| &place.waiter)
            .chain(self.senders.values())
            .for_each(Waiter::wake);
    }
}

/// The pushers that wait for room. Only the first is ever woken for it, and wakes the next as it leaves.
#[derive(Default)]
pub(crate) struct PushLine {
    places: BTreeMap<Ticket, Place>,
    /// Of all places.
    jobs: usize,
}

pub(crate) struct Place {
    pub room: Room,
    pub waiter: Waiter,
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
            Some(ticket) => self.jobs - self.places.get(&ticket).map_or(0, |place| place.room.jobs),
        }
    }

    pub fn join(&mut self, ticket: Ticket, room: Room, waiter: Waiter) {
        self.leave(ticket);
        self.jobs += room.jobs;
        self.places.insert(ticket, Place { room, waiter });
    }

    pub fn leave(&mut self, ticket: Ticket) {
        self.jobs -= self.places.remove(&ticket).map_or(0, |place| place.room.jobs);
    }
}
