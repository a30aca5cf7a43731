//! The one mutex over a store's memory and journal.

use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backoff::{LockBackoff, LockTraffic};
use crate::model::{Error, Result};
use crate::storage::state::Storage;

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
    traffic: LockTraffic,
    /// What writers sleep on that are too far ahead of the checkpoint.
    pub backlog_shrank: Condvar,
}

impl<S: Companion> StoreLock<S> {
    pub fn new(locked: Locked<S>) -> Self {
        Self {
            mutex: Mutex::new(Ok(locked)),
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
        StoreGuard { inner: self.traffic.lock(&self.mutex, backoff), lock: self }
    }
}

/// Whoever halts the store under this guard need not wake anybody: releasing the mutex does that,
/// also while a panic unwinds.
pub(crate) struct StoreGuard<'a, S: Companion> {
    inner: MutexGuard<'a, Result<Locked<S>>>,
    lock: &'a StoreLock<S>,
}

impl<S: Companion> StoreGuard<'_, S> {
    /// Fails if the store is halted, closing or closed.
    #[inline]
    pub fn live(&mut self) -> Result<&mut Locked<S>> {
        let locked = self.inner.as_mut().map_err(|closed| closed.clone())?;
        locked.storage.health.check().map(|()| locked)
    }

    /// Like [`live`](Self::live), but it first waits while the checkpoint is too far behind.
    #[inline]
    pub fn live_for_writing(&mut self) -> Result<&mut Locked<S>> {
        loop {
            let storage = &self.live()?.storage;
            // A checkpoint that is held up by a shortage may need takers to free space first.
            if !storage.is_far_ahead() || storage.admission.shortage.is_some() {
                return self.live();
            }
            storage.work_wanted.notify_one();
            self.sleep(&self.lock.backlog_shrank, None);
        }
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

    #[inline]
    fn announce_halt(&mut self) {
        if let Ok(Locked { storage, state }) = &mut *self.inner
            && storage.health.take_unannounced()
        {
            state.wake_all();
            storage.work_wanted.notify_all();
            self.lock.backlog_shrank.notify_all();
        }
    }
}

impl<S: Companion> Drop for StoreGuard<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.announce_halt();
    }
}
