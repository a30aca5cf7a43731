//! Finding jobs by what they hold, and changing what was found.

use serde::{Deserialize, Serialize};
use sledq::{Filter, JobOptions, PersistentQueue, QueueOptions, Retention, Schedule, State};

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Mail {
    to: String,
    number: u32,
}

fn found(queue: &PersistentQueue<u32>, filter: Filter) -> Vec<u32> {
    queue.find(filter).map(|job| job.unwrap().payload().unwrap()).collect()
}

#[test]
fn each_condition_narrows_the_listing() -> Outcome {
    let store = Fixture::new();
    let (queue, batch) = (store.queue::<Mail>("q")?, store.batch("b")?);
    let mail = |to: &str, number| Mail { to: to.to_owned(), number };
    queue.push(&mail("acme", 1))?;
    claim_now(&queue).fail("a timeout\nat last")?;
    store.clock.advance(HOUR);
    queue.push_with(&mail("acme", 2), JobOptions::new().group("g"))?;
    queue.push_with(&mail("Acme", 3), JobOptions::new().in_batch(&batch).delay(DAY))?;
    let all = Filter::new;
    for (filter, numbers) in [
        (all(), vec![2, 3, 1]),
        (all().state(State::Failed).state(State::Ready), vec![2, 1]),
        (all().payload_contains("acme"), vec![2, 1]),
        (all().payload_contains(r#""number":3"#), vec![3]),
        (all().error_contains("last"), vec![1]),
        (all().group("g"), vec![2]),
        (all().group("").payload_contains("acme"), vec![1]),
        (all().batch("b"), vec![3]),
        (all().older_than(HOUR), vec![1]),
        (all().newer_than(HOUR), vec![2, 3]),
    ] {
        let listed = queue.find(filter.clone()).map(|job| job.unwrap().payload::<Mail>().unwrap().number);
        assert_eq!(Vec::from_iter(listed), numbers, "{filter:?}");
    }
    Ok(())
}

#[test]
fn newest_first_is_the_exact_reverse_wherever_the_jobs_lie() -> Outcome {
    let (store, mut rng) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let queue = store.queue_with("q", QueueOptions::new().keep_completed(Retention::all()))?;
    let jobs = many(6000).max(1500);
    for number in 0..jobs {
        let id = queue
            .push_with(&number, JobOptions::new().score(rng.i64(0..50)).group(["", "g"][rng.usize(..2)]))?;
        store.clock.advance(SECOND);
        match rng.u32(0..10) {
            0 => claim_now(&queue).ack()?,
            1 => claim_now(&queue).ack_with(&1)?,
            2 => _ = store.purge(id)?,
            _ => {}
        }
    }
    for state in [State::Ready, State::Completed] {
        let backwards = found(&queue, Filter::new().state(state).newest_first());
        assert!(backwards.len() > jobs as usize / 6 && backwards.into_iter().rev().eq(listed(&queue, state)));
    }
    Ok(())
}

#[test]
fn a_search_in_slices_finds_what_a_whole_one_does() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&Vec::from_iter(0..1000))?;
    queue.claim_batch(300)?.into_iter().try_for_each(|claim| claim.fail("no"))?;
    for filter in [Filter::new().payload_contains("77"), Filter::new().payload_contains("77").newest_first()]
    {
        let (mut numbers, mut slice) = (Vec::new(), queue.find(filter.clone()).look_at_most(100));
        loop {
            numbers.extend(slice.by_ref().map(|job| job.unwrap().payload::<u32>().unwrap()));
            assert!(slice.looked_at() <= 100);
            let Some(place) = slice.cursor() else { break };
            slice = queue.find(filter.clone()).after(place).look_at_most(100);
        }
        assert_eq!((numbers.len(), numbers), (19, found(&queue, filter)));
    }
    Ok(())
}

#[test]
fn only_what_matches_is_cancelled_retried_or_purged() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("q", QueueOptions::new().keep_cancelled(Retention::all()))?;
    queue.push_batch(&Vec::from_iter(1000..4000_u32))?;
    let running = claim_now(&queue);
    let with = |text: &str| queue.find(Filter::new().payload_contains(text));
    let ones = with("1").count() as u64;
    assert_eq!((with("1").retry()?, with("1000").purge()?), (0, 0));
    assert_eq!(with("1").cancel_with("not wanted")?, ones);
    assert!(!running.is_held());
    assert_eq!(
        queue
            .all_jobs()
            .count_by_error()?
            .iter()
            .map(|group| (group.summary.as_deref(), group.jobs))
            .collect::<Vec<_>>(),
        [(Some("not wanted"), ones)]
    );
    assert_eq!(
        (with("111").retry()?, with("1").count() as u64, queue.counts().cancelled),
        (12, ones, ones - 12)
    );
    assert_eq!((with("1").purge()?, store.verify()?.jobs), (ones, 3000 - ones));
    Ok(())
}

#[test]
fn a_job_that_has_moved_since_it_was_listed_is_not_purged() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[1, 2, 3])?;
    queue.claim_batch(3)?.into_iter().try_for_each(|claim| claim.fail("no"))?;
    let mut failed = queue.jobs(State::Failed);
    failed.next().unwrap()?;
    store.retry(ids[1])?;
    assert_eq!((failed.purge()?, census(&queue)), (1, "1 ready, 1 failed".to_owned()));
    Ok(())
}

#[test]
fn errors_that_differ_in_an_id_are_one_group_and_a_filter_finds_just_its_jobs() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    for error in
        ["550 no user7", "550 no user12", "order 123456", "order 99999", "exit code 1", "exit code 12"]
    {
        queue.push(&0)?;
        claim_now(&queue).fail(error)?;
    }
    let found = |group: sledq::ErrorGroup| {
        let summary = group.summary.unwrap();
        format!("{summary}: {} {}", group.jobs, queue.find(Filter::new().error_summary(&summary)).count())
    };
    assert_eq!(
        Vec::from_iter(queue.all_jobs().count_by_error()?.into_iter().map(found)),
        ["550 no user#: 2 2", "order #: 2 2", "exit code 1: 1 1", "exit code 12: 1 1"]
    );
    Ok(())
}

#[test]
fn a_summary_of_errors_is_bounded() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&Vec::from_iter(0..1100))?;
    for claim in queue.claim_batch(1100)? {
        let error = format!("error\n{}\n{}", *claim, (*claim).max(1));
        claim.fail(error)?;
    }
    let groups = queue.all_jobs().count_by_error()?;
    assert_eq!(groups.len(), 1001);
    assert_eq!(
        [0, 1].map(|index| (groups[index].summary.as_deref(), groups[index].jobs)),
        [(None, 99), (Some("error … 1"), 2)]
    );
    Ok(())
}

#[test]
fn a_schedule_can_be_run_out_of_turn_and_steps_can_be_read() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.schedule("daily", Schedule::every(DAY)?, &7)?;
    let id = queue.run_schedule("daily")?.unwrap();
    assert_eq!(
        (queue.run_schedule("other")?, queue.schedules()?[0].next_slot()),
        (None, Some(start() + DAY))
    );
    let claim = claim_now(&queue);
    ["b", "a"].into_iter().try_for_each(|name| claim.save_step(name, name))?;
    assert_eq!((*claim, store.step_names(id)?), (7, vec!["a".to_owned(), "b".to_owned()]));
    assert_eq!(store.step_result::<String>(id, "b")?.unwrap(), "b");
    Ok(())
}

#[test]
fn text_is_found_behind_escapes_and_if_asked_as_people_type_it() -> Outcome {
    let store = Fixture::new();
    let options = sledq::QueueOptions::new().codec(sledq::Codec::Json);
    let queue = store.queue_with::<Box<serde_json::value::RawValue>>("q", options)?;
    for json in [r#"{"to": "M\u00fcller", "in": "C:\\mail"}"#, r#"{"to": "Müllerin"}"#] {
        queue.push(&serde_json::from_str(json)?)?;
    }
    let found = |text| {
        let filter = Filter::new().payload_contains(text);
        [filter.clone(), filter.loosely()].map(|filter| queue.find(filter).count())
    };
    let texts = ["Müller", r"C:\mail", r"\u00fc", "MÜLLER", "müller ", " ller", " "];
    assert_eq!(texts.map(found), [[2, 2], [1, 1], [1, 1], [0, 2], [0, 1], [0, 0], [2, 2]]);
    Ok(())
}
