//! The messages that a receiver has handed out, and that stay stored until their consumers are done with them.
//!
//! To keep a message for the next run, it is enough to forget it here: it stays running until its process
//! closes the store or dies, and either costs it an attempt.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::consumer::{ConsumerId, ConsumerThread, ThreadEnd, panics_anywhere};
use crate::backend::Backend;
use crate::model::{Error, HomeProcess, LeaseToken, Settlement, log};

/// Those of one receiver. Dropping it confirms those of threads, unless that happens in a panic.
pub(crate) struct InHand(Arc<Shared>);

// No code of a consumer runs while the messages are locked.
impl UnwindSafe for InHand {}
impl RefUnwindSafe for InHand {}

struct Shared {
    /// Not the store, which a thread that is ending must not keep open.
    backend: Arc<Backend>,
    home: HomeProcess,
    /// Locked during a confirmation of its own, so that the receiver's drop does not return before that is stored.
    hands: Mutex<FxHashMap<ConsumerId, Hand>>,
}

struct Hand {
    message: Option<LeaseToken>,
    /// `None` for a task.
    thread: Option<Arc<ConsumerThread>>,
    /// The consumer's count of panics when it got the message.
    panics: u64,
}

impl Hand {
    /// Its message, unless the consumer may have panicked since it got that.
    #[inline]
    fn confirmable(&mut self) -> Option<LeaseToken> {
        if self.thread.as_ref().map_or_else(panics_anywhere, |thread| thread.panics()) != self.panics {
            self.abandon();
        }
        self.message
    }

    /// The message of a consumer that stops without receiving again. A thread that stops after a failed send has not
    /// passed its result on. A task may have been dropped at any await, so it is never known to be done.
    fn last_confirmable(&mut self) -> Option<LeaseToken> {
        let is_done = self.thread.as_ref().is_some_and(|thread| !thread.has_failed_to_send.load(Relaxed));
        self.confirmable().filter(|_| is_done)
    }

    #[cold]
    fn abandon(&mut self) {
        if let Some(LeaseToken { id, .. }) = self.message.take() {
            log::warn(&format!(
                "a consumer may have panicked with message {id}, which comes back at the next open"
            ));
        }
    }
}

impl InHand {
    pub fn new(backend: &Arc<Backend>) -> Self {
        Self(Arc::new(Shared {
            backend: backend.clone(),
            home: HomeProcess::current(),
            hands: Mutex::default(),
        }))
    }

    /// The message that a consumer is done with, now that it receives again.
    #[inline]
    pub fn done_with(&self, consumer: ConsumerId) -> Option<LeaseToken> {
        if self.0.home.in_forked_child() {
            None
        } else {
            self.0.hands.lock().get_mut(&consumer)?.confirmable()
        }
    }

    /// For after a take that has confirmed the thread's last message.
    #[inline]
    pub(super) fn give_to_thread(&self, thread: &Arc<ConsumerThread>, message: Option<LeaseToken>) {
        thread.has_failed_to_send.store(false, Relaxed);
        let (mut hands, panics) = (self.0.hands.lock(), thread.panics());
        match hands.get_mut(&thread.id()) {
            Some(hand) if hand.thread.is_some() => (hand.message, hand.panics) = (message, panics),
            _ => self.add_thread(&mut hands, thread, Hand { message, panics, thread: Some(thread.clone()) }),
        }
    }

    #[cold]
    fn add_thread(&self, hands: &mut FxHashMap<ConsumerId, Hand>, thread: &ConsumerThread, hand: Hand) {
        thread.tell_of_end(Arc::<Shared>::downgrade(&self.0));
        hands.insert(thread.id(), hand);
    }

    /// Returns the task's last message.
    #[cfg(feature = "async")]
    pub fn give_to_task(&self, task: ConsumerId, message: Option<LeaseToken>) -> Option<LeaseToken> {
        let mut hands = self.0.hands.lock();
        if message.is_some() {
            hands.insert(task, Hand { message, thread: None, panics: panics_anywhere() })
        } else {
            hands.remove(&task)
        }?
        .message
    }
}

impl Shared {
    fn confirm(&self, messages: impl IntoIterator<Item = LeaseToken>) {
        let messages = Vec::from_iter(messages.into_iter().map(|message| (message, Settlement::Pop)));
        if !messages.is_empty()
            && let Err(error) = self.backend.settle(&messages)
            && !error.is_job_gone()
        {
            error.report("a channel's last message may come again");
        }
    }

    fn remove_thread(&self, thread: ConsumerId) {
        let mut hands = self.hands.lock();
        self.confirm(hands.remove(&thread).and_then(|mut hand| hand.last_confirmable()));
    }
}

impl ThreadEnd for Shared {
    fn thread_ended(self: Arc<Self>, thread: ConsumerId) {
        if self.home.in_forked_child() {
            return;
        }
        let has_message = self.hands.lock().get(&thread).is_some_and(|hand| hand.message.is_some());
        if !has_message {
            return self.remove_thread(thread);
        }
        // This thread's thread-locals are gone, and a backend or a logger may need some.
        match std::thread::Builder::new()
            .name("sledq-confirm".to_owned())
            .spawn(move || self.remove_thread(thread))
        {
            Ok(confirming) => drop(confirming.join()),
            Err(cause) => Error::no_thread(cause).report("a channel's last message may come again"),
        }
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        if self.0.home.in_forked_child() {
            return;
        }
        let mut hands = self.0.hands.lock();
        if std::thread::panicking() {
            hands.values_mut().for_each(Hand::abandon);
        }
        self.0.confirm(hands.drain().filter_map(|(_, mut hand)| hand.last_confirmable()));
    }
}
