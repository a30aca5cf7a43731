//! What the engine keeps in memory of flows: the batches, and how far outcomes have propagated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::flow_layout::{Node, NodeId, Outcome};
use crate::model::{BatchId, BatchSettings, BatchStatus, Counts, Error, FlowMarks, Result, State, Timestamp};
use crate::storage::{CounterValues, Space, Trees};

/// A batch's counters are its stored members by state, and from here on those that are gone.
const GONE_COUNTERS: u8 = 8;

#[derive(Default)]
pub(crate) struct Flows {
    batches: FxHashMap<BatchId, BatchState>,
    by_name: BTreeMap<Arc<str>, BatchId>,
    /// When each finished batch may leave. One that is still needed by then is taken out.
    pub expiries: BTreeSet<(Timestamp, BatchId)>,
    pub last_change: i64,
    /// No change after this one says that a job or batch is unfinished again.
    pub last_revival: i64,
    /// The dependent that the oldest change goes to next. After a crash it starts over, which does no harm.
    pub next_dependent: NodeId,
    /// The current step has changed an outcome, which its call is to propagate.
    pub has_outcome_changes: bool,
    /// A call has left outcomes to propagate, for the timer thread.
    pub has_abandoned_changes: bool,
}

pub(crate) struct BatchState {
    pub space: Space,
    pub settings: BatchSettings,
    /// As the last change of it says.
    pub outcome: Outcome,
    /// A copy of the stored one. The edges that lead to it are from its *guests*: jobs that it waits for though they
    /// are no members, since they held the key of a push into it.
    pub node: Node,
    /// How many completed members were left when a full disk last had the dispensable ones removed.
    pub left_after_shedding: u64,
}

pub(crate) fn stored_counter(state: State) -> u8 {
    state as u8
}

pub(crate) fn gone_counter(state: State) -> u8 {
    GONE_COUNTERS + state as u8
}

pub(crate) fn counts_from(counters: CounterValues, counter: fn(State) -> u8) -> Counts {
    Counts::from_fn(|state| counters[usize::from(counter(state))])
}

impl BatchState {
    pub fn new(space: Space, settings: BatchSettings, node: Node) -> Self {
        Self { space, settings, outcome: Outcome::Pending, node, left_after_shedding: 0 }
    }

    pub fn stored_counts(&self, trees: &Trees) -> Counts {
        counts_from(trees.counters(self.space), stored_counter)
    }

    /// A guest counts as waiting, and then as failed or not at all.
    pub fn counts(&self, trees: &Trees) -> Counts {
        let counters = trees.counters(self.space);
        let guests = |state| match state {
            State::Waiting if !self.settings.cancelled => self.node.pending,
            State::Failed => self.node.broken + self.node.dead,
            _ => 0,
        };
        Counts::from_fn(|state| {
            let members =
                counters[usize::from(stored_counter(state))] + counters[usize::from(gone_counter(state))];
            members + u64::from(guests(state))
        })
    }

    pub fn status(&self, trees: &Trees) -> BatchStatus {
        let BatchSettings { name, sealed, cancelled, .. } = &self.settings;
        BatchStatus {
            name: name.to_string(),
            counts: self.counts(trees),
            sealed: *sealed,
            cancelled: *cancelled,
        }
    }

    pub fn is_open(&self) -> bool {
        !self.settings.sealed && !self.settings.cancelled
    }

    pub fn outcome_now(&self, trees: &Trees) -> Outcome {
        match self.counts(trees) {
            counts if self.is_open() || counts.unfinished() > 0 => Outcome::Pending,
            counts if self.settings.cancelled || counts.failed + counts.cancelled > 0 => Outcome::Failed,
            _ => Outcome::Succeeded,
        }
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        Some(self.settings.finished_at?.plus(self.settings.keep_for))
    }
}

impl Flows {
    #[inline]
    pub fn batch(&self, id: BatchId) -> Option<&BatchState> {
        self.batches.get(&id)
    }

    #[inline]
    pub fn batch_mut(&mut self, id: BatchId) -> Option<&mut BatchState> {
        self.batches.get_mut(&id)
    }

    /// The handle knows the name, and fills it in where it can.
    pub fn require_batch(&self, id: BatchId) -> Result<&BatchState> {
        self.batch(id).ok_or_else(|| Error::NoSuchBatch { batch: format!("#{}", id.0) })
    }

    /// The job's batch, unless that was deleted.
    #[inline]
    pub fn batch_of(&self, marks: &FlowMarks) -> Option<&BatchState> {
        self.batch(marks.batch?)
    }

    pub fn named(&self, name: &str) -> Option<BatchId> {
        self.by_name.get(name).copied()
    }

    /// In order of their names.
    pub fn batches(&self) -> impl Iterator<Item = (BatchId, &BatchState)> {
        self.by_name.values().filter_map(|&id| Some((id, self.batch(id)?)))
    }

    pub fn insert(&mut self, id: BatchId, batch: BatchState) {
        self.expiries.extend(batch.expiry().map(|time| (time, id)));
        self.by_name.insert(batch.settings.name.clone(), id);
        self.batches.insert(id, batch);
    }

    pub fn remove(&mut self, id: BatchId) -> Option<BatchState> {
        let batch = self.batches.remove(&id)?;
        batch.expiry().into_iter().for_each(|time| _ = self.expiries.remove(&(time, id)));
        self.by_name.remove(&batch.settings.name);
        Some(batch)
    }

    /// When the timer thread next has something to do.
    pub fn timer(&self) -> Option<Timestamp> {
        if self.has_abandoned_changes {
            Some(Timestamp(i64::MIN))
        } else {
            self.expiries.first().map(|(time, _)| *time)
        }
    }
}
