//! The async forms of a store's calls.

use std::time::Duration;

use super::handle::Store;
use crate::backend::blocking_calls::BlockingTask;
use crate::backend::timeouts::{IfDropped, within};
use crate::calls::{ChangeJob, GetJob, SyncStore, WaitForJob};
use crate::model::{Changed, Job, JobChange, JobId, Result, Wait};

/// # Async
///
/// Each is its blocking namesake. **Once polled, a change takes effect even if its future is dropped.**
impl Store {
    /// See [`job`](Self::job). Dropping it changes nothing.
    pub async fn job_async(&self, id: JobId) -> Result<Option<Job>> {
        self.blocking_calls().call(GetJob { id }).await
    }

    /// See [`wait_for_job`](Self::wait_for_job). Dropping it changes nothing.
    pub async fn wait_for_job_async(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        let waiting = self.blocking_calls().call_waiting(WaitForJob { id }, Wait::For(timeout));
        within(self.backend(), timeout, IfDropped::NoEffect, waiting).await
    }

    /// See [`cancel`](Self::cancel). Once polled, it takes effect.
    pub async fn cancel_async(&self, id: JobId) -> Result<bool> {
        self.blocking_calls().call(ChangeJob { id, change: JobChange::Cancel }).await.map(Changed::report_one)
    }

    /// See [`retry`](Self::retry). Once polled, it takes effect.
    pub async fn retry_async(&self, id: JobId) -> Result<bool> {
        self.blocking_calls().call(ChangeJob { id, change: JobChange::Retry }).await.map(Changed::report_one)
    }

    /// See [`sync`](Self::sync). Once polled, it takes effect.
    pub async fn sync_async(&self) -> Result<()> {
        self.blocking_calls().call(SyncStore).await
    }

    /// See [`close`](Self::close). Once polled, it takes effect.
    pub async fn close_async(&self) -> Result<()> {
        self.unblock(Store::close).await
    }

    /// Makes blocking calls on a helper thread, for those that have no async form. Once polled, it runs to its end.
    ///
    /// Take no job in it: if the future is dropped, so is that job.
    ///
    /// ```
    /// # futures_executor::block_on(async {
    /// let store = sledq::Store::temporary()?;
    /// assert_eq!(store.unblock(|store| store.verify()).await?.jobs, 0);
    /// # Ok::<(), sledq::Error>(()) }).unwrap();
    /// ```
    pub async fn unblock<T: Send + 'static>(&self, calls: impl FnOnce(&Store) -> T + Send + 'static) -> T {
        let store = self.clone();
        BlockingTask::start(move || calls(&store)).await
    }
}
