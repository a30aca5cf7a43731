//! Telling listeners what a commit did.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Condvar;
use rustc_hash::FxHashMap;

use crate::model::{Event, JobEvent, JobId, Missed};

/// The channel allocates all its places at once.
const MAX_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Events {
    listeners: Vec<Listener>,
    /// Held back until their commit is in the journal.
    pending: Vec<JobEvent>,
    /// For each job whose end is awaited: by how many threads, and what they sleep on.
    awaited: FxHashMap<JobId, (usize, Arc<Condvar>)>,
}

struct Listener {
    /// Has one place more than `capacity`, for an [`Event::Missed`].
    sender: Sender<Event>,
    capacity: usize,
    gap: Option<Missed>,
}

impl Listener {
    /// Returns false if the listener is gone.
    fn tell(&mut self, event: &JobEvent) -> bool {
        let message = if self.sender.len() < self.capacity {
            self.gap = None;
            Event::Job(event.clone())
        } else if self.gap.as_ref().is_some_and(Missed::add_one) {
            return true;
        } else {
            let (theirs, ours) = Missed::first();
            self.gap = Some(ours);
            Event::Missed(theirs)
        };
        self.sender.try_send(message).is_ok()
    }
}

impl Events {
    pub fn listen(&mut self, capacity: usize) -> Receiver<Event> {
        let capacity = capacity.clamp(1, MAX_CAPACITY);
        let (sender, receiver) = crossbeam_channel::bounded(capacity + 1);
        self.listeners.push(Listener { sender, capacity, gap: None });
        receiver
    }

    #[inline]
    pub fn post(&mut self, event: impl FnOnce() -> JobEvent) {
        if !self.listeners.is_empty() {
            self.pending.push(event());
        }
    }

    /// Wakes those who wait for a job that has finished or is gone. `None` stands for any number of them.
    #[inline]
    pub fn job_ended(&self, id: Option<JobId>) {
        match id {
            _ if self.awaited.is_empty() => {}
            Some(id) => self.awaited.get(&id).into_iter().for_each(|(_, on)| _ = on.notify_all()),
            None => self.awaited.values().for_each(|(_, on)| _ = on.notify_all()),
        }
    }

    /// Returns what to sleep on.
    pub fn watch(&mut self, id: JobId) -> Arc<Condvar> {
        let (watchers, on) = self.awaited.entry(id).or_default();
        *watchers += 1;
        on.clone()
    }

    pub fn unwatch(&mut self, id: JobId) {
        if let Some((watchers @ 2.., on)) = self.awaited.remove(&id) {
            self.awaited.insert(id, (watchers - 1, on));
        }
    }

    /// Sends the pending events.
    #[inline]
    pub fn publish(&mut self) {
        if !self.pending.is_empty() {
            let events = std::mem::take(&mut self.pending);
            self.listeners.retain_mut(|listener| events.iter().all(|event| listener.tell(event)));
        }
    }
}
