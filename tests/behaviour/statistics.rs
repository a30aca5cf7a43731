//! Counts, lifetime totals, and how long the next job has waited.

use sledq::{JobOptions, State, Totals};

use crate::support::*;

#[test]
fn totals_count_every_move_and_outlive_the_jobs() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.leased_numbers();
    let ids = queue.push_batch(&[0; 9])?;
    queue.pop()?;
    queue.pop_batch(2)?;
    claim_now(&queue).ack()?;
    claim_now(&queue).fail("broken")?;
    claim_now(&queue).retry_after(DAY, "busy")?;
    store.cancel(ids[8])?;
    let _expired = claim_now(&queue);
    store.clock.advance(HOUR);
    claim_now(&queue).ack()?;
    assert_eq!(census(&queue), "1 ready, 1 scheduled, 2 completed, 1 failed, 1 cancelled");

    assert_eq!(queue.clear()?, 2);
    queue.purge(State::Completed, NO_TIME)?;
    store.reopen();
    let Totals { pushed, popped, claimed, completed, retried, failed, cancelled, leases_lost, .. } =
        store.numbers().stats()?.totals;
    assert_eq!((pushed, popped, claimed), (9, 3, 5));
    assert_eq!((completed, retried, failed, cancelled, leases_lost), (2, 1, 1, 1, 1));
    Ok(())
}

#[test]
fn the_wait_is_that_of_the_next_job_since_it_could_start() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let waited = || queue.stats().unwrap().next_waited;
    queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    assert_eq!(waited(), None);
    store.clock.advance(HOUR + MINUTE);
    assert_eq!(waited(), Some(MINUTE));

    queue.push_with(&2, JobOptions::new().score(-1))?;
    store.clock.advance(SECOND);
    assert_eq!(waited(), Some(SECOND));
    queue.pop()?;
    assert_eq!(waited(), Some(MINUTE + SECOND));
    Ok(())
}

#[test]
fn the_store_reports_each_queue_by_name() -> Outcome {
    let store = Fixture::new();
    store.queue("mail")?.push_batch(&[1, 2])?;
    store.queue::<u32>("backups")?.pause()?;
    let stats = store.stats()?;
    let rows = stats.iter().map(|stats| (stats.name.as_str(), stats.paused, stats.counts.ready));
    assert_eq!(Vec::from_iter(rows), [("backups", true, 0), ("mail", false, 2)]);
    Ok(())
}
