//! Groups take turns, each within its limits.

use sledq::{Error, JobId, JobOptions, Limits, PersistentQueue, Store};

use crate::support::*;

/// Pushes each job into the group of its tens: 11 and 12 share one, and 21 is in another.
#[track_caller]
fn push(queue: &PersistentQueue<u32>, jobs: &[u32]) -> Vec<JobId> {
    jobs.iter()
        .map(|job| queue.push_with(job, JobOptions::new().group((job / 10).to_string())).unwrap())
        .collect()
}

#[test]
fn equal_scores_take_turns_with_the_ungrouped_jobs_too() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2])?;
    push(&queue, &[11, 12, 13, 21, 31, 32]);
    assert_eq!(drain(&queue), [1, 11, 21, 31, 2, 12, 32, 13]);
    Ok(())
}

#[test]
fn a_claim_and_a_handler_know_their_group() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let ids = push(&queue, &[11, 21]);
    for group in [None, Some("1")] {
        let claim = claim_now(&queue);
        assert_eq!(claim.group(), group);
        claim.ack()?;
    }
    store
        .pool(1)
        .serve(&queue, |_, work| Ok(work.set_result(&work.group().map(str::to_owned))?))
        .start()?
        .wait_until_finished()?;
    assert_eq!(store.stored(ids[1]).result()?, Some(Some("2".to_owned())));
    Ok(())
}

#[test]
fn a_lower_score_goes_before_any_turn() -> Outcome {
    let mut store = Fixture::new();
    let ids = push(&store.numbers(), &[11, 12, 21, 22, 23]);
    store.set_score(ids[3], -2)?;
    store.set_score(ids[4], -1)?;
    store.reopen();
    assert_eq!(drain(&store.numbers()), [22, 23, 11, 21, 12]);
    Ok(())
}

#[test]
fn a_group_runs_only_so_many_jobs_at_once() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().max_running(1))?;
    queue.set_group_limits("2", Limits::new().max_running(2))?;
    push(&queue, &[11, 12, 21, 22, 23]);

    let mut claims = queue.claim_batch(10)?;
    assert_eq!(Vec::from_iter(claims.iter().map(|claim| **claim)), [11, 21, 22]);
    claims.remove(0).ack()?;
    assert_eq!(drain(&queue), [12]);
    Ok(())
}

#[test]
fn every_way_to_end_a_claim_frees_its_place() -> Outcome {
    let store = Fixture::new();
    let queue = store.leased_numbers();
    queue.set_default_group_limits(Limits::new().max_running(1))?;
    push(&queue, &[11, 12, 13, 14, 15]);
    claim_now(&queue).fail("broken")?;
    claim_now(&queue).snooze(DAY)?;
    let cancelled = claim_now(&queue);
    store.cancel(cancelled.id())?;
    claim_now(&queue).release()?;
    let _expired = claim_now(&queue);
    store.clock.advance(HOUR);
    assert_eq!(drain(&queue), [14, 15]);
    Ok(())
}

#[test]
fn an_interval_holds_even_if_the_group_was_empty_meanwhile() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().min_interval(MINUTE))?;
    push(&queue, &[11]);
    assert_eq!(drain(&queue), [11]);
    push(&queue, &[12, 13, 21]);
    store.clock.advance(MINUTE - INSTANT);
    assert_eq!(drain(&queue), [21]);
    store.clock.advance(INSTANT);
    assert_eq!(drain(&queue), [12]);
    store.clock.advance(DAY);
    assert_eq!(drain(&queue), [13]);
    Ok(())
}

#[test]
fn a_queues_rate_spans_its_groups_and_allows_no_burst() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.set_limits(Limits::new().rate(4, MINUTE))?;
    push(&queue, &[11, 21, 31]);
    store.clock.advance(DAY);
    assert_eq!(drain(&queue), [11]);
    store.clock.advance(15 * SECOND - INSTANT);
    assert_eq!(queue.try_pop()?, None);
    store.clock.advance(INSTANT);
    assert_eq!(drain(&queue), [21]);
    Ok(())
}

#[test]
fn a_new_limit_counts_the_jobs_that_already_run() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    push(&queue, &[11, 12, 21]);
    let _running = claim_now(&queue);
    queue.set_limits(Limits::new().max_running(1))?;
    queue.set_group_limits("1", Limits::new().max_running(1))?;
    assert_eq!(queue.try_pop()?, None);
    queue.set_limits(Limits::new())?;
    assert_eq!(drain(&queue), [21]);
    queue.set_group_limits("1", Limits::new())?;
    assert_eq!(drain(&queue), [12]);
    Ok(())
}

#[test]
fn limits_and_pauses_are_stored() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().min_interval(DAY))?;
    queue.set_group_limits("2", Limits::new().min_interval(NO_TIME))?;
    queue.pause_group("3", start() + HOUR)?;
    queue.pause_group("4", start() + DAY)?;
    store.reopen();

    let queue = store.numbers();
    push(&queue, &[11, 12, 21, 22, 31, 41]);
    assert_eq!(drain(&queue), [11, 21, 22]);
    store.clock.advance(HOUR);
    assert_eq!(drain(&queue), [31]);
    queue.resume_group("4")?;
    assert_eq!(drain(&queue), [41]);
    Ok(())
}

#[test]
fn a_cleared_queue_starts_its_groups_afresh() -> Outcome {
    let mut store = Fixture::new();
    push(&store.numbers(), &[11, 12, 21]);
    store.numbers().clear()?;
    push(&store.numbers(), &[22, 31]);
    store.reopen();
    assert_eq!(sorted(drain(&store.numbers())), [22, 31]);
    Ok(())
}

#[test]
fn fifty_hosts_are_served_while_one_with_a_huge_backlog_waits() -> Outcome {
    let store = Fixture::with(Store::options().tiny_checkpoints(1 << 20));
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().min_interval(MINUTE))?;
    let (backlog, mut tx) = (many(100_000), store.transaction());
    (0..backlog).try_for_each(|_| tx.push_with(&queue, &0, JobOptions::new().group("0").score(-1)))?;
    tx.commit()?;
    let others = Vec::from_iter((1..=50).map(|host| 10 * host));
    push(&queue, &others);

    assert_eq!(queue.pop()?, Some(0));
    assert_eq!(drain(&queue), others);
    assert_eq!(queue.len(), backlog as usize - 1);
    Ok(())
}

#[test]
fn a_limit_of_zero_is_refused() {
    let store = Fixture::new();
    let queue = store.numbers();
    for limits in [Limits::new().max_running(0), Limits::new().rate(0, SECOND)] {
        assert_fails!(queue.set_limits(limits), Error::Invalid { .. });
        assert_fails!(queue.set_default_group_limits(limits), Error::Invalid { .. });
        assert_fails!(queue.set_group_limits("1", limits), Error::Invalid { .. });
    }
    push(&queue, &[11]);
    assert_eq!(drain(&queue), [11]);
}

#[test]
fn groups_are_listed_by_name_from_any_name_on() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for name in ["d", "b", "e", "a"] {
        queue.push_with(&1, JobOptions::new().group(name))?;
    }
    queue.set_group_limits("c", Limits::new().max_running(1))?;
    let listed =
        queue.groups_from("b", 3)?.into_iter().map(|group| format!("{} {}", group.name, group.backlog));
    assert_eq!(Vec::from_iter(listed), ["b 1", "c 0", "d 1"]);
    Ok(())
}
