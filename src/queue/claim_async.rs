//! Ending a claim from a task.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claim::{Claim, ClaimGuard};
use crate::calls::{Extend, ReportProgress};
use crate::model::{Ack, OwnedSettlement, Progress, Result};

/// # Async
///
/// Each is its blocking namesake. **Once a future that ends the claim has been polled, it takes effect even if it
/// is dropped.** Before that, dropping it drops the claim. A claim that a task took does not block when it is dropped.
impl<T> Claim<T> {
    /// See [`ack`](Self::ack). Once polled, it takes effect.
    pub fn ack_async(self) -> impl Future<Output = Result<()>> + use<T> {
        let ack = Ack::new(self.token(), None);
        self.into_value_and_guard().1.ack_async(Ok(ack))
    }

    /// See [`ack_with`](Self::ack_with). Once polled, it takes effect.
    pub fn ack_with_async<R: Serialize + ?Sized>(
        self,
        result: &R,
    ) -> impl Future<Output = Result<()>> + use<T, R> {
        let (_, guard) = self.into_value_and_guard();
        let ack = guard.encode_result(result).map(|result| Ack::new(guard.token, Some(result)));
        guard.ack_async(ack)
    }

    /// See [`repeat_after`](Self::repeat_after). Once polled, it takes effect.
    pub fn repeat_after_async(self, delay: Duration) -> impl Future<Output = Result<()>> + use<T> {
        let ack = self.guard.repeat(delay, None);
        self.into_value_and_guard().1.ack_async(Ok(ack))
    }

    /// See [`repeat_with`](Self::repeat_with). Once polled, it takes effect.
    pub fn repeat_with_async(self, delay: Duration, payload: &T) -> impl Future<Output = Result<()>> + use<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let ack = self.guard.encode_payload(payload).map(|payload| self.guard.repeat(delay, Some(payload)));
        self.into_value_and_guard().1.ack_async(ack)
    }

    /// See [`retry`](Self::retry). Once polled, it takes effect.
    pub fn retry_async<E: Display>(self, error: E) -> impl Future<Output = Result<()>> + use<T, E> {
        self.into_value_and_guard()
            .1
            .settle_async(OwnedSettlement::Retry { error: error.to_string(), after: None })
    }

    /// See [`retry_after`](Self::retry_after). Once polled, it takes effect.
    pub fn retry_after_async<E: Display>(
        self,
        delay: Duration,
        error: E,
    ) -> impl Future<Output = Result<()>> + use<T, E> {
        self.into_value_and_guard()
            .1
            .settle_async(OwnedSettlement::Retry { error: error.to_string(), after: Some(delay) })
    }

    /// See [`fail`](Self::fail). Once polled, it takes effect.
    pub fn fail_async<E: Display>(self, error: E) -> impl Future<Output = Result<()>> + use<T, E> {
        self.into_value_and_guard().1.settle_async(OwnedSettlement::Fail { error: error.to_string() })
    }

    /// See [`release`](Self::release). Once polled, it takes effect.
    pub fn release_async(self) -> impl Future<Output = Result<()>> + use<T> {
        self.into_value_and_guard().1.settle_async(OwnedSettlement::Release)
    }

    /// See [`snooze`](Self::snooze). Once polled, it takes effect.
    pub fn snooze_async(self, delay: Duration) -> impl Future<Output = Result<()>> + use<T> {
        self.into_value_and_guard().1.settle_async(OwnedSettlement::Snooze(delay))
    }

    /// See [`extend`](Self::extend). Once polled, it takes effect.
    pub fn extend_async(&self, duration: Duration) -> impl Future<Output = Result<()>> + use<'_, T> {
        let extend = self.store().blocking_calls().call(Extend { claims: vec![self.token()], duration });
        async { extend.await?.into_result() }
    }

    /// See [`report_progress`](Self::report_progress). Once polled, it takes effect.
    pub fn report_progress_async(
        &self,
        done: u64,
        total: u64,
    ) -> impl Future<Output = Result<()>> + use<'_, T> {
        self.store()
            .blocking_calls()
            .call(ReportProgress { claim: self.token(), progress: Progress { done, total } })
    }
}

impl ClaimGuard {
    #[inline]
    async fn ack_async(mut self, ack: Result<Ack>) -> Result<()> {
        let ack = ack?;
        self.settled = true;
        self.store.blocking_calls().run(move |backend| backend.ack_or_drop(&ack)).await
    }

    async fn settle_async(mut self, settlement: OwnedSettlement) -> Result<()> {
        self.settled = true;
        let token = self.token;
        self.store.blocking_calls().run(move |backend| backend.settle_one(token, settlement.borrowed())).await
    }
}
