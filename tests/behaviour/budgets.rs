//! Budgets and cool-downs of groups.

use sledq::{CoolDown, Error, JobOptions, Limits, PersistentQueue};

use crate::support::*;

fn push_to(queue: &PersistentQueue<u32>, group: &str, numbers: impl IntoIterator<Item = u32>) {
    for number in numbers {
        queue.push_with(&number, JobOptions::new().group(group)).unwrap();
    }
}

fn standing(queue: &PersistentQueue<u32>, group: &str) -> (u64, u64, bool) {
    let group = queue.group(group).unwrap();
    (group.backlog, group.used, group.is_spent())
}

#[test]
fn a_budget_is_spent_for_good_and_raising_it_wakes_a_taker() -> Outcome {
    let mut store = Fixture::new();
    store.numbers().set_default_group_limits(Limits::new().budget(2))?;
    push_to(&store.numbers(), "endless", 1..=5);
    push_to(&store.numbers(), "small", [10]);
    assert_eq!(sorted(store.numbers().pop_batch(10)?), [1, 2, 10]);
    store.reopen();
    let queue = store.numbers();
    assert_eq!(
        ["endless", "small", "unknown"].map(|name| standing(&queue, name)),
        [(3, 2, true), (0, 1, false), (0, 0, false)]
    );
    push_to(&queue, "small", [11, 12]);
    assert_eq!(drain(&queue), [11]);

    let taker = blocked(&queue, |queue| queue.pop());
    queue.set_group_limits("endless", Limits::new().budget(3))?;
    assert_eq!((taker.join()?, queue.try_pop()?, standing(&queue, "endless")), (Some(3), None, (2, 3, true)));
    queue.set_default_group_limits(Limits::new())?;
    assert_eq!(drain(&queue), [12]);
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_job_counts_once_and_runs_again_in_a_spent_group_even_behind_others() -> Outcome {
    let mut store = Fixture::new();
    let queue = store.numbers();
    queue.set_default_group_limits(Limits::new().budget(1))?;
    push_to(&queue, "host", [1]);
    claim_now(&queue).retry_after(MINUTE, "busy")?;
    queue.push_with(&2, JobOptions::new().group("host").score(-1))?;
    store.clock.advance(MINUTE);
    claim_now(&queue).release()?;
    claim_now(&queue).repeat_after(NO_TIME)?;
    let _cut_off = claim_now(&queue);
    store.reopen();
    assert_eq!((drain(&store.numbers()), standing(&store.numbers(), "host")), (vec![1], (1, 1, true)));
    Ok(())
}

#[test]
fn a_backlog_is_the_ready_jobs_of_a_group() -> Outcome {
    let store = Fixture::new();
    let (queue, jobs) = (store.numbers(), many(5000));
    let mut commit = store.transaction();
    for number in 0..jobs {
        commit.push_with(&queue, &number, JobOptions::new().group(["a", "b"][number as usize % 2]))?;
    }
    let first = commit.commit()?[0].id();
    queue.push_with(&0, JobOptions::new().group("a").delay(HOUR))?;
    store.cancel(first)?;
    let backlogs = || {
        sorted(
            queue
                .groups(10)
                .unwrap()
                .into_iter()
                .map(|group| (group.name, group.backlog))
                .filter(|(_, jobs)| *jobs > 0),
        )
    };
    assert_eq!(
        backlogs(),
        [("a".to_owned(), u64::from(jobs / 2 - 1)), ("b".to_owned(), u64::from(jobs / 2))]
    );
    queue.clear()?;
    assert_eq!(backlogs(), []);
    Ok(())
}

#[test]
fn a_group_rests_for_a_multiple_of_its_last_job_within_bounds() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue
        .set_default_group_limits(Limits::new().cool_down(CoolDown::times(5.0).between(10 * SECOND, HOUR)))?;
    push_to(&queue, "slow", 1..=4);
    for (took, rest, succeeds) in
        [(MINUTE, 5 * MINUTE, true), (NO_TIME, 10 * SECOND, false), (DAY, HOUR, true)]
    {
        let claim = claim_now(&queue);
        store.clock.advance(took);
        if succeeds { claim.ack() } else { claim.fail("no") }?;
        assert_eq!(queue.group("slow")?.throttled_for, Some(rest));
        store.clock.advance(rest - SECOND);
        push_to(&queue, &format!("{took:?}"), [0]);
        assert_eq!(drain(&queue), [0]);
        store.clock.advance(SECOND);
    }
    let claim = claim_now(&queue);
    claim.ack()?;
    push_to(&queue, "slow", [5]);
    let taker = blocked(&queue, |queue| queue.pop());
    store.clock.advance(10 * SECOND);
    assert_eq!(taker.join()?, Some(5));
    Ok(())
}

#[test]
fn nonsense_is_refused() {
    let store = Fixture::new();
    let queue = store.numbers();
    assert_fails!(queue.set_limits(Limits::new().budget(1)), Error::Invalid { .. });
    for cool_down in
        [CoolDown::times(f64::NAN), CoolDown::times(-1.0), CoolDown::times(1.0).between(HOUR, SECOND)]
    {
        assert_fails!(
            queue.set_default_group_limits(Limits::new().cool_down(cool_down)),
            Error::Invalid { .. }
        );
    }
}
