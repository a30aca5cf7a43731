//! The async forms of a batch's calls.

use std::time::Duration;

use super::batch::Batch;
use crate::backend::timeouts::{IfDropped, within};
use crate::calls::{ChangeBatch, WaitForBatch};
use crate::model::{BatchChange, BatchStatus, Changed, Result, Wait};
use crate::store::handle::Store;

/// # Flows, async
impl Store {
    /// See [`batch`](Self::batch). Once polled, it takes effect.
    pub async fn batch_async(&self, name: &str) -> Result<Batch> {
        let name = name.to_owned();
        self.unblock(move |store| store.batch(&name)).await
    }
}

/// # Async
///
/// Each is its blocking namesake. **Once polled, a change takes effect even if its future is dropped.**
impl Batch {
    /// See [`wait`](Self::wait). Dropping it changes nothing.
    pub async fn wait_async(&self, timeout: Duration) -> Result<bool> {
        let waiting =
            self.store.blocking_calls().call_waiting(WaitForBatch { batch: self.id }, Wait::For(timeout));
        Ok(self
            .named(within(self.store.backend(), timeout, IfDropped::NoEffect, waiting).await)?
            .is_finished())
    }

    /// See [`status`](Self::status). Dropping it changes nothing.
    pub async fn status_async(&self) -> Result<BatchStatus> {
        self.named(self.store.blocking_calls().call(WaitForBatch { batch: self.id }).await)
    }

    /// See [`seal`](Self::seal). Once polled, it takes effect.
    pub async fn seal_async(&self) -> Result<()> {
        self.change_async(BatchChange::Seal).await.map(drop)
    }

    /// See [`cancel`](Self::cancel). Once polled, it takes effect.
    pub async fn cancel_async(&self) -> Result<u64> {
        self.change_async(BatchChange::Cancel).await
    }

    /// See [`retry`](Self::retry). Once polled, it takes effect.
    pub async fn retry_async(&self) -> Result<u64> {
        self.change_async(BatchChange::Retry).await
    }

    async fn change_async(&self, change: BatchChange) -> Result<u64> {
        self.named(self.store.blocking_calls().call(ChangeBatch { batch: self.id, change }).await)
            .map(Changed::report)
    }
}
