//! Which queue a pool serves next. Weights are kept by stride scheduling, as in the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::combiner::Combiner;
use crate::model::{Ending, PoolId, PoolSource, PoolTake, QueueId, Result};

/// What a job adds to the pass of a queue with a weight of 1.
const STRIDE: u128 = 1 << 40;

pub type Pools = Mutex<FxHashMap<PoolId, Arc<Pool>>>;
pub struct Pool {
    pub sources: Vec<PoolSource>,
    /// Those that it serves or feeds.
    pub queues: Vec<QueueId>,
    pub state: Mutex<PoolState>,
    pub takes: Combiner<usize, Result<PoolTake>>,
}

#[derive(Default)]
pub struct PoolState {
    pub busy: FxHashMap<QueueId, usize>,
    /// The lowest goes first. They stay 0 in strict order.
    pub passes: FxHashMap<QueueId, u128>,
    /// The pass at which the last job started.
    pub pass: u128,
    pub ends_when_finished: bool,
    pub ending: Option<Ending>,
}

impl PoolState {
    pub fn free_workers(&self, source: &PoolSource) -> usize {
        source.max_workers.saturating_sub(self.busy.get(&source.queue).copied().unwrap_or(0))
    }

    /// A queue that had no job must not have saved up turns.
    pub fn pass_of(&self, source: &PoolSource) -> u128 {
        self.passes.get(&source.queue).copied().unwrap_or(0).max(self.pass)
    }

    /// How many of the next `jobs` each source is to give, by its index.
    pub fn share_out(&self, sources: &[&PoolSource], jobs: usize) -> BTreeMap<usize, usize> {
        let mut line = BTreeSet::from_iter(sources.iter().map(|source| self.pass_of(source)).zip(0..));
        let mut shares = BTreeMap::new();
        for _ in 0..jobs {
            let Some((pass, index)) = line.pop_first() else { break };
            let share = shares.entry(index).or_insert(0);
            *share += 1;
            line.extend(
                (*share < self.free_workers(sources[index])).then(|| (pass + stride(sources[index]), index)),
            );
        }
        shares
    }
}

pub fn stride(source: &PoolSource) -> u128 {
    source.weight.map_or(0, |weight| STRIDE / u128::from(weight))
}
