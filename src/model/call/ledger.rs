//! What a session has said that is not stored. It says it again to each new owner of the store, and to a server that
//! has given it up for dead.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{
    ChannelSide, LeaseToken, PoolEnd, PoolId, PoolSpec, QueueId, QueueSignal, QueueStatus, SessionSnapshot,
    TakenJob, Tick, Topic, worker_name,
};

#[derive(Default)]
pub(crate) struct Ledger {
    /// Each with the end of its longest extension.
    pub claims: FxHashMap<LeaseToken, Tick>,
    pub bounds: FxHashMap<QueueId, usize>,
    pub closed: FxHashSet<QueueId>,
    pub closing_sets: FxHashSet<Vec<QueueId>>,
    pub stopped: FxHashSet<QueueId>,
    pub ends: FxHashMap<(QueueId, ChannelSide), usize>,
    pools: FxHashMap<PoolId, PoolEntry>,
    /// For calls that return no `Result`, while there is nobody to ask.
    pub last_known: FxHashMap<QueueId, QueueStatus>,
}

struct PoolEntry {
    pub spec: PoolSpec,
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

    /// A stop concerns only this process, so it alone knows that a wait for such a topic is over.
    pub fn has_stopped(&self, topic: Topic) -> bool {
        matches!(topic, Topic::Queue(queue, _) | Topic::Set(queue, ..) | Topic::Room(queue, ..) | Topic::Handover(queue, _) if self.stopped.contains(&queue))
    }

    pub fn add_claims(&mut self, jobs: &[TakenJob]) {
        self.claims.extend(jobs.iter().map(|job| (job.token, Tick::default())));
    }

    pub fn remove_claims(&mut self, claims: impl IntoIterator<Item = LeaseToken>) {
        claims.into_iter().for_each(|claim| _ = self.claims.remove(&claim));
    }

    /// So that a queue is not taken for empty just because its owner has gone since.
    pub fn note_push(&mut self, queue: QueueId) {
        self.last_known.entry(queue).or_default().counts.ready += 1;
    }

    pub fn has_pool(&self, id: PoolId) -> bool {
        self.pools.contains_key(&id)
    }

    pub fn add_pool(&mut self, spec: PoolSpec) {
        self.pools.insert(spec.id, PoolEntry { spec, busy: FxHashMap::default() });
    }

    /// Returns whether there was one.
    pub fn end_pool(&mut self, id: PoolId, when: PoolEnd) -> bool {
        match when {
            PoolEnd::Now => self.pools.remove(&id).is_some(),
            _ => self.pools.get_mut(&id).map(|pool| pool.spec.ends = pool.spec.ends.max(when)).is_some(),
        }
    }

    /// For a job that one of the pool's workers has begun or finished.
    pub fn count_busy(&mut self, id: PoolId, queue: QueueId, change: isize) {
        if let Some(busy) = self.pools.get_mut(&id).map(|pool| pool.busy.entry(queue).or_default()) {
            *busy = busy.saturating_add_signed(change);
        }
    }

    pub fn snapshot(&self, now: Tick) -> SessionSnapshot {
        let pool = |entry: &PoolEntry| PoolSpec {
            busy: entry.busy.iter().flat_map(|(&queue, &jobs)| std::iter::repeat_n(queue, jobs)).collect(),
            ..entry.spec.clone()
        };
        SessionSnapshot {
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
