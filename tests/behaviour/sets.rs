//! Taking and settling many jobs in one call.

use std::sync::mpsc::RecvError;

use sledq::{Error, JobOptions, State, Take};

use crate::support::*;

#[test]
fn a_set_ends_at_its_number_or_its_bytes() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue("pages")?;
    queue.push_batch(&[100, 100, 100, 100, 100, 50_000, 100, 100].map(|len| "x".repeat(len)))?;
    let next = |take| queue.pop_many(take).unwrap().unwrap().len();
    assert_eq!(next(Take::up_to(2)), 2);
    assert_eq!([(); 4].map(|()| next(Take::up_to(9).bytes(250))), [2, 1, 1, 2]);
    assert_fails!(queue.pop_many(Take::up_to(0)), Error::Invalid { .. });
    Ok(())
}

#[test]
fn an_empty_queue_and_one_that_has_ended_differ() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for take in [Take::up_to(5), Take::up_to(5).linger(MINUTE)] {
        let taker = blocked(&queue, move |queue| queue.pop_many(take.timeout(HOUR)));
        store.clock.advance(HOUR);
        assert_eq!(taker.join()?, Some(vec![]));
    }
    let takers = [NO_TIME, MINUTE]
        .map(|time| blocked(&queue, move |queue| queue.pop_many(Take::up_to(5).linger(time))));
    queue.close();
    assert_eq!(takers.map(|taker| taker.join().unwrap()), [None, None]);
    Ok(())
}

#[test]
fn a_set_lingers_from_its_first_job_and_holds_none_meanwhile() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let taker = blocked(&queue, |queue| queue.pop_many(Take::up_to(5).linger(MINUTE)));
    store.clock.advance(HOUR);
    queue.push(&1)?;
    store.clock.advance(MINUTE - SECOND);
    queue.push(&2)?;
    assert_eq!(census(&queue), "2 ready");
    store.clock.advance(SECOND);
    assert_eq!(taker.join()?, Some(vec![1, 2]));
    Ok(())
}

#[test]
fn lingering_ends_when_no_more_can_join() -> Outcome {
    let lingering = Take::up_to(3).linger(HOUR);
    type Event = fn(&Fixture) -> Outcome;
    let ends: [(Take, Event, &[u32]); 5] = [
        (lingering, |store| Ok(store.numbers().push_batch(&[2, 3, 4]).map(drop)?), &[1, 2, 3]),
        (lingering.bytes(2), |store| Ok(store.numbers().push_batch(&[2, 3]).map(drop)?), &[1, 2]),
        (
            lingering,
            |store| {
                store.numbers().close();
                Ok(())
            },
            &[1],
        ),
        (lingering, |store| Ok(store.sized_queue::<u32>("numbers", 2)?.push(&2).map(drop)?), &[1, 2]),
        (
            lingering.timeout(MINUTE),
            |store| {
                store.clock.advance(MINUTE);
                Ok(())
            },
            &[1],
        ),
    ];
    for (take, end, taken) in ends {
        let store = Fixture::new();
        store.numbers().push(&1)?;
        let taker = blocked(&store.numbers(), move |queue| queue.pop_many(take));
        end(&store)?;
        assert_eq!(taker.join()?.unwrap(), taken);
    }
    Ok(())
}

#[test]
fn lingering_ends_before_jobs_are_dropped_or_expire() -> Outcome {
    let (store, take) = (Fixture::new(), Take::up_to(9).linger(DAY));
    let options = sledq::QueueOptions::new().max_bytes(1000).when_full(sledq::WhenFull::DropOldest);
    let capped = store.queue_with("capped", options)?;
    capped.push(&"a".repeat(400))?;
    let taker = blocked(&capped, move |queue| queue.pop_many(take));
    capped.push(&"b".repeat(400))?;
    assert_eq!(taker.join()?.unwrap().len(), 2);

    store.numbers().push_with(&1, JobOptions::new().expire_after(HOUR))?;
    let taker = blocked(&store.numbers(), move |queue| queue.pop_many(take));
    store.clock.advance(HOUR / 2);
    assert_eq!(taker.join()?, Some(vec![1]));
    Ok(())
}

#[test]
fn one_call_settles_all() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2, 3, 4, 5, 6, 7])?;
    let mut set = set_now(&queue, 10);
    let (released, failed, retried) = (set.split_off(6), set.split_off(5), set.split_off(3));
    let (even, odd) = set.partition(|number| number % 2 == 0);
    assert_eq!([odd.ack()?, retried.retry("later")?, failed.fail("never")?, released.release()?], [[]; 4]);
    drop(even);
    assert_eq!(listed(&queue, State::Completed), [1, 3]);
    assert_eq!(sorted(listed(&queue, State::Scheduled)), [2, 4, 5]);
    assert_eq!((listed(&queue, State::Failed), claim_now(&queue).attempt()), (vec![6], 1));
    let totals = queue.stats()?.totals;
    assert_eq!((totals.claimed, totals.completed), (8, 2));
    Ok(())
}

#[test]
fn an_ack_settles_those_still_held_and_names_the_others() -> Outcome {
    let store = Fixture::new();
    let queue = store.leased_numbers();
    let ids = queue.push_batch(&[1, 2, 3])?;
    let set = set_now(&queue, 10);
    store.cancel(ids[1])?;
    assert_eq!(set.extend(HOUR)?, [ids[1]]);
    store.clock.advance(30 * MINUTE);
    assert_eq!(set.ack()?, [ids[1]]);
    assert_eq!(census(&queue), "2 completed, 1 cancelled");
    Ok(())
}

#[test]
fn a_job_that_cannot_be_decoded_costs_no_other() -> Outcome {
    let store = Fixture::new();
    let json = sledq::QueueOptions::new().codec(sledq::Codec::Json);
    let any = store.queue_with("numbers", json)?;
    any.push_batch(&[1.into(), "two".into(), serde_json::Value::from(3)])?;
    let take = || store.numbers().pop_many(Take::up_to(10));
    assert_eq!(take()?, Some(vec![1]));
    assert_fails!(take(), Error::Decode { .. });
    assert_eq!(take()?, Some(vec![3]));
    Ok(())
}

#[test]
fn a_received_set_stays_stored_until_its_thread_receives_again() -> Outcome {
    let store = Fixture::new();
    let (sender, receiver) = store.channel::<u32>("numbers")?;
    (1..=6).try_for_each(|number| sender.send(number))?;
    assert_eq!(
        (receiver.recv_many(Take::up_to(3))?, &*census(&store.numbers())),
        (vec![1, 2, 3], "3 ready, 3 running")
    );
    assert_eq!((receiver.recv()?, &*census(&store.numbers())), (4, "2 ready, 1 running"));
    drop(sender);
    let lingering = Take::up_to(3).linger(HOUR);
    assert_eq!(receiver.recv_many(lingering)?, [5, 6]);
    assert_eq!((receiver.recv_many(lingering), &*census(&store.numbers())), (Err(RecvError), ""));
    Ok(())
}

#[test]
fn a_stage_acks_a_set_and_sends_in_one_commit() -> Outcome {
    let store = Fixture::new();
    let ((numbers, inbox), (sums, outbox)) =
        (store.channel::<u32>("numbers")?, store.sync_channel::<u32>("sums", 1)?);
    let step = |is_lost: bool| {
        let (set, mut step) = (inbox.claim_many(Take::up_to(2)).unwrap(), store.transaction());
        step.send(&sums, set.iter().sum())?;
        is_lost.then(|| store.cancel(set.claims()[1].id())).transpose()?;
        step.ack_many(set);
        step.commit()
    };
    (1..=4).try_for_each(|number| numbers.send(number))?;
    step(false)?;
    assert_fails!(step(true), Error::LeaseLost);
    assert_eq!(Vec::from_iter(outbox.try_iter()), [3]);
    Ok(())
}

#[test]
fn a_set_follows_scores_and_the_turns_of_groups() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for (number, group, score) in [(1, "a", 0), (2, "a", 0), (3, "b", 0), (4, "b", -1)] {
        queue.push_with(&number, JobOptions::new().group(group).score(score))?;
    }
    assert_eq!(values(&set_now(&queue, 10)), [4, 1, 3, 2]);
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn tasks_take_and_settle_sets_too() {
    on_each_executor(|store| async move {
        let (queue, take) = (store.numbers(), Take::up_to(2).linger(HOUR));
        queue.push_batch_async(&[1, 2, 3, 4, 5]).await?;
        let set = queue.claim_many_async(take).await?.unwrap();
        assert_eq!((set.extend_async(HOUR).await?, set.release_async().await?), (vec![], vec![]));
        queue.claim_many_async(take).await?.unwrap().ack_async().await?;
        assert_eq!(queue.pop_many_async(take).await?, Some(vec![3, 4]));
        assert_eq!(queue.pop_many_async(take.timeout(NO_TIME)).await?, Some(vec![5]));
        assert_eq!(queue.pop_many_async(take.timeout(NO_TIME)).await?, Some(vec![]));
        assert_eq!(listed(&queue, State::Completed), [1, 2]);

        let (sender, receiver) = store.channel::<u32>("messages")?;
        (1..=3).try_for_each(|number| sender.send(number))?;
        drop(sender);
        assert_eq!(receiver.recv_many_async(take).await?, [1, 2]);
        receiver.claim_many_async(take).await?.ack_async().await?;
        assert_eq!(receiver.recv_many_async(take).await, Err(RecvError));
        Ok(())
    });
}

#[test]
#[cfg(feature = "async")]
fn a_lingering_future_is_woken_and_can_be_dropped() -> Outcome {
    for store in both_durabilities() {
        let (queue, take) = (store.numbers(), Take::up_to(2).linger(HOUR));
        queue.push(&1)?;
        drop(Task::new(queue.claim_many_async(take)).until(|| queue.num_waiting() == 1));
        wait_until(|| queue.num_waiting() == 0);
        let task = Task::new(queue.claim_many_async(take)).until(|| queue.num_waiting() == 1);
        store.clock.advance(HOUR);
        assert_eq!(task.finish()?.unwrap().claims()[0].attempt(), 1);
    }
    Ok(())
}
