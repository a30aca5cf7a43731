//! A consumer that sleeps towards a distant job wakes for anything sooner.

use std::time::Duration;

use sledq::{Error, JobId, JobOptions, Limits, PersistentQueue, QueueOptions, Schedule, Store};
use tempfile::tempdir;

use crate::support::*;

/// A manual clock wakes everyone when it moves, so only the real one shows a forgotten alarm.
const MOMENT: Duration = Duration::from_millis(20);

/// Calls `prepare`, lets a consumer fall asleep on the real clock, and expects `wake` to bring it job 1.
#[track_caller]
fn assert_wakes<P>(
    prepare: impl FnOnce(&PersistentQueue<u32>) -> sledq::Result<P>,
    wake: impl FnOnce(&PersistentQueue<u32>, P) -> sledq::Result<()>,
) -> Outcome {
    let dir = tempdir()?;
    let queue = PersistentQueue::open(dir.path())?;
    queue.push_with(&99, JobOptions::new().delay(HOUR))?;
    let prepared = prepare(&queue)?;
    let consumer = blocked(&queue, |queue| queue.pop());
    wake(&queue, prepared)?;
    assert_eq!(consumer.join()?, Some(1));
    Ok(())
}

fn nothing(_: &PersistentQueue<u32>) -> sledq::Result<()> {
    Ok(())
}

fn claimed(queue: &PersistentQueue<u32>) -> sledq::Result<sledq::Claim<u32>> {
    queue.push(&1).map(|_| claim_now(queue))
}

fn push_for_host(queue: &PersistentQueue<u32>, job: u32) -> sledq::Result<JobId> {
    queue.push_with(&job, JobOptions::new().group("host"))
}

#[test]
fn for_a_ready_job() -> Outcome {
    assert_wakes(nothing, |queue, ()| queue.push(&1).map(drop))
}

#[test]
fn for_a_job_that_is_due_sooner() -> Outcome {
    assert_wakes(nothing, |queue, ()| queue.push_with(&1, JobOptions::new().delay(MOMENT)).map(drop))
}

#[test]
fn for_a_retry() -> Outcome {
    assert_wakes(claimed, |_, claim| claim.retry_after(MOMENT, "busy"))
}

#[test]
fn for_a_release() -> Outcome {
    assert_wakes(claimed, |_, claim| claim.release())
}

#[test]
fn for_a_retry_by_id() -> Outcome {
    let failed = |queue: &PersistentQueue<u32>| {
        let id = queue.push(&1)?;
        claim_now(queue).fail("broken").and(Ok(id))
    };
    assert_wakes(failed, |queue, id| queue.store().retry(id).map(drop))
}

#[test]
fn for_a_job_that_is_rescheduled() -> Outcome {
    assert_wakes(
        |queue| queue.push_with(&1, JobOptions::new().delay(DAY)),
        |queue, id| queue.store().reschedule(id, start()).map(drop),
    )
}

#[test]
fn for_a_resume() -> Outcome {
    assert_wakes(|queue| queue.pause().and(queue.push(&1)), |queue, _| queue.resume())
}

#[test]
fn for_a_new_schedule() -> Outcome {
    assert_wakes(nothing, |queue, ()| queue.schedule("tick", Schedule::every(MOMENT)?, &1))
}

#[test]
fn for_the_end_of_a_groups_pause() -> Outcome {
    let soon = || std::time::SystemTime::now() + MOMENT;
    assert_wakes(
        |queue| queue.pause_group("host", soon() + DAY).and(push_for_host(queue, 1)),
        |queue, _| queue.pause_group("host", soon()),
    )
}

#[test]
fn for_the_end_of_a_groups_interval() -> Outcome {
    let limit = |queue: &PersistentQueue<u32>, interval| {
        queue.set_default_group_limits(Limits::new().min_interval(interval))
    };
    assert_wakes(
        |queue| limit(queue, DAY).and(push_for_host(queue, 0)).and(push_for_host(queue, 1)).and(queue.pop()),
        |queue, _| limit(queue, MOMENT),
    )
}

#[test]
fn for_a_free_place_in_a_group() -> Outcome {
    assert_wakes(
        |queue| {
            queue.set_group_limits("host", Limits::new().max_running(1))?;
            push_for_host(queue, 0).and(push_for_host(queue, 1)).map(|_| claim_now(queue))
        },
        |_, claim| claim.ack(),
    )
}

#[test]
fn for_the_end_of_another_consumers_lease() -> Outcome {
    let dir = tempdir()?;
    let queue = Store::open(dir.path())?.queue_with::<u32>("numbers", QueueOptions::new().lease(MOMENT))?;
    let consumers = [(); 2].map(|()| blocked(&queue, |queue| queue.claim().unwrap().unwrap()));
    queue.push(&1)?;
    let claims = consumers.map(Pending::join);
    assert_eq!(sorted(claims.iter().map(|claim| claim.attempt())), [1, 2]);
    Ok(())
}

#[test]
fn each_consumer_wakes_for_its_share_of_delayed_jobs() -> Outcome {
    let dir = tempdir()?;
    let queue = PersistentQueue::<u32>::open(dir.path())?;
    let consumers = [(); 4].map(|()| blocked(&queue, |queue| queue.pop()));
    for job in [1, 1, 2, 3] {
        queue.push_with(&job, JobOptions::new().delay(job * MOMENT))?;
    }
    assert_eq!(sorted(consumers.map(|consumer| consumer.join().unwrap())), [1, 1, 2, 3].map(Some));
    Ok(())
}

#[test]
fn an_idle_worker_wakes_for_a_delayed_job_while_the_other_is_busy() -> Outcome {
    let dir = tempdir()?;
    let (store, gate) = (Store::open(dir.path())?, Gate::new());
    let (first, second) = (store.queue::<u32>("first")?, store.queue::<u32>("second")?);
    let pool = store.pool(2).serve(&first, gate.handler()).serve(&second, gate.handler()).start()?;
    second.push_with(&2, JobOptions::new().delay(2 * MOMENT))?;
    first.push_with(&1, JobOptions::new().delay(MOMENT))?;
    assert_eq!(sorted([gate.arrival(), gate.arrival()]), [1, 2]);
    gate.let_through(2);
    finish(pool);
    Ok(())
}

#[test]
fn a_timeout_ends_on_either_clock() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    assert!(queue.claim_timeout(MOMENT)?.is_none());
    let consumer = blocked(&queue, |queue| queue.pop_timeout(DAY));
    store.clock.advance(DAY);
    assert_eq!(consumer.join()?, None);
    Ok(())
}

#[test]
fn the_longest_timeout_simply_waits() -> Outcome {
    let store = Fixture::new();
    let consumer = blocked(&store.numbers(), |queue| queue.pop_timeout(Duration::MAX));
    store.numbers().push(&1)?;
    assert_eq!(consumer.join()?, Some(1));
    Ok(())
}

#[test]
fn deleting_the_queue_or_closing_the_store_wakes_with_the_reason() -> Outcome {
    let store = Fixture::new();
    let consumer = blocked(&store.numbers(), |queue| queue.pop());
    store.delete_queue("numbers")?;
    assert_fails!(consumer.join(), Error::QueueDeleted);

    let consumer = blocked(&store.numbers(), |queue| queue.pop());
    store.close()?;
    assert_fails!(consumer.join(), Error::StoreClosed);
    Ok(())
}
