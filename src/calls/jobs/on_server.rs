//! Changing stored jobs and batches on the server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{
    BatchChange, BatchId, BulkChange, Changed, Cursor, JobChange, JobId, QueueId, Result, State, Timestamp,
    cut_error,
};
use crate::postgres::link::call::sql;
use crate::postgres::link::rows::{BEFORE_ALL, Place, Text};
use crate::postgres::remote::Remote;

impl Remote {
    pub fn change_job(&self, id: JobId, change: &JobChange) -> Result<Changed> {
        self.tidy()?;
        let applied: Option<bool> = self.write(sql!("change_job", id, change_row(change)))?;
        Ok(changed(change, [applied == Some(true), applied.is_none()].map(u64::from)))
    }

    pub fn change_listed(&self, queue: QueueId, jobs: &[Cursor], change: &JobChange) -> Result<Changed> {
        let places = Value::from_iter(
            jobs.iter().map(|job| json!({ "state": job.state, "rank": job.rank, "id": job.id })),
        );
        Ok(changed(change, self.write(sql!("change_listed", queue, places, change_row(change)))?))
    }

    pub fn change_all(&self, queue: QueueId, change: BulkChange) -> Result<Changed> {
        change.check()?;
        let (states, min_age, change) = match change {
            // Scheduled first, so that a job promoted meanwhile is still met.
            BulkChange::Clear => (vec![State::Scheduled, State::Ready], Duration::ZERO, JobChange::Purge),
            BulkChange::Purge { state, min_age } => (vec![state], min_age, JobChange::Purge),
            BulkChange::Retry { state, min_age } => (vec![state], min_age, JobChange::Retry),
        };
        // Also with an age of zero, so that a job which enters the state meanwhile stays.
        let mut cutoff = Timestamp(self.read(sql!("server_time"))?).minus(min_age);
        for &state in states.iter().filter(|_| min_age.is_zero()) {
            cutoff = cutoff.max(Timestamp(self.read(sql!("last_entry", queue, state))?));
        }
        let (first_new_id, counts): (i64, _) = (self.read(sql!("next_id"))?, self.status(queue)?.counts);
        let mut total = Changed::default();
        for (state, row) in states.iter().flat_map(|&state| passes(&change).map(move |row| (state, row))) {
            let mut place = BEFORE_ALL;
            // A test's clock stands still, so a retried job may fail again and come round. Stopping after as many as there were ends that.
            while (total.jobs < counts.of(state) || !state.is_finished())
                && let (lane, rank, id) = place
                && let Some((tally, last)) = self.write::<Option<(Tally, Place)>>(sql!(
                    "change_slice",
                    queue,
                    state,
                    lane,
                    rank,
                    id,
                    cutoff,
                    first_new_id,
                    row.clone()
                ))?
            {
                total.add(changed(&change, tally));
                place = last;
            }
        }
        Ok(total)
    }

    pub fn find_batch(&self, name: &str) -> Result<Option<BatchId>> {
        self.tidy()?;
        self.read(sql!("find_batch", name.as_bytes()))
    }

    pub fn change_batch(&self, batch: BatchId, change: BatchChange) -> Result<Changed> {
        let (how, time, for_members) = match change {
            BatchChange::Seal => ("seal", Duration::ZERO, None),
            BatchChange::KeepFor(time) => ("keep_for", time, None),
            BatchChange::Cancel => ("cancel", Duration::ZERO, Some(JobChange::Cancel)),
            BatchChange::Retry => ("retry", Duration::ZERO, Some(JobChange::Retry)),
            BatchChange::Delete => ("delete", Duration::ZERO, None),
        };
        self.tidy()?;
        let members = self.write(sql!("change_batch", batch, how, time))?;
        for row in for_members.iter().filter(|_| members > 0).flat_map(passes) {
            let mut next = Some(JobId(0));
            while let Some(after) = next {
                next = self.write(sql!("change_members", batch, after, row.clone()))?;
            }
        }
        Ok(Changed { jobs: members, ..Changed::default() })
    }
}

/// How many jobs were changed, and how many had to stay.
type Tally = [u64; 2];

fn changed(change: &JobChange, [jobs, left]: Tally) -> Changed {
    match change {
        JobChange::Retry => Changed { jobs, keys_taken: left, ..Changed::default() },
        _ => Changed { jobs, needed_by_flows: left, ..Changed::default() },
    }
}

/// Jobs that wait for others are retried last. Otherwise one that runs whatever the outcome of its prerequisite
/// could be released before that is retried too.
fn passes(change: &JobChange) -> impl Iterator<Item = Value> {
    match change {
        JobChange::Retry => [false, true].map(|pass| json!({ "how": "retry", "dependents": pass })).to_vec(),
        _ => vec![change_row(change)],
    }
    .into_iter()
}

/// As `apply_change` in `changes.sql` takes it.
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
