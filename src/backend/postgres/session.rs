//! What this process has said of itself, so that it can say it again if the server has ended its session.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::call;
use super::connections::Connection;
use super::failure::Failure;
use super::remote::{Form, Remote};
use super::rows::Text;
use crate::engine::runtime::events::Events;
use crate::model::{
    ChannelSide, Error, Event, JobEvent, JobId, LeaseToken, QueueId, QueueSignal, QueueStatus, Result,
    Timestamp, Totals, check_bound, unique_number, worker_name,
};

pub struct Session {
    pub id: i64,
    state: Mutex<SessionState>,
    /// Keeps the server's signals in the order of those in `state`.
    signalling: Mutex<()>,
    /// Also locked while events are fetched, which keeps them in order.
    events: Mutex<Events>,
}

#[derive(Default)]
struct SessionState {
    signals: BTreeSet<Signal>,
    ends: BTreeMap<Signal, usize>,
    stopped: FxHashSet<QueueId>,
    wants_events: bool,
    /// Set when the server may have missed a signal.
    must_join: bool,
    /// The slots and numbers of requests that failed with no answer.
    doubts: Vec<(i64, i64)>,
    /// Claims that could not be ended. Nobody is working their jobs.
    unsettled: Vec<LeaseToken>,
    /// For calls that return no `Result`, while the server is away.
    last_known: FxHashMap<QueueId, QueueStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Signal {
    queue: u32,
    kind: SignalKind,
    value: i64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    Bound,
    Closed,
    Closing,
    Sender,
    Receiver,
    Migrating,
}

#[derive(Deserialize)]
struct EventRow {
    kind: usize,
    queue: Text,
    id: JobId,
    at: i64,
    attempt: u32,
    duration: Option<Duration>,
    error: Option<Text>,
}

impl Signal {
    pub fn new(queue: QueueId, kind: SignalKind) -> Self {
        Self { queue: queue.0, kind, value: 0 }
    }

    fn of_end(queue: QueueId, side: ChannelSide) -> Self {
        Self::new(queue, if side == ChannelSide::Sender { SignalKind::Sender } else { SignalKind::Receiver })
    }
}

impl Session {
    pub fn new() -> Self {
        Self {
            id: (unique_number() >> 1) as i64,
            state: Mutex::default(),
            signalling: Mutex::default(),
            events: Mutex::default(),
        }
    }

    pub fn is_stopped(&self, queue: QueueId) -> bool {
        self.state.lock().stopped.contains(&queue)
    }

    pub fn wants_events(&self) -> bool {
        self.state.lock().wants_events
    }

    pub fn give_up_later(&self, slot: i64, request: i64) {
        self.state.lock().doubts.push((slot, request));
    }

    pub fn lapse_later(&self, claims: impl Iterator<Item = LeaseToken>) {
        self.state.lock().unsettled.extend(claims);
    }

    /// For one that the server has stored in the course of another call.
    pub fn remember(&self, signal: Signal) {
        self.state.lock().signals.insert(signal);
    }

    /// `fresh` if there is one, and otherwise the last that was.
    pub fn status(&self, queue: QueueId, fresh: Option<QueueStatus>) -> QueueStatus {
        let mut state = self.state.lock();
        state.last_known.extend(fresh.map(|status| (queue, status)));
        let known = state.last_known.get(&queue).copied().unwrap_or_default();
        let is_closed = known.is_closed || state.signals.contains(&Signal::new(queue, SignalKind::Closed));
        QueueStatus { is_closed, is_stopped: state.stopped.contains(&queue), ..known }
    }

    pub fn end_events(&self) {
        *self.events.lock() = Events::default();
    }
}

impl Remote {
    pub fn join(&self, connection: &mut Connection) -> Result<(), Failure> {
        let (name, timeout) = (worker_name(), self.dialer.address.session_timeout);
        let mut state = self.session.state.lock();
        let join = call!("join_store", name.as_bytes(), timeout, state.wants_events, json!(state.signals));
        state.must_join = false;
        drop(state);
        let joined = self.ask::<IgnoredAny>(connection, &join, Form::Read);
        self.session.state.lock().must_join |= joined.is_err();
        joined.map(drop)
    }

    /// Keeps the session alive, and this process's idea of the time with the server's.
    pub fn heartbeat(&self, connection: &mut Connection) -> Result<(), Failure> {
        let asked = std::time::SystemTime::now();
        let (is_known, now) = match self.only_looks && !self.session.wants_events() {
            true => (true, self.ask(connection, &call!("server_time"), Form::Read)?),
            false => self.ask(connection, &call!("heartbeat"), Form::Read)?,
        };
        self.clock.agree(asked.into(), Timestamp(now));
        if is_known && !self.session.state.lock().must_join {
            return Ok(());
        } else if !is_known && self.session.wants_events() {
            self.session.events.lock().miss(1);
        }
        self.join(connection)
    }

    /// If the server cannot be told now, the next heartbeat that gets through tells it.
    pub fn set_signals(&self, signals: &[Signal], is_on: bool) -> Result<()> {
        self.check_open()?;
        let _in_order = self.session.signalling.lock();
        self.send_signals(signals, is_on)
    }

    fn send_signals(&self, signals: &[Signal], is_on: bool) -> Result<()> {
        let mut state = self.session.state.lock();
        for signal in signals {
            // A new bound replaces the old.
            let (lowest, highest) = (Signal { value: 0, ..*signal }, Signal { value: i64::MAX, ..*signal });
            let old = state
                .signals
                .range(lowest..=highest)
                .next()
                .copied()
                .filter(|_| signal.kind != SignalKind::Closing);
            old.into_iter().for_each(|old| _ = state.signals.remove(&old));
            state.signals.extend(is_on.then_some(*signal));
        }
        drop(state);
        if self.only_looks {
            return Ok(());
        }
        let sent = self.read::<IgnoredAny>(call!("set_signals", json!(signals), is_on).briefly());
        self.session.state.lock().must_join |= sent.is_err();
        self.is_untidy.store(true, std::sync::atomic::Ordering::Relaxed);
        self.waking.note_change();
        sent.map(drop)
            .or_else(|error| if matches!(error, Error::Unreachable { .. }) { Ok(()) } else { Err(error) })
    }

    pub fn set_bound(&self, queue: QueueId, max: usize) -> Result<()> {
        check_bound(max)?;
        self.definition(queue)?;
        self.set_signals(
            &[Signal { value: max.try_into().unwrap_or(i64::MAX), ..Signal::new(queue, SignalKind::Bound) }],
            true,
        )
    }

    pub fn close_when_finished(&self, queues: &[QueueId]) -> Result<()> {
        // The same queues get the same number, so a program that keeps asking adds nothing.
        let set = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, BTreeSet::from_iter(queues));
        let member = |&queue| Signal { value: (set >> 1) as i64, ..Signal::new(queue, SignalKind::Closing) };
        self.set_signals(&Vec::from_iter(queues.iter().map(member)), true)
    }

    pub fn signal(&self, queue: QueueId, signal: QueueSignal) -> Result<()> {
        self.check_open()?;
        let (side, is_made) = match signal {
            QueueSignal::Close => return self.set_signals(&[Signal::new(queue, SignalKind::Closed)], true),
            // Ctrl-C on one machine must not end the work of the others.
            QueueSignal::Stop => {
                self.session.state.lock().stopped.insert(queue);
                return Ok(());
            }
            QueueSignal::Attach(side) => (side, true),
            QueueSignal::Detach(side) => (side, false),
        };
        let (_in_order, end) = (self.session.signalling.lock(), Signal::of_end(queue, side));
        let mut state = self.session.state.lock();
        let ends = state.ends.entry(end).or_default();
        *ends = if is_made { *ends + 1 } else { ends.saturating_sub(1) };
        let is_first_or_last = *ends == usize::from(is_made);
        drop(state);
        if is_first_or_last { self.send_signals(&[end], is_made) } else { Ok(()) }
    }

    /// Gives back the jobs of calls that failed while the server was away.
    pub fn make_amends(&self) -> Result<()> {
        let state = || self.session.state.lock();
        while let Some((slot, request)) = { state().doubts.last().copied() } {
            self.upkeep::<IgnoredAny>(call!("give_up", slot, request).briefly())?;
            state().doubts.retain(|doubt| *doubt != (slot, request));
        }
        let unsettled = std::mem::take(&mut state().unsettled);
        self.lapse(&unsettled).inspect_err(|_| state().unsettled.extend(&unsettled))
    }

    pub fn listen_to_events(&self, capacity: usize) -> Receiver<Event> {
        if self.check_open().is_err() {
            return crossbeam_channel::bounded(1).1;
        }
        // What has happened so far is not for this listener.
        let caught_up = self.tidy_now().and_then(|()| self.deliver_events());
        let events = self.session.events.lock().listen(capacity);
        self.session.state.lock().wants_events = true;
        if caught_up.and_then(|()| self.persist(None, |connection| self.join(connection))).is_err() {
            self.session.state.lock().must_join = true;
            self.session.events.lock().miss(1);
        }
        events
    }

    pub fn deliver_events(&self) -> Result<()> {
        if !self.session.wants_events() {
            return Ok(());
        }
        // Its connection first, as the heartbeat has when it takes this lock.
        self.persist(Some(Duration::ZERO), |connection| self.deliver_events_on(connection))
    }

    pub fn deliver_events_on(&self, connection: &mut Connection) -> Result<(), Failure> {
        let (mut events, kinds) =
            (self.session.events.lock(), Totals::default().by_kind().map(|(kind, _)| kind));
        loop {
            connection.connect()?;
            let rows: Vec<EventRow> =
                self.ask(connection, &call!("collect_events"), Form::Read).inspect_err(|_| events.miss(1))?;
            if rows.is_empty() {
                break;
            }
            for EventRow { kind, queue, id, at, attempt, duration, error } in rows {
                let kind = *kinds.get(kind).ok_or_else(|| self.corrupt("an event is of no known kind"))?;
                let error = error.map(|error| error.0.into());
                events.post(|| JobEvent {
                    kind,
                    queue: queue.0.into(),
                    id,
                    at: Timestamp(at),
                    attempt,
                    duration,
                    error,
                });
            }
            events.publish();
        }
        if !events.has_listeners() {
            let mut state = self.session.state.lock();
            state.must_join |= std::mem::take(&mut state.wants_events);
        }
        Ok(())
    }
}
