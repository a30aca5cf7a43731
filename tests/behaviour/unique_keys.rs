//! A key admits one job for as long as it is held.

use std::sync::Barrier;
use std::thread;

use sledq::Pushed::{Duplicate, New};
use sledq::{Hold, JobOptions, PersistentQueue, Pushed};

use crate::support::*;

#[track_caller]
fn push(queue: &PersistentQueue<u32>, key: &str, hold: Hold) -> Pushed {
    queue.push_unique(key, &1, JobOptions::new().hold_key(hold)).unwrap()
}

#[test]
fn by_default_a_key_is_held_while_its_job_is_unfinished() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let again = || push(&queue, "url", Hold::default());
    let New(id) = again() else { panic!("the key was free") };
    assert_eq!(again(), Duplicate(id));

    let claim = claim_now(&queue);
    assert_eq!(again(), Duplicate(id));
    assert_eq!((queue.is_empty(), queue.is_finished()), (true, false));
    claim.retry("busy")?;
    assert_eq!(again(), Duplicate(id));
    Ok(())
}

#[test]
fn every_way_to_finish_frees_the_key() -> Outcome {
    type Ending = fn(&PersistentQueue<u32>) -> sledq::Result<()>;
    let endings: [Ending; 6] = [
        |queue| queue.pop().map(drop),
        |queue| queue.pop_batch(5).map(drop),
        |queue| claim_now(queue).ack(),
        |queue| claim_now(queue).fail("broken"),
        |queue| queue.store().cancel(queue.key_holder("url")?.unwrap()).map(drop),
        |queue| queue.clear().map(drop),
    ];
    let store = Fixture::new();
    let queue = store.numbers();
    for end in endings {
        assert!(push(&queue, "url", Hold::Unfinished).is_new());
        end(&queue)?;
        assert_eq!(queue.key_holder("url")?, None);
    }
    Ok(())
}

#[test]
fn a_job_retried_by_id_takes_its_key_back() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = push(&queue, "url", Hold::Unfinished).id();
    claim_now(&queue).fail("broken")?;
    store.retry(id)?;
    assert_eq!(push(&queue, "url", Hold::Unfinished), Duplicate(id));
    Ok(())
}

#[test]
fn a_timed_key_ends_on_time_whatever_became_of_its_job() -> Outcome {
    let mut store = Fixture::new();
    let id = push(&store.numbers(), "url", Hold::For(HOUR)).id();
    store.numbers().pop()?;
    store.reopen_after(HOUR - INSTANT);
    assert_eq!(push(&store.numbers(), "url", Hold::For(HOUR)), Duplicate(id));

    store.clock.advance(INSTANT);
    let New(next) = push(&store.numbers(), "url", Hold::Forever) else { panic!("the key has expired") };
    store.clock.advance(DAY);
    assert_eq!(store.numbers().key_holder("url")?, Some(next));
    Ok(())
}

#[test]
fn a_seen_set_outlives_its_jobs_and_a_reopen() -> Outcome {
    let mut store = Fixture::new();
    let urls = Vec::from_iter((0..8000).map(|page| format!("https://example.com/{page}")));
    let queue = store.numbers();
    let ids = Vec::from_iter(urls.iter().map(|url| push(&queue, url, Hold::Forever).id()));
    assert_eq!(queue.clear()?, 8000);
    store.reopen_after(365 * DAY);

    let answers = store.numbers().push_unique_batch(urls.iter().map(|url| (url, &1)), JobOptions::new())?;
    assert_eq!(answers, Vec::from_iter(ids.into_iter().map(Duplicate)));
    Ok(())
}

#[test]
fn a_forgotten_keys_old_job_does_not_free_it_from_the_new_one() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    push(&queue, "url", Hold::Unfinished);
    assert_eq!([queue.forget_key("url")?, queue.forget_key("url")?], [true, false]);
    let new = push(&queue, "url", Hold::Unfinished).id();
    claim_now(&queue).ack()?;
    assert_eq!(queue.key_holder("url")?, Some(new));
    Ok(())
}

#[test]
fn keys_differ_by_any_byte_and_belong_to_one_queue() -> Outcome {
    let store = Fixture::new();
    let long = "k".repeat(8000);
    let keys = ["", "\0", "a", "A", "a\0", "é", "e\u{301}", &format!("{long}1"), &format!("{long}2")];
    for queue in [store.numbers(), store.queue("other")?] {
        assert_eq!(keys.map(|key| push(&queue, key, Hold::Forever).is_new()), [true; 9]);
    }
    Ok(())
}

#[test]
fn within_one_commit_the_first_of_equal_keys_wins() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let answers = queue.push_unique_batch([("a", &1), ("b", &2), ("a", &3)], JobOptions::new())?;
    assert_eq!(answers[2], Duplicate(answers[0].id()));

    let mut tx = store.transaction();
    for (key, job) in [("b", 4), ("c", 5), ("c", 6)] {
        tx.push_unique(&queue, key, &job, JobOptions::new())?;
    }
    assert_eq!(Vec::from_iter(tx.commit()?.into_iter().map(Pushed::is_new)), [false, true, false]);
    assert_eq!(drain(&queue), [1, 2, 5]);
    Ok(())
}

#[test]
fn a_refused_push_takes_no_key_and_a_duplicate_needs_no_room() -> Outcome {
    let store = Fixture::new();
    let queue = store.sized_queue("numbers", 1)?;
    let id = push(&queue, "a", Hold::Forever).id();
    assert_eq!(push(&queue, "a", Hold::Forever), Duplicate(id));

    let mut tx = store.transaction();
    tx.push_unique(&queue, "b", &2, JobOptions::new())?;
    assert_fails!(tx.try_commit(), sledq::Error::Full { .. });
    assert_eq!(queue.key_holder("b")?, None);
    Ok(())
}

#[test]
fn thirty_two_threads_push_one_key_and_one_job_exists() {
    let store = Fixture::new();
    let (queue, all_ready) = (store.numbers(), Barrier::new(32));
    let race = |in_batch: bool| {
        all_ready.wait();
        if in_batch {
            queue.push_unique_batch([("url", &1)], JobOptions::new()).unwrap()[0]
        } else {
            push(&queue, "url", Hold::Unfinished)
        }
    };
    let answers: [Pushed; 32] = thread::scope(|scope| {
        std::array::from_fn(|racer| scope.spawn(move || race(racer % 2 == 0)))
            .map(|racer| racer.join().unwrap())
    });
    assert_eq!(queue.len(), 1);
    assert_eq!(answers.iter().filter(|answer| answer.is_new()).count(), 1);
    assert_eq!(answers.map(Pushed::id), [claim_now(&queue).id(); 32]);
}

#[test]
fn a_key_held_until_its_job_starts_lets_an_update_in_during_the_run() -> Outcome {
    let mut store = Fixture::new();
    let push = |store: &Fixture, number| {
        store.numbers().push_unique("doc", &number, JobOptions::new().hold_key(Hold::UntilStarted)).unwrap()
    };
    let first = push(&store, 1).id();
    assert!(store.cancel(first)? && store.retry(first)?);
    store.reopen();
    assert_eq!(push(&store, 2), Pushed::Duplicate(first));
    let claim = claim_now(&store.numbers());
    let update = push(&store, 3);
    assert!(update.is_new());
    claim.ack()?;
    assert_eq!(push(&store, 4), Pushed::Duplicate(update.id()));
    store.verify()?;
    assert_eq!(drain(&store.numbers()), [3]);
    Ok(())
}

#[test]
fn a_follow_up_can_take_the_key_that_its_own_job_frees() -> Outcome {
    let store = Fixture::new();
    let (numbers, again) = (store.numbers(), store.numbers());
    numbers.push_unique("key", &1, JobOptions::new())?;
    let count_up = move |number, work: &mut sledq::Work| match number {
        ..3 => {
            Ok((0..2).try_for_each(|_| work.push_unique(&again, "key", &(number + 1), JobOptions::new()))?)
        }
        _ => Ok(()),
    };
    finish(store.pool(1).serve(&numbers, count_up).start()?);
    assert_eq!(
        (listed(&numbers, sledq::State::Completed), numbers.key_holder("key")?),
        (vec![1, 2, 3], None)
    );
    Ok(())
}

#[test]
fn a_job_whose_key_another_has_taken_is_not_retried() -> Outcome {
    let store = Fixture::new();
    let numbers = store.numbers();
    let first = numbers.push_unique("key", &1, JobOptions::new())?.id();
    claim_now(&numbers).fail("broken")?;
    numbers.push_unique("key", &2, JobOptions::new())?;
    assert!(!store.retry(first)?);
    assert_eq!((numbers.retry_all(sledq::State::Failed, NO_TIME)?, numbers.all_jobs().retry()?), (0, 0));
    assert_eq!(census(&numbers), "1 ready, 1 failed");

    claim_now(&numbers).fail("broken")?;
    assert_eq!(
        (numbers.retry_all(sledq::State::Failed, NO_TIME)?, census(&numbers).as_str()),
        (1, "1 ready, 1 failed")
    );
    Ok(())
}

#[test]
fn a_dependent_whose_key_another_has_taken_stays_cancelled_when_its_prerequisite_is_retried() -> Outcome {
    let store = Fixture::new();
    let numbers = store.numbers();
    let prerequisite = numbers.push(&1)?;
    numbers.push_unique("key", &2, JobOptions::new().after(&[prerequisite]))?;
    claim_now(&numbers).fail("broken")?;
    numbers.push_unique("key", &3, JobOptions::new())?;
    store.retry(prerequisite)?;
    assert_eq!((drain(&numbers), census(&numbers).as_str()), (vec![1, 3], "1 cancelled"));
    Ok(store.verify().map(drop)?)
}
