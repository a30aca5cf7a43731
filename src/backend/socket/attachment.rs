//! The owner's end of one link: the topics that its session awaits, and the notices for it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender, select_biased};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use rustc_hash::FxHashMap;

use super::protocol::{LinkNo, Notice};
use crate::backend::local::Local;
use crate::model::{Error, Event, Result, SessionId, Topic};
use crate::waiting::waker_from;
use crate::waiting::{Awaiter, Listener};

/// How far a client may fall behind before it misses events.
const EVENT_CAPACITY: usize = 1 << 14;
/// Keeps a faulty client from filling the owner's memory.
const MAX_TOPICS: usize = 1 << 20;

/// A session's newest link. Each call holds it for reading, so that a new link or the session's end
/// comes after all calls of the old one.
pub type Gate = RwLock<LinkNo>;

pub struct Attachment {
    pub session: SessionId,
    pub link: LinkNo,
    /// Acts for the session.
    pub local: Local,
    gate: Arc<Gate>,
    listeners: Mutex<FxHashMap<Topic, Listener>>,
    sends_events: AtomicBool,
    outbox: Sender<Post>,
}

enum Post {
    Holds(Topic),
    Events(Receiver<Event>),
    End,
}

/// Ends when its attachment does.
pub struct Notices {
    posts: Receiver<Post>,
    events: Receiver<Event>,
    /// How many events are left to tell, once the end has come.
    left: Option<usize>,
}

impl Attachment {
    pub fn new(session: SessionId, link: LinkNo, local: Local, gate: Arc<Gate>) -> (Arc<Self>, Notices) {
        let (outbox, posts) = crossbeam_channel::unbounded();
        let attachment = Self {
            session,
            link,
            local,
            gate,
            listeners: Mutex::default(),
            sends_events: false.into(),
            outbox,
        };
        (Arc::new(attachment), Notices { posts, events: crossbeam_channel::never(), left: None })
    }

    /// To hold during a call.
    pub fn enter(&self) -> Result<RwLockReadGuard<'_, LinkNo>> {
        Some(self.gate.read()).filter(|link| **link == self.link).ok_or(Error::StoreClosed)
    }

    pub fn watch(&self, topic: Topic) -> Result<()> {
        let outbox = self.outbox.clone();
        // Nobody reads them once the link has ended.
        let waker = waker_from(move || _ = outbox.send(Post::Holds(topic)));
        let mut listeners = self.listeners.lock();
        if listeners.len() + self.outbox.len() > MAX_TOPICS {
            return Err(Error::invalid("a client waits for more than a million things"));
        }
        listeners.insert(topic, self.local.watches.listen(topic, Awaiter::Relay, None, waker)?);
        Ok(())
    }

    pub fn unwatch(&self, topic: Topic) {
        self.listeners.lock().remove(&topic);
    }

    pub fn send_events(&self) {
        if !self.sends_events.swap(true, Relaxed) {
            let _ = self.outbox.send(Post::Events(self.local.events(EVENT_CAPACITY)));
        }
    }

    pub fn end(&self) {
        self.listeners.lock().clear();
        let _ = self.outbox.send(Post::End);
    }
}

impl Iterator for Notices {
    type Item = Notice;

    fn next(&mut self) -> Option<Notice> {
        loop {
            let event = match &mut self.left {
                Some(left) => {
                    *left = left.checked_sub(1)?;
                    self.events.try_recv().ok()
                }
                None => select_biased! {
                    recv(self.posts) -> post => {
                        match post.ok()? {
                            Post::Holds(topic) => return Some(Notice::Holds(topic)),
                            Post::Events(events) => self.events = events,
                            Post::End => self.left = Some(self.events.len()),
                        }
                        continue;
                    }
                    recv(self.events) -> event => event.ok(),
                },
            };
            match event {
                Some(Event::Job(event)) => return Some(Notice::Event(event)),
                Some(Event::Missed(missed)) => return Some(Notice::Missed(missed.count())),
                None => self.events = crossbeam_channel::never(),
            }
        }
    }
}
