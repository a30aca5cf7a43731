//! What this process has said of itself, so that it can say it again if the server has ended its session.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;

use crate::engine::runtime::events::Events;
use crate::model::{ChannelSide, JobId, LeaseToken, Ledger, QueueId, unique_number};

/// A waiter looks at least once a second, so one that has not for this long is gone.
const TIME_TO_FORGET_A_WAIT: Duration = Duration::from_secs(10);

pub struct Session {
    pub id: i64,
    pub state: Mutex<SessionState>,
    /// Keeps the server's signals in the order of those in the ledger.
    pub signalling: Mutex<()>,
    /// Also locked while events are fetched, which keeps them in order.
    pub events: Mutex<Events>,
}

#[derive(Default)]
pub struct SessionState {
    pub ledger: Ledger,
    /// The queues that it is migrating.
    pub migrating: FxHashSet<QueueId>,
    pub wants_events: bool,
    /// Set when the server may have missed a signal.
    pub must_join: bool,
    /// The slots and numbers of requests that failed with no answer.
    pub doubts: Vec<(i64, i64)>,
    /// Claims that could not be ended. Nobody is working their jobs.
    pub unsettled: Vec<LeaseToken>,
    /// The jobs that the server keeps for this session, and when each was last waited for.
    pub awaited: FxHashMap<JobId, Instant>,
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

    pub fn bound(queue: QueueId, max: usize) -> Self {
        Self { value: max.try_into().unwrap_or(i64::MAX), ..Self::new(queue, SignalKind::Bound) }
    }

    /// For a set of queues that close together.
    pub fn closing(queues: &[QueueId]) -> impl Iterator<Item = Self> {
        // The same queues get the same number, so a program that keeps asking adds nothing.
        let set = FxBuildHasher.hash_one(BTreeSet::from_iter(queues));
        queues
            .iter()
            .map(move |&queue| Self { value: (set >> 1) as i64, ..Self::new(queue, SignalKind::Closing) })
    }

    pub fn of_end(queue: QueueId, side: ChannelSide) -> Self {
        Self::new(queue, if side == ChannelSide::Sender { SignalKind::Sender } else { SignalKind::Receiver })
    }
}

impl SessionState {
    /// All that it has said.
    pub fn signals(&self) -> BTreeSet<Signal> {
        let Ledger { bounds, closed, closing_sets, ends, .. } = &self.ledger;
        (bounds.iter().map(|(&queue, &max)| Signal::bound(queue, max)))
            .chain(closed.iter().map(|&queue| Signal::new(queue, SignalKind::Closed)))
            .chain(closing_sets.iter().flat_map(|set| Signal::closing(set)))
            .chain(ends.keys().map(|&(queue, side)| Signal::of_end(queue, side)))
            .chain(self.migrating.iter().map(|&queue| Signal::new(queue, SignalKind::Migrating)))
            .collect()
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
        self.state.lock().ledger.stopped.contains(&queue)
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

    /// Returns whether the server knows of this wait.
    pub fn renew_wait(&self, job: JobId) -> bool {
        self.state.lock().awaited.get_mut(&job).map(|since| *since = Instant::now()).is_some()
    }

    /// If it has forgotten any, the jobs that are still awaited.
    pub fn forget_old_waits(&self) -> Option<Vec<i64>> {
        let awaited = &mut self.state.lock().awaited;
        let forgotten = awaited.extract_if(|_, since| since.elapsed() > TIME_TO_FORGET_A_WAIT).count();
        (forgotten > 0).then(|| awaited.keys().map(|job| job.0 as i64).collect())
    }

    pub fn end_events(&self) {
        *self.events.lock() = Events::default();
    }
}
