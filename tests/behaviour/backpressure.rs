//! A `SizedQueue` behaves as Ruby's does.

use sledq::{Error, JobId, JobOptions, SizedQueue};

use crate::support::*;

/// A queue of `[1, 2]`, which is all that it may hold.
fn full(store: &Fixture) -> SizedQueue<u32> {
    let queue = store.sized_queue("numbers", 2).unwrap();
    queue.push_batch(&[1, 2]).unwrap();
    queue
}

fn blocked_push(queue: &SizedQueue<u32>, job: u32) -> Pending<sledq::Result<JobId>> {
    blocked(queue, move |queue| queue.push(&job))
}

#[test]
fn a_full_queue_refuses_those_who_will_not_wait() {
    let store = Fixture::new();
    let queue = full(&store);
    assert_fails!(queue.try_push(&3), Error::Full { max: 2, .. });
    assert_fails!(queue.push_timeout(&3, NO_TIME), Error::Full { max: 2, .. });

    let pusher = blocked(&queue, |queue| queue.push_timeout(&3, HOUR));
    store.clock.advance(HOUR);
    assert_fails!(pusher.join(), Error::Full { max: 2, .. });
    assert_eq!(drain(&queue), [1, 2]);
}

#[test]
fn a_pop_lets_one_pusher_in() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let pushers = [blocked_push(&queue, 3), blocked_push(&queue, 3)];
    queue.pop()?;
    wait_until(|| queue.len() == 2 && queue.num_waiting() == 1);
    queue.pop()?;
    pushers.into_iter().try_for_each(|pusher| pusher.join().map(drop))?;
    assert_eq!(drain(&queue), [3, 3]);
    Ok(())
}

#[test]
fn clearing_wakes_pushers() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let pusher = blocked_push(&queue, 3);
    assert_eq!(queue.clear()?, 2);
    pusher.join()?;
    assert_eq!(drain(&queue), [3]);
    Ok(())
}

#[test]
fn cancelling_a_job_wakes_a_pusher() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue("numbers", 1)?;
    let id = queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    let pusher = blocked_push(&queue, 2);
    store.cancel(id)?;
    pusher.join()?;
    assert_eq!(drain(&queue), [2]);
    Ok(())
}

#[test]
fn raising_the_bound_wakes_pushers() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let pushers = [blocked_push(&queue, 3), blocked_push(&queue, 4)];
    queue.set_max(4)?;
    pushers.into_iter().try_for_each(|pusher| pusher.join().map(drop))?;
    assert_eq!((queue.max(), sorted(drain(&queue))), (4, vec![1, 2, 3, 4]));
    Ok(())
}

#[test]
fn lowering_the_bound_keeps_the_excess() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    assert_fails!(queue.set_max(0), Error::Invalid { .. });
    queue.set_max(1)?;
    assert_eq!(queue.pop()?, Some(1));
    assert_fails!(queue.try_push(&3), Error::Full { max: 1, .. });
    assert_eq!(drain(&queue), [2]);
    Ok(())
}

#[test]
fn closing_refuses_a_blocked_pusher() {
    let store = Fixture::new();
    let queue = full(&store);
    let pusher = blocked_push(&queue, 3);
    queue.close();
    assert_fails!(pusher.join(), Error::Closed { .. });
    assert_eq!(drain(&queue), [1, 2]);
}

#[test]
fn stopping_ends_every_wait_for_room() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let (pusher, sized) = (blocked_push(&queue, 3), queue.clone());
    let stage = blocked(&queue, move |_| sized.wait_for_room());
    queue.stop();
    assert_fails!(pusher.join(), Error::Stopped { .. });
    Ok(stage.join()?)
}

#[test]
fn a_batch_waits_until_all_of_it_fits() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let pusher = blocked(&queue, |queue| queue.push_batch(&[3, 4]));
    queue.pop()?;
    assert_eq!(queue.len(), 1);
    queue.pop()?;
    pusher.join()?;
    assert_eq!(drain(&queue), [3, 4]);
    Ok(())
}

#[test]
fn a_batch_that_can_never_fit_is_an_error_even_while_it_waits() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    assert_fails!(queue.push_batch(&[3, 4, 5]), Error::BatchTooLarge { jobs: 3, max: 2, .. });

    let pusher = blocked(&queue, |queue| queue.push_batch(&[3, 4]));
    queue.set_max(1)?;
    assert_fails!(pusher.join(), Error::BatchTooLarge { jobs: 2, max: 1, .. });
    Ok(())
}

#[test]
fn a_job_coming_back_is_never_refused() -> Outcome {
    let store = Fixture::new();
    let queue = full(&store);
    let claim = claim_now(&queue);
    queue.try_push(&3)?;
    claim.release()?;
    assert_eq!(drain(&queue), [1, 2, 3]);
    Ok(())
}

#[test]
fn the_bound_holds_for_every_handle_and_is_not_stored() -> Outcome {
    let mut store = Fixture::new();
    full(&store);
    assert_fails!(store.numbers().try_push(&3), Error::Full { .. });
    store.reopen();
    store.numbers().try_push(&3)?;
    assert_eq!(store.numbers().len(), 3);
    Ok(())
}
