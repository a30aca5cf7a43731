//! Any job can be looked up, awaited and steered by its id.

use sledq::{Error, JobOptions, Priority, State};

use crate::support::*;

#[test]
fn a_lookup_tells_a_jobs_whole_story() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_with(&7, JobOptions::new().score(5).priority(Priority::Low).group("tenant"))?;
    store.clock.advance(MINUTE);
    claim_now(&queue).retry_after(HOUR, "busy")?;
    store.reopen();

    let job = store.stored(id);
    assert_eq!((job.id(), job.queue(), job.group()), (id, "numbers", Some("tenant")));
    assert_eq!((job.state(), job.score(), job.attempts()), (State::Scheduled, 5 + (1 << 40), 1));
    assert_eq!((job.created(), job.updated()), (start(), start() + MINUTE));
    assert_eq!(job.due(), Some(start() + MINUTE + HOUR));
    assert_eq!((job.payload()?, job.result::<u32>()?), (7_u32, None));
    let [error] = job.errors() else { panic!("{:?}", job.errors()) };
    assert_eq!((error.attempt(), error.at(), error.message()), (1, start() + MINUTE, "busy"));
    Ok(())
}

#[test]
fn every_job_is_found_among_many_with_random_scores() -> Outcome {
    let mut store = Fixture::new();
    let (queues, mut random) = ([store.numbers(), store.queue("other")?], fastrand::Rng::with_seed(2));
    let push = |job: u32| queues[job as usize % 2].push_with(&job, JobOptions::new().score(random.i64(..)));
    let ids = (0..6000).map(push).collect::<Result<Vec<_>, _>>()?;
    let popped = queues[0].pop_batch(1000)?;
    store.reopen();

    for (job, id) in (0..).zip(ids).step_by(7) {
        let found = store.job(id)?.map(|found| found.payload::<u32>()).transpose()?;
        assert_eq!(found, (!popped.contains(&job)).then_some(job));
    }
    Ok(())
}

#[test]
fn waiting_gives_the_finished_job_or_nothing_or_an_error() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[1, 2])?;
    assert!(store.wait_for_job(ids[0], SECOND / 1000)?.is_none());

    let [acked, popped] = [ids[0], ids[1]].map(|id| {
        let store = store.clone();
        spawn(move || store.wait_for_job(id, DAY))
    });
    claim_now(&queue).ack_with(&10_u32)?;
    assert_eq!(acked.join()?.unwrap().result()?, Some(10_u32));
    queue.pop()?;
    assert_fails!(popped.join(), Error::NoSuchJob { id, .. } if id == ids[1]);
    Ok(())
}

#[test]
fn any_unfinished_job_can_be_cancelled_once_and_then_retried() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = [queue.push(&1)?, queue.push(&2)?, queue.push_with(&3, JobOptions::new().delay(DAY))?];
    let running = claim_now(&queue);
    assert_eq!(ids.map(|id| store.retry(id).unwrap()), [false; 3]);

    assert_eq!(ids.map(|id| store.cancel(id).unwrap()), [true; 3]);
    assert_eq!(ids.map(|id| store.cancel(id).unwrap()), [false; 3]);
    assert_eq!(census(&queue), "3 cancelled");

    assert_eq!(ids.map(|id| store.retry(id).unwrap()), [true; 3]);
    assert_fails!(running.ack(), Error::LeaseLost);
    assert_eq!(drain(&queue), [1, 2, 3]);
    Ok(())
}

#[test]
fn rescheduling_moves_a_job_either_way() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let (ready, delayed) = (queue.push(&1)?, queue.push_with(&2, JobOptions::new().delay(DAY))?);
    assert!(store.reschedule(ready, start() + HOUR)? && store.reschedule(delayed, start())?);
    assert_eq!(drain(&queue), [2]);
    store.clock.advance(HOUR);
    let running = claim_now(&queue);
    assert!(!store.reschedule(running.id(), start() + DAY)?);
    Ok(())
}

#[test]
fn a_new_score_changes_the_order_but_not_the_due_time() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[1, 2, 3])?;
    let delayed = queue.push_with(&4, JobOptions::new().delay(HOUR))?;
    assert!(store.set_score(ids[0], 1)? && store.set_score(ids[2], -1)? && store.set_score(delayed, -2)?);
    assert_eq!(queue.pop()?, Some(3));
    store.clock.advance(HOUR);
    assert_eq!(drain(&queue), [4, 2, 1]);
    assert!(!store.set_score(delayed, 0)?);
    Ok(())
}

#[test]
fn bulk_retries_and_purges_go_by_state_and_age() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for job in [1, 2, 3] {
        queue.push_batch(&[job; 700])?;
        queue.claim_batch(700)?.into_iter().try_for_each(|claim| claim.fail("down"))?;
        store.clock.advance(DAY);
    }
    assert_eq!(queue.purge(State::Failed, 3 * DAY)?, 700);
    assert_eq!(queue.retry_all(State::Failed, 2 * DAY)?, 700);
    assert_eq!((listed(&queue, State::Ready), listed(&queue, State::Failed)), (vec![2; 700], vec![3; 700]));

    assert_fails!(queue.purge(State::Running, DAY), Error::Invalid { .. });
    assert_fails!(queue.retry_all(State::Completed, DAY), Error::Invalid { .. });
    Ok(())
}

#[test]
fn a_pause_is_stored_and_stops_only_the_taking() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().pause()?;
    store.numbers().push(&1)?;
    store.reopen();
    let queue = store.numbers();
    assert_eq!((queue.is_paused(), queue.try_pop()?), (true, None));
    queue.resume()?;
    assert_eq!((queue.is_paused(), queue.try_pop()?), (false, Some(1)));
    Ok(())
}
