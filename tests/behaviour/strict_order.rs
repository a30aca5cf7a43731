//! Ordered queues and groups.

use sledq::{JobOptions, Limits, PersistentQueue};

use crate::support::*;

const ORDERED: fn() -> Limits = || Limits::new().ordered(true);

/// It has 1, 2 and 3.
fn ordered(store: &Fixture) -> PersistentQueue<u32> {
    let queue = store.leased_numbers();
    queue.set_limits(ORDERED()).unwrap();
    queue.push_batch(&[1, 2, 3]).unwrap();
    queue
}

/// Its group "a" has 1 and 2, and "b" has 3 and 4.
fn in_ordered_groups(store: &Fixture) -> PersistentQueue<u32> {
    let queue = store.numbers();
    queue.set_default_group_limits(ORDERED()).unwrap();
    for (number, group) in [(1, "a"), (2, "a"), (3, "b"), (4, "b")] {
        queue.push_with(&number, JobOptions::new().group(group)).unwrap();
    }
    queue
}

#[test]
fn a_job_keeps_its_place_however_its_attempt_ends() -> Outcome {
    let ends: [fn(sledq::Claim<u32>) -> sledq::Result<()>; 4] = [
        |claim| claim.retry("later"),
        |claim| claim.snooze(MINUTE),
        |claim| {
            drop(claim);
            Ok(())
        },
        |claim| {
            std::mem::forget(claim);
            Ok(())
        },
    ];
    for end in ends {
        let store = Fixture::new();
        let queue = ordered(&store);
        end(claim_now(&queue))?;
        assert_eq!(drain(&queue), [0_u32; 0]);
        let taker = blocked(&queue, |queue| queue.pop());
        store.clock.advance(HOUR);
        assert_eq!((taker.join()?, drain(&queue)), (Some(1), vec![2, 3]));
    }
    Ok(())
}

#[test]
fn an_ack_wakes_the_taker_of_the_next_job() -> Outcome {
    let store = Fixture::new();
    let queue = ordered(&store);
    let (running, taker) = (claim_now(&queue), blocked(&queue, |queue| queue.pop()));
    running.ack()?;
    assert_eq!(taker.join()?, Some(2));
    Ok(())
}

#[test]
fn a_retried_set_comes_back_together_after_a_reopen() -> Outcome {
    let mut store = Fixture::new();
    set_now(&ordered(&store), 2).retry("later")?;
    store.reopen();
    assert!(set_now(&store.numbers(), 9).is_empty());
    store.clock.advance(SECOND);
    assert_eq!(values(&set_now(&store.numbers(), 9)), [1, 2, 3]);
    Ok(())
}

#[test]
fn a_more_urgent_job_passes_and_a_delayed_one_holds_nothing_up() -> Outcome {
    let store = Fixture::new();
    let queue = ordered(&store);
    claim_now(&queue).retry("later")?;
    queue.push_with(&8, JobOptions::new().score(-1).delay(DAY))?;
    queue.push_with(&9, JobOptions::new().score(-1))?;
    assert_eq!(drain(&queue), [9]);
    Ok(())
}

#[test]
fn a_failed_job_holds_up_the_rest_until_it_is_retried_cancelled_or_purged() -> Outcome {
    type Remedy = fn(&Fixture, sledq::JobId) -> sledq::Result<bool>;
    let remedies: [(Remedy, &[u32]); 4] = [
        (|store, id| store.retry(id), &[1, 2, 3]),
        (|store, id| store.cancel(id), &[2, 3]),
        (|store, id| store.purge(id), &[2, 3]),
        (|store, _| store.numbers().purge(sledq::State::Failed, NO_TIME).map(|jobs| jobs == 1), &[2, 3]),
    ];
    for (remedy, rest) in remedies {
        let mut store = Fixture::new();
        let claim = claim_now(&ordered(&store));
        let id = claim.id();
        claim.fail("for good")?;
        store.reopen_after(DAY);
        let queue = store.numbers();
        assert_eq!((drain(&queue), queue.stats()?.held_up_by), (vec![], Some(id)));

        let taker = blocked(&queue, |queue| queue.pop());
        assert!(remedy(&store, id)?);
        assert_eq!([Vec::from_iter(taker.join()?), drain(&queue)].concat(), rest);
        assert_eq!(queue.stats()?.held_up_by, None);
    }
    Ok(())
}

#[test]
fn a_group_holds_up_only_itself() -> Outcome {
    let mut store = Fixture::new();
    let claim = claim_now(&in_ordered_groups(&store));
    let id = claim.id();
    claim.fail("for good")?;
    store.reopen();
    let queue = store.numbers();
    assert_eq!(drain(&queue), [3, 4]);
    let held_up = queue.groups(9)?.into_iter().filter_map(|group| Some((group.held_up_by?, group.name)));
    assert_eq!((Vec::from_iter(held_up), queue.stats()?.held_up_by), (vec![(id, "a".to_owned())], Some(id)));

    queue.set_group_limits("a", Limits::new().ordered(false))?;
    assert_eq!((drain(&queue), queue.stats()?.held_up_by), (vec![2], None));
    Ok(())
}

#[test]
fn each_ordered_group_runs_one_job_or_one_set() {
    let store = Fixture::new();
    let queue = in_ordered_groups(&store);
    let first = claim_now(&queue);
    assert_eq!((*first, values(&set_now(&queue, 9))), (1, vec![3, 4]));
}

#[test]
fn the_groups_of_an_ordered_queue_take_no_turns() -> Outcome {
    let store = Fixture::new();
    let queue = in_ordered_groups(&store);
    queue.set_limits(ORDERED())?;
    assert_eq!(drain(&queue), [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn a_kept_place_goes_with_an_export() -> Outcome {
    let (store, copy) = (Fixture::new(), Fixture::new());
    claim_now(&ordered(&store)).retry("later")?;
    copy.import(export_of(&store).as_bytes())?;
    assert_eq!(drain(&copy.numbers()), [0_u32; 0]);
    copy.clock.advance(HOUR);
    assert_eq!(drain(&copy.numbers()), [1, 2, 3]);
    Ok(())
}

#[test]
fn a_pool_keeps_each_groups_order_through_retries() -> Outcome {
    let store = Fixture::new();
    let (queue, seen) = (store.numbers(), Mailbox::new());
    queue.set_default_group_limits(ORDERED())?;
    for number in 0..many(3000) {
        queue.push_with(&number, JobOptions::new().group((number % 5).to_string()))?;
    }
    let post = seen.clone();
    let pool = store.pool(4).serve(&queue, move |number, work| match (number % 3, work.attempt()) {
        (0, 1) => Err(sledq::Failure::retry_after(SECOND, "busy")),
        _ => {
            post.post(number);
            Ok(())
        }
    });
    let _pool = pool.start()?;
    wait_until(|| (store.clock.advance(SECOND), queue.counts().unfinished() == 0).1);
    let mut seen = seen.take_all();
    seen.sort_by_key(|number| number % 5);
    assert!(seen.len() == many(3000) as usize && seen.is_sorted_by_key(|number| (number % 5, *number)));
    Ok(())
}
