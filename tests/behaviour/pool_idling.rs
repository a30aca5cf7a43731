//! What a pool waits for before it is idle.

use sledq::{Backoff, Ending, Failure, JobOptions, Limits, QueueOptions};

use crate::support::*;

#[test]
fn delays_snoozes_and_spent_budgets_do_not_keep_a_pool() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_group_limits("endless", Limits::new().budget(1))?;
    let tomorrow = queue.push_with(&1, JobOptions::new().delay(DAY))?;
    queue.push_with(&2, JobOptions::new().after(&[tomorrow]))?;
    queue.push(&3)?;
    (4..7).try_for_each(|number| queue.push_with(&number, JobOptions::new().group("endless")).map(drop))?;
    let pool = store
        .pool(2)
        .serve(&queue, |number, _| if number == 3 { Err(Failure::snooze(HOUR)) } else { Ok(()) });
    let pool = pool.start()?;
    assert_eq!(spawn(move || pool.wait_until_idle()).join()?.ending(), Ending::Idle);
    assert_eq!(census(&queue), "2 ready, 2 scheduled, 1 completed, 1 waiting");
    Ok(())
}

#[test]
fn a_backoff_a_rate_and_a_pause_do_keep_it() -> Outcome {
    for obstacle in 0..3 {
        let (store, log) = (Fixture::new(), Mailbox::new());
        let queue = store.queue_with::<u32>("numbers", QueueOptions::new().backoff(Backoff::fixed(HOUR)))?;
        let push = |number, group| queue.push_with(&number, JobOptions::new().group(group));
        push(1, "a")?;
        match obstacle {
            0 => {}
            1 => push(2, "a").and(queue.set_group_limits("a", Limits::new().min_interval(HOUR)))?,
            _ => push(2, "b").and(queue.pause_group("b", start() + HOUR))?,
        }
        let seen = log.clone();
        let pool = store.pool(1).serve(&queue, move |number, work| {
            seen.post(number);
            if obstacle == 0 && work.attempt() == 1 { Err(Failure::retry("busy")) } else { Ok(()) }
        });
        let pool = pool.start()?;
        let waiting = spawn(move || pool.wait_until_idle());
        log.next();
        wait_until(|| queue.counts().running == 0);
        store.clock.advance(HOUR);
        waiting.join()?;
        assert_eq!((obstacle, log.take_all().len(), queue.counts().unfinished()), (obstacle, 1, 0));
    }
    Ok(())
}

#[test]
fn a_job_that_runs_elsewhere_keeps_it_since_more_may_follow() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let claim = claim_now(&queue);
    let pool = store.pool(1).serve(&queue, |_, _| Ok(())).start()?;
    let waiting = spawn(move || pool.wait_until_idle());
    let mut commit = store.transaction();
    commit.push(&queue, &2)?;
    commit.ack(claim);
    commit.commit()?;
    waiting.join()?;
    assert_eq!(census(&queue), "2 completed");
    Ok(())
}
