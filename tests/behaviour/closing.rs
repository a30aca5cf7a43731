//! `close` lets a queue drain, as in Ruby. `stop` ends it at once and keeps the jobs.

use sledq::{Error, JobOptions};

use crate::support::*;

#[test]
fn a_closed_queue_refuses_pushes_and_drains() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2])?;
    store.numbers().close();

    assert!(queue.is_closed());
    assert_fails!(queue.push(&3), Error::Closed { queue, .. } if queue == "numbers");
    assert_eq!(queue.iter().collect::<Result<Vec<_>, _>>()?, [1, 2]);
    assert_eq!(queue.pop()?, None);
    assert!(queue.claim_batch(5)?.is_empty());
    Ok(())
}

#[test]
fn closing_wakes_every_consumer() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let consumers = [(); 4].map(|()| blocked(&queue, |queue| queue.pop()));
    assert_eq!(queue.num_waiting(), 4);
    queue.close();
    assert_eq!(consumers.map(|consumer| consumer.join().unwrap()), [None; 4]);
    assert_eq!(queue.num_waiting(), 0);
    Ok(())
}

#[test]
fn a_closed_queue_waits_for_its_scheduled_jobs() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    queue.close();
    let consumer = blocked(&queue, |queue| queue.iter().collect::<Result<Vec<_>, _>>());
    store.clock.advance(HOUR);
    assert_eq!(consumer.join()?, [1]);
    Ok(())
}

#[test]
fn a_closed_queue_ends_for_everyone_at_its_last_ack() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    queue.close();
    let claim = claim_now(&queue);
    let consumers = [(); 3].map(|()| blocked(&queue, |queue| queue.pop()));
    claim.ack()?;
    assert_eq!(consumers.map(|consumer| consumer.join().unwrap()), [None; 3]);
    Ok(())
}

#[test]
fn stopping_wakes_consumers_and_lets_held_claims_commit() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let claim = claim_now(&queue);
    let consumer = blocked(&queue, |queue| queue.pop());
    queue.stop();
    assert_eq!(consumer.join()?, None);

    let mut tx = store.transaction();
    tx.push(&queue, &2)?;
    tx.ack(claim);
    tx.commit()?;
    assert_eq!(queue.pop()?, None);
    assert_eq!(census(&queue), "1 ready, 1 completed");
    Ok(())
}

#[test]
fn a_reopen_undoes_both() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().push(&1)?;
    store.numbers().close();
    store.numbers().stop();
    store.reopen();
    store.numbers().push(&2)?;
    assert_eq!(drain(&store.numbers()), [1, 2]);
    Ok(())
}
