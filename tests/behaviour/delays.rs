//! A job can wait for a time on the wall clock.

use std::time::Duration;

use sledq::{JobOptions, State};

use crate::support::*;

#[test]
fn a_delayed_job_starts_at_its_time_and_not_before() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    assert_eq!((queue.len(), census(&queue).as_str()), (1, "1 scheduled"));

    store.clock.advance(HOUR - INSTANT);
    assert_eq!(queue.try_pop()?, None);
    store.clock.advance(INSTANT);
    assert_eq!(census(&queue), "1 scheduled", "counting moves nothing");
    assert_eq!(queue.try_pop()?, Some(1));
    Ok(())
}

#[test]
fn a_time_in_the_past_means_now() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_with(&1, JobOptions::new().run_at(start() - DAY))?;
    queue.push_with(&2, JobOptions::new().delay(NO_TIME))?;
    assert_eq!(listed(&queue, State::Ready), [1, 2]);
    Ok(())
}

#[test]
fn the_longest_delay_does_not_wrap_around() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_with(&1, JobOptions::new().delay(Duration::MAX))?;
    queue.push_with(&2, JobOptions::new().run_at(start() + 1000 * 365 * DAY))?;
    store.clock.advance(100 * 365 * DAY);
    assert_eq!(queue.try_pop()?, None);
    assert_eq!(census(&queue), "2 scheduled");
    Ok(())
}

#[test]
fn due_jobs_go_by_score_however_many_fell_due() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let jobs = many(5000).max(500);
    for job in 1..=jobs {
        queue.push_with(&job, JobOptions::new().delay(job * SECOND).score(-i64::from(job)))?;
    }
    store.clock.advance(DAY);
    assert_eq!(drain(&queue), Vec::from_iter((1..=jobs).rev()));
    Ok(())
}

#[test]
fn a_delay_runs_on_while_the_store_is_closed() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().push_with(&1, JobOptions::new().delay(HOUR))?;
    store.numbers().push_with(&2, JobOptions::new().delay(DAY))?;
    store.reopen_after(HOUR);
    assert_eq!(drain(&store.numbers()), [1]);
    Ok(())
}

#[test]
fn a_delay_follows_the_wall_clock_when_that_is_set() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    store.clock.set(start() - DAY);
    store.clock.advance(HOUR);
    assert_eq!(queue.try_pop()?, None);
    store.clock.set(start() + HOUR);
    assert_eq!(queue.try_pop()?, Some(1));
    Ok(())
}
