//! A job waits for its prerequisites, and never for ever.

use sledq::{
    Error, Event, EventKind, JobId, JobOptions, Pushed, QueueOptions, Retention, Schedule, State, When,
};

use crate::support::*;

fn after(jobs: &[JobId]) -> JobOptions {
    JobOptions::new().after(jobs)
}

#[test]
fn a_waiting_job_is_unfinished_but_takes_no_room() -> Outcome {
    let store = Fixture::new();
    let (first, bounded) = (store.numbers().push(&1)?, store.sized_queue::<u32>("bounded", 1)?);
    bounded.push(&0)?;
    (2..5).try_for_each(|number| bounded.push_with(&number, after(&[first])).map(drop))?;
    assert_eq!((drain(&bounded), bounded.len(), bounded.is_finished()), (vec![0], 0, false));
    assert_eq!(listed(&bounded, State::Waiting), [2, 3, 4]);

    let taker = blocked(&bounded, |queue| queue.pop());
    claim_now(&store.numbers()).ack()?;
    assert_eq!((taker.join()?, drain(&bounded)), (Some(2), vec![3, 4]));
    Ok(())
}

#[test]
fn a_released_job_keeps_its_score_group_delay_and_key() -> Outcome {
    let mut store = Fixture::new();
    let first = store.numbers().push(&1)?;
    let options = after(&[first]).score(-7).group("g").delay(HOUR);
    let id = store.numbers().push_unique("key", &2, options)?.id();
    store.reopen();
    assert_eq!(store.numbers().push_unique("key", &3, JobOptions::new())?, Pushed::Duplicate(id));
    claim_now(&store.numbers()).ack()?;

    let job = store.stored(id);
    assert_eq!(
        (job.state(), job.score(), job.group(), job.due()),
        (State::Scheduled, -7, Some("g"), Some(start() + HOUR))
    );
    assert_eq!(store.numbers().key_holder("key")?, Some(id));
    Ok(())
}

#[test]
fn a_failed_prerequisite_cancels_its_dependents_until_it_is_retried() -> Outcome {
    let store = Fixture::new();
    let (numbers, later) = (store.numbers(), store.queue::<u32>("later")?);
    let three = numbers.push_batch(&[1, 2, 3])?;
    let dependent = later.push_with(&4, after(&three))?;
    let next = later.push_with(&5, after(&[dependent]))?;
    claim_now(&numbers).ack()?;
    claim_now(&numbers).fail("no")?;
    claim_now(&numbers).ack()?;
    assert_eq!(census(&later), "2 cancelled");
    for (job, cause) in [(dependent, three[1]), (next, dependent)] {
        assert_eq!(
            errors_of(&store.stored(job)),
            [format!("its prerequisite, job {cause}, failed or was cancelled")]
        );
    }

    store.retry(three[1])?;
    assert_eq!(census(&later), "2 waiting");
    claim_now(&numbers).ack()?;
    assert_eq!((drain(&later), later.stats()?.totals.unblocked), (vec![4, 5], 2));
    Ok(())
}

#[test]
fn a_job_that_was_cancelled_by_id_stays_so_when_its_prerequisite_is_retried() -> Outcome {
    let store = Fixture::new();
    let numbers = store.numbers();
    let first = numbers.push(&1)?;
    let second = numbers.push_with(&2, after(&[first]))?;
    store.cancel(second).and(store.cancel(first)).and(store.retry(first))?;
    assert_eq!((drain(&numbers), census(&numbers).as_str()), (vec![1], "1 cancelled"));
    store.retry(second)?;
    assert_eq!(drain(&numbers), [2]);
    Ok(())
}

#[test]
fn every_way_out_of_a_queue_settles_the_edges() -> Outcome {
    type WayOut = fn(&Fixture) -> sledq::Result<()>;
    let ways: [(WayOut, &str); 5] = [
        (|store| store.numbers().try_pop().map(drop), "2 ready"),
        (|store| store.numbers().pop_batch(9).map(drop), "2 ready"),
        (|store| store.numbers().purge(State::Ready, NO_TIME).map(drop), "1 ready, 1 cancelled"),
        (|store| store.numbers().clear().map(drop), "1 ready, 1 cancelled"),
        (|store| store.delete_queue("numbers").map(drop), "1 ready, 1 cancelled"),
    ];
    for (way_out, expected) in ways {
        let store = Fixture::new();
        let (first, later) = (store.numbers().push(&1)?, store.queue::<u32>("later")?);
        later.push_with(&2, after(&[first]))?;
        later.push_with(&3, after(&[first]).when(When::Finished))?;
        way_out(&store)?;
        assert_eq!(census(&later), expected);
        assert_fails!(later.push_with(&4, after(&[first])), Error::NoSuchJob { .. });
        store.verify()?;
    }
    Ok(())
}

#[test]
fn a_prerequisite_that_cannot_be_decoded_is_no_success() -> Outcome {
    let store = Fixture::new();
    let first = store.queue("numbers")?.push(&"one".to_owned())?;
    let second = store.queue("later")?.push_with(&(), after(&[first]))?;
    assert_fails!(store.numbers().try_pop(), Error::Decode { .. });
    assert_eq!(store.stored(second).state(), State::Cancelled);
    Ok(())
}

#[test]
fn a_prerequisite_outlives_retention_until_its_dependents_end() -> Outcome {
    let store = Fixture::new();
    let numbers = store
        .queue_with::<u32>("numbers", QueueOptions::new().keep_results(Retention::all().max_age(HOUR)))?;
    let (first, later) = (numbers.push(&1)?, store.queue::<()>("later")?);
    claim_now(&numbers).ack_with("one")?;
    later.push_with(&(), after(&[first]))?;
    store.clock.advance(DAY);

    let claim = claim_now(&later);
    let seen = claim.prerequisites().map(|job| job.map(|job| (job.id(), job.result::<String>().unwrap())));
    assert_eq!(seen.collect::<sledq::Result<Vec<_>>>()?, [(first, Some("one".into()))]);
    claim.ack()?;
    assert!(store.job(first)?.is_none());
    Ok(())
}

#[test]
fn a_whole_graph_is_added_in_one_commit() -> Outcome {
    let store = Fixture::new();
    let (numbers, mut tx) = (store.numbers(), store.transaction());
    numbers.push_unique("left", &2, JobOptions::new().score(5))?;
    tx.push(&numbers, &1)?;
    let top = tx.last_push()?;
    // A duplicate stands for the job that has its key.
    tx.push_unique(&numbers, "left", &0, JobOptions::new().after_pending(&[top]))?;
    let left = tx.last_push()?;
    tx.push_with(&numbers, &3, JobOptions::new().after_pending(&[top]))?;
    let right = tx.last_push()?;
    tx.push_with(&numbers, &4, JobOptions::new().score(-1).after_pending(&[left, right]))?;
    tx.commit()?;
    assert_eq!(drain(&numbers), [1, 3, 2, 4]);
    assert_fails!(numbers.push_with(&5, JobOptions::new().after_pending(&[top])), Error::Invalid { .. });
    Ok(())
}

#[test]
fn batches_of_pushes_and_follow_ups_can_wait() -> Outcome {
    let store = Fixture::new();
    let (numbers, later) = (store.numbers(), store.queue::<u32>("later")?);
    let (first, gate) = (numbers.push(&1)?, store.queue("gate")?.push(&())?);
    later.push_unique_batch([("a", &2), ("b", &3)], after(&[first]))?;
    let queue = later.clone();
    finish(
        store
            .pool(1)
            .serve(&numbers, move |_, work| Ok(work.push_with(&queue, &4, after(&[work.id(), gate]))?))
            .start()?,
    );
    assert_eq!((drain(&later), listed(&later, State::Waiting)), (vec![2, 3], vec![4]));
    Ok(())
}

#[test]
fn a_job_cannot_wait_for_its_own_batch_directly_or_through_others() -> Outcome {
    let store = Fixture::new();
    let (numbers, a, b) = (store.numbers(), store.batch("a")?, store.batch("b")?);
    let between = numbers.push_with(&1, JobOptions::new().after_batch(&a))?;
    numbers.push_with(&2, after(&[between]).in_batch(&b))?;
    for circle in [JobOptions::new().after_batch(&a), after(&[between]), JobOptions::new().after_batch(&b)] {
        assert_fails!(numbers.push_with(&3, circle.in_batch(&a)), Error::Invalid { reason, .. } if reason.contains("its own batch"));
    }
    assert_eq!((census(&numbers).as_str(), a.counts()?.unfinished()), ("2 waiting", 0));
    Ok(())
}

#[test]
fn a_schedule_takes_no_part_in_a_flow() -> Outcome {
    let store = Fixture::new();
    let first = store.numbers().push(&1)?;
    assert_fails!(
        store.numbers().schedule_with("s", Schedule::every(HOUR)?, &2, after(&[first])),
        Error::Invalid { .. }
    );
    Ok(())
}

#[test]
fn a_long_chain_and_a_wide_fan_go_in_slices() -> Outcome {
    let store = Fixture::new();
    let (numbers, fan) = (store.numbers(), store.queue::<u32>("fan")?);
    // More than a slice on any backend.
    let jobs = many(3000).max(300);
    let head = numbers.push(&0)?;
    let tail = (1..jobs).try_fold(head, |last, number| numbers.push_with(&number, after(&[last])))?;
    (0..jobs).try_for_each(|number| fan.push_with(&number, after(&[tail]).when(When::Finished)).map(drop))?;
    store.cancel(head)?;
    assert_eq!(
        (numbers.stats()?.totals.cancelled, census(&fan).as_str()),
        (jobs.into(), &*format!("{jobs} ready"))
    );
    store.retry(head)?;
    assert_eq!(drain(&numbers), Vec::from_iter(0..jobs));
    store.verify()?;
    Ok(())
}

#[test]
fn listeners_hear_of_the_wait_and_the_release() -> Outcome {
    let store = Fixture::new();
    let (first, events) = (store.numbers().push(&1)?, store.events(16));
    let second = store.numbers().push_with(&2, after(&[first]))?;
    claim_now(&store.numbers()).ack()?;
    store.close()?;
    let kinds = events.try_iter().filter_map(|event| match event {
        Event::Job(event) if event.id() == second => Some(event.kind()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(kinds), [EventKind::Pushed, EventKind::Waited, EventKind::Unblocked]);
    Ok(())
}

#[test]
fn a_job_that_names_a_failed_one_keeps_neither_from_retention() -> Outcome {
    let store = Fixture::new();
    let for_an_hour = Retention::all().max_age(HOUR);
    let queue =
        store.queue_with("q", QueueOptions::new().keep_failed(for_an_hour).keep_cancelled(for_an_hour))?;
    let first = queue.push(&1)?;
    claim_now(&queue).fail("no")?;
    queue.push_with(&2, JobOptions::new().after(&[first]))?;
    assert_eq!(census(&queue), "1 failed, 1 cancelled");
    wait_until(|| {
        store.clock.advance(HOUR);
        census(&queue).is_empty()
    });
    store.verify()?;
    Ok(())
}

#[test]
fn a_deleted_batch_is_not_taken_for_a_job() -> Outcome {
    let store = Fixture::new();
    let (batch, queue) = (store.batch("b")?, store.numbers());
    let last = queue.push_with(&1, JobOptions::new().after_batch(&batch))?;
    batch.cancel()?;
    store.delete_batch("b")?;
    store.retry(last)?;
    assert!(!store.stored(last).last_error().unwrap().contains("job"));
    for options in [JobOptions::new().in_batch(&batch), JobOptions::new().after_batch(&batch)] {
        assert_fails!(queue.push_with(&2, options), Error::NoSuchBatch { batch, .. } if batch == "b");
    }
    Ok(())
}

#[test]
fn a_retry_releases_no_job_whose_prerequisite_is_about_to_wait_again() -> Outcome {
    let store = Fixture::new();
    let (batch, queue) = (store.batch("b")?, store.numbers());
    let first = queue.push_with(&1, JobOptions::new().in_batch(&batch))?;
    let between = queue.push_with(&2, JobOptions::new().after(&[first]))?;
    let last =
        queue.push_with(&3, JobOptions::new().in_batch(&batch).after(&[between]).when(When::Finished))?;
    batch.cancel()?;
    batch.retry()?;
    assert_eq!(
        [first, between, last].map(|id| store.stored(id).state()),
        [State::Ready, State::Waiting, State::Waiting]
    );
    Ok(())
}
