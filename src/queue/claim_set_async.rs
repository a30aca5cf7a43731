//! Ending a set from a task.

use std::fmt::Display;
use std::time::Duration;

use super::claim::ClaimGuard;
use super::claim_set::ClaimSet;
use crate::backend::Backend;
use crate::model::{JobId, OwnedSettlement, Result};

/// # Async
///
/// Each is its blocking namesake. **Once such a future has been polled, it takes effect even if it is dropped.**
impl<T> ClaimSet<T> {
    /// See [`ack`](Self::ack). Once polled, it takes effect.
    pub fn ack_async(self) -> impl Future<Output = Result<Vec<JobId>>> + use<T> {
        self.settle_async(OwnedSettlement::Complete)
    }

    /// See [`retry`](Self::retry). Once polled, it takes effect.
    pub fn retry_async<E: Display>(self, error: E) -> impl Future<Output = Result<Vec<JobId>>> + use<T, E> {
        self.settle_async(OwnedSettlement::Retry { error: error.to_string(), after: None })
    }

    /// See [`retry_after`](Self::retry_after). Once polled, it takes effect.
    pub fn retry_after_async<E: Display>(
        self,
        delay: Duration,
        error: E,
    ) -> impl Future<Output = Result<Vec<JobId>>> + use<T, E> {
        self.settle_async(OwnedSettlement::Retry { error: error.to_string(), after: Some(delay) })
    }

    /// See [`fail`](Self::fail). Once polled, it takes effect.
    pub fn fail_async<E: Display>(self, error: E) -> impl Future<Output = Result<Vec<JobId>>> + use<T, E> {
        self.settle_async(OwnedSettlement::Fail { error: error.to_string() })
    }

    /// See [`release`](Self::release). Once polled, it takes effect.
    pub fn release_async(self) -> impl Future<Output = Result<Vec<JobId>>> + use<T> {
        self.settle_async(OwnedSettlement::Release)
    }

    /// See [`snooze`](Self::snooze). Once polled, it takes effect.
    pub fn snooze_async(self, delay: Duration) -> impl Future<Output = Result<Vec<JobId>>> + use<T> {
        self.settle_async(OwnedSettlement::Snooze(delay))
    }

    /// See [`extend`](Self::extend). Once polled, it takes effect.
    pub fn extend_async(&self, duration: Duration) -> impl Future<Output = Result<Vec<JobId>>> + use<T> {
        let (store, extend) =
            (self.claims().first().map(|claim| claim.store().clone()), self.extension(duration));
        async move {
            let Some(store) = store else { return Ok(Vec::new()) };
            Ok(store.blocking_calls().call(extend).await?.0)
        }
    }

    fn settle_async(
        mut self,
        settlement: OwnedSettlement,
    ) -> impl Future<Output = Result<Vec<JobId>>> + use<T> {
        let mut guards = self.take_guards();
        async move {
            let Some(store) = guards.first().map(|guard| guard.store.clone()) else { return Ok(Vec::new()) };
            store.blocking_calls().run(settling(&mut guards, settlement)).await
        }
    }
}

impl ClaimGuard {
    pub(super) fn drop_all_later(mut guards: Vec<Self>) {
        let settle = settling(&mut guards, Self::for_a_drop().owned());
        if let Some(first) = guards.first() {
            first
                .store
                .blocking_calls()
                .leave("returning a dropped set", move |backend| settle(backend).map(drop));
        }
    }
}

/// The call that ends these claims, which from now on do not end themselves.
fn settling(
    guards: &mut [ClaimGuard],
    settlement: OwnedSettlement,
) -> impl Fn(&Backend) -> Result<Vec<JobId>> + use<> {
    guards.iter_mut().for_each(|guard| guard.settled = true);
    let tokens = Vec::from_iter(guards.iter().map(|guard| guard.token));
    move |backend| {
        Ok(backend.settle(&Vec::from_iter(tokens.iter().map(|&token| (token, settlement.borrowed()))))?.0)
    }
}
