//! Choosing the next job for a pool's worker, among several queues and under one lock.

use std::sync::Arc;

use parking_lot::Condvar;
use smallvec::SmallVec;

use super::step::{Patience, Role, Sleep, Step, Txn};
use super::take::Next;
use super::wake::Alarm;
use super::{Core, Engine, Grip, QueueId, Taken};
use crate::Result;

/// A weight of 1 moves a queue this far back in the line for each job.
const STRIDE: u128 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RosterId(u64);

/// A queue that a pool serves.
pub(crate) struct Source {
    pub queue: QueueId,
    /// `None` for strict order.
    pub weight: Option<u32>,
    pub max_workers: usize,
    pub feeds: Vec<QueueId>,
}

pub(super) struct Roster {
    seats: Vec<Seat>,
    workers: Arc<Condvar>,
    ends_when_finished: bool,
    ended: bool,
}

struct Seat {
    source: Source,
    busy: usize,
    /// The lowest goes first. It stays 0 in strict order.
    pass: u128,
}

impl Engine {
    pub fn add_roster(&self, sources: Vec<Source>) -> Result<RosterId> {
        let mut guard = self.lock();
        let core = guard.live()?;
        let workers = Arc::new(Condvar::new());
        for source in &sources {
            core.queues.entry(source.queue).and_modify(|queue| queue.waiters.pools.push(workers.clone()));
            for &fed in &source.feeds {
                core.queues.entry(fed).and_modify(|queue| queue.waiters.feeders.push(workers.clone()));
            }
        }
        let seats = sources.into_iter().map(|source| Seat { source, busy: 0, pass: 0 }).collect();
        core.next_roster += 1;
        let id = RosterId(core.next_roster);
        core.rosters.insert(id, Roster { seats, workers, ends_when_finished: false, ended: false });
        Ok(id)
    }

    /// From now on its workers get no more jobs.
    pub fn remove_roster(&self, id: RosterId) {
        let mut guard = self.lock();
        let Some(Core { rosters, queues, .. }) = &mut guard.core else { return };
        let Some(Roster { workers, .. }) = rosters.remove(&id) else { return };
        for queue in queues.values_mut() {
            queue.waiters.pools.retain(|pool| !Arc::ptr_eq(pool, &workers));
            queue.waiters.feeders.retain(|pool| !Arc::ptr_eq(pool, &workers));
        }
        workers.notify_all();
    }

    pub fn end_roster_when_finished(&self, id: RosterId) {
        if let Some(roster) = self.lock().core.as_mut().and_then(|core| core.rosters.get_mut(&id)) {
            roster.ends_when_finished = true;
            roster.workers.notify_all();
        }
    }

    /// Waits for a job, and returns it with the index of its source. `done` is the index that
    /// this worker got last time. `None` means that the pool has ended.
    pub fn next_for_worker(&self, id: RosterId, mut done: Option<usize>) -> Result<Option<(usize, Taken)>> {
        self.run(Patience::Forever, |txn| {
            // Out of the map while it is used, so that queues can be edited meanwhile.
            let Some(mut roster) = txn.core.rosters.remove(&id) else { return Ok(Step::Done(None)) };
            if let Some(seat) = done.take().map(|index| &mut roster.seats[index]) {
                // Others may be waiting for this seat, while this worker goes to another.
                if seat.busy == seat.source.max_workers {
                    roster.workers.notify_one();
                }
                seat.busy -= 1;
            }
            let step = roster.next(txn);
            txn.core.rosters.insert(id, roster);
            step
        })
    }
}

impl Roster {
    fn next(&mut self, txn: &mut Txn) -> Result<Step<Option<(usize, Taken)>>> {
        let mut order: SmallVec<[usize; 8]> = (0..self.seats.len()).filter(|_| !self.ended).collect();
        order.sort_by_key(|&index| self.seats[index].pass);
        let mut alarm = Alarm::default();
        for index in order {
            if !self.seats[index].may_claim(txn.core) {
                continue;
            }
            let mut edit = txn.edit(self.seats[index].source.queue)?;
            match edit.next_job()? {
                Next::Job(key) if !edit.must_run_apart(key)? => {
                    let taken = edit.take(key, Grip::Held)?;
                    self.seat(index);
                    return Ok(Step::Done(Some((index, taken))));
                }
                Next::Unfinished => return Ok(Step::Again),
                Next::Nothing | Next::Job(_) => alarm = alarm.or_sooner(edit.promise_alarm()),
            }
        }
        if self.ended || self.is_over(txn.core) {
            self.ended = true;
            self.workers.notify_all();
            return Ok(Step::Done(None));
        }
        Ok(Step::Sleep(Sleep { on: self.workers.clone(), role: Role::Worker, alarm }))
    }

    fn seat(&mut self, index: usize) {
        // A queue that had nothing to give earns no credit for later.
        let now = self.seats[index].pass;
        self.seats.iter_mut().for_each(|seat| seat.pass = seat.pass.max(now));
        let seat = &mut self.seats[index];
        seat.busy += 1;
        seat.pass += seat.source.weight.map_or(0, |weight| STRIDE / u128::from(weight));
    }

    fn is_over(&self, core: &Core) -> bool {
        let forest = core.storage.forest();
        let mut queues = self.seats.iter().filter_map(|seat| core.queues.get(&seat.source.queue));
        queues.all(|queue| queue.has_ended(forest) || self.ends_when_finished && queue.is_finished(forest))
    }
}

impl Seat {
    fn may_claim(&self, core: &Core) -> bool {
        let mut fed = self.source.feeds.iter().filter_map(|id| core.queues.get(id));
        self.busy < self.source.max_workers
            && core.queues.get(&self.source.queue).is_some_and(|queue| !queue.stopped)
            && fed.all(|queue| queue.stopped || queue.has_room(core.storage.forest(), 1))
    }
}
