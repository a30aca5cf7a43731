//! Run bodies kept in memory, up to a budget.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::run_body::RunBody;
use crate::storage::extent::RunNo;

/// How many bodies in use an insert passes over before it lets the cache exceed its budget.
const MAX_PASSED_OVER: usize = 16;

/// Evicts in order of arrival, with a second chance for what was used since. A body that somebody
/// else holds stays, so that a call finds what it has just read when it steps again.
pub(in crate::storage) struct Cache {
    budget_bytes: usize,
    bytes: usize,
    bodies: FxHashMap<RunNo, Cached>,
    /// May still name bodies that were removed.
    arrivals: VecDeque<RunNo>,
}

struct Cached {
    body: Arc<RunBody>,
    used: Cell<bool>,
}

impl Cache {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, bytes: 0, bodies: FxHashMap::default(), arrivals: VecDeque::new() }
    }

    #[inline]
    pub fn get(&self, run: RunNo) -> Option<&Arc<RunBody>> {
        let cached = self.bodies.get(&run)?;
        cached.used.set(true);
        Some(&cached.body)
    }

    pub fn insert(&mut self, run: RunNo, body: Arc<RunBody>) {
        self.remove(run);
        let mut passed_over = 0;
        while self.bytes + body.memory_bytes() > self.budget_bytes
            && passed_over < MAX_PASSED_OVER
            && let Some(oldest) = self.arrivals.pop_front()
        {
            let Some(cached) = self.bodies.get(&oldest) else { continue };
            let is_held = Arc::strong_count(&cached.body) > 1;
            passed_over += usize::from(is_held);
            if cached.used.take() || is_held {
                self.arrivals.push_back(oldest);
            } else {
                self.remove(oldest);
            }
        }
        if self.arrivals.len() > 2 * self.bodies.len() + 64 {
            self.arrivals.retain(|run| self.bodies.contains_key(run));
        }
        self.bytes += body.memory_bytes();
        self.bodies.insert(run, Cached { body, used: Cell::new(false) });
        self.arrivals.push_back(run);
    }

    pub fn remove(&mut self, run: RunNo) {
        if let Some(cached) = self.bodies.remove(&run) {
            self.bytes -= cached.body.memory_bytes();
        }
    }
}
