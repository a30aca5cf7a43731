//! One run of an async handler, as its pool has it.

use std::any::TypeId;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::dispatcher::{Assignment, Dispatcher};
use super::sets;
use super::step_names::StepNames;
use super::work::{Outputs, Work};
use crate::backend::Backend;
use crate::backend::blocking_calls::BlockingCalls;
use crate::backend::undelivered::UndeliveredJobs;
use crate::model::{QueueInfo, Result, SetSize, Settlement, TakenJob};

pub(super) struct Attempt {
    pub dispatcher: Arc<Dispatcher>,
    pub blocking_calls: BlockingCalls,
    pub queue: QueueInfo,
    pub job: TakenJob,
    pub assignment: Assignment,
    pub payload_type: TypeId,
    pub gathered: Gathered,
    /// The jobs of its set, after the first.
    pub rest_of_set: OnceLock<Vec<TakenJob>>,
}

/// What the clones of an [`AsyncWork`](crate::AsyncWork) add to together.
#[derive(Default)]
pub(super) struct Gathered {
    pub outputs: Mutex<Outputs>,
    pub step_names: StepNames,
}

impl Attempt {
    /// Adds jobs to its first, and their payloads to `values`.
    pub async fn fill_set<T: DeserializeOwned>(&self, size: SetSize, values: &mut Vec<T>) {
        let Some(request) = sets::request_for_rest(&self.job, size) else { return };
        let calls = self.blocking_calls.clone();
        let take = move |backend: &Backend| UndeliveredJobs::new(sets::take_rest(backend, request), &calls);
        let mut rest = self.blocking_calls.start(take).await.deliver();
        let mut unwanted = UndeliveredJobs::new(
            sets::decode_rest(&self.dispatcher.halving, &self.job, &mut rest, values),
            &self.blocking_calls,
        );
        self.rest_of_set.get_or_init(|| rest.into_vec());
        if !unwanted.jobs.is_empty()
            && let Some(returning) = unwanted.give_back("returning the rest of a set")
        {
            returning.await;
        }
    }

    pub fn rest(&self) -> &[TakenJob] {
        self.rest_of_set.get().map_or(&[], Vec::as_slice)
    }

    /// For a handler that was dropped. Its jobs get their attempt back.
    pub fn release(&self, backend: &Backend) -> Result<()> {
        sets::give_back(backend, self.rest()).and(backend.settle_one(self.job.token, Settlement::Release))
    }

    pub fn work(&self, outputs: Outputs) -> Work<'_> {
        Work {
            outputs,
            ..Work::new(&self.dispatcher, &self.queue, &self.job, self.assignment, self.payload_type)
        }
    }
}
