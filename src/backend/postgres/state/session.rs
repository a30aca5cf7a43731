//! What this process has said of itself, so that it can say it again if the server has ended its session.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::engine::runtime::events::Events;
use crate::model::{ChannelSide, LeaseToken, QueueId, QueueStatus, unique_number};

pub struct Session {
    pub id: i64,
    pub state: Mutex<SessionState>,
    /// Keeps the server's signals in the order of those in `state`.
    pub signalling: Mutex<()>,
    /// Also locked while events are fetched, which keeps them in order.
    pub events: Mutex<Events>,
}

#[derive(Default)]
pub struct SessionState {
    pub signals: BTreeSet<Signal>,
    pub ends: BTreeMap<Signal, usize>,
    pub stopped: FxHashSet<QueueId>,
    pub wants_events: bool,
    /// Set when the server may have missed a signal.
    pub must_join: bool,
    /// The slots and numbers of requests that failed with no answer.
    pub doubts: Vec<(i64, i64)>,
    /// Claims that could not be ended. Nobody is working their jobs.
    pub unsettled: Vec<LeaseToken>,
    /// For calls that return no `Result`, while the server is away.
    last_known: FxHashMap<QueueId, QueueStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Signal {
    pub queue: u32,
    pub kind: SignalKind,
    pub value: i64,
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

impl Signal {
    pub fn new(queue: QueueId, kind: SignalKind) -> Self {
        Self { queue: queue.0, kind, value: 0 }
    }

    pub fn of_end(queue: QueueId, side: ChannelSide) -> Self {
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
