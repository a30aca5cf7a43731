//! Whatever is not moving says why.

use sledq::{Batch, JobId, JobOptions, Limits, Schedule, Standstill, State, Store};

use crate::support::*;

fn words(cause: sledq::Result<Option<Standstill>>) -> String {
    cause.unwrap().map(|cause| cause.to_string()).unwrap_or_default()
}

fn of_queue(store: &Store, name: &str) -> String {
    words(Standstill::of_queue(&store.existing_untyped_queue(name).unwrap()))
}

fn of_job(store: &Store, id: JobId) -> String {
    words(Standstill::of_job(store, &store.job(id).unwrap().unwrap()))
}

fn of_batch(batch: &Batch) -> String {
    words(Standstill::of_batch(batch))
}

#[test]
fn a_queue_names_its_pause_its_limit_or_its_missing_worker() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue::<u32>("q")?;
    queue.push_batch(&[1, 2, 3])?;
    assert_eq!(of_queue(&store, "q"), "");
    store.clock.advance(2 * HOUR);
    assert_eq!(of_queue(&store, "q"), r#"no worker takes from queue "q", whose next job has waited 2 h"#);
    queue.pop()?;
    assert_eq!(of_queue(&store, "q"), "", "a consumer that pops is a worker too");

    queue.set_limits(Limits::new().max_running(1))?;
    let _running = claim_now(&queue);
    assert_eq!(of_queue(&store, "q"), r#"queue "q" is at its limit, with 1 job running"#);
    queue.pause()?;
    assert_eq!(of_queue(&store, "q"), r#"queue "q" is paused"#);
    Ok(())
}

#[test]
fn a_queue_stands_still_only_once_all_its_groups_do() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue::<u32>("q")?;
    queue.set_group_limits("spent", Limits::new().budget(0))?;
    let held = queue.push_with(&1, JobOptions::new().group("spent"))?;
    let free = queue.push_with(&2, JobOptions::new().group("free"))?;
    let spent = r#"group "spent" of queue "q" has spent its budget of 0 jobs"#;
    assert_eq!([of_queue(&store, "q"), of_job(&store, free), of_job(&store, held)], ["", "", spent]);
    queue.pop()?;
    assert_eq!(of_queue(&store, "q"), spent);
    Ok(())
}

#[test]
fn a_final_step_gives_the_cause_that_lies_behind_its_batch() -> Outcome {
    let store = Fixture::new();
    let (members, last, batch) =
        (store.queue::<u32>("members")?, store.queue::<u32>("last")?, store.batch("b")?);
    members.push_with(&1, JobOptions::new().in_batch(&batch))?;
    let step = last.push_with(&2, JobOptions::new().after_batch(&batch))?;
    let both = || [of_batch(&batch), of_job(&store, step)];
    assert_eq!(both(), ["", r#"batch "b" must end first, and is under way"#]);
    members.pause()?;
    assert_eq!(both(), [r#"queue "members" is paused"#; 2]);
    members.resume()?;
    claim_now(&members).fail("no")?;
    assert_eq!(both(), [r#"batch "b" has no unfinished job, and is not sealed"#; 2]);
    batch.seal()?;
    assert_eq!(both(), [r#"batch "b" has ended with 1 job failed or cancelled"#; 2]);
    batch.retry()?;
    claim_now(&members).ack()?;
    claim_now(&last).fail("no")?;
    assert_eq!(of_batch(&batch), format!("job {step} has failed"));
    Ok(())
}

#[test]
fn a_job_names_the_prerequisite_that_is_late_has_failed_or_is_gone() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let first = queue.push_with(&1, JobOptions::new().delay(HOUR))?;
    let second = queue.push_with(&2, JobOptions::new().after(&[first]))?;
    let third = queue.push_with(&3, JobOptions::new().after(&[second]))?;
    assert_eq!(of_job(&store, third), format!("job {first} is not due for another 1 h"));
    store.cancel(first)?;
    assert_eq!(
        (store.stored(third).state(), of_job(&store, third)),
        (State::Cancelled, format!("job {first} is cancelled"))
    );
    store.purge(first)?;
    assert!(of_job(&store, second).starts_with(&format!("job {second} can never run")));
    Ok(())
}

#[test]
fn a_schedule_that_skips_names_the_job_that_it_waits_for() -> Outcome {
    let store = Fixture::new();
    store.queue("q")?.schedule("s", Schedule::every(HOUR)?.skip_if_unfinished(true), &1_u32)?;
    let queue = store.existing_untyped_queue("q")?;
    let of_schedule = || words(Standstill::of_schedule(&queue, &queue.schedules().unwrap()[0]));
    assert_eq!(of_schedule(), "");
    store.clock.advance(HOUR);
    let running = queue.try_claim_unleased()?.unwrap();
    assert_eq!(of_schedule(), format!("job {} must end first, and is running", running.id()));
    Ok(())
}

#[test]
fn jobs_in_a_strict_order_name_the_one_whose_retry_they_wait_for() -> Outcome {
    for is_of_groups in [false, true] {
        let store = Fixture::new();
        let (queue, ordered) = (store.queue::<u32>("q")?, Limits::new().ordered(true));
        if is_of_groups { queue.set_default_group_limits(ordered) } else { queue.set_limits(ordered) }?;
        let [first, second] =
            [1, 2].map(|number| queue.push_with(&number, JobOptions::new().group("g")).unwrap());
        claim_now(&queue).retry_after(2 * HOUR, "busy")?;
        assert!(queue.try_claim()?.is_none());
        store.clock.advance(HOUR);
        assert_eq!(
            [of_queue(&store, "q"), of_job(&store, second)],
            [&*format!("job {first} is not due for another 1 h"); 2]
        );
        assert!(queue.groups(9)?.iter().any(|group| group.name == "g"));
    }
    Ok(())
}

#[test]
fn a_slow_rate_hides_no_missing_worker() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue::<u32>("q")?;
    queue.set_limits(Limits::new().min_interval(HOUR))?;
    queue.push_batch(&[1, 2])?;
    store.clock.advance(2 * MINUTE);
    assert!(of_queue(&store, "q").starts_with("no worker"));
    queue.pop()?;
    store.clock.advance(HOUR / 2);
    assert_eq!(of_queue(&store, "q"), r#"queue "q" rests for up to 1 h before its next job"#);
    store.clock.advance(HOUR);
    assert!(of_queue(&store, "q").starts_with("no worker"));
    Ok(())
}

#[test]
fn a_cause_that_needs_an_action_comes_before_one_that_passes() -> Outcome {
    let store = Fixture::new();
    let (paused, batch) = (store.queue::<u32>("paused")?, store.batch("b")?);
    store.numbers().push_with(&1, JobOptions::new().in_batch(&batch).delay(DAY))?;
    paused.push_with(&2, JobOptions::new().in_batch(&batch).delay(SECOND))?;
    store.queue::<u32>("last")?.push_with(&3, JobOptions::new().after_batch(&batch))?;
    paused.pause()?;
    store.clock.advance(MINUTE);
    assert_eq!([of_batch(&batch), of_queue(&store, "last")], [r#"queue "paused" is paused"#; 2]);
    Ok(())
}
