//! Who in this process is to hear of a change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::model::{Notification, QueueId, Room, Ticket, Topic};

pub struct Waking {
    pub notifications: (Sender<Notification>, Receiver<Notification>),
    /// The topics that are to be looked at after the next change.
    armed: Mutex<BTreeSet<Topic>>,
    /// This process's pushers that wait for room, with how many jobs each has.
    line: Mutex<BTreeMap<(QueueId, Ticket), usize>>,
    /// Set while other processes have not been told of a change.
    is_unannounced: AtomicBool,
    /// Set while the server may still have a place in line for a pusher that has left.
    has_departures: AtomicBool,
    pub heartbeat: Alarm,
    pub upkeep: Alarm,
}

/// Ends the sleep of a background thread.
pub struct Alarm(Sender<()>, Receiver<()>);

impl Alarm {
    pub fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    pub fn notify(&self) {
        // If it is full, it has been notified.
        _ = self.0.try_send(());
    }

    pub fn sleep_until(&self, time: Instant) {
        _ = self.1.recv_deadline(time);
    }
}

impl Waking {
    pub fn new() -> Self {
        Self {
            notifications: crossbeam_channel::unbounded(),
            armed: Mutex::default(),
            line: Mutex::default(),
            is_unannounced: false.into(),
            has_departures: false.into(),
            heartbeat: Alarm::new(),
            upkeep: Alarm::new(),
        }
    }

    /// For a change by this process.
    pub fn note_change(&self) {
        self.look_again();
        if !self.is_unannounced.swap(true, Relaxed) {
            self.heartbeat.notify();
        }
    }

    pub fn take_unannounced(&self) -> bool {
        self.is_unannounced.swap(false, Relaxed)
    }

    pub fn arm(&self, topic: Topic) {
        self.armed.lock().insert(topic);
        if let Topic::Room(queue, Room { jobs, .. }, ticket) = topic {
            self.line.lock().insert((queue, ticket), jobs);
        }
    }

    pub fn disarm(&self, topic: Topic) {
        self.armed.lock().remove(&topic);
        if let Topic::Room(queue, _, ticket) = topic {
            self.leave_line(queue, ticket);
        }
    }

    pub fn look_again(&self) {
        let armed = std::mem::take(&mut *self.armed.lock());
        // `self` holds a receiver, so this cannot fail.
        armed.into_iter().for_each(|topic| _ = self.notifications.0.send(Notification::Check(topic)));
    }

    /// The room that a push must leave to those who are before it in line. Without a ticket, all are.
    pub fn room_to_leave(&self, queue: QueueId, ticket: Option<Ticket>) -> usize {
        let before = (queue, Ticket(i64::MIN))..(queue, ticket.unwrap_or(Ticket(i64::MAX)));
        self.line.lock().range(before).map(|(_, jobs)| *jobs).fold(0, usize::saturating_add)
    }

    pub fn leave_line(&self, queue: QueueId, ticket: Ticket) {
        if self.line.lock().remove(&(queue, ticket)).is_some() {
            self.note_departure();
            self.note_change();
        }
    }

    pub fn note_departure(&self) {
        self.has_departures.store(true, Relaxed);
    }

    /// If a pusher has left, the tickets of those that stay.
    pub fn take_departures(&self) -> Option<Vec<i64>> {
        let staying = || self.line.lock().keys().map(|(_, Ticket(ticket))| *ticket).collect();
        self.has_departures.swap(false, Relaxed).then(staying)
    }
}
