//! A claim holds its job for a lease, and has no say once that is over.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use sledq::{Claim, Error, JobOptions, QueueOptions, State};

use crate::support::*;

const LEASE: Duration = Duration::from_secs(5 * 60);

#[test]
fn the_job_comes_back_when_the_lease_ends() -> Outcome {
    let store = Fixture::new();
    let queue = store.leased_numbers();
    let id = queue.push_with(&1, JobOptions::new().max_attempts(2))?;
    let _first = claim_now(&queue);
    store.clock.advance(LEASE - INSTANT);
    assert!(queue.try_claim()?.is_none());
    store.clock.advance(INSTANT);
    let second = claim_now(&queue);
    assert_eq!(second.attempt(), 2);

    store.clock.advance(LEASE);
    assert!(queue.try_claim()?.is_none());
    assert_eq!(census(&queue), "1 failed");
    assert_eq!(errors_of(&store.stored(id)), ["the lease ran out"; 2]);
    Ok(())
}

#[test]
fn a_late_claim_cannot_touch_its_successor() -> Outcome {
    let endings: [fn(Claim<u32>) -> sledq::Result<()>; 8] = [
        Claim::ack,
        Claim::release,
        |claim| claim.ack_with("late"),
        |claim| claim.retry("late"),
        |claim| claim.fail("late"),
        |claim| claim.snooze(HOUR),
        |claim| claim.extend(HOUR),
        |claim| claim.report_progress(1, 2),
    ];
    let store = Fixture::new();
    let queue = store.leased_numbers();
    for end in endings {
        queue.push(&1)?;
        let late = claim_now(&queue);
        store.clock.advance(LEASE);
        let successor = claim_now(&queue);

        let before = queue.stats()?;
        assert_fails!(end(late), Error::LeaseLost);
        assert_eq!(queue.stats()?, before);
        successor.ack()?;
    }
    Ok(())
}

#[test]
fn extending_lengthens_a_lease_and_never_shortens_it() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let claim = claim_now(&queue);
    claim.extend(HOUR)?;
    claim.extend(SECOND)?;
    store.clock.advance(HOUR - INSTANT);
    assert!(queue.try_claim()?.is_none());
    store.clock.advance(INSTANT);
    assert_fails!(claim.ack(), Error::LeaseLost);
    Ok(())
}

#[test]
fn setting_the_wall_clock_ends_no_lease() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let claim = claim_now(&queue);
    store.clock.set(start() + 365 * DAY);
    assert!(queue.try_claim()?.is_none());
    Ok(claim.ack()?)
}

#[test]
fn of_an_ack_and_the_leases_end_exactly_one_wins() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for round in 0..300 {
        let id = queue.push(&round)?;
        let (claim, both_ready) = (claim_now(&queue), Barrier::new(2));
        let (acked, rival) = thread::scope(|scope| {
            let acker = scope.spawn(|| {
                both_ready.wait();
                claim.ack()
            });
            both_ready.wait();
            store.clock.advance(LEASE);
            let rival = queue.try_claim().unwrap();
            (acker.join().unwrap(), rival)
        });
        match (acked, rival) {
            (Ok(()), None) => {}
            (Err(Error::LeaseLost), Some(rival)) => rival.ack()?,
            other => panic!("round {round}: {other:?}"),
        }
        assert_eq!(store.stored(id).state(), State::Completed);
    }
    assert_eq!(queue.stats()?.totals.completed, 300);
    Ok(())
}

#[test]
fn by_default_a_claim_holds_for_as_long_as_it_lives() -> Outcome {
    let store = Fixture::new();
    let numbers = store.numbers();
    numbers.push(&1)?;
    let claim = claim_now(&numbers);
    store.clock.advance(365 * DAY);
    assert!(numbers.try_claim()?.is_none());
    claim.ack()?;
    assert_eq!(
        (census(&numbers).as_str(), numbers.settings()?.lease()),
        ("1 completed", std::time::Duration::MAX)
    );
    Ok(())
}

#[test]
fn extending_a_claim_without_a_lease_gives_it_a_deadline() -> Outcome {
    let store = Fixture::new();
    store.numbers().push(&1)?;
    let claim = claim_now(&store.numbers());
    claim.extend(MINUTE)?;
    store.clock.advance(MINUTE - INSTANT);
    assert!(claim.is_held());
    store.clock.advance(INSTANT);
    assert_eq!(claim_now(&store.numbers()).attempt(), 2);
    assert_fails!(claim.ack(), Error::LeaseLost);
    Ok(())
}

#[test]
fn what_were_once_the_defaults_can_be_chosen_and_a_lease_can_be_taken_away() -> Outcome {
    let (mut store, newest) = (Fixture::new(), sledq::Retention::newest(1000));
    store.queue_with::<u32>("numbers", QueueOptions::new().lease(5 * MINUTE).keep_cancelled(newest))?;
    store.reopen();
    let settings = store.numbers().settings()?;
    assert_eq!((settings.lease(), settings.keep_cancelled()), (5 * MINUTE, newest));

    let numbers = store.queue_with::<u32>("numbers", QueueOptions::new().lease(std::time::Duration::MAX))?;
    numbers.push(&1)?;
    let claim = claim_now(&numbers);
    store.clock.advance(DAY);
    Ok(claim.ack()?)
}
