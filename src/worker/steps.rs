//! What a handler has of flows: steps that are not done twice, children, and prerequisites.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::work::{Host, Work};
use crate::calls::{LoadStep, SaveStep};
use crate::flow::prerequisites::Prerequisites;
use crate::model::{Encoded, JobId, Result, check_name};
use crate::store::handle::Store;

/// # Flows
impl Work<'_> {
    /// The jobs that this one has [waited for](crate::JobOptions::after), its children included.
    pub fn prerequisites(&self) -> Prerequisites {
        match &self.host {
            Host::Pool(run) => Prerequisites::of(&run.dispatcher.backend, self.id()),
            Host::Test(staged) => self.jobs(staged.prerequisites.clone()),
        }
    }

    /// Runs `step` and stores its result at once. Any later attempt of the job gets that result
    /// back, and skips `step`. An error is not stored.
    ///
    /// A crash between the end of `step` and the commit runs it again. `name` has at most 255 bytes.
    ///
    /// A name may be repeated, as in a loop. Its calls are stored as `name`, `name#2` and so on, and a later attempt gets
    /// the results in that order. If the order can differ between attempts, put what tells them apart into the name.
    ///
    /// ```
    /// # use sledq::{Failure, Work};
    /// # fn charge(_: &str) -> std::io::Result<u64> { Ok(7) }
    /// # fn send_receipt(_: u64) -> std::io::Result<()> { Ok(()) }
    /// fn bill(card: String, work: &mut Work) -> Result<(), Failure> {
    ///     let receipt: u64 = work.step("charge", || charge(&card))?;
    ///     // If this fails, the retry does not charge again.
    ///     Ok(send_receipt(receipt)?)
    /// }
    /// # bill("card".into(), &mut sledq::TestWork::new()).unwrap();
    /// ```
    pub fn step<R, E>(&self, name: &str, step: impl FnOnce() -> Result<R, E>) -> Result<R, Failure>
    where
        R: Serialize + DeserializeOwned,
        Failure: From<E>,
    {
        let name = &self.step_names.next(name).map_err(Failure::retry)?;
        if let Some(result) = self.stored_step(name).map_err(Failure::retry)? {
            return Ok(result);
        }
        let result = step()?;
        self.host
            .encode(&result)
            .and_then(|encoded| self.store_step(name, encoded))
            .map_err(Failure::retry)?;
        Ok(result)
    }

    /// Pushes children and waits until all are finished, without holding a worker or spending an attempt.
    ///
    /// The first time, it calls `push` and returns an error for the handler to pass on with `?`.
    /// The pushes then commit as the job begins to wait, and its other follow-ups are forgotten.
    /// Later the handler runs again from its start, and this returns the children in the order of
    /// their pushes. Some may have failed. So put what must not be repeated in a [`step`](Self::step).
    ///
    /// ```
    /// # use sledq::{Failure, Store, Work};
    /// let store = Store::temporary()?;
    /// let numbers = store.queue::<u64>("fibonacci")?;
    /// let (id, queue) = (numbers.push(&6)?, numbers.clone());
    ///
    /// let fibonacci = move |n: u64, work: &mut Work| -> Result<(), Failure> {
    ///     let mut sum = n.min(1);
    ///     if n > 2 {
    ///         let push = |work: &mut Work| Ok(work.push(&queue, &(n - 1)).and(work.push(&queue, &(n - 2)))?);
    ///         sum = 0;
    ///         for child in work.wait_for_children("halves", push)? {
    ///             sum += child?.result::<u64>()?.ok_or("a child has failed")?;
    ///         }
    ///     }
    ///     Ok(work.set_result(&sum)?)
    /// };
    /// store.pool(1).serve(&numbers, fibonacci).start()?.wait_until_finished()?;
    /// assert_eq!(store.job(id)?.unwrap().result::<u64>()?, Some(8));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn wait_for_children(
        &mut self,
        name: &str,
        push: impl FnOnce(&mut Work) -> Result<(), Failure>,
    ) -> Result<Prerequisites, Failure> {
        let name = &self.step_names.next(name)?;
        if let Some(children) = self.stored_step(name)? {
            self.outputs.has_had_children = true;
            return Ok(self.jobs(children));
        }
        Err(self.push_children(name, push))
    }

    /// Returns what the handler is to pass on.
    pub(crate) fn push_children(
        &mut self,
        name: &str,
        push: impl FnOnce(&mut Work) -> Result<(), Failure>,
    ) -> Failure {
        let follow_ups = std::mem::take(&mut self.outputs.follow_ups);
        let pushed = push(self);
        let children = std::mem::replace(&mut self.outputs.follow_ups, follow_ups);
        if let Err(failure) = pushed {
            return failure;
        }
        // The first wait counts, should the handler go on after it.
        self.outputs.children.get_or_insert((name.into(), children));
        Failure::waiting()
    }

    pub(super) fn jobs(&self, ids: Vec<JobId>) -> Prerequisites {
        match &self.host {
            Host::Pool(run) => Prerequisites::among(Some(&run.dispatcher.backend), ids),
            Host::Test(staged) => {
                Prerequisites::among(staged.reported.lock().store.as_ref().map(Store::backend), ids)
            }
        }
    }

    pub(super) fn stored_step<R: DeserializeOwned>(&self, name: &str) -> Result<Option<R>> {
        check_name("step name", name)?;
        let stored = match &self.host {
            Host::Pool(run) => {
                run.dispatcher.backend.call(&LoadStep { job: self.id(), name: name.into() })?
            }
            Host::Test(staged) => staged.reported.lock().steps.get(name).cloned(),
        };
        stored.map(|Encoded { bytes, encoding }| encoding.decode_result(self.id(), &bytes)).transpose()
    }

    pub(super) fn store_step(&self, name: &str, result: Encoded) -> Result<()> {
        match &self.host {
            Host::Pool(run) => {
                run.dispatcher.backend.call(&SaveStep { claim: run.job.token, name: name.into(), result })
            }
            Host::Test(staged) => {
                staged.reported.lock().steps.insert(name.to_owned(), result);
                Ok(())
            }
        }
    }
}
