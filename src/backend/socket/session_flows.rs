//! Answering a client's calls about flows.

use std::sync::Arc;
use std::time::Duration;

use super::session::{LONGEST_WAIT, Session};
use super::values::{PushReply, WireBatchChange, WireFlow, WireJob, WirePush};
use crate::model::{
    BatchChange, BatchId, BatchStatus, Codec, Error, JobId, JobOptions, Membership, Prerequisite, Result,
    Shape, State, StoredJson,
};

impl Session {
    pub fn push_in_flow(
        &self,
        queue: &str,
        entries: &[WirePush],
        StoredJson(options): &StoredJson<JobOptions>,
        shape: &Option<Arc<Shape>>,
        flow: &WireFlow,
        codec: Codec,
    ) -> Result<PushReply> {
        let awaited = flow
            .after_batches
            .iter()
            .map(|name| self.find_batch(name).map(Prerequisite::Batch))
            .collect::<Result<Vec<_>>>()?;
        let joined = flow.batch.as_ref().map(|name| self.backend.open_batch(name)).transpose()?;
        let options = options.clone().after(&flow.after).when(flow.when).in_flow(|flow| {
            flow.prerequisites.extend(awaited);
            flow.membership = joined.map_or(Membership::None, Membership::Of);
        });
        self.push(queue, entries, &StoredJson(options), shape, codec)
    }

    pub fn batches(&self) -> Result<Vec<BatchStatus>> {
        self.backend.batches()
    }

    pub fn wait_for_batch(&self, name: &str, timeout: Duration) -> Result<BatchStatus> {
        self.backend.wait_for_batch(self.find_batch(name)?, timeout.min(LONGEST_WAIT))
    }

    pub fn change_batch(&self, name: &str, change: WireBatchChange) -> Result<u64> {
        self.backend.change_batch(
            self.find_batch(name)?,
            match change {
                WireBatchChange::Seal => BatchChange::Seal,
                WireBatchChange::Cancel => BatchChange::Cancel,
                WireBatchChange::Retry => BatchChange::Retry,
                WireBatchChange::Delete => BatchChange::Delete,
            },
        )
    }

    pub fn members(
        &self,
        name: &str,
        state: Option<State>,
        after: Option<JobId>,
    ) -> Result<(Vec<WireJob>, Option<JobId>)> {
        let (jobs, last) = self.backend.members(self.find_batch(name)?, state, after)?;
        Ok((jobs.into_iter().map(WireJob).collect(), last))
    }

    pub fn prerequisites(&self, id: JobId) -> Result<(Vec<JobId>, Vec<String>)> {
        let (mut jobs, mut batches, mut after) = (Vec::new(), Vec::new(), None);
        while let page = self.backend.prerequisites(id, after)?
            && !page.is_empty()
        {
            after = page.last().copied();
            for prerequisite in page {
                match prerequisite {
                    Prerequisite::Job(id) => jobs.push(id),
                    Prerequisite::Batch(batch) => {
                        batches.push(self.backend.wait_for_batch(batch, Duration::ZERO)?.name)
                    }
                    Prerequisite::Pending(_) => {}
                }
            }
        }
        Ok((jobs, batches))
    }

    fn find_batch(&self, name: &str) -> Result<BatchId> {
        self.backend.find_batch(name)?.ok_or_else(|| Error::NoSuchBatch { batch: name.to_owned() })
    }
}
