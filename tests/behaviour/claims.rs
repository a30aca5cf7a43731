//! The ways in which a claim can end.

use std::cell::RefCell;
use std::thread;

use serde::{Deserialize, Serialize};
use sledq::{Backoff, JobOptions, State, Store};

use crate::support::*;

#[test]
fn a_job_stays_until_it_is_acked() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push(&12)?;
    let claim = claim_now(&queue);
    assert_eq!((*claim, claim.id(), claim.attempt()), (12, id, 1));
    assert_eq!((queue.is_empty(), queue.is_finished()), (true, false));

    claim.ack_with(&144_u32)?;
    assert!(queue.is_finished());
    assert_eq!(store.stored(id).result()?, Some(144_u32));
    Ok(())
}

#[test]
fn retries_back_off_until_the_attempts_are_used_up() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_with(&1, JobOptions::new().max_attempts(3).backoff(Backoff::fixed(MINUTE)))?;
    for attempt in 1..=3 {
        let claim = claim_now(&queue);
        assert_eq!(claim.attempt(), attempt);
        claim.retry(format!("error {attempt}"))?;
        store.clock.advance(MINUTE - INSTANT);
        assert!(queue.try_claim()?.is_none());
        store.clock.advance(INSTANT);
    }
    assert_eq!(census(&queue), "1 failed");
    assert_eq!(errors_of(&store.stored(id)), ["error 1", "error 2", "error 3"]);
    Ok(())
}

#[test]
fn by_default_ten_attempts_wait_about_twice_as_long_each() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push(&1)?;
    for doublings in 0..9 {
        claim_now(&queue).retry("busy")?;
        let wait = store.stored(id).due().unwrap().duration_since(store.clock.now())?;
        let longest = SECOND * (1 << doublings);
        assert!((longest * 3 / 4..=longest).contains(&wait), "{wait:?} after {doublings} doublings");
        store.clock.advance(wait);
    }
    claim_now(&queue).retry("busy")?;
    assert_eq!(census(&queue), "1 failed");
    Ok(())
}

#[test]
fn only_the_last_errors_are_kept_and_long_ones_are_cut() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push(&1)?;
    for attempt in 1..=7 {
        claim_now(&queue).retry_after(NO_TIME, attempt)?;
    }
    assert_eq!(errors_of(&store.stored(id)), ["3", "4", "5", "6", "7"]);

    claim_now(&queue).fail("€".repeat(1000))?;
    let job = store.stored(id);
    assert_eq!((job.state(), job.attempts()), (State::Failed, 8));
    assert_eq!(job.last_error(), Some("€".repeat(2048 / 3).as_str()));
    Ok(())
}

#[test]
fn a_release_gives_back_the_place_and_the_attempt() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2])?;
    claim_now(&queue).release()?;
    let claim = claim_now(&queue);
    assert_eq!((*claim, claim.attempt()), (1, 1));
    Ok(())
}

#[test]
fn a_snooze_costs_no_attempt() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_with(&1, JobOptions::new().max_attempts(1))?;
    claim_now(&queue).snooze(HOUR)?;
    assert_eq!(store.stored(id).due(), Some(start() + HOUR));
    store.clock.advance(HOUR);
    assert_eq!(claim_now(&queue).attempt(), 1);
    Ok(())
}

#[test]
fn a_dropped_claim_is_retried_and_says_why() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_with(&1, JobOptions::new().backoff(Backoff::fixed(MINUTE)))?;
    drop(claim_now(&queue));
    assert_eq!(store.stored(id).due(), Some(start() + MINUTE));

    store.clock.advance(MINUTE);
    let claim = claim_now(&queue);
    assert!(thread::spawn(move || assert_eq!(*claim, 0, "on purpose")).join().is_err());
    assert_eq!(
        errors_of(&store.stored(id)),
        ["the claim was dropped", "the thread that held the claim panicked"]
    );
    Ok(())
}

#[test]
fn closing_the_store_costs_a_running_job_no_attempt() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().push(&1)?;
    let _held = claim_now(&store.numbers());
    store.reopen();
    assert_eq!(claim_now(&store.numbers()).attempt(), 1);
    Ok(())
}

#[test]
fn claims_of_one_batch_end_each_in_their_own_way() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2, 3, 4])?;
    let [first, second, third] = queue.claim_batch(3)?.try_into().unwrap();
    third.ack()?;
    first.fail("broken")?;
    second.snooze(HOUR)?;
    assert_eq!(census(&queue), "1 ready, 1 scheduled, 1 completed, 1 failed");
    Ok(())
}

#[test]
fn a_job_is_never_both_cancelled_and_popped() -> Outcome {
    thread_local!(static WHILE_DECODING: RefCell<Option<Box<dyn FnOnce()>>> = const { RefCell::new(None) });
    #[derive(Serialize, Deserialize)]
    #[serde(from = "u32")]
    struct Number(u32);
    impl From<u32> for Number {
        fn from(number: u32) -> Self {
            WHILE_DECODING.take().into_iter().for_each(|interfere| interfere());
            Self(number)
        }
    }

    let store = Fixture::new();
    let queue = store.queue::<Number>("numbers")?;
    for (jobs, is_batch) in [(2, false), (1, true), (3, true)] {
        let first = store.numbers().push_batch(&Vec::from_iter(0..=jobs))?[0];
        let other = Store::clone(&store);
        WHILE_DECODING.set(Some(Box::new(move || _ = other.cancel(first).unwrap())));
        let popped = if is_batch { queue.pop_batch(jobs as usize)? } else { Vec::from_iter(queue.pop()?) };
        // A local pop of one job has removed it before it is decoded.
        let was_cancelled = store.job(first)?.is_some();
        assert!(was_cancelled || !is_batch);
        assert_eq!(popped[0].0, u32::from(was_cancelled));
        queue.clear()?;
    }
    Ok(())
}
