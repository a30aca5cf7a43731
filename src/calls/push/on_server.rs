//! Pushes and acks.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{
    Ack, Encoding, Error, JobId, JobOptions, NewJob, Prerequisite, Private, PushResults, Pushed, QueueId,
    Result, ShapeNo, ShapeRole, Start, Wait, When,
};
use crate::postgres::link::call::sql;
use crate::postgres::link::rows::{Bytes, Text, step_encoding};
use crate::postgres::remote::Remote;

/// What a commit does to one queue.
#[derive(Serialize)]
struct Use {
    queue: u32,
    version: i64,
    jobs: usize,
    /// The room that it must leave to others.
    reserved: usize,
}

impl Remote {
    /// One try, which fails if a queue is full. `wait` says where in line it is.
    pub fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        if jobs.is_empty()
            && let [Ack { token, result: None, sequel: None }] = acks
        {
            return self.complete(*token).map(|()| PushResults::new());
        }
        let has_edges = acks.iter().any(|ack| ack.waits_as().is_some())
            || jobs.iter().any(|job| !job.options.prerequisites().is_empty());
        let flows = match has_edges {
            // A prerequisite that retention is to remove must be gone.
            true => self.tidy().map(|()| "edges")?,
            // If its key is taken, the batch gets an edge from the holder.
            false if jobs.iter().any(|job| job.options.batch().is_some() && job.key.is_some()) => "edges",
            false if jobs.iter().any(|job| job.options.batch().is_some()) => "members",
            false => "none",
        };
        let place = if let Wait::ByCaller(place) = wait { place } else { None };
        let pushed = jobs.iter().map(|job| (job.queue, ShapeRole::Pushed, &job.payload.encoding));
        let values = acks
            .iter()
            .flat_map(|ack| ack.values().map(|(role, value)| (ack.token.queue, role, &value.encoding)));
        let committed = self.with_shapes(&Vec::from_iter(pushed.chain(values)), |shapes, versions| {
            let begin = |(&queue, &version): (&QueueId, _)| {
                let ticket = place.filter(|(full, _)| *full == queue).map(|(_, ticket)| ticket);
                (
                    queue,
                    Use {
                        queue: queue.0,
                        version,
                        jobs: 0,
                        reserved: self.waking.room_to_leave(queue, ticket),
                    },
                )
            };
            let mut uses = BTreeMap::from_iter(versions.iter().map(begin));
            for job in jobs {
                uses.entry(job.queue).and_modify(|used| used.jobs += 1);
            }
            let payloads = Vec::from_iter(jobs.iter().map(|job| &*job.payload.bytes));
            if let ([used], [shape, others @ ..]) = (&Vec::from_iter(uses.values())[..], shapes)
                && acks.is_empty()
                && jobs.iter().all(is_plain)
                && others.iter().all(|other| other == shape)
            {
                let scores = Vec::from_iter(jobs.iter().map(|job| job.options.effective_score()));
                return self.write(sql!(
                    "push_plain",
                    QueueId(used.queue),
                    used.version,
                    used.reserved,
                    *shape,
                    scores,
                    payloads
                ));
            }
            let mut shapes = shapes.iter().copied();
            let pushes =
                Value::from_iter(jobs.iter().zip(&mut shapes).map(|(job, shape)| push_row(job, shape)));
            let ack_rows = Value::from_iter(acks.iter().map(|ack| ack_row(ack, &mut shapes)));
            let results = acks.iter().map(|ack| ack.result.as_deref());
            let new_payloads = acks.iter().map(|ack| ack.repeat()?.payload.as_ref());
            let results = Vec::from_iter(results.chain(new_payloads).map(|value| Some(&*value?.bytes)));
            let uses = json!(Vec::from_iter(uses.values()));
            self.write::<Option<Vec<i64>>>(sql!(
                "commit_jobs",
                uses,
                flows,
                pushes,
                payloads,
                ack_rows,
                results
            ))
        });
        let answer = |id: i64| if id > 0 { Pushed::New } else { Pushed::Duplicate }(JobId(id.unsigned_abs()));
        match committed {
            Ok(ids) => {
                place.into_iter().for_each(|(queue, ticket)| self.waking.leave_line(queue, ticket));
                Ok(ids.into_iter().map(answer).collect())
            }
            // The server has forgotten its name, and the handle has not.
            Err(Error::NoSuchBatch { batch }) => {
                let mut named = jobs.iter().flat_map(|job| &job.options.flow).flat_map(|flow| &flow.named);
                Err(Error::NoSuchBatch {
                    batch: named
                        .find(|named| batch == format!("#{}", named.id.0))
                        .map_or(batch, |named| named.name.to_string()),
                })
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether it has no option but its score.
fn is_plain(job: &NewJob) -> bool {
    job.key.is_none()
        && *job.options
            == JobOptions { score: job.options.score, priority: job.options.priority, ..JobOptions::new() }
}

/// The type `push` of `push.sql`. What is left out is NULL.
pub fn push_row(job: &NewJob, shape: ShapeNo) -> Value {
    let options = &job.options;
    let mut row = json!({ "queue": job.queue.0, "shape": shape, "score": options.effective_score() });
    let mut set = |name: &str, value: Value| {
        if !value.is_null() {
            row[name] = value;
        }
    };
    match options.start {
        Start::Now => {}
        Start::After(delay) => set("delay", json!(delay)),
        Start::At(time) => set("run_at", json!(time.0)),
    }
    set("max_attempts", json!(options.max_attempts));
    set("backoff", json!(options.backoff.clone().map(Private)));
    set("time_limit", json!(options.time_limit));
    set("expire_after", json!(options.expire_after));
    set("for_handler", json!(options.for_handler.as_ref().map(|options| Text(options.to_json()))));
    set("group_name", json!(options.group.as_deref().map(Text::from)));
    set("is_compressed", json!(options.is_compressed.then_some(true)));
    if let Some(key) = &job.key {
        let (hold, time) = options.effective_hold().in_sql();
        set("on_duplicate", json!(Some(options.on_duplicate).filter(|choice| !choice.keeps())));
        set("key", json!(Text::from(key.text())));
        set("hold", json!(hold));
        set("hold_for", json!(time));
    }
    if let Some(flow) = &options.flow {
        let (mut jobs, mut batches, mut pushes) = (Vec::new(), Vec::new(), Vec::new());
        for prerequisite in &flow.prerequisites {
            match prerequisite {
                Prerequisite::Job(id) => jobs.push(id.0 as i64),
                Prerequisite::Batch(id) => batches.push(id.0 as i64),
                Prerequisite::Pending(pending) => pushes.push(pending.index as i64 + 1),
            }
        }
        for (name, ids) in [("after_jobs", jobs), ("after_batches", batches), ("after_pushes", pushes)] {
            set(name, json!(Some(ids).filter(|ids| !ids.is_empty())));
        }
        set("batch", json!(flow.batch()));
        set("needs_success", json!(flow.when == When::Succeeded));
    }
    row
}

/// `shapes` goes on with those of the ack's values.
fn ack_row(ack: &Ack, shapes: &mut impl Iterator<Item = ShapeNo>) -> Value {
    let (token, waits_as, repeat) = (ack.token, ack.waits_as(), ack.repeat());
    let shape = ack.result.as_ref().and_then(|_| shapes.next());
    json!({
        "queue": token.queue.0, "id": token.id, "lease": token.lease.0, "shape": shape,
        "waits_as": waits_as.map(Text::from),
        "step_encoding": waits_as.map(|_| Bytes(step_encoding(&Encoding::Json))),
        "repeats_after": repeat.map(|repeat| repeat.after),
        "payload_shape": repeat.and_then(|repeat| repeat.payload.as_ref()).and_then(|_| shapes.next()),
        "is_compressed": repeat.filter(|repeat| repeat.is_compressed).map(|_| true),
    })
}
