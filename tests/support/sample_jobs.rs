//! Jobs for the dashboard to show.

use serde_json::{Value, json};
use sledq::{JobOptions, PersistentQueue, QueueOptions, Schedule, Store};

/// It is in every name, payload and error of the sample.
pub const MARKUP: &str = "<script>alert(1)</script>\"'&";

pub fn json_queue(store: &Store, name: &str) -> PersistentQueue<Value> {
    store.queue_with(name, QueueOptions::new().codec(sledq::Codec::Json)).unwrap()
}

/// A job in each state, and a flow, a group and a schedule. The word `secret` is only in payloads, results and steps.
pub fn fill(store: &Store) -> sledq::Result<()> {
    let (queue, batch) = (json_queue(store, &format!("../{MARKUP}")), store.batch(MARKUP)?);
    let (payload, member) = (json!({ "secret": MARKUP }), JobOptions::new().group(MARKUP).in_batch(&batch));
    let ids = (0..5).map(|_| queue.push_with(&payload, member.clone())).collect::<sledq::Result<Vec<_>>>()?;
    queue.claim()?.unwrap().ack_with(&payload)?;
    let failing = queue.claim()?.unwrap();
    failing.save_step(MARKUP, &payload)?;
    failing.fail(MARKUP)?;
    std::mem::forget(queue.claim()?);
    store.cancel_with(ids[3], MARKUP)?;
    queue.push_with(&payload, JobOptions::new().after_batch(&batch).after(&ids[4..]))?;
    queue.push_with(&payload, JobOptions::new().delay(std::time::Duration::from_secs(3600)))?;
    queue.schedule(MARKUP, Schedule::cron("0 0 29 2 *", "UTC")?, &payload)
}

pub fn push_many(queue: &PersistentQueue<Value>, jobs: usize, options: &JobOptions) -> sledq::Result<()> {
    let mut commit = queue.store().transaction();
    (0..jobs).try_for_each(|_| commit.push_with(queue, &json!(1), options.clone()))?;
    commit.commit().map(drop)
}
