//! Run bodies kept in memory, up to a budget.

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
    /// In no order.
    bodies: Vec<Cached>,
    places: FxHashMap<RunNo, Place>,
    /// What was found last. A queue's takers ask for the same run many times in a row.
    recent: Place,
    /// May still name bodies that were removed.
    arrivals: VecDeque<RunNo>,
    /// Set whenever a body has had to make room for another.
    pub(super) has_evicted: bool,
}

/// Where a body is, until the next one is inserted or removed.
#[derive(Clone, Copy)]
pub(super) struct Place(usize);

struct Cached {
    run: RunNo,
    body: Arc<RunBody>,
    used: bool,
}

impl Cache {
    pub fn new(budget_bytes: usize) -> Self {
        let (bodies, places, arrivals) = Default::default();
        Self { budget_bytes, bytes: 0, bodies, places, recent: Place(0), arrivals, has_evicted: false }
    }

    #[inline(always)]
    pub(super) fn find(&mut self, run: RunNo) -> Option<Place> {
        match self.bodies.get_mut(self.recent.0) {
            Some(cached) if cached.run == run => cached.used = true,
            _ => self.look_up(run)?,
        }
        Some(self.recent)
    }

    #[inline(never)]
    fn look_up(&mut self, run: RunNo) -> Option<()> {
        self.recent = *self.places.get(&run)?;
        self.bodies[self.recent.0].used = true;
        Some(())
    }

    #[inline(always)]
    pub(super) fn at(&self, place: Place) -> &Arc<RunBody> {
        &self.bodies[place.0].body
    }

    pub(super) fn insert(&mut self, run: RunNo, body: Arc<RunBody>) -> Place {
        self.remove(run);
        let mut passed_over = 0;
        while self.bytes + body.memory_bytes() > self.budget_bytes
            && passed_over < MAX_PASSED_OVER
            && let Some(oldest) = self.arrivals.pop_front()
        {
            let Some(cached) = self.places.get(&oldest).map(|place| &mut self.bodies[place.0]) else {
                continue;
            };
            let is_held = Arc::strong_count(&cached.body) > 1;
            passed_over += usize::from(is_held);
            if std::mem::take(&mut cached.used) || is_held {
                self.arrivals.push_back(oldest);
            } else {
                self.remove(oldest);
                self.has_evicted = true;
            }
        }
        if self.arrivals.len() > 2 * self.bodies.len() + 64 {
            self.arrivals.retain(|run| self.places.contains_key(run));
        }
        let place = Place(self.bodies.len());
        self.bytes += body.memory_bytes();
        self.bodies.push(Cached { run, body, used: false });
        self.places.insert(run, place);
        self.arrivals.push_back(run);
        place
    }

    pub fn remove(&mut self, run: RunNo) {
        if let Some(place) = self.places.remove(&run) {
            self.bytes -= self.bodies.swap_remove(place.0).body.memory_bytes();
            self.places.extend(self.bodies.get(place.0).map(|moved| (moved.run, place)));
        }
    }
}
