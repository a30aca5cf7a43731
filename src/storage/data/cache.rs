//! Run bodies kept in memory, up to a budget.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::run_body::RunBody;
use crate::storage::block::BlockNo;

/// Evicts in order of arrival, with a second chance for what was used since.
pub(in crate::storage) struct Cache {
    budget_bytes: usize,
    bytes: usize,
    bodies: FxHashMap<BlockNo, Cached>,
    /// May still name bodies that were removed.
    arrivals: VecDeque<BlockNo>,
}

struct Cached {
    body: Arc<RunBody>,
    used: bool,
}

impl Cache {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, bytes: 0, bodies: FxHashMap::default(), arrivals: VecDeque::new() }
    }

    #[inline]
    pub fn get(&mut self, block: BlockNo) -> Option<Arc<RunBody>> {
        let cached = self.bodies.get_mut(&block)?;
        cached.used = true;
        Some(cached.body.clone())
    }

    pub fn contains(&self, block: BlockNo) -> bool {
        self.bodies.contains_key(&block)
    }

    pub fn insert(&mut self, block: BlockNo, body: Arc<RunBody>) {
        self.remove(block);
        while self.bytes + body.memory_bytes() > self.budget_bytes
            && let Some(oldest) = self.arrivals.pop_front()
        {
            match self.bodies.get_mut(&oldest).map(|cached| std::mem::take(&mut cached.used)) {
                Some(true) => self.arrivals.push_back(oldest),
                _ => self.remove(oldest),
            }
        }
        if self.arrivals.len() > 2 * self.bodies.len() + 64 {
            self.arrivals.retain(|block| self.bodies.contains_key(block));
        }
        self.bytes += body.memory_bytes();
        self.bodies.insert(block, Cached { body, used: false });
        self.arrivals.push_back(block);
    }

    pub fn remove(&mut self, block: BlockNo) {
        if let Some(cached) = self.bodies.remove(&block) {
            self.bytes -= cached.body.memory_bytes();
        }
    }
}
