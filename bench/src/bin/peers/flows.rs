//! Large batches, wide fans and long chains.

use std::time::Instant;

use sledq::{JobId, JobOptions, Retention};

use crate::growth::COST;
use crate::neighbours::beside;
use crate::ours::{Queue, claim_and_ack};
use crate::trial::{ALL, Outcome, Trial, figures};

/// Pushes, claims and acks the members of one batch, and then its final step.
pub fn batch(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut queue = trial.queue()?;
        let (batch, merges) = (queue.store().batch("all")?, queue.store().queue("merges")?);
        merges.push_with(&trial.payload, JobOptions::new().after_batch(&batch))?;
        let push = |queue: &mut Queue| {
            Ok(queue.push_with(&trial.payload, JobOptions::new().in_batch(&batch)).map(drop)?)
        };
        trial.cycle(&mut queue, ALL, push, |queue| claim_and_ack(trial, queue))?;
        batch.seal()?;
        claim_and_ack(trial, &merges)?;
        Ok(queue.store().close()?)
    })
}

/// Plain jobs that are kept once they are completed, as a batch's members are.
pub fn kept(trial: &Trial) -> Outcome {
    let options = sledq::QueueOptions::new().keep_completed(Retention::all());
    trial.rate(|| {
        let mut queue: Queue = trial.store()?.queue_with("jobs", options)?;
        trial.cycle(
            &mut queue,
            ALL,
            |queue| Ok(queue.push(&trial.payload).map(drop)?),
            |queue| claim_and_ack(trial, queue),
        )?;
        Ok(queue.store().close()?)
    })
}

/// The ack of a job on which all others wait.
pub fn fan(trial: &Trial) -> Outcome {
    let build =
        |queue: &Queue, head| (0..trial.jobs).try_for_each(|_| push_after(trial, queue, head).map(drop));
    spread(trial, build, |queue, _| claim_and_ack(trial, queue).map(|()| queue.counts().ready))
}

/// The cancel of a chain's first job.
pub fn chain(trial: &Trial) -> Outcome {
    let build = |queue: &Queue, head| {
        (0..trial.jobs).try_fold(head, |last, _| push_after(trial, queue, last)).map(drop)
    };
    spread(trial, build, |queue, head| {
        queue.store().cancel(head)?;
        Ok(queue.stats()?.totals.cancelled - 1)
    })
}

fn push_after(trial: &Trial, queue: &Queue, job: JobId) -> sledq::Result<JobId> {
    queue.push_with(&trial.payload, JobOptions::new().after(&[job]))
}

/// The cost of `trigger` for each job that it moves, and the longest call on another queue meanwhile.
fn spread(
    trial: &Trial,
    build: impl FnOnce(&Queue, JobId) -> sledq::Result<()>,
    trigger: impl FnOnce(&Queue, JobId) -> Outcome<u64> + Send,
) -> Outcome {
    let queue: Queue = trial.store()?.queue("busy")?;
    let head = queue.push(&trial.payload)?;
    build(&queue, head)?;
    queue.store().close()?;
    let mut cost = 0.0;
    let mut found = beside(trial, |queue| {
        let started = Instant::now();
        let moved = trigger(queue, head)?;
        cost = started.elapsed().as_secs_f64() * 1e6 / trial.jobs as f64;
        if moved == trial.jobs as u64 { Ok(()) } else { Err("a job was not moved".into()) }
    })?;
    found.extend(figures([(COST, cost)]));
    Ok(found)
}

/// The cost of a push into a batch, with a prerequisite, while all the trial's jobs wait for that batch.
pub fn members_beside_dependents(trial: &Trial) -> Outcome {
    const MEMBERS: u32 = 2000;
    let queue = trial.queue()?;
    let batch = queue.store().batch("all")?;
    (0..trial.jobs)
        .try_for_each(|_| queue.push_with(&trial.payload, JobOptions::new().after_batch(&batch)).map(drop))?;
    let (mut last, started) = (queue.push(&trial.payload)?, Instant::now());
    for _ in 0..MEMBERS {
        last = queue.push_with(&trial.payload, JobOptions::new().in_batch(&batch).after(&[last]))?;
    }
    Ok(figures([(COST, (started.elapsed() / MEMBERS).as_secs_f64() * 1e6)]))
}
