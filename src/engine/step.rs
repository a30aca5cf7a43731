//! The loop that every call runs in: lock, step, commit, wake others, and perhaps sleep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MutexGuard};

use super::contention::Deference;
use super::edit::Edit;
use super::queue::Queue;
use super::wake::Alarm;
use super::{Core, Engine, Guarded, QueueId};
use crate::clock::{Clock, Now};
use crate::storage::{Position, lesser};
use crate::time::Tick;
use crate::{Error, Result};

/// How long a call may wait for what it wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    None,
    For(Duration),
    Forever,
}

pub(super) enum Step<T> {
    Done(T),
    /// Commit what there is, let other threads in, and step again.
    Again,
    /// Commit what there is, and step again when woken.
    Sleep(Sleep),
}

pub(super) struct Sleep {
    pub on: Arc<Condvar>,
    pub role: Role,
    pub alarm: Alarm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Taker(QueueId),
    Pusher(QueueId),
    Worker,
    Watcher,
}

impl<T> Step<T> {
    pub fn map<U>(self, map: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Done(value) => Step::Done(map(value)),
            Self::Again => Step::Again,
            Self::Sleep(sleep) => Step::Sleep(sleep),
        }
    }
}

impl Step<()> {
    /// For bulk work, which steps again until it is `done`.
    pub fn until(done: bool) -> Self {
        if done { Self::Done(()) } else { Self::Again }
    }
}

/// What one step works with.
pub(super) struct Txn<'a> {
    pub core: &'a mut Core,
    pub now: &'a Now<'a>,
    /// False once the call's patience is used up. The step must then not sleep.
    pub may_sleep: bool,
}

impl Txn<'_> {
    #[inline]
    pub fn edit(&mut self, id: QueueId) -> Result<Edit<'_>> {
        let Core { queues, storage, bulletin, touched, .. } = self.core;
        let Some(queue) = queues.get_mut(&id) else { return Err(Error::QueueDeleted) };
        if touched.last() != Some(&id) {
            touched.push(id);
        }
        Ok(Edit { storage, queue, bulletin, now: self.now })
    }
}

impl Core {
    #[inline]
    pub fn queue(&self, id: QueueId) -> Result<&Queue> {
        self.queues.get(&id).ok_or(Error::QueueDeleted)
    }

    fn count_waiter(&mut self, role: Role, change: isize) {
        let count = match role {
            Role::Taker(id) => self.queues.get_mut(&id).map(|queue| &mut queue.waiters.num_takers),
            Role::Pusher(id) => self.queues.get_mut(&id).map(|queue| &mut queue.waiters.num_pushers),
            Role::Worker | Role::Watcher => None,
        };
        if let Some(count) = count {
            *count = count.saturating_add_signed(change);
        }
    }
}

impl Guarded {
    #[inline]
    pub fn live(&mut self) -> Result<&mut Core> {
        match (&self.halted, &mut self.core) {
            (None, Some(core)) => Ok(core),
            (halted, _) => Err(halted.clone().unwrap_or(Error::StoreClosed)),
        }
    }
}

/// The end of a timeout, on the store's clock and in real time.
#[derive(Clone, Copy)]
struct Deadline {
    tick: Tick,
    real: Option<Instant>,
}

impl Engine {
    /// Steps until `step` is done or fails.
    #[inline]
    pub(super) fn run<T>(
        &self,
        patience: Patience,
        step: impl FnMut(&mut Txn) -> Result<Step<T>>,
    ) -> Result<T> {
        self.run_with(Deference::BRIEF, patience, step)
    }

    /// Like [`run`](Self::run), for a step that adds jobs.
    #[inline]
    pub(super) fn run_push<T>(
        &self,
        patience: Patience,
        mut step: impl FnMut(&mut Txn) -> Result<Step<T>>,
    ) -> Result<T> {
        self.with_space(|| self.run_with(Deference::LONG, patience, &mut step))
    }

    #[inline]
    fn run_with<T>(
        &self,
        deference: Deference,
        patience: Patience,
        mut step: impl FnMut(&mut Txn) -> Result<Step<T>>,
    ) -> Result<T> {
        let deadline = match patience {
            Patience::For(timeout) => Some(Deadline {
                tick: self.clock.tick().plus(timeout),
                real: Instant::now().checked_add(timeout),
            }),
            _ => None,
        };
        let mut guard = self.traffic.lock(&self.guarded, deference);
        let (mut baton, mut has_lingered) = (None, false);
        let outcome = loop {
            let core = guard.live()?;
            if core.storage.is_far_ahead() && core.stalled.is_none() {
                self.signals.checkpoint_wanted.notify_one();
                self.signals.checkpoint_made_room.wait(&mut guard);
                continue;
            }
            let now = Now::new(&self.clock);
            let may_sleep = deadline.map_or(patience == Patience::Forever, |deadline| {
                now.tick() < deadline.tick && deadline.real.is_none_or(|real| Instant::now() < real)
            });
            let stepped = step(&mut Txn { core, now: &now, may_sleep });
            match self.conclude(&mut guard, stepped) {
                Ok(Step::Done(value)) => break Ok(value),
                Err(error) => break Err(error),
                Ok(Step::Again) => MutexGuard::bump(&mut guard),
                Ok(Step::Sleep(_)) if !std::mem::replace(&mut has_lingered, true) => {
                    MutexGuard::unlocked(&mut guard, || self.traffic.linger())
                }
                Ok(Step::Sleep(sleep)) => {
                    self.sleep(&mut guard, &sleep, &now, deadline);
                    baton = matches!(sleep.role, Role::Taker(_) | Role::Worker).then_some(sleep.on);
                }
            }
        };
        if let Some(takers) = baton {
            takers.notify_one();
        }
        self.sync_if_promised(guard, outcome)
    }

    /// One step on one queue that never sleeps.
    #[inline]
    pub(super) fn edit<T>(&self, queue: QueueId, mut edit: impl FnMut(&mut Edit) -> Result<T>) -> Result<T> {
        self.run(Patience::None, |txn| edit(&mut txn.edit(queue)?).map(Step::Done))
    }

    /// Reads what is stored.
    pub(super) fn read<T>(&self, read: impl FnOnce(&mut Core) -> Result<T>) -> Result<T> {
        let mut guard = self.lock();
        let outcome = read(guard.live()?);
        self.sync_if_promised(guard, outcome)
    }

    /// Looks at a queue, or gives `None` if it is deleted or the store is closed.
    pub(super) fn peek<T>(&self, queue: QueueId, peek: impl FnOnce(&Queue, &Core) -> T) -> Option<T> {
        let guard = self.lock();
        let core = guard.core.as_ref()?;
        Some(peek(core.queues.get(&queue)?, core))
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Guarded> {
        self.traffic.lock(&self.guarded, Deference::BRIEF)
    }

    /// Commits what the step changed, and tells whom it concerns.
    #[inline]
    pub(super) fn conclude<T>(&self, guard: &mut Guarded, stepped: Result<T>) -> Result<T> {
        let Some(core) = &mut guard.core else { return stepped };
        if !core.storage.has_uncommitted() {
            // A step can arm a schedule without changing anything that is stored.
            while let Some(id) = core.touched.pop() {
                if core.queues.get(&id).is_some_and(|queue| queue.may_have_chores) {
                    self.plan_chores(core, id);
                }
            }
            return stepped;
        }
        match stepped.and_then(|value| core.storage.commit().map(|()| value)) {
            Ok(value) => {
                self.announce(core);
                Ok(value)
            }
            // Memory is ahead of the journal, and only a reopen can bring them together.
            Err(error) => Err(self.halt(guard, error)),
        }
    }

    /// Makes every call fail from now on, and returns the error that they will get.
    #[cold]
    pub(super) fn halt(&self, guard: &mut Guarded, error: Error) -> Error {
        // The first cause stays, except that a failure while closing is worth more than the closing.
        let earlier = guard.halted.take().filter(|earlier| !matches!(earlier, Error::StoreClosed));
        let error = guard.halted.insert(earlier.unwrap_or(error.needing_reopen())).clone();
        self.wake_everyone(guard);
        error
    }

    fn sleep(&self, guard: &mut MutexGuard<Guarded>, sleep: &Sleep, now: &Now, deadline: Option<Deadline>) {
        let until = lesser(self.real_time_of(sleep.alarm, now), deadline.and_then(|deadline| deadline.real));
        guard.core.iter_mut().for_each(|core| core.count_waiter(sleep.role, 1));
        match until {
            Some(until) => drop(sleep.on.wait_until(guard, until)),
            None => sleep.on.wait(guard),
        }
        guard.core.iter_mut().for_each(|core| core.count_waiter(sleep.role, -1));
    }

    /// When to wake for an alarm. A manual clock wakes everyone itself when it moves.
    pub(super) fn real_time_of(&self, alarm: Alarm, now: &Now) -> Option<Instant> {
        /// The system does not tell when the wall clock jumps, as after a suspend.
        const LONGEST_WALL_SLEEP: Duration = Duration::from_secs(60);
        let Clock::System { .. } = self.clock else { return None };
        let wall = alarm.wall.map(|wall| wall.since(now.wall()).min(LONGEST_WALL_SLEEP));
        let wait = lesser(wall, alarm.tick.map(|tick| tick.since(now.tick())))?;
        Instant::now().checked_add(wait)
    }

    /// Under `PowerLoss`, waits until all that the call wrote or saw is synced.
    #[inline]
    fn sync_if_promised<T>(&self, guard: MutexGuard<Guarded>, outcome: Result<T>) -> Result<T> {
        let position =
            guard.core.as_ref().filter(|_| self.syncs_every_commit).map(|core| core.storage.position());
        drop(guard);
        let value = outcome?;
        if let Some(position) = position {
            self.syncer.sync_to(position).map_err(|error| self.halt(&mut self.lock(), error))?;
        }
        Ok(value)
    }

    /// Syncs every commit so far, and records that in the manifest.
    pub fn sync(&self) -> Result<()> {
        let position: Position = self.lock().live()?.storage.position();
        self.syncer.sync_and_record(position).map_err(|error| self.halt(&mut self.lock(), error))
    }
}
