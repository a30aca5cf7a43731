//! The async forms of a store's calls and a batch's.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};

use crate::backend::errands::Errand;
use crate::backend::timeouts::{IfDropped, within};
use crate::calls::{ChangeBatch, ChangeJob, GetJob, SyncStore, WaitForBatch, WaitForJob};
use crate::flow::batch::{Batch, Members};
use crate::flow::prerequisites::Prerequisites;
use crate::model::{BatchChange, BatchStatus, Changed, Job, JobChange, JobId, Result, Wait};
use crate::queue::listing::Jobs;
use crate::store::handle::Store;

/// A stream reads about this much of a listing at a time.
const CHUNK_JOBS: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;

/// # Async
///
/// Each is its blocking namesake. **Once polled, a change takes effect even if its future is dropped.**
impl Store {
    /// See [`job`](Self::job). Dropping it changes nothing.
    pub async fn job_async(&self, id: JobId) -> Result<Option<Job>> {
        self.errands().call(GetJob { id }).await
    }

    /// See [`wait_for_job`](Self::wait_for_job). Dropping it changes nothing.
    pub async fn wait_for_job_async(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        let waiting = self.errands().call_waiting(WaitForJob { id }, Wait::For(timeout));
        within(&**self.backend(), timeout, IfDropped::NoEffect, waiting).await
    }

    /// See [`cancel`](Self::cancel). Once polled, it takes effect.
    pub async fn cancel_async(&self, id: JobId) -> Result<bool> {
        self.errands().call(ChangeJob { id, change: JobChange::Cancel }).await.map(Changed::report_one)
    }

    /// See [`retry`](Self::retry). Once polled, it takes effect.
    pub async fn retry_async(&self, id: JobId) -> Result<bool> {
        self.errands().call(ChangeJob { id, change: JobChange::Retry }).await.map(Changed::report_one)
    }

    /// See [`batch`](Self::batch). Once polled, it takes effect.
    pub async fn batch_async(&self, name: &str) -> Result<Batch> {
        let name = name.to_owned();
        self.unblock(move |store| store.batch(&name)).await
    }

    /// See [`sync`](Self::sync). Once polled, it takes effect.
    pub async fn sync_async(&self) -> Result<()> {
        self.errands().call(SyncStore).await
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
        Errand::start(move || calls(&store)).await
    }
}

/// # Async
///
/// Each is its blocking namesake. **Once polled, a change takes effect even if its future is dropped.**
impl Batch {
    /// See [`wait`](Self::wait). Dropping it changes nothing.
    pub async fn wait_async(&self, timeout: Duration) -> Result<bool> {
        let waiting = self.store.errands().call_waiting(WaitForBatch { batch: self.id }, Wait::For(timeout));
        Ok(self
            .named(within(self.store.backend(), timeout, IfDropped::NoEffect, waiting).await)?
            .is_finished())
    }

    /// See [`status`](Self::status). Dropping it changes nothing.
    pub async fn status_async(&self) -> Result<BatchStatus> {
        self.named(self.store.errands().call(WaitForBatch { batch: self.id }).await)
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
        self.named(self.store.errands().call(ChangeBatch { batch: self.id, change }).await)
            .map(Changed::report)
    }
}

macro_rules! into_stream {
    ($($listing:ty),*) => {$(
        impl $listing {
            /// The same listing for a task, read on a helper thread. Dropping it changes nothing.
            pub fn into_stream(self) -> impl Stream<Item = Result<Job>> + Unpin {
                read_ahead(self)
            }
        }
    )*};
}
into_stream!(Jobs, Members, Prerequisites);

fn read_ahead(
    listing: impl Iterator<Item = Result<Job>> + Send + 'static,
) -> impl Stream<Item = Result<Job>> + Unpin {
    let chunks = stream::unfold(listing, |mut listing| {
        Errand::start(move || {
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            while chunk.len() < CHUNK_JOBS
                && bytes < CHUNK_BYTES
                && let Some(job) = listing.next()
            {
                bytes += job.as_ref().map_or(0, |job| job.body.len());
                chunk.push(job);
            }
            (!chunk.is_empty()).then(|| (stream::iter(chunk), listing))
        })
    });
    chunks.flatten()
}
