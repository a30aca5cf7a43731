//! Channels that hold a message while a take is worth trying, for crossbeam's `select!`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::flavor::Backend;
use crate::calls::Holds;
use crate::model::{Condition, QueueId, Topic};
use crate::waiting::waker_from;
use crate::waiting::{Awaiter, Listener};

#[derive(Default)]
pub(crate) struct Readiness {
    by_queue: Mutex<FxHashMap<QueueId, Vec<Arc<Signal>>>>,
    is_used: AtomicBool,
}

struct Signal {
    topic: Topic,
    channel: (Sender<()>, Receiver<()>),
    /// Locked for the whole of a refresh.
    listener: Mutex<Option<Listener>>,
}

impl Readiness {
    pub fn receiver(&self, backend: &Backend, queue: QueueId, condition: Condition) -> Receiver<()> {
        self.is_used.store(true, Relaxed);
        let (topic, mut by_queue) = (Topic::Queue(queue, condition), self.by_queue.lock());
        let signals = by_queue.entry(queue).or_default();
        let signal = signals.iter().find(|signal| signal.topic == topic).cloned().unwrap_or_else(|| {
            signals
                .push_mut(Arc::new(Signal {
                    topic,
                    channel: crossbeam_channel::bounded(1),
                    listener: Mutex::default(),
                }))
                .clone()
        });
        drop(by_queue);
        signal.refresh(backend);
        signal.channel.1.clone()
    }

    /// Nothing tells when a message is received. But a take follows, and so puts the next one there.
    #[inline(always)]
    pub fn after_take(&self, backend: &Arc<Backend>, queue: QueueId) {
        if self.is_used.load(Relaxed) {
            self.refresh(backend, queue);
        }
    }

    #[inline(never)]
    fn refresh(&self, backend: &Backend, queue: QueueId) {
        let signals = self.by_queue.lock().get(&queue).cloned();
        signals.into_iter().flatten().for_each(|signal| signal.refresh(backend));
    }
}

impl Signal {
    fn refresh(&self, backend: &Backend) {
        let mut listener = self.listener.lock();
        // Emptied first, so that a message that comes meanwhile stays.
        let _ = self.channel.1.try_recv();
        let sender = self.channel.0.clone();
        // If it is full, it says so already.
        let waker = waker_from(move || _ = sender.try_send(()));
        // After an error the take is worth trying too, since that reports it.
        let is_due = backend.call(&Holds(self.topic)).unwrap_or(true);
        *listener = (!is_due)
            .then(|| backend.watches().listen(self.topic, Awaiter::Relay, None, waker.clone()).ok())
            .flatten();
        if listener.is_none() {
            waker.wake();
        }
    }
}
