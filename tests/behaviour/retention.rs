//! Finished jobs are kept by count and by age.

use sledq::{PersistentQueue, QueueOptions, Retention, State};

use crate::support::*;

fn complete(queue: &PersistentQueue<u32>, job: u32) -> sledq::Result<()> {
    queue.push(&job).and_then(|_| claim_now(queue).ack())
}

fn fail(queue: &PersistentQueue<u32>, job: u32) -> sledq::Result<()> {
    queue.push(&job).and_then(|_| claim_now(queue).fail("broken"))
}

#[test]
fn by_default_only_completed_jobs_without_a_result_go_and_of_those_the_newest_thousand_stay() -> Outcome {
    let store = Fixture::new();
    let (queue, with_results) = (store.numbers(), store.queue("with results")?);
    for job in 0..1100 {
        complete(&queue, job)?;
        fail(&queue, job)?;
        store.cancel(queue.push(&job)?)?;
        with_results.push(&job)?;
        claim_now(&with_results).ack_with(&job)?;
    }
    store.clock.advance(365 * DAY);
    assert_eq!(census(&queue), "1000 completed, 1100 failed, 1100 cancelled");
    assert_eq!(census(&with_results), "1100 completed");
    assert_eq!(listed(&queue, State::Completed), Vec::from_iter(100..1100));
    Ok(())
}

#[test]
fn with_a_count_of_zero_only_the_total_remembers() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("numbers", QueueOptions::new().keep_completed(Retention::newest(0)))?;
    complete(&queue, 1)?;
    assert_eq!((census(&queue).as_str(), queue.stats()?.totals.completed), ("", 1));
    Ok(())
}

#[test]
fn old_jobs_go_on_time_though_nobody_uses_the_queue() -> Outcome {
    let mut store = Fixture::new();
    let queue =
        store.queue_with("numbers", QueueOptions::new().keep_failed(Retention::all().max_age(DAY)))?;
    fail(&queue, 1)?;
    store.clock.advance(HOUR);
    fail(&queue, 2)?;

    store.clock.advance(DAY - HOUR - INSTANT);
    assert_eq!(listed(&queue, State::Failed), [1, 2]);
    store.clock.advance(INSTANT);
    assert_eq!(listed(&queue, State::Failed), [2]);
    store.reopen_after(HOUR);
    wait_until(|| store.stats().unwrap()[0].counts.failed == 0);
    Ok(())
}

#[test]
fn a_tighter_rule_takes_effect_at_once() -> Outcome {
    let store = Fixture::new();
    (1..=5).try_for_each(|job| fail(&store.numbers(), job))?;
    let queue = store.queue_with::<u32>("numbers", QueueOptions::new().keep_failed(Retention::newest(2)))?;
    assert_eq!(listed(&queue, State::Failed), [4, 5]);
    Ok(())
}
