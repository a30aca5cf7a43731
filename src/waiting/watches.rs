//! Waiting for a [`Topic`] without a thread of one's own: for tasks, `select!` and other processes.
//!
//! A waiter is only ever woken, and then makes its call again. One thread, started by the first
//! waiter, asks the backend whether a topic holds, keeps the deadlines, and calls the wakers.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::model::{
    Clock, ClockListener, Condition, Deadline, Error, Notification, Probed, QueueId, Result, Topic,
    catch_panic, lesser,
};

/// How long others wait for a woken waiter to act. It may be a future that nobody polls, or a
/// process that is suspended.
const LONGEST_TURN: Duration = Duration::from_millis(100);

/// What knows whether a topic holds.
pub(crate) trait Probe: Send + Sync {
    /// Unless it holds, `subscriptions` must hear when it may.
    fn probe(&self, topic: Topic, subscriptions: &Sender<Notification>) -> Probed;
    fn forget(&self, topic: Topic);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Awaiter {
    /// A call that will take the job or the room, so that only one is woken at a time.
    Caller,
    /// It passes notifications on, and may do nothing about them.
    Relay,
}

pub(crate) struct Watches {
    lists: Mutex<Lists>,
    probe: Arc<dyn Probe>,
    notifications: (Sender<Notification>, Receiver<Notification>),
    pub clock: Clock,
}

/// Rises with each waiter, which so stand in line.
type WaiterNo = u64;

#[derive(Default)]
struct Lists {
    by_topic: FxHashMap<Topic, List>,
    deadlines: BTreeMap<(Instant, WaiterNo), Topic>,
    alarms: BTreeSet<(Instant, Topic)>,
    last_waiter: WaiterNo,
    has_thread: bool,
    is_closed: bool,
}

#[derive(Default)]
struct List {
    /// Woken one at a time, and all at once.
    in_turn: BTreeMap<WaiterNo, Waiter>,
    together: BTreeMap<WaiterNo, Waiter>,
    /// The one that was woken last and has not acted yet, and until when it may take.
    turn: Option<(WaiterNo, Instant)>,
    alarm: Option<Instant>,
    /// Of a job's end, woken or not. The engine keeps the job for them while the topic is not forgotten.
    readers: usize,
}

struct Waiter {
    waker: Waker,
    awaiter: Awaiter,
    deadline: Option<Deadline>,
}

/// Ends once its topic may hold, or at its deadline. Dropping it lets the next waiter have its turn.
#[must_use]
pub(crate) struct Listener {
    watches: Arc<Watches>,
    topic: Topic,
    number: WaiterNo,
}

impl Watches {
    pub fn new(
        clock: Clock,
        probe: Arc<dyn Probe>,
        notifications: (Sender<Notification>, Receiver<Notification>),
    ) -> Arc<Self> {
        let watches = Arc::new(Self { lists: Mutex::default(), probe, notifications, clock });
        if let Clock::Manual(clock) = &watches.clock {
            clock.add_listener(Arc::downgrade(&watches) as Weak<dyn ClockListener>);
        }
        watches
    }

    pub fn listen(
        self: &Arc<Self>,
        topic: Topic,
        awaiter: Awaiter,
        deadline: Option<Deadline>,
        waker: Waker,
    ) -> Result<Listener> {
        let mut lists = self.lists.lock();
        if lists.is_closed {
            return Err(Error::StoreClosed);
        } else if !lists.has_thread {
            let this = self.clone();
            let spawned =
                std::thread::Builder::new().name("sledq-watches".to_owned()).spawn(move || this.run());
            spawned.map_err(Error::no_thread)?;
            lists.has_thread = true;
        }
        lists.last_waiter += 1;
        let number = lists.last_waiter;
        lists.deadlines.extend(deadline.and_then(|deadline| Some(((deadline.real?, number), topic))));
        let takes_a_job =
            matches!(topic, Topic::Queue(_, Condition::Work | Condition::Message) | Topic::Pool(_));
        let takes_turns = takes_a_job && awaiter == Awaiter::Caller || matches!(topic, Topic::Room(..));
        let list = lists.by_topic.entry(topic).or_default();
        list.readers += usize::from(matches!(topic, Topic::End(_)));
        if takes_turns { &mut list.in_turn } else { &mut list.together }
            .insert(number, Waiter { waker, awaiter, deadline });
        drop(lists);
        // A manual clock may have passed the deadline before the waiter was there to be found.
        let is_late = deadline.is_some_and(|deadline| deadline.has_come(self.clock.tick()));
        self.notify(if is_late { Notification::Holds(topic) } else { Notification::Check(topic) });
        Ok(Listener { watches: self.clone(), topic, number })
    }

    pub fn notify(&self, notification: Notification) {
        // `self` holds a receiver, so this cannot fail.
        let _ = self.notifications.0.send(notification);
    }

    /// The calls that wait to push to the queue or to take from it.
    pub fn num_waiting(&self, queue: QueueId) -> usize {
        let is_about_it = |topic: &Topic| matches!(*topic, Topic::Queue(id, Condition::Work | Condition::Message) | Topic::Set(id, ..) | Topic::Room(id, ..) | Topic::Handover(id, _) if id == queue);
        let lists = self.lists.lock();
        let lists = lists.by_topic.iter().filter(|(topic, _)| is_about_it(topic)).map(|(_, list)| list);
        lists
            .flat_map(|list| list.in_turn.values().chain(list.together.values()))
            .filter(|waiter| waiter.awaiter == Awaiter::Caller)
            .count()
    }

    #[cfg(feature = "postgres")]
    pub fn num_awaiting(&self, topic: Topic) -> usize {
        self.lists.lock().by_topic.get(&topic).map_or(0, |list| list.in_turn.len() + list.together.len())
    }

    /// Wakes all, and ends the thread. That is not joined, since a waker may be what closes the store.
    pub fn close(&self) {
        self.lists.lock().is_closed = true;
        self.notify(Notification::All);
    }

    fn run(&self) {
        loop {
            let mut woken = Vec::new();
            let next = self.lists.lock().next_timer();
            let notification = next.map_or_else(
                || self.notifications.1.recv().ok(),
                |next| self.notifications.1.recv_deadline(next).ok(),
            );
            if let Some(Notification::Check(topic)) = notification {
                self.check(topic, &mut woken);
            }
            let mut lists = self.lists.lock();
            let is_closed = lists.is_closed;
            match notification {
                _ if is_closed => lists.wake_all(|_| true, &mut woken),
                Some(Notification::All) => lists.wake_all(|_| true, &mut woken),
                Some(Notification::Holds(topic)) => lists.wake(topic, &mut woken),
                _ => {}
            }
            lists.end_timers(&mut woken, |topic| self.notify(Notification::Check(topic)));
            drop(lists);
            wake(woken);
            if is_closed {
                return;
            }
        }
    }

    fn check(&self, topic: Topic, woken: &mut Vec<Waiter>) {
        let mut lists = self.lists.lock();
        let Some(list) = lists.by_topic.get_mut(&topic) else { return };
        list.turn.take_if(|(_, until)| *until <= Instant::now());
        if list.together.is_empty() && (list.in_turn.is_empty() || list.turn.is_some()) {
            if list.turn.is_none() && list.readers == 0 {
                lists.set_alarm(topic, None);
                lists.by_topic.remove(&topic);
                drop(lists);
                self.probe.forget(topic);
            }
            return;
        }
        drop(lists);
        match if matches!(topic, Topic::Shutdown(_) | Topic::Time) {
            Probed::NotYet(None)
        } else {
            self.probe.probe(topic, &self.notifications.0)
        } {
            Probed::Holds => self.lists.lock().wake(topic, woken),
            Probed::NotYet(alarm) => self.lists.lock().set_alarm(topic, alarm),
        }
    }
}

/// Outside every lock, since a waker is anybody's code.
fn wake(waiters: Vec<Waiter>) {
    // A panic has been printed, and must not keep the others waiting.
    waiters.into_iter().for_each(|waiter| _ = catch_panic(|| waiter.waker.wake()));
}

impl ClockListener for Watches {
    fn clock_moved(&self) {
        let (now, mut woken) = (self.clock.tick(), Vec::new());
        self.lists
            .lock()
            .wake_all(|waiter| waiter.deadline.is_some_and(|deadline| deadline.tick <= now), &mut woken);
        wake(woken);
    }
}

impl Lists {
    fn next_timer(&self) -> Option<Instant> {
        lesser(
            self.deadlines.first_key_value().map(|((time, _), _)| *time),
            self.alarms.first().map(|(time, _)| *time),
        )
    }

    fn end_timers(&mut self, woken: &mut Vec<Waiter>, check: impl Fn(Topic)) {
        let now = Instant::now();
        while let Some(entry) = self.deadlines.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, number), topic) = entry.remove_entry();
            woken.extend(self.remove(topic, number));
        }
        while let Some(&(time, topic)) = self.alarms.first().filter(|(time, _)| *time <= now) {
            self.alarms.remove(&(time, topic));
            check(topic);
        }
    }

    /// The end of a turn counts too.
    fn set_alarm(&mut self, topic: Topic, alarm: Option<Instant>) {
        let Some(list) = self.by_topic.get_mut(&topic) else { return };
        let alarm = lesser(alarm, list.turn.map(|(_, until)| until));
        std::mem::replace(&mut list.alarm, alarm)
            .into_iter()
            .for_each(|old| _ = self.alarms.remove(&(old, topic)));
        self.alarms.extend(alarm.map(|alarm| (alarm, topic)));
    }

    fn wake(&mut self, topic: Topic, woken: &mut Vec<Waiter>) {
        let Some(list) = self.by_topic.get_mut(&topic) else { return };
        let next = list.in_turn.keys().next().copied().filter(|_| list.turn.is_none());
        list.turn = list.turn.or(next.map(|next| (next, Instant::now() + LONGEST_TURN)));
        for number in Vec::from_iter(list.together.keys().copied().chain(next)) {
            woken.extend(self.remove(topic, number));
        }
        self.set_alarm(topic, None);
    }

    fn wake_all(&mut self, is_due: impl Fn(&Waiter) -> bool, woken: &mut Vec<Waiter>) {
        let all = self.by_topic.iter().flat_map(|(topic, list)| {
            list.in_turn.iter().chain(&list.together).map(move |waiter| (topic, waiter))
        });
        let due = Vec::from_iter(
            all.filter(|(_, (_, waiter))| is_due(waiter)).map(|(topic, (number, _))| (*topic, *number)),
        );
        woken.extend(due.into_iter().filter_map(|(topic, number)| self.remove(topic, number)));
    }

    fn remove(&mut self, topic: Topic, number: WaiterNo) -> Option<Waiter> {
        let list = self.by_topic.get_mut(&topic)?;
        let waiter = list.in_turn.remove(&number).or_else(|| list.together.remove(&number))?;
        waiter
            .deadline
            .and_then(|deadline| deadline.real)
            .into_iter()
            .for_each(|time| _ = self.deadlines.remove(&(time, number)));
        Some(waiter)
    }
}

impl Future for Listener {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // Cloned and dropped outside the lock.
        let mut waker = context.waker().clone();
        let mut lists = self.watches.lists.lock();
        let list = lists.by_topic.get_mut(&self.topic);
        match list.and_then(|list| {
            list.in_turn.get_mut(&self.number).or_else(|| list.together.get_mut(&self.number))
        }) {
            Some(waiter) => {
                std::mem::swap(&mut waiter.waker, &mut waker);
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut lists = self.watches.lists.lock();
        let waiter = lists.remove(self.topic, self.number);
        let needs_a_look = lists.by_topic.get_mut(&self.topic).is_some_and(|list| {
            list.readers -= usize::from(matches!(self.topic, Topic::End(_)));
            list.turn.take_if(|(number, _)| *number == self.number).is_some()
                || list.in_turn.is_empty() && list.together.is_empty()
        }) && !lists.is_closed;
        drop(lists);
        drop(waiter);
        if needs_a_look {
            self.watches.notify(Notification::Check(self.topic));
        }
    }
}
