//! Waking those who wait. After any change, each awaited topic is looked at again. A topic is asked about
//! once at a time, so a busy store costs a waiter no more than the server can answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use serde::Deserialize;

use super::call::call;
use super::remote::Remote;
use crate::backend::watches::Probe;
use crate::model::{Clock, Condition, Error, Probed, QueueId, Result, Ring, Ticket, Topic};

pub struct Waking {
    pub rings: (Sender<Ring>, Receiver<Ring>),
    /// The topics that are to be looked at after the next change.
    armed: Mutex<BTreeSet<Topic>>,
    /// This process's pushers that wait for room, with how many jobs each has.
    line: Mutex<BTreeMap<(QueueId, Ticket), usize>>,
    /// Set while other processes have not been told of a change.
    is_unannounced: AtomicBool,
    pub heartbeat: Alarm,
    pub upkeep: Alarm,
}

/// Ends the sleep of a background thread.
pub struct Alarm(Sender<()>, Receiver<()>);

/// What a waiter needs to know of a queue, from `outlooks` in `sql/take.sql`.
#[derive(Deserialize)]
pub struct Outlook {
    pub queue: u32,
    pub has_work: bool,
    pub is_finished: bool,
    pub is_closed: bool,
    has_senders: bool,
    pub has_receivers: bool,
    bound: Option<usize>,
    pub room: Option<usize>,
    /// In how long time alone could let a job start.
    pub alarm: Option<Duration>,
}

/// Whether a topic holds, and if not in how long it might.
pub type Sighting = (bool, Option<Duration>);

impl Outlook {
    /// Whether a taker is to give up, once it has found no job.
    pub fn gives_no_more(&self, as_receiver: bool) -> bool {
        (self.is_closed || as_receiver && !self.has_senders) && self.is_finished
    }
}

impl Alarm {
    fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    pub fn ring(&self) {
        // If it is full, it has been rung.
        _ = self.0.try_send(());
    }

    pub fn sleep_until(&self, time: Instant) {
        _ = self.1.recv_deadline(time);
    }
}

impl Waking {
    pub fn new() -> Self {
        Self {
            rings: crossbeam_channel::unbounded(),
            armed: Mutex::default(),
            line: Mutex::default(),
            is_unannounced: false.into(),
            heartbeat: Alarm::new(),
            upkeep: Alarm::new(),
        }
    }

    /// For a change by this process.
    pub fn note_change(&self) {
        self.look_again();
        if !self.is_unannounced.swap(true, Relaxed) {
            self.heartbeat.ring();
        }
    }

    pub fn take_unannounced(&self) -> bool {
        self.is_unannounced.swap(false, Relaxed)
    }

    pub fn look_again(&self) {
        let armed = std::mem::take(&mut *self.armed.lock());
        // `self` holds a receiver, so this cannot fail.
        armed.into_iter().for_each(|topic| _ = self.rings.0.send(Ring::Check(topic)));
    }

    /// The room that a push must leave to those who are before it in line. Without a ticket, all are.
    pub fn room_to_leave(&self, queue: QueueId, ticket: Option<Ticket>) -> usize {
        let before = (queue, Ticket(i64::MIN))..(queue, ticket.unwrap_or(Ticket(i64::MAX)));
        self.line.lock().range(before).map(|(_, jobs)| *jobs).fold(0, usize::saturating_add)
    }

    pub fn leave_line(&self, queue: QueueId, ticket: Ticket) {
        if self.line.lock().remove(&(queue, ticket)).is_some() {
            self.look_again();
        }
    }
}

impl Remote {
    /// Of those that still exist.
    pub fn outlooks(&self, queues: &[QueueId], for_pool: bool) -> Result<Vec<Outlook>> {
        self.check_may_write()?;
        self.upkeep(call!("outlooks", queues, for_pool))
    }

    pub fn outlook(&self, queue: QueueId) -> Result<Outlook> {
        self.outlooks(&[queue], false)?.pop().ok_or(Error::QueueDeleted)
    }

    pub fn look(&self, topic: Topic) -> Result<Sighting> {
        self.check_open()?;
        let holds = match topic {
            Topic::Queue(queue, _) | Topic::Room(queue, ..) | Topic::Handover(queue, _)
                if self.session.is_stopped(queue) =>
            {
                true
            }
            Topic::Queue(queue, Condition::Stopped) => self.definition(queue).map(|_| false)?,
            Topic::Queue(queue, condition) => {
                let outlook = self.outlook(queue)?;
                let is_over = outlook.gives_no_more(condition == Condition::Message)
                    || condition == Condition::WorkOrFinished && outlook.is_finished;
                return Ok((outlook.has_work || is_over, outlook.alarm));
            }
            // Only the first in line asks the server. When it leaves, the next does.
            Topic::Room(queue, _, ticket) if self.waking.room_to_leave(queue, Some(ticket)) > 0 => false,
            Topic::Room(queue, jobs, _) => {
                let outlook = self.outlook(queue)?;
                outlook.is_closed
                    || outlook.bound.is_some_and(|max| jobs > max)
                    || outlook.room.is_none_or(|room| jobs <= room)
            }
            Topic::End(id) => self.read(call!("has_ended", id))?,
            Topic::Handover(queue, message) => self.read(call!("is_handed_over", queue, message))?,
            Topic::Lost(claim) => {
                !self.read::<bool>(call!("is_held", claim.queue, claim.id, claim.lease).briefly())?
            }
            Topic::Pool(pool) => return self.look_for_pool(pool),
            Topic::Shutdown(_) | Topic::Time => false,
        };
        Ok((holds, None))
    }
}

impl Probe for Remote {
    fn probe(&self, topic: Topic, _bells: &Sender<Ring>) -> Probed {
        // Before the look, so that a change during it is not missed.
        self.waking.armed.lock().insert(topic);
        if let Topic::Room(queue, jobs, ticket) = topic {
            self.waking.line.lock().insert((queue, ticket), jobs);
        }
        match self.look(topic) {
            // A manual clock says when it moves.
            Ok((false, alarm)) => {
                let alarm = alarm.filter(|_| !matches!(self.clock, Clock::Manual(_)));
                Probed::NotYet(alarm.and_then(|wait| Instant::now().checked_add(wait)))
            }
            // A claim is not lost just because the server cannot be asked.
            Err(Error::Unreachable { .. }) if matches!(topic, Topic::Lost(_)) => Probed::NotYet(None),
            // The waiter meets an error when it makes its call again.
            Ok((true, _)) | Err(_) => Probed::Holds,
        }
    }

    fn forget(&self, topic: Topic) {
        self.waking.armed.lock().remove(&topic);
        if let Topic::Room(queue, _, ticket) = topic {
            self.waking.leave_line(queue, ticket);
        }
    }
}
