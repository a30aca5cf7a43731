//! Which of a pool's queues its next job comes from. Weights are kept by stride scheduling: each queue has a *pass*,
//! the lowest goes first, and each job adds to it in inverse to the weight.

use std::collections::BTreeSet;

use crate::model::PoolSource;

/// What a job adds to the pass of a queue with a weight of 1.
const STRIDE: u128 = 1 << 40;

/// A queue's place among those of its pool.
pub(crate) type SourceNo = usize;

/// All queues begin *parked*, which means that they are not asked for a job.
#[derive(Clone, Default)]
pub(crate) struct FairScheduler {
    shares: Vec<Share>,
    /// Those that are not parked, by their pass.
    active: BTreeSet<(u128, SourceNo)>,
    /// The pass at which the last job started.
    pass: u128,
}

#[derive(Clone)]
struct Share {
    /// Zero in strict order.
    stride: u128,
    pass: u128,
    busy_workers: usize,
    max_workers: usize,
}

impl FairScheduler {
    pub fn new(sources: &[PoolSource]) -> Self {
        let share = |source: &PoolSource| Share {
            stride: source.weight.map_or(0, |weight| STRIDE / u128::from(weight)),
            pass: 0,
            busy_workers: 0,
            max_workers: source.max_workers,
        };
        Self { shares: sources.iter().map(share).collect(), ..Self::default() }
    }

    /// The queue whose turn it is.
    #[inline]
    pub fn next(&self) -> Option<SourceNo> {
        self.active.first().map(|&(_, number)| number)
    }

    #[inline]
    pub fn has_free_worker(&self, number: SourceNo) -> bool {
        self.shares[number].busy_workers < self.shares[number].max_workers
    }

    pub fn activate(&mut self, number: SourceNo) {
        // A queue that had no job must not have saved up turns.
        let share = &mut self.shares[number];
        share.pass = share.pass.max(self.pass);
        self.active.insert((share.pass, number));
    }

    pub fn park(&mut self, number: SourceNo) {
        self.active.remove(&(self.shares[number].pass, number));
    }

    #[inline]
    pub fn job_started(&mut self, number: SourceNo) {
        self.job_resumed(number);
        let share = &mut self.shares[number];
        if share.stride > 0 {
            self.active.remove(&(share.pass, number));
            self.pass = share.pass;
            share.pass += share.stride;
            self.active.insert((share.pass, number));
        }
    }

    /// For a job that a worker has from an earlier owner of the store.
    #[inline]
    pub fn job_resumed(&mut self, number: SourceNo) {
        self.shares[number].busy_workers += 1;
    }

    #[inline]
    pub fn job_ended(&mut self, number: SourceNo) {
        self.shares[number].busy_workers = self.shares[number].busy_workers.saturating_sub(1);
    }
}
