//! Telling listeners what a commit did.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Condvar;
use rustc_hash::FxHashMap;

use crate::engine::state::activity::Activity;
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{Event, JobEvent, JobId, Missed, Subscription, Topic};

/// The channel allocates all its places at once.
const MAX_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Events {
    pub activity: Activity,
    /// Failures that wait for the mutex to be released.
    #[cfg(feature = "tracing")]
    pub to_log: Vec<JobEvent>,
    listeners: Vec<Listener>,
    /// Held back until their commit is in the journal.
    pending: Vec<JobEvent>,
    /// For each job whose end is awaited: by how many threads, and what they sleep on.
    awaited: FxHashMap<JobId, (usize, Arc<Condvar>)>,
    /// The same for those who wait without a thread.
    subscriptions: FxHashMap<JobId, Vec<Subscription>>,
    /// Awaited jobs that retention has removed, until their waiters have left.
    evicted: FxHashMap<JobId, UnreadJob>,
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
        if self.sender.len() >= self.capacity {
            return self.miss(1);
        }
        self.gap = None;
        self.sender.try_send(Event::Job(event.clone())).is_ok()
    }

    fn miss(&mut self, events: u64) -> bool {
        if self.gap.as_ref().is_some_and(|gap| gap.add(events)) {
            return true;
        }
        let (theirs, ours) = Missed::first(events);
        self.gap = Some(ours);
        self.sender.try_send(Event::Missed(theirs)).is_ok()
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

    /// Tells the listeners of events that never came here.
    pub fn miss(&mut self, events: u64) {
        self.listeners.retain_mut(|listener| listener.miss(events));
    }

    #[inline]
    pub fn has_listeners(&self) -> bool {
        !self.listeners.is_empty()
    }

    /// Whether anybody waits for the end of some job.
    #[inline]
    pub fn has_waiters(&self) -> bool {
        self.awaited.len() + self.subscriptions.len() > 0
    }

    /// Wakes those who wait for a job that has finished or is gone. `None` stands for any number of them.
    #[inline]
    pub fn job_ended(&self, id: Option<JobId>) {
        match id {
            _ if !self.has_waiters() => {}
            Some(id) => {
                self.awaited.get(&id).into_iter().for_each(|(_, on)| _ = on.notify_all());
                self.subscriptions.get(&id).into_iter().flatten().for_each(Subscription::notify);
            }
            None => {
                self.awaited.values().for_each(|(_, on)| _ = on.notify_all());
                self.subscriptions.values().flatten().for_each(Subscription::notify);
            }
        }
    }

    #[inline]
    pub fn is_awaited(&self, id: JobId) -> bool {
        self.awaited.contains_key(&id) || self.subscriptions.contains_key(&id)
    }

    pub fn keep_evicted(&mut self, job: UnreadJob) {
        self.evicted.insert(job.job.id(), job);
    }

    pub fn evicted(&self, id: JobId) -> Option<UnreadJob> {
        self.evicted.get(&id).cloned()
    }

    fn drop_unless_awaited(&mut self, id: JobId) {
        if !self.is_awaited(id) {
            self.evicted.remove(&id);
        }
    }

    pub fn subscribe(&mut self, id: JobId, subscription: Subscription) {
        let subscriptions = self.subscriptions.entry(id).or_default();
        subscriptions.retain(|other| other.topic != subscription.topic);
        subscriptions.push(subscription);
    }

    pub fn unsubscribe(&mut self, id: JobId, topic: Topic) {
        let mut subscriptions = self.subscriptions.remove(&id).unwrap_or_default();
        subscriptions.retain(|subscription| subscription.topic != topic);
        self.subscriptions.extend((!subscriptions.is_empty()).then_some((id, subscriptions)));
        self.drop_unless_awaited(id);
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
        self.drop_unless_awaited(id);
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
