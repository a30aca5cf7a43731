//! The loop that every call runs in: lock, step, wake others, and perhaps sleep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Condvar;

use super::context::StepContext;
use super::engine_state::EngineState;
use super::step::{Role, Sleep, Step};
use super::wake::after_step;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::queue::QueueState;
use crate::engine::state::waiters::Waiters;
use crate::model::{
    Caller, Clock, Deadline, Durability, Error, Now, QueueId, Result, SizeLimits, Wait, lesser,
};
use crate::storage::{Database, Fetched, LockBackoff, Locked, Storage, StoreGuard, Trees};

/// The system does not tell when the wall clock jumps, as after a suspend, so a thread that waits
/// for a time on it looks again this often.
const LONGEST_WALL_SLEEP: Duration = Duration::from_secs(60);

pub(crate) type EngineGuard<'a> = StoreGuard<'a, EngineState>;

/// Clones share one store, and may act for different callers.
#[derive(Clone)]
pub(crate) struct Engine {
    pub caller: Caller,
    pub database: Arc<Database<EngineState>>,
    pub clock: Clock,
    pub size_limits: SizeLimits,
    /// The most bytes of payloads that one take starts, unless that is one job.
    pub take_bytes: usize,
    pub take_jobs: usize,
    /// Propagates a slice of the changed outcomes, and returns whether that was all. It is made of moves,
    /// which this layer is below.
    pub propagate_outcomes: fn(&mut StepContext) -> Result<bool>,
}

/// Whom a change may concern, of those who wait on its queue.
#[derive(PartialEq, Eq)]
pub(crate) enum Concerns {
    Nobody,
    Everyone,
}

/// What a call keeps from one step to the next.
struct Call {
    wait: Wait,
    deadline: Option<Deadline>,
    fetched: Fetched,
    /// Takers are woken one at a time, so each passes its wake-up on as it leaves.
    fellow_takers: Option<Arc<Condvar>>,
    has_spun: bool,
}

type AnyStep<'a, T> = dyn FnMut(&mut StepContext) -> Result<Step<T>> + 'a;

impl Call {
    fn new(wait: Wait, deadline: Option<Deadline>) -> Self {
        Self { wait, deadline, fetched: Fetched::default(), fellow_takers: None, has_spun: false }
    }

    fn timeout(&self) -> Option<Instant> {
        self.deadline?.real
    }

    fn time_left(&self) -> Option<Duration> {
        let left = self.timeout().map(|timeout| timeout.saturating_duration_since(Instant::now()));
        left.or((self.wait == Wait::Never).then_some(Duration::ZERO))
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        self.fellow_takers.iter().for_each(|takers| _ = takers.notify_one());
    }
}

impl Engine {
    /// Steps until `step` is done or fails.
    #[inline(always)]
    pub fn run<T>(&self, wait: Wait, step: impl FnMut(&mut StepContext) -> Result<Step<T>>) -> Result<T> {
        self.run_with(LockBackoff::BRIEF, wait, step)
    }

    /// Most calls are done after one step, and so set up nothing for a second.
    #[inline(always)]
    pub fn run_with<T>(
        &self,
        backoff: LockBackoff,
        wait: Wait,
        mut step: impl FnMut(&mut StepContext) -> Result<Step<T>>,
    ) -> Result<T> {
        if matches!(wait, Wait::For(_)) || self.caller.durability == Durability::PowerLoss {
            return self.run_in_full(backoff, wait, &mut step);
        }
        let Some(mut guard) = self.lock(backoff) else { return Err(Error::WouldBlock) };
        let Some(locked) = guard.unless_halted().filter(|locked| !locked.storage.is_far_ahead()) else {
            return self.go_on(guard, Call::new(wait, None), None, &mut step);
        };
        let (Locked { storage, state }, now) = (locked, &Now::new(&self.clock));
        let before = storage.begin_step();
        let (fetched, caller, may_sleep) = (Fetched::NOTHING, &self.caller, wait == Wait::Forever);
        let stepped = step(&mut StepContext { storage, state, now, fetched, caller, may_sleep });
        end_step(storage, state, before);
        match stepped {
            Ok(Step::Done(value)) if !state.has_follow_ups() => Ok(value),
            stepped => self.go_on(guard, Call::new(wait, None), Some(stepped), &mut step),
        }
    }

    #[inline(never)]
    fn run_in_full<T>(&self, backoff: LockBackoff, wait: Wait, step: &mut AnyStep<T>) -> Result<T> {
        let deadline = match wait {
            Wait::For(timeout) => Some(Deadline::after(timeout, &self.clock)),
            _ => None,
        };
        self.go_on(self.lock(backoff).ok_or(Error::WouldBlock)?, Call::new(wait, deadline), None, step)
    }

    /// `first` is how the call's first step has ended, if it has had one.
    #[cold]
    fn go_on<T>(
        &self,
        mut guard: EngineGuard,
        mut call: Call,
        mut first: Option<Result<Step<T>>>,
        step: &mut AnyStep<T>,
    ) -> Result<T> {
        loop {
            let now = Now::new(&self.clock);
            let stepped = match first.take() {
                Some(stepped) => stepped,
                None => {
                    let locked = self.live_for_writing(&mut guard, || call.time_left())?;
                    let may_sleep = call
                        .deadline
                        .map_or(call.wait == Wait::Forever, |deadline| !deadline.has_come(now.tick()));
                    self.step_once(locked, &now, &call.fetched, may_sleep, &mut *step)
                }
            };
            let has_follow_ups = guard.unless_closed().is_some_and(|locked| locked.state.has_follow_ups());
            if has_follow_ups {
                self.follow_up(&mut guard, &call);
            }
            match stepped {
                Ok(Step::Done(value)) => {
                    drop(call);
                    self.unlock(guard)?;
                    return Ok(value);
                }
                Err(Error::WouldBlock) if !self.caller.is_non_blocking => {
                    self.database.fetch(&mut guard, &mut call.fetched, call.wait)?
                }
                Err(error) => return Err(error),
                // Follow-ups release the mutex, so what it was going to sleep for may have happened meanwhile.
                Ok(Step::Sleep(sleep)) if !has_follow_ups => self.sleep(&mut guard, &mut call, *sleep, &now),
                Ok(Step::Again | Step::Sleep(_)) => {
                    call.fetched.release_runs();
                    guard.yield_to_others();
                }
            }
        }
    }

    /// Does what a step has left for after its commit.
    #[cold]
    fn follow_up(&self, guard: &mut EngineGuard, call: &Call) {
        let Some(Locked { state, .. }) = guard.unless_closed() else { return };
        let has_outcome_changes = state.flows.has_outcome_changes;
        #[cfg(feature = "tracing")]
        if !state.events.to_log.is_empty() {
            let events = std::mem::take(&mut state.events.to_log);
            guard.unlocked(|| events.iter().for_each(crate::model::JobEvent::log));
        }
        if has_outcome_changes {
            self.propagate_or_abandon(guard, call.timeout());
        }
    }

    #[cold]
    fn sleep(&self, guard: &mut EngineGuard, call: &mut Call, sleep: Sleep, now: &Now) {
        if !std::mem::replace(&mut call.has_spun, true) {
            return guard.spin_before_sleep();
        }
        call.fetched.release_runs();
        count_waiter(guard, sleep.role, 1);
        guard.sleep(&sleep.on, lesser(self.real_time_of(sleep.alarm, now), call.timeout()));
        count_waiter(guard, sleep.role, -1);
        call.fellow_takers = matches!(sleep.role, Role::Taker(_) | Role::Worker).then_some(sleep.on);
    }

    /// The call that changes an outcome also propagates it, so it returns with its dependents released, and
    /// other calls only wait for a slice. Its own commit is done, so a failure is not its to report.
    #[cold]
    fn propagate_or_abandon(&self, guard: &mut EngineGuard, deadline: Option<Instant>) {
        let deadline = if self.caller.is_non_blocking { Some(Instant::now()) } else { deadline };
        if !matches!(self.propagate_all(guard, deadline), Ok(true))
            && let Some(Locked { state, .. }) = guard.unless_closed()
        {
            (state.flows.has_outcome_changes, state.flows.has_abandoned_changes) = (false, true);
            state.timers.changed.notify_one();
        }
    }

    /// Returns false if the deadline came first.
    pub fn propagate_all(&self, guard: &mut EngineGuard, deadline: Option<Instant>) -> Result<bool> {
        let mut fetched = Fetched::default();
        loop {
            let locked = self.live_for_writing(guard, || {
                deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
            })?;
            let propagated =
                self.step_once(locked, &Now::new(&self.clock), &fetched, false, self.propagate_outcomes);
            locked.state.flows.has_outcome_changes = false;
            match propagated {
                Ok(true) => {
                    locked.state.flows.has_abandoned_changes = false;
                    return Ok(true);
                }
                Ok(false) if deadline.is_some_and(|deadline| deadline <= Instant::now()) => return Ok(false),
                Ok(false) => {
                    fetched.release_runs();
                    guard.yield_to_others();
                }
                Err(Error::WouldBlock) if !self.caller.is_non_blocking => {
                    self.database.fetch(guard, &mut fetched, Wait::Never)?
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Runs `step`, and tells those whom its commits concern.
    pub fn step_once<T>(
        &self,
        Locked { storage, state }: &mut Locked<EngineState>,
        now: &Now,
        fetched: &Fetched,
        may_sleep: bool,
        step: impl FnOnce(&mut StepContext) -> Result<T>,
    ) -> Result<T> {
        let before = storage.begin_step();
        let outcome =
            step(&mut StepContext { storage, state, now, fetched, caller: &self.caller, may_sleep });
        end_step(storage, state, before);
        outcome
    }

    /// `None` for a caller that must not wait, and would have to.
    #[inline(always)]
    fn lock(&self, backoff: LockBackoff) -> Option<EngineGuard<'_>> {
        if self.caller.is_non_blocking {
            self.database.lock_without_blocking()
        } else {
            Some(self.database.lock_with(backoff))
        }
    }

    #[inline]
    fn live_for_writing<'g>(
        &self,
        guard: &'g mut EngineGuard,
        time_left: impl FnOnce() -> Option<Duration>,
    ) -> Result<&'g mut Locked<EngineState>> {
        if self.caller.is_non_blocking && guard.live()?.storage.is_far_ahead() {
            return Err(Error::WouldBlock);
        }
        guard.live_for_writing(time_left)
    }

    #[inline]
    fn unlock(&self, guard: EngineGuard) -> Result<()> {
        match self.caller.durability {
            Durability::PowerLoss => self.database.unlock_durably(guard),
            Durability::ProcessCrash | Durability::Accepted => Ok(()),
        }
    }

    /// Makes a call that brings something which no retry would make again, such as a job. Under
    /// [`Durability::Accepted`] it then waits until all that the call wrote or saw is synced.
    #[inline(always)]
    pub fn accept<T>(&self, call: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.accept_if(true, call)
    }

    #[inline(always)]
    pub fn accept_if<T>(&self, brings_something: bool, call: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let must_sync = brings_something && self.caller.durability == Durability::Accepted;
        if must_sync && self.caller.is_non_blocking {
            return Err(Error::WouldBlock);
        }
        let answer = call(self)?;
        if must_sync {
            self.database.sync_commits()?;
        }
        Ok(answer)
    }

    /// One step that never sleeps.
    #[inline(always)]
    pub fn step<T>(&self, mut step: impl FnMut(&mut StepContext) -> Result<T>) -> Result<T> {
        self.run(Wait::Never, |context| step(context).map(Step::Done))
    }

    /// Like a step that commits nothing, except that it does not wait for a checkpoint.
    pub fn read<T>(&self, mut read: impl FnMut(&mut Storage, &mut EngineState) -> Result<T>) -> Result<T> {
        let (mut guard, mut fetched) = (self.database.lock(), Fetched::default());
        loop {
            let Locked { storage, state } = guard.live()?;
            storage.begin_step();
            match read(storage, state) {
                Err(Error::WouldBlock) => self.database.fetch(&mut guard, &mut fetched, Wait::Never)?,
                outcome => {
                    return outcome.and_then(|value| self.unlock(guard).map(|()| value));
                }
            }
        }
    }

    /// Looks at or changes what is only in memory, also after a halt. `None` if the store is closed.
    #[inline]
    pub fn in_memory<T>(&self, work: impl FnOnce(&Trees, &mut EngineState) -> T) -> Option<T> {
        self.database.lock().unless_closed().map(|Locked { storage, state }| work(storage.trees(), state))
    }

    /// Changes something about a queue that is not stored. If `adjust` says so, it wakes all who wait on it.
    pub fn adjust(&self, id: QueueId, adjust: impl FnOnce(&mut QueueState) -> Concerns) {
        self.in_memory(|_, state| {
            if state.queues.get_mut(id).map(adjust) == Some(Concerns::Everyone) {
                state.wake_everyone_on(id);
            }
        });
    }

    /// When to wake for an alarm. A manual clock wakes everyone itself when it moves.
    pub fn real_time_of(&self, alarm: Alarm, now: &Now) -> Option<Instant> {
        let Clock::System { .. } = self.clock else { return None };
        let wall = alarm.wall.map(|wall| wall.since(now.wall()).min(LONGEST_WALL_SLEEP));
        let wait = lesser(wall, alarm.tick.map(|tick| tick.since(now.tick())))?;
        Instant::now().checked_add(wait)
    }
}

#[inline(always)]
fn end_step(storage: &Storage, state: &mut EngineState, commits_before: u64) {
    // After a halt, the pending events may be those of a commit that never reached the journal.
    if !storage.is_halted() {
        after_step(state, storage.trees(), storage.commits() != commits_before);
    }
}

fn count_waiter(guard: &mut EngineGuard, role: Role, change: isize) {
    let (Role::Taker(id) | Role::Pusher(id)) = role else { return };
    let Some(queue) = guard.unless_closed().and_then(|locked| locked.state.queues.get_mut(id)) else {
        return;
    };
    let Waiters { num_takers, num_pushers, .. } = &mut queue.waiters;
    let count = if role == Role::Taker(id) { num_takers } else { num_pushers };
    *count = count.saturating_add_signed(change);
}
