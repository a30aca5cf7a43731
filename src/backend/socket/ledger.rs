//! What a session must tell each new owner, since only the last one's memory held it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    ChannelSide, LeaseToken, PoolId, PoolStanding, QueueId, QueueSignal, QueueStatus, Standing, Tick,
    worker_name,
};

#[derive(Default)]
pub struct Ledger {
    /// Each with the end of its longest extension.
    pub claims: FxHashMap<LeaseToken, Tick>,
    pub bounds: FxHashMap<QueueId, usize>,
    pub closed: FxHashSet<QueueId>,
    pub closing_sets: FxHashSet<Vec<QueueId>>,
    pub stopped: FxHashSet<QueueId>,
    ends: FxHashMap<(QueueId, ChannelSide), usize>,
    pub pools: FxHashMap<PoolId, PoolEntry>,
    /// For calls that return no `Result`, while there is no owner to ask.
    pub last_known: FxHashMap<QueueId, QueueStatus>,
}

pub struct PoolEntry {
    pub standing: PoolStanding,
    /// How many jobs of each queue its workers have.
    pub busy: FxHashMap<QueueId, usize>,
}

impl Ledger {
    /// Returns whether the owner must hear of it.
    pub fn note(&mut self, queue: QueueId, signal: QueueSignal) -> bool {
        match signal {
            QueueSignal::Close => self.closed.insert(queue),
            QueueSignal::Stop => self.stopped.insert(queue),
            QueueSignal::Attach(side) => {
                let ends = self.ends.entry((queue, side)).or_default();
                *ends += 1;
                *ends == 1
            }
            QueueSignal::Detach(side) => {
                let left = self.ends.remove(&(queue, side)).unwrap_or(0).saturating_sub(1);
                self.ends.extend((left > 0).then_some(((queue, side), left)));
                left == 0
            }
        }
    }

    pub fn standing(&self, now: Tick) -> Standing {
        let pool = |entry: &PoolEntry| PoolStanding {
            busy: entry.busy.iter().flat_map(|(&queue, &jobs)| std::iter::repeat_n(queue, jobs)).collect(),
            ..entry.standing.clone()
        };
        Standing {
            claims: self.claims.iter().map(|(token, until)| (*token, until.since(now))).collect(),
            bounds: self.bounds.iter().map(|(queue, max)| (*queue, *max)).collect(),
            closed: self.closed.iter().copied().collect(),
            closing_sets: self.closing_sets.iter().cloned().collect(),
            ends: self.ends.keys().copied().collect(),
            stopped: self.stopped.iter().copied().collect(),
            pools: self.pools.values().map(pool).collect(),
            name: worker_name(),
        }
    }
}
