//! Jobs that are removed because they have not started in time.

use std::time::Duration;

use sledq::{Event, EventKind, JobOptions, PersistentQueue, QueueOptions, State};

use crate::support::*;

fn hourly(store: &Fixture) -> PersistentQueue<u32> {
    store.queue_with("numbers", QueueOptions::new().expire_after(HOUR)).unwrap()
}

fn expired(queue: &PersistentQueue<u32>) -> u64 {
    queue.stats().unwrap().totals.expired
}

#[test]
fn a_job_expires_at_its_time_and_not_before() -> Outcome {
    let store = Fixture::new();
    let queue = hourly(&store);
    queue.push_batch(&[1, 2])?;
    store.clock.advance(MINUTE);
    queue.push(&3)?;
    store.clock.advance(59 * MINUTE - INSTANT);
    assert_eq!(queue.try_pop()?, Some(1));
    store.clock.advance(INSTANT);
    assert_eq!((drain(&queue), expired(&queue)), (vec![3], 1));
    Ok(())
}

#[test]
fn jobs_go_although_nobody_takes_from_their_queue() -> Outcome {
    let store = Fixture::new();
    let queue = hourly(&store);
    queue.pause()?;
    // It runs dry between the rounds.
    for round in 1..=3 {
        queue.push_batch(&Vec::from_iter(0..many(20_000)))?;
        queue.push_with(&0, JobOptions::new().score(-1).delay(DAY))?;
        store.clock.advance(HOUR);
        wait_until(|| expired(&queue) == round * u64::from(many(20_000) + 1));
        assert_eq!((queue.len(), queue.stats()?.bytes), (0, 0));
        store.clock.advance(DAY);
    }
    Ok(())
}

#[test]
fn a_jobs_own_time_replaces_its_queues_and_is_stored() -> Outcome {
    let mut store = Fixture::new();
    let queue = hourly(&store);
    for (number, time) in [(1, Duration::MAX), (2, MINUTE), (3, DAY)] {
        queue.push_with(&number, JobOptions::new().expire_after(time))?;
    }
    queue.push(&4)?;
    store.queue("plain")?.push_with(&5, JobOptions::new().expire_after(MINUTE).group("g"))?;
    store.reopen_after(HOUR);
    store.clock.advance(NO_TIME);
    wait_until(|| expired(&store.numbers()) == 2 && expired(&store.queue("plain").unwrap()) == 1);
    assert_eq!(drain(&store.numbers()), [1, 3]);
    Ok(())
}

#[test]
fn a_running_attempt_goes_on_but_gets_no_retry() -> Outcome {
    let store = Fixture::new();
    let queue = hourly(&store);
    queue.push_batch(&[1, 2])?;
    let (first, second) = (claim_now(&queue), claim_now(&queue));
    store.clock.advance(DAY);
    first.ack()?;
    second.retry_after(NO_TIME, "again")?;
    assert_eq!((drain(&queue), expired(&queue), &*census(&queue)), (vec![], 1, "1 completed"));
    Ok(())
}

#[test]
fn a_new_time_applies_to_the_jobs_that_are_there_and_can_be_removed() -> Outcome {
    let store = Fixture::new();
    store.numbers().push(&1)?;
    store.clock.advance(DAY);
    store.numbers().push(&2)?;
    let queue = hourly(&store);
    wait_until(|| expired(&queue) == 1);
    store.queue_with::<u32>("numbers", QueueOptions::new().expire_after(Duration::MAX))?;
    store.clock.advance(DAY);
    assert_eq!((queue.settings()?.expire_after(), drain(&queue)), (None, vec![2]));
    Ok(())
}

#[test]
fn an_expiry_is_an_event_frees_its_key_and_cancels_what_depends_on_it() -> Outcome {
    let store = Fixture::new();
    let (queue, events) = (hourly(&store), store.events(100));
    let id = queue.push_unique("key", &1, JobOptions::new())?.id();
    let dependent = store.queue("later")?.push_with(&2, JobOptions::new().after(&[id]))?;
    store.clock.advance(HOUR);
    wait_until(|| expired(&queue) == 1 && store.stored(dependent).state() == State::Cancelled);
    let is_expiry =
        |event| matches!(event, Event::Job(event) if (event.kind(), event.id()) == (EventKind::Expired, id));
    while !is_expiry(events.recv_timeout(WATCHDOG)?) {}
    assert_eq!(queue.key_holder("key")?, None);
    Ok(())
}

#[test]
fn a_job_that_waits_for_another_expires_too() -> Outcome {
    let store = Fixture::new();
    let (queue, first) = (hourly(&store), store.queue("first")?);
    queue.push_with(&2, JobOptions::new().after(&[first.push(&1)?]))?;
    store.clock.advance(HOUR);
    wait_until(|| expired(&queue) == 1);
    claim_now(&first).ack()?;
    assert_eq!(drain(&queue), [0_u32; 0]);
    store.verify()?;
    Ok(())
}

#[test]
fn an_expiry_makes_room_and_ends_a_closed_queue() -> Outcome {
    let store = Fixture::new();
    let (queue, _sized) = (hourly(&store), store.sized_queue::<u32>("numbers", 1)?);
    queue.push_with(&1, JobOptions::new().delay(DAY))?;
    let pusher = blocked(&queue, |queue| queue.push_with(&2, JobOptions::new().delay(DAY)));
    store.clock.advance(HOUR);
    pusher.join()?;
    queue.close();
    let taker = blocked(&queue, |queue| queue.pop());
    store.clock.advance(HOUR);
    assert_eq!(taker.join()?, None);
    Ok(())
}

#[test]
fn a_pool_and_a_receiver_get_no_expired_job() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) = store.channel_with("numbers", QueueOptions::new().expire_after(HOUR))?;
    let send_old_and_new = || {
        sender.send(1).unwrap();
        store.clock.advance(HOUR);
        sender.send(2_u32).unwrap();
    };
    send_old_and_new();
    assert_eq!(Vec::from_iter(receiver.try_iter()), [2]);
    send_old_and_new();
    let (seen, posts) = (Mailbox::new(), store.numbers());
    let post = seen.clone();
    finish(
        store
            .pool(2)
            .serve(&posts, move |number, _| {
                post.post(number);
                Ok(())
            })
            .start()?,
    );
    assert_eq!(seen.take_all(), [2]);
    Ok(())
}

#[test]
fn an_export_keeps_the_times() -> Outcome {
    let (store, copy) = (Fixture::new(), Fixture::new());
    let queue = hourly(&store);
    queue.push(&1)?;
    queue.push_with(&2, JobOptions::new().expire_after(MINUTE))?;
    copy.import(export_of(&store).as_bytes())?;
    for (time, gone) in [(MINUTE, 1), (HOUR, 2)] {
        copy.clock.advance(time);
        wait_until(|| expired(&copy.numbers()) == gone);
    }
    Ok(())
}
