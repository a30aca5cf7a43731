//! The messages that a receiver has handed out, and that stay stored until their consumers are done with them.
//!
//! To keep a message for the next run, it is enough to forget it here: it stays running until its process
//! closes the store or dies, and either costs it an attempt.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::consumer::{ConsumerId, ConsumerThread, ThreadEnd, panics_anywhere};
use crate::backend::Backend;
#[cfg(feature = "async")]
use crate::backend::blocking_calls::BlockingCalls;
use crate::model::{Error, HomeProcess, LeaseToken, Result, Settlement, log};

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
    has_had_sets: AtomicBool,
}

struct Hand {
    /// Its confirmation goes with the next take.
    message: Option<LeaseToken>,
    /// Those of a set, which have a commit of their own.
    set: Vec<LeaseToken>,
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

    fn take_confirmable(&mut self) -> Vec<LeaseToken> {
        let message = self.confirmable();
        self.message = None;
        self.set.drain(..).chain(message).collect()
    }

    /// The messages of a consumer that stops without receiving again. A thread that stops after a failed send has not
    /// passed its result on. A task may have been dropped at any await, so it is never known to be done.
    fn last_confirmable(&mut self) -> Vec<LeaseToken> {
        let is_done = self.thread.as_ref().is_some_and(|thread| !thread.has_failed_to_send.load(Relaxed));
        Some(self.take_confirmable()).filter(|_| is_done).unwrap_or_default()
    }

    #[cold]
    fn abandon(&mut self) {
        for LeaseToken { id, .. } in self.message.take().into_iter().chain(self.set.drain(..).take(1)) {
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
            has_had_sets: false.into(),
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
            _ => self.add_thread(
                &mut hands,
                thread,
                Hand { message, set: Vec::new(), panics, thread: Some(thread.clone()) },
            ),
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
        let (last, set) = hands.remove(&task).map(|hand| (hand.message, hand.set)).unwrap_or_default();
        if message.is_some() || !set.is_empty() {
            hands.insert(task, Hand { message, set, thread: None, panics: panics_anywhere() });
        }
        last
    }

    #[inline]
    pub fn has_had_sets(&self) -> bool {
        self.0.has_had_sets.load(Relaxed)
    }

    pub(super) fn give_set_to_thread(&self, thread: &Arc<ConsumerThread>, set: Vec<LeaseToken>) {
        self.give_to_thread(thread, None);
        self.0.has_had_sets.store(true, Relaxed);
        self.0.hands.lock().entry(thread.id()).and_modify(|hand| hand.set = set);
    }

    #[cfg(feature = "async")]
    pub fn give_set_to_task(&self, task: ConsumerId, set: Vec<LeaseToken>) {
        self.0.has_had_sets.store(true, Relaxed);
        let empty = || Hand { message: None, set: Vec::new(), thread: None, panics: panics_anywhere() };
        if !set.is_empty() {
            self.0.hands.lock().entry(task).or_insert_with(empty).set.extend(set);
        }
    }

    /// For a thread that receives again.
    #[inline(never)]
    pub(super) fn confirm_all_of(&self, thread: &ConsumerThread) -> Result<()> {
        if self.0.home.in_forked_child() {
            return Ok(());
        }
        let mut hands = self.0.hands.lock();
        remove(&self.0.backend, &hands.get_mut(&thread.id()).map(Hand::take_confirmable).unwrap_or_default())
    }

    #[cfg(feature = "async")]
    pub async fn confirm_all_of_task(&self, task: ConsumerId, calls: &BlockingCalls) -> Result<()> {
        let hand = (!self.0.home.in_forked_child()).then(|| self.0.hands.lock().remove(&task)).flatten();
        match hand.map(|mut hand| hand.take_confirmable()).filter(|messages| !messages.is_empty()) {
            Some(messages) => calls.start(move |backend| remove(backend, &messages)).await,
            None => Ok(()),
        }
    }
}

fn remove(backend: &Backend, messages: &[LeaseToken]) -> Result<()> {
    let messages = Vec::from_iter(messages.iter().map(|&message| (message, Settlement::Pop)));
    if messages.is_empty() { Ok(()) } else { backend.settle(&messages).map(drop) }
}

impl Shared {
    fn confirm(&self, messages: impl IntoIterator<Item = LeaseToken>) {
        if let Err(error) = remove(&self.backend, &Vec::from_iter(messages))
            && !error.is_job_gone()
        {
            error.report("a channel's last message may come again");
        }
    }

    fn remove_thread(&self, thread: ConsumerId) {
        let mut hands = self.hands.lock();
        self.confirm(hands.remove(&thread).into_iter().flat_map(|mut hand| hand.last_confirmable()));
    }
}

impl ThreadEnd for Shared {
    fn thread_ended(self: Arc<Self>, thread: ConsumerId) {
        if self.home.in_forked_child() {
            return;
        }
        let has_message =
            self.hands.lock().get(&thread).is_some_and(|hand| hand.message.is_some() || !hand.set.is_empty());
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
        self.0.confirm(hands.drain().flat_map(|(_, mut hand)| hand.last_confirmable()));
    }
}
