//! The one mutex over a store's memory and journal.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backoff::{LockBackoff, LockTraffic};
use crate::model::log::trace;
use crate::model::{Error, HomeProcess, Result};
use crate::storage::state::Storage;

/// How long a call that must not wait is held back when the checkpoint is too far behind. That
/// slows its thread enough to bound the backlog, and lets it go on if the disk hangs.
const SHORTEST_STALL: Duration = Duration::from_millis(10);
/// A writer that outruns the disk stalls briefly at each checkpoint, which is not worth a warning.
const LONG_STALL_SECONDS: f64 = 0.25;

/// What the layer above keeps under the same mutex, so that it changes together with the trees.
pub(crate) trait Companion: Send + 'static {
    /// Wakes every thread that sleeps on it, since the store has halted or is closing.
    fn wake_all(&self);
}

/// All that the mutex guards.
pub(crate) struct Locked<S> {
    pub storage: Storage,
    pub state: S,
}

pub(in crate::storage) struct StoreLock<S> {
    /// Once the store is closed, the error that calls get.
    mutex: Mutex<Result<Locked<S>>>,
    /// What a forked child locks instead. A thread that it does not have may hold the real one.
    for_children: Mutex<Result<Locked<S>>>,
    home: HomeProcess,
    traffic: LockTraffic,
    /// Writers that are too far ahead of the checkpoint sleep on this.
    pub backlog_shrank: Condvar,
}

impl<S: Companion> StoreLock<S> {
    pub fn new(locked: Locked<S>) -> Self {
        Self {
            mutex: Mutex::new(Ok(locked)),
            for_children: Mutex::new(Err(Error::Forked)),
            home: HomeProcess::current(),
            traffic: LockTraffic::default(),
            backlog_shrank: Condvar::new(),
        }
    }

    #[inline]
    pub fn lock(&self) -> StoreGuard<'_, S> {
        self.lock_with(LockBackoff::BRIEF)
    }

    #[inline]
    pub fn lock_with(&self, backoff: LockBackoff) -> StoreGuard<'_, S> {
        let mutex = if self.is_in_child() { &self.for_children } else { &self.mutex };
        StoreGuard { inner: self.traffic.lock(mutex, backoff), lock: self }
    }

    #[inline]
    pub fn lock_without_blocking(&self) -> Option<StoreGuard<'_, S>> {
        let mutex = if self.is_in_child() { &self.for_children } else { &self.mutex };
        Some(StoreGuard { inner: self.traffic.lock_without_blocking(mutex)?, lock: self })
    }

    #[cold]
    fn wake_all(&self, Locked { storage, state }: &Locked<S>) {
        state.wake_all();
        storage.work_wanted.notify_all();
        self.backlog_shrank.notify_all();
    }

    #[inline]
    pub fn is_in_child(&self) -> bool {
        self.home.in_forked_child()
    }
}

/// Whoever halts the store under this guard need not wake anybody: releasing the mutex does that,
/// also while a panic unwinds.
pub(crate) struct StoreGuard<'a, S: Companion> {
    inner: MutexGuard<'a, Result<Locked<S>>>,
    lock: &'a StoreLock<S>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiter {
    Call,
    Close,
}

impl<S: Companion> StoreGuard<'_, S> {
    /// Fails if the store is halted, closing or closed.
    #[inline]
    pub fn live(&mut self) -> Result<&mut Locked<S>> {
        let locked = self.inner.as_mut().map_err(|closed| closed.clone())?;
        locked.storage.health.check().map(|()| locked)
    }

    /// Like [`live`](Self::live), but it first waits while the checkpoint is too far behind: for
    /// ever, or for as long as `time_left` says.
    #[inline]
    pub fn live_for_writing(
        &mut self,
        time_left: impl FnOnce() -> Option<Duration>,
    ) -> Result<&mut Locked<S>> {
        if self.live()?.storage.is_far_ahead() {
            let began = Instant::now();
            self.stall(time_left(), Waiter::Call)?;
            let seconds = began.elapsed().as_secs_f64();
            if cfg!(feature = "tracing") && seconds >= LONG_STALL_SECONDS {
                self.unlocked(|| {
                    trace!(WARN, seconds = seconds, "a call stalled until a checkpoint had caught up")
                });
            }
        }
        self.live()
    }

    /// For a close that has much to write. While it waits for the checkpoint, other writers fail as they will afterwards.
    pub fn live_for_closing(&mut self) -> Result<&mut Locked<S>> {
        self.live()?.storage.admission.is_closing = true;
        self.stall(None, Waiter::Close)?;
        let locked = self.live()?;
        locked.storage.admission.is_closing = false;
        Ok(locked)
    }

    #[cold]
    fn stall(&mut self, time_left: Option<Duration>, waiter: Waiter) -> Result<()> {
        let until = time_left.and_then(|left| Instant::now().checked_add(left.max(SHORTEST_STALL)));
        loop {
            let storage = &self.live()?.storage;
            if storage.admission.is_closing && waiter == Waiter::Call {
                return Err(Error::StoreClosed);
            }
            // What a caller wrote meanwhile might never fit the cap. That wait is short, since the files are small.
            let until = until.filter(|_| !storage.admission.holds_writers);
            // A checkpoint that is held up by a shortage may need takers to free space first.
            if !storage.is_behind()
                || storage.admission.shortage.is_some()
                || until.is_some_and(|until| until <= Instant::now())
            {
                return Ok(());
            }
            storage.work_wanted.notify_one();
            self.sleep(&self.lock.backlog_shrank, until);
        }
    }

    /// Like [`live`](Self::live), without the reason.
    #[inline]
    pub fn unless_halted(&mut self) -> Option<&mut Locked<S>> {
        self.unless_closed().filter(|locked| !locked.storage.is_halted())
    }

    /// `None` only once the store is closed.
    #[inline]
    pub fn unless_closed(&mut self) -> Option<&mut Locked<S>> {
        self.inner.as_mut().ok()
    }

    /// Like [`live`](Self::live), but it also passes while the store is closing.
    pub(in crate::storage) fn sound(&mut self) -> Result<&mut Storage> {
        let storage = &mut self.inner.as_mut().map_err(|closed| closed.clone())?.storage;
        storage.health.check_sound().map(|()| storage)
    }

    /// Makes every call fail from now on, and returns the error that they will get.
    pub fn halt(&mut self, error: Error) -> Error {
        match &mut *self.inner {
            Ok(locked) => locked.storage.health.halt(error),
            Err(closed) => closed.clone(),
        }
    }

    /// Drops all that the mutex guards.
    pub(in crate::storage) fn close(&mut self) {
        let error = self.halt(Error::StoreClosed);
        self.announce_halt();
        *self.inner = Err(error);
    }

    /// Releases the mutex until `on` is notified or `until` has come.
    pub fn sleep(&mut self, on: &Condvar, until: Option<Instant>) {
        self.announce_halt();
        match until {
            Some(until) => drop(on.wait_until(&mut self.inner, until)),
            None => on.wait(&mut self.inner),
        }
    }

    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.announce_halt();
        MutexGuard::unlocked(&mut self.inner, work)
    }

    /// Lets the threads that wait for the mutex have it first.
    pub fn yield_to_others(&mut self) {
        self.announce_halt();
        MutexGuard::bump(&mut self.inner);
    }

    /// See [`LockTraffic::spin_before_sleep`].
    pub fn spin_before_sleep(&mut self) {
        let traffic = &self.lock.traffic;
        self.unlocked(|| traffic.spin_before_sleep());
    }

    #[inline(always)]
    fn announce_halt(&mut self) {
        if let Ok(locked) = &mut *self.inner
            && locked.storage.health.take_unannounced()
        {
            self.lock.wake_all(locked);
        }
    }
}

impl<S: Companion> Drop for StoreGuard<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.announce_halt();
    }
}
