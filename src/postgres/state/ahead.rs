//! The jobs that this process's pools have fetched ahead, and what the server has yet to hear of them.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::waking::Alarm;
use crate::model::{LeaseToken, PoolId, TakenJob, TakenJobs};

/// A job that has not started after this long goes back, for a more urgent one or another machine. One that has
/// started and not ended becomes a claim like any other.
pub const HOLD_TIME: Duration = Duration::from_millis(100);
/// A pool fetches as many jobs as it has started in this long.
const PACE_TIME: Duration = Duration::from_millis(40);
/// Fewer would save no round trip.
const MIN_FETCH: usize = 16;
/// A pool starts this many jobs singly first, so that a short burst is not fetched ahead.
const WARM_UP_JOBS: usize = 128;

pub struct Ahead {
    state: Mutex<State>,
    /// Held while the server is told, so that a second caller returns only when all is told.
    pub flushing: Mutex<()>,
    pub has_thread: AtomicBool,
    pub alarm: Alarm,
}

#[derive(Default)]
struct State {
    buffers: FxHashMap<PoolId, Buffer>,
    /// Each with its pool, and when it was handed to a worker.
    started: FxHashMap<LeaseToken, (PoolId, Instant)>,
    untold: Untold,
}

#[derive(Default)]
pub struct Untold {
    pub acked: Vec<LeaseToken>,
    pub unwanted: Vec<LeaseToken>,
    pub still_running: Vec<LeaseToken>,
}

struct Buffer {
    jobs: VecDeque<TakenJob>,
    fetched_at: Instant,
    /// When each of the latest jobs started.
    starts: VecDeque<Instant>,
    jobs_started: usize,
}

impl Ahead {
    pub fn new() -> Self {
        Self {
            state: Mutex::default(),
            flushing: Mutex::default(),
            has_thread: false.into(),
            alarm: Alarm::new(),
        }
    }

    pub fn add_pool(&self, pool: PoolId) {
        let buffer = Buffer {
            jobs: VecDeque::new(),
            fetched_at: Instant::now(),
            starts: VecDeque::new(),
            jobs_started: 0,
        };
        self.state.lock().buffers.insert(pool, buffer);
    }

    /// From now on, the acks of its jobs are not put off.
    pub fn remove_pool(&self, pool: PoolId) {
        let State { buffers, started, untold } = &mut *self.state.lock();
        buffers.remove(&pool).iter_mut().for_each(|buffer| buffer.empty_into(untold));
        untold.still_running.extend(started.extract_if(|_, (of, _)| *of == pool).map(|(claim, _)| claim));
    }

    /// Hands out up to `max` of the pool's jobs.
    pub fn take(&self, pool: PoolId, max: usize) -> TakenJobs {
        let (State { buffers, started, untold }, now) = (&mut *self.state.lock(), Instant::now());
        let Some(buffer) = buffers.get_mut(&pool) else { return TakenJobs::new() };
        // The thread that returns them may be waiting for the server, or the whole process may have been frozen.
        buffer.expire(now, untold);
        let jobs = TakenJobs::from_iter(buffer.jobs.drain(..max.min(buffer.jobs.len())));
        started.extend(jobs.iter().map(|job| (job.token, (pool, now))));
        buffer.note_starts(jobs.len(), now);
        jobs
    }

    /// For jobs that were taken as their workers asked for them.
    pub fn note_starts(&self, pool: PoolId, jobs: usize) {
        self.state
            .lock()
            .buffers
            .get_mut(&pool)
            .into_iter()
            .for_each(|buffer| buffer.note_starts(jobs, Instant::now()));
    }

    /// How many jobs the pool should fetch, if any.
    pub fn jobs_to_fetch(&self, pool: PoolId, max: usize) -> Option<usize> {
        let State { buffers, untold, .. } = &mut *self.state.lock();
        let buffer = buffers.get_mut(&pool).filter(|buffer| buffer.jobs_started >= WARM_UP_JOBS)?;
        buffer.note_starts(0, Instant::now());
        Some(buffer.starts.len().min(max)).filter(|&jobs| jobs >= MIN_FETCH && untold.unwanted.is_empty())
    }

    pub fn acks_waiting(&self) -> usize {
        self.state.lock().untold.acked.len()
    }

    pub fn keep(&self, pool: PoolId, jobs: TakenJobs) {
        let State { buffers, untold, .. } = &mut *self.state.lock();
        match buffers.get_mut(&pool) {
            // The next ones cannot be fetched ahead, or there are none. It would be asking in vain.
            Some(buffer) if jobs.is_empty() => buffer.jobs_started = 0,
            Some(buffer) => {
                buffer.jobs.extend(jobs);
                buffer.fetched_at = Instant::now();
            }
            None => untold.unwanted.extend(jobs.iter().map(|job| job.token)),
        }
        self.alarm.notify();
    }

    /// Returns whether the claim is one whose ack can wait for others.
    pub fn defer_ack(&self, claim: LeaseToken) -> bool {
        let state = &mut *self.state.lock();
        state.started.remove(&claim).map(|_| state.untold.acked.push(claim)).is_some()
    }

    /// For claims that no worker has seen. They get their attempts back.
    pub fn give_back(&self, claims: impl Iterator<Item = LeaseToken>) {
        self.state.lock().untold.unwanted.extend(claims);
    }

    /// Returns whether any pool had jobs. Each warms up again.
    pub fn empty_all(&self) -> bool {
        let State { buffers, untold, .. } = &mut *self.state.lock();
        buffers.values_mut().for_each(|buffer| buffer.empty_into(untold));
        !untold.unwanted.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        let State { buffers, started, untold } = &*self.state.lock();
        started.is_empty() && untold.is_empty() && buffers.values().all(|buffer| buffer.jobs.is_empty())
    }

    pub fn take_untold(&self) -> Untold {
        let (State { buffers, started, untold }, now) = (&mut *self.state.lock(), Instant::now());
        buffers.values_mut().for_each(|buffer| buffer.expire(now, untold));
        let slow = started.extract_if(|_, (_, since)| now - *since > HOLD_TIME);
        untold.still_running.extend(slow.map(|(claim, _)| claim));
        std::mem::take(untold)
    }

    /// For what the server could not be told.
    pub fn put_back(&self, Untold { acked, unwanted, still_running }: Untold) {
        let untold = &mut self.state.lock().untold;
        untold.acked.extend(acked);
        untold.unwanted.extend(unwanted);
        untold.still_running.extend(still_running);
    }
}

impl Untold {
    pub fn is_empty(&self) -> bool {
        self.acked.is_empty() && self.unwanted.is_empty() && self.still_running.is_empty()
    }
}

impl Buffer {
    fn note_starts(&mut self, jobs: usize, now: Instant) {
        self.jobs_started = self.jobs_started.saturating_add(jobs);
        self.starts.extend(std::iter::repeat_n(now, jobs));
        // From the latest start, since the time that a fetch takes says nothing about the workers.
        let latest = self.starts.back().copied().filter(|&latest| now - latest < HOLD_TIME).unwrap_or(now);
        while self.starts.pop_front_if(|start| latest - *start > PACE_TIME).is_some() {}
    }

    fn expire(&mut self, now: Instant, untold: &mut Untold) {
        if !self.jobs.is_empty() && now - self.fetched_at > HOLD_TIME {
            self.empty_into(untold);
        }
    }

    fn empty_into(&mut self, untold: &mut Untold) {
        untold.unwanted.extend(self.jobs.drain(..).map(|job| job.token));
        self.jobs_started = 0;
    }
}
