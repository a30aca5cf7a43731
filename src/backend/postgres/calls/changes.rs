//! Changing stored jobs, groups and batches.

use std::time::Duration;

use serde_json::{Value, json};

use crate::backend::postgres::link::call::call;
use crate::backend::postgres::link::rows::{BEFORE_ALL, Place, Text};
use crate::backend::postgres::remote::Remote;
use crate::model::{
    BatchChange, BatchId, BatchSettings, BulkChange, Cursor, GroupChange, JobChange, JobId, QueueId, Result,
    State, StoredJson, Timestamp, check_name, cut_error,
};

impl Remote {
    pub fn change_job(&self, id: JobId, change: &JobChange) -> Result<bool> {
        self.tidy()?;
        self.write(call!("change_job", id, change_row(change)))
    }

    pub fn change_listed(&self, queue: QueueId, jobs: &[Cursor], change: &JobChange) -> Result<u64> {
        let places = Value::from_iter(
            jobs.iter().map(|job| json!({ "state": job.state, "rank": job.rank, "id": job.id })),
        );
        self.write(call!("change_listed", queue, places, change_row(change)))
    }

    pub fn change_all(&self, queue: QueueId, change: BulkChange) -> Result<u64> {
        change.check()?;
        match change {
            // Scheduled first, so that a job promoted meanwhile is still met.
            BulkChange::Clear => [State::Scheduled, State::Ready]
                .into_iter()
                .map(|state| self.sweep(queue, state, Duration::ZERO, &JobChange::Purge))
                .sum(),
            BulkChange::Purge { state, min_age } => self.sweep(queue, state, min_age, &JobChange::Purge),
            BulkChange::Retry { state, min_age } => self.sweep(queue, state, min_age, &JobChange::Retry),
        }
    }

    fn sweep(&self, queue: QueueId, state: State, min_age: Duration, change: &JobChange) -> Result<u64> {
        // An age of zero means all, also if the wall clock has gone back since.
        let cutoff = if min_age.is_zero() {
            Timestamp::MAX
        } else {
            Timestamp(self.read(call!("server_time"))?).minus(min_age)
        };
        let (first_new_id, jobs): (i64, _) =
            (self.read(call!("next_id"))?, self.status(queue)?.counts.of(state));
        let (mut changed, mut place) = (0, BEFORE_ALL);
        // A retried job may fail again and come round. Stopping after as many as there were ends that.
        while (changed < jobs || !state.is_finished())
            && let (lane, rank, id) = place
            && let Some((more, last)) = self.write::<Option<(u64, Place)>>(call!(
                "change_slice",
                queue,
                state,
                lane,
                rank,
                id,
                cutoff,
                first_new_id,
                change_row(change)
            ))?
        {
            (changed, place) = (changed + more, last);
        }
        Ok(changed)
    }

    pub fn change_group(&self, queue: QueueId, group: &str, change: GroupChange) -> Result<()> {
        check_name("group name", group)?;
        let change = match change {
            GroupChange::Limits(limits) => {
                limits.check().map(|()| json!({ "limits": StoredJson(limits) }))?
            }
            GroupChange::PausedUntil(time) => json!({ "paused_until": time.map(|time| time.0) }),
        };
        self.run(call!("change_group", queue, group.as_bytes(), change))
    }

    pub fn find_batch(&self, name: &str) -> Result<Option<BatchId>> {
        self.tidy()?;
        self.read(call!("find_batch", name.as_bytes()))
    }

    pub fn open_batch(&self, name: &str) -> Result<BatchId> {
        BatchSettings::check_name(name)?;
        let make = || self.write(call!("open_batch", name.as_bytes(), BatchSettings::new(name).keep_for));
        self.find_batch(name)?.map_or_else(make, Ok)
    }

    pub fn change_batch(&self, batch: BatchId, change: BatchChange) -> Result<u64> {
        let (how, time, for_members) = match change {
            BatchChange::Seal => ("seal", Duration::ZERO, None),
            BatchChange::KeepFor(time) => ("keep_for", time, None),
            BatchChange::Cancel => ("cancel", Duration::ZERO, Some(JobChange::Cancel)),
            BatchChange::Retry => ("retry", Duration::ZERO, Some(JobChange::Retry)),
            BatchChange::Delete => ("delete", Duration::ZERO, None),
        };
        self.tidy()?;
        let members = self.write(call!("change_batch", batch, how, time))?;
        let mut next = for_members.as_ref().filter(|_| members > 0).map(|change| (JobId(0), change));
        while let Some((after, change)) = next {
            next = self
                .write::<Option<JobId>>(call!("change_members", batch, after, change_row(change)))?
                .zip(Some(change));
        }
        Ok(members)
    }
}

/// As `apply_change` in `sql/changes.sql` takes it.
fn change_row(change: &JobChange) -> Value {
    match change {
        JobChange::Cancel => json!({ "how": "cancel" }),
        JobChange::CancelWith(reason) => json!({ "how": "cancel", "reason": Text::from(cut_error(reason)) }),
        JobChange::Purge => json!({ "how": "purge" }),
        JobChange::Retry => json!({ "how": "retry" }),
        JobChange::Reschedule(time) => json!({ "how": "reschedule", "to": time.0 }),
        JobChange::SetScore(score) => json!({ "how": "score", "to": score }),
    }
}
