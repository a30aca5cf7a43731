//! A queue can be read in order, whole or a page at a time, without being changed.

use sledq::{Cursor, Error, Job, JobOptions, QueueOptions, Retention, State};

use crate::support::*;

#[test]
fn a_whole_listing_goes_state_by_state_and_takes_nothing() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[7, 6, 5, 4])?;
    store.cancel(ids[0])?;
    claim_now(&queue).fail("broken")?;
    claim_now(&queue).ack()?;
    let _running = claim_now(&queue);
    queue.push_with(&3, JobOptions::new().delay(DAY))?;
    queue.push_with(&2, JobOptions::new().delay(HOUR))?;
    queue.push_with(&1, JobOptions::new().score(5))?;
    queue.push_with(&0, JobOptions::new().score(-5))?;

    let before = queue.stats()?;
    let line = |job: Job| format!("{} {}", job.payload::<u32>().unwrap(), job.state());
    assert_eq!(
        queue.all_jobs().map(|job| job.map(line)).collect::<Result<Vec<_>, _>>()?.join(", "),
        "0 ready, 1 ready, 2 scheduled, 3 scheduled, 4 running, 5 completed, 6 failed, 7 cancelled"
    );
    assert_eq!(queue.stats()?, before);
    Ok(())
}

#[test]
fn completed_jobs_come_oldest_first_with_or_without_a_result() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.queue_with("numbers", QueueOptions::new().keep_completed(Retention::all()))?;
    let jobs = Vec::from_iter(0..many(5000).max(1200));
    queue.push_batch(&jobs)?;
    while let Some(claim) = queue.try_claim()? {
        if claim.is_multiple_of(3) { claim.ack_with("result")? } else { claim.ack()? }
    }
    store.reopen();
    assert_eq!(listed(&store.numbers(), State::Completed), jobs);
    Ok(())
}

#[test]
fn pages_miss_and_repeat_nothing_while_the_queue_is_in_use() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&Vec::from_iter(0..3000))?;

    let mut seen = Vec::new();
    let mut page: Vec<Job> = queue.jobs(State::Ready).take(700).collect::<Result<_, _>>()?;
    while let Some(last) = page.last() {
        seen.extend(page.iter().map(|job| job.payload::<u32>().unwrap()));
        let token = last.cursor().to_string();
        store.cancel(last.id())?;
        queue.pop_batch(100)?;
        queue.push_with(&9999, JobOptions::new().score(-1))?;
        page = queue.jobs(State::Ready).after(token.parse()?).take(700).collect::<Result<_, _>>()?;
    }
    assert_eq!(seen, Vec::from_iter(0..3000));
    assert_fails!("page 2".parse::<Cursor>(), Error::Invalid { .. });
    Ok(())
}

#[test]
fn a_cursor_outlives_a_reopen_and_crosses_groups_and_states() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    for (job, group) in [(1, "a"), (3, "b"), (2, "a")] {
        queue.push_with(&job, JobOptions::new().group(group))?;
    }
    queue.push_with(&4, JobOptions::new().delay(HOUR))?;
    let first = queue.all_jobs().next().unwrap()?;
    // Which group is listed first is up to the backend.
    let (cursor, expected) = (first.cursor(), if first.group() == Some("a") { [2, 3, 4] } else { [1, 2, 4] });

    store.reopen();
    let rest = store.numbers().all_jobs().after(cursor).map(|job| job?.payload());
    assert_eq!(rest.collect::<Result<Vec<u32>, _>>()?, expected);
    Ok(())
}
