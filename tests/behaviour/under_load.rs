//! Calls keep their word however much else wants the queue.

use sledq::{Error, JobOptions, MissedSlots, Schedule, State, Store};

use crate::support::*;

/// An owner learns of a client's waiters a moment after they are counted, and in their order. So once a later one
/// has been woken, it knows them all.
fn let_the_line_form(store: &Store) -> sledq::Result<()> {
    let marker = store.queue::<()>("marker")?;
    let taker = blocked(&marker, |marker| marker.pop());
    marker.push(&()).and_then(|_| taker.join()).map(drop)
}

#[test]
fn a_batch_that_waits_is_not_overtaken_by_single_pushes() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue::<u32>("q", 10)?;
    queue.push_batch(&[0; 10])?;
    let batch = blocked(&queue, |queue| queue.push_batch(&[1; 5]));
    let single = blocked(&queue, |queue| queue.push(&2));
    let_the_line_form(&store)?;
    assert_eq!(queue.pop_batch(4)?, [0; 4]);
    assert_fails!(queue.try_push(&3), Error::Full { .. });

    assert_eq!(queue.pop_batch(2)?, [0; 2]);
    batch.join().and(single.join())?;
    assert_eq!(drain(&queue), [0, 0, 0, 0, 1, 1, 1, 1, 1, 2]);
    Ok(())
}

#[test]
fn pushers_are_served_in_the_order_in_which_they_came() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue::<u32>("q", 1)?;
    queue.push(&0)?;
    let pushers = Vec::from_iter((1..50).map(|number| blocked(&queue, move |queue| queue.push(&number))));
    assert_eq!(queue.iter().take(50).collect::<Result<Vec<_>, _>>()?, Vec::from_iter(0..50));
    pushers.into_iter().try_for_each(|pusher| pusher.join().map(drop))?;
    Ok(())
}

#[test]
fn a_pusher_that_gives_up_lets_the_next_one_in() -> Outcome {
    let store = Fixture::new();
    let (queue, other) = (store.sized_queue::<u32>("q", 2)?, store.sized_queue::<u32>("other", 1)?);
    queue.push(&0)?;
    let mut transaction = store.transaction();
    transaction.push(&other, &0).and(transaction.push(&queue, &1)).and(transaction.push(&queue, &1))?;
    let batch = blocked(&queue, |_| transaction.commit());
    let_the_line_form(&store)?;
    let single = blocked(&queue, |queue| queue.push(&2));
    other.close();
    queue.set_max(2)?;
    assert_fails!(batch.join(), Error::Closed { .. });
    single.join()?;
    Ok(())
}

#[test]
fn a_call_promotes_only_a_slice_of_what_is_due_and_earliest_first() -> Outcome {
    let store = Fixture::with(Store::options());
    let (queue, mut transaction) = (store.numbers(), store.transaction());
    (0..20_000).try_for_each(|number| {
        transaction.push_with(&queue, &number, JobOptions::new().delay(HOUR + number * INSTANT))
    })?;
    transaction.commit()?;
    store.clock.advance(DAY);
    assert_eq!(queue.try_pop()?, Some(0));
    assert_eq!(census(&queue), "8191 ready, 11808 scheduled");
    assert_eq!(drain(&queue), Vec::from_iter(1..20_000));
    Ok(())
}

#[test]
fn a_taker_that_may_wait_goes_on_until_it_finds_a_job_that_can_start() -> Outcome {
    let store = Fixture::with(Store::options());
    let (queue, mut transaction) = (store.numbers(), store.transaction());
    (0..20_000)
        .try_for_each(|_| transaction.push_with(&queue, &0, JobOptions::new().delay(HOUR).group("paused")))?;
    transaction.push_with(&queue, &1, JobOptions::new().delay(2 * HOUR))?;
    transaction.commit()?;
    queue.pause_group("paused", start() + 9 * DAY)?;
    store.clock.advance(DAY);
    assert_eq!(spawn(move || queue.pop()).join()?, Some(1));
    Ok(())
}

/// On the real clock, since the point is that time passes while schedules fire.
#[test]
fn a_taker_returns_while_schedules_fall_due_faster_than_they_can_fire() -> Outcome {
    let queue = Store::temporary()?.queue::<u32>("q")?;
    let schedule = Schedule::every(SECOND / 1000)?.missed(MissedSlots::RunOnce);
    (0..1000).try_for_each(|number| queue.schedule(&number.to_string(), schedule.clone(), &number))?;
    let taker = queue.clone();
    assert!(
        spawn(move || (0..100)
            .all(|_| taker.claim_timeout(SECOND / 10).unwrap().is_some_and(|claim| claim.ack().is_ok())))
        .join()
    );
    queue.pause()?;
    assert!(spawn(move || queue.claim_timeout(SECOND / 10)).join()?.is_none());
    Ok(())
}

#[test]
fn a_lease_that_ran_out_before_a_close_costs_its_attempt() -> Outcome {
    let mut store = Fixture::new();
    let id = store.leased_numbers().push_with(&1, JobOptions::new().max_attempts(2))?;
    for state in [State::Ready, State::Failed] {
        let claim = claim_now(&store.numbers());
        store.clock.advance(6 * MINUTE);
        assert_fails!(claim.ack(), Error::LeaseLost);
        store.reopen();
        assert_eq!(
            (store.stored(id).state(), store.stored(id).last_error()),
            (state, Some("the lease ran out"))
        );
    }
    assert_eq!(store.numbers().stats()?.totals.leases_lost, 2);
    Ok(())
}
