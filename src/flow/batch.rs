use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::Backend;
use crate::calls::{ChangeBatch, FindBatch, ListBatches, ListMembers, OpenBatch, WaitForBatch};
use crate::model::{
    BatchChange, BatchId, BatchStatus, Changed, Counts, Error, Job, JobId, JobOptions, Membership,
    NamedBatch, PAGE_MEMBERS, Prerequisite, Result, State, Wait,
};
use crate::store::handle::Store;
use crate::waiting::TimeLimit;

/// A named, stored set of jobs in any queues, for other jobs to wait for.
///
/// It has *finished* once it is sealed and no member is unfinished, and has *succeeded* if none
/// failed or was cancelled. It keeps its finished members, whatever their queues' retention.
///
/// ```
/// use sledq::{JobOptions, Store};
///
/// let store = Store::temporary()?;
/// let (squares, sums) = (store.queue::<u32>("squares")?, store.queue::<()>("sums")?);
/// let batch = store.batch("first three")?;
/// for number in 1..=3 {
///     squares.push_with(&number, JobOptions::new().in_batch(&batch))?;
/// }
/// sums.push_with(&(), JobOptions::new().after_batch(&batch))?;
/// batch.seal()?;
///
/// while let Some(claim) = squares.try_claim()? {
///     let square = *claim * *claim;
///     claim.ack_with(&square)?;
/// }
/// let mut sum = 0;
/// for job in sums.claim()?.unwrap().prerequisites() {
///     sum += job?.result::<u32>()?.unwrap();
/// }
/// assert_eq!(sum, 14);
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone)]
pub struct Batch {
    pub(crate) store: Store,
    pub(crate) id: BatchId,
    name: Arc<str>,
}

/// # Batches
impl Store {
    /// The batch of that name, made if need be. A name has from 1 to 255 bytes of any text.
    ///
    /// ```
    /// # let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// let batch = queue.store().batch("import")?;
    /// queue.push_with(&1, sledq::JobOptions::new().in_batch(&batch))?;
    /// batch.seal()?;
    /// queue.claim()?.unwrap().ack()?;
    /// assert!(batch.status()?.is_finished());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn batch(&self, name: &str) -> Result<Batch> {
        Ok(Batch {
            store: self.clone(),
            id: self.backend().call(&OpenBatch { name: name.into() })?,
            name: name.into(),
        })
    }

    /// The batch of that name, or [`NoSuchBatch`](Error::NoSuchBatch).
    pub fn existing_batch(&self, name: &str) -> Result<Batch> {
        let id = self
            .backend()
            .call(&FindBatch { name: name.into() })?
            .ok_or_else(|| Error::NoSuchBatch { batch: name.to_owned() })?;
        Ok(Batch { store: self.clone(), id, name: name.into() })
    }

    /// The status of every batch, sorted by name.
    pub fn batches(&self) -> Result<Vec<BatchStatus>> {
        self.backend().call(&ListBatches)
    }

    /// Removes a batch, and returns whether there was one. Its members are left to their queues' retention.
    ///
    /// # Errors
    ///
    /// [`Invalid`](Error::Invalid) while it has unfinished members, or dependents that may still run.
    pub fn delete_batch(&self, name: &str) -> Result<bool> {
        let Some(id) = self.backend().call(&FindBatch { name: name.into() })? else { return Ok(false) };
        match self.backend().call(&ChangeBatch { batch: id, change: BatchChange::Delete }) {
            Err(Error::NoSuchBatch { .. }) => Ok(false),
            deleted => deleted.map(|_| true),
        }
    }
}

/// # Flows
impl JobOptions {
    /// The job is a member of `batch`. Unless the commit also acks a member, a sealed batch
    /// refuses it with [`BatchSealed`](Error::BatchSealed).
    pub fn in_batch(self, batch: &Batch) -> Self {
        self.in_flow(|flow| {
            flow.membership = Membership::Of(batch.id);
            flow.named.push(batch.for_options());
        })
    }

    /// The job [waits](State::Waiting) for `batch`, besides all that was named before.
    pub fn after_batch(self, batch: &Batch) -> Self {
        self.in_flow(|flow| {
            flow.prerequisites.push(Prerequisite::Batch(batch.id));
            flow.named.push(batch.for_options());
        })
    }
}

/// Once the batch is deleted or has expired, each call fails with [`NoSuchBatch`](Error::NoSuchBatch).
impl Batch {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Says that all members are pushed. Sealing it again changes nothing.
    pub fn seal(&self) -> Result<()> {
        self.change(BatchChange::Seal).map(drop)
    }

    /// Whether it was sealed.
    pub fn is_sealed(&self) -> Result<bool> {
        Ok(self.status()?.sealed)
    }

    /// Its members by state, in constant time.
    pub fn counts(&self) -> Result<Counts> {
        Ok(self.status()?.counts)
    }

    /// Its counts, and whether it has finished or succeeded.
    pub fn status(&self) -> Result<BatchStatus> {
        self.named(self.store.backend().call(&WaitForBatch { batch: self.id }))
    }

    /// Waits for it to finish, and returns whether it had by the timeout.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let _limit = TimeLimit::after(timeout).enter();
        Ok(self
            .named(self.store.backend().call_waiting(&WaitForBatch { batch: self.id }, Wait::For(timeout)))?
            .is_finished())
    }

    /// Its members in one state, in order of their ids. Those that were popped or purged are left out.
    pub fn jobs(&self, state: State) -> Members {
        self.members(Some(state))
    }

    /// Like [`jobs`](Self::jobs), in any state.
    pub fn all_jobs(&self) -> Members {
        self.members(None)
    }

    /// Like [`Store::dependents`], for the jobs that wait for it.
    pub fn dependents(&self, max: usize) -> Result<Vec<JobId>> {
        self.store.dependents(JobId(self.id.0), max)
    }

    fn members(&self, state: Option<State>) -> Members {
        Members {
            _store: Some(self.store.clone()),
            ..Members::new(self.store.backend().clone(), self.id, state)
        }
    }

    /// Cancels its unfinished members, and returns how many there were. Unless it had finished, it
    /// now takes no pushes and counts as failed, sealed or not.
    pub fn cancel(&self) -> Result<u64> {
        self.change(BatchChange::Cancel)
    }

    /// Undoes a cancel, retries its failed and cancelled members, and returns how many there were.
    /// The jobs that were cancelled for it wait again.
    pub fn retry(&self) -> Result<u64> {
        self.change(BatchChange::Retry)
    }

    /// How long it stays after it has finished, and longer until its dependents have completed or are gone. A week by default.
    pub fn set_retention(&self, time: Duration) -> Result<()> {
        self.change(BatchChange::KeepFor(time)).map(drop)
    }

    fn change(&self, change: BatchChange) -> Result<u64> {
        self.named(self.store.backend().call(&ChangeBatch { batch: self.id, change })).map(Changed::report)
    }

    fn for_options(&self) -> NamedBatch {
        NamedBatch { id: self.id, name: self.name.clone(), store: self.store.backend().identity() }
    }

    /// The store has forgotten the name of a batch that is gone.
    pub(crate) fn named<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error {
            Error::NoSuchBatch { .. } => Error::NoSuchBatch { batch: self.name.to_string() },
            other => other,
        })
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("name", &self.name).field("store", &self.store).finish()
    }
}

/// A listing from [`Batch::jobs`] or [`Batch::all_jobs`]. It reads a small page at a time, and ends after an error.
#[must_use]
pub struct Members {
    /// `None` after the last page.
    backend: Option<Arc<Backend>>,
    /// Keeps the store open, as every handle does. A handler's listing does not.
    _store: Option<Store>,
    batch: BatchId,
    state: Option<State>,
    /// The last member that it has given or passed over.
    after: Option<JobId>,
    page: std::vec::IntoIter<Job>,
    /// The last member that `page` covers.
    page_end: Option<JobId>,
    pages_left: u64,
}

impl Members {
    pub(super) fn new(backend: Arc<Backend>, batch: BatchId, state: Option<State>) -> Self {
        let (after, page, page_end) = Default::default();
        Self {
            backend: Some(backend),
            _store: None,
            batch,
            state,
            after,
            page,
            page_end,
            pages_left: u64::MAX,
        }
    }

    /// Continues after the member with this id.
    pub fn after(self, member: JobId) -> Self {
        Self { after: Some(member), page: Default::default(), page_end: None, ..self }
    }

    /// Ends once it has looked at about this many members, whatever their state. Go on [after](Self::after) its
    /// [`cursor`](Self::cursor), to search a large batch in slices.
    pub fn look_at_most(self, members: u64) -> Self {
        Self { pages_left: members.div_ceil(PAGE_MEMBERS as u64), ..self }
    }

    /// The last member that it has looked at. `None` before the first, and once it has found that there are no more.
    pub fn cursor(&self) -> Option<JobId> {
        self.after
    }
}

impl Iterator for Members {
    type Item = Result<Job>;

    fn next(&mut self) -> Option<Result<Job>> {
        loop {
            if let Some(job) = self.page.next() {
                self.after = Some(job.id());
                return Some(Ok(job));
            }
            self.after = self.page_end.take().or(self.after).filter(|_| self.backend.is_some());
            self.pages_left = self.pages_left.checked_sub(1)?;
            let backend = self.backend.take()?;
            match backend.call(&ListMembers { batch: self.batch, state: self.state, after: self.after }) {
                Ok((page, last)) => {
                    (self.page, self.page_end, self.backend) = (page.into_iter(), last, last.map(|_| backend))
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Members").field("state", &self.state).finish_non_exhaustive()
    }
}
