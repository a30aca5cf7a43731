//! Jobs that have succeeded and run again.

use sledq::{Ending, Failure, JobOptions, OnDuplicate, Pushed, QueueOptions, State, Take};

use crate::support::*;

#[test]
fn a_repeat_keeps_its_id_and_key_and_has_all_its_attempts() -> Outcome {
    let mut store = Fixture::new();
    let id =
        store.numbers().push_unique("k", &1, JobOptions::new().max_attempts(2).score(3).group("g"))?.id();
    claim_now(&store.numbers()).retry_after(NO_TIME, "busy")?;
    claim_now(&store.numbers()).repeat_after(DAY)?;
    assert_eq!(store.numbers().push_unique("k", &9, JobOptions::new())?, Pushed::Duplicate(id));
    store.reopen_after(DAY - SECOND);
    assert_eq!(store.numbers().try_pop()?, None);
    store.clock.advance(SECOND);
    let claim = claim_now(&store.numbers());
    assert_eq!((*claim, claim.id(), claim.attempt(), claim.score(), claim.group()), (1, id, 1, 3, Some("g")));
    claim.repeat_with(NO_TIME, &2_u32)?;
    assert_eq!((drain(&store.numbers()), store.numbers().stats()?.totals.completed), (vec![2], 2));
    Ok(store.verify().map(drop)?)
}

#[test]
fn a_handler_repeats_only_if_it_succeeds_and_then_runs_its_steps_again() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let options = QueueOptions::new().backoff(sledq::Backoff::fixed(NO_TIME));
    let (queue, found) = (store.queue_with::<u32>("feeds", options)?, store.numbers());
    queue.push(&0)?;
    for _ in 0..2 {
        let (found, log) = (found.clone(), log.clone());
        let pool = store.pool(1).serve(&queue, move |etag, work| {
            work.step("fetch", || {
                log.post(etag);
                Ok::<_, Failure>(())
            })?;
            work.push(&found, &etag)?;
            work.repeat_with(DAY, &(etag + 1))?;
            if work.attempt() == 1 { Err(Failure::retry("once")) } else { Ok(()) }
        });
        assert_eq!(pool.start()?.wait_until_idle()?.ending(), Ending::Idle);
        store.clock.advance(DAY);
    }
    assert_eq!((log.take_all(), drain(&found), drain(&queue)), (vec![0, 1], vec![0, 1], vec![2]));
    Ok(())
}

#[test]
fn an_update_during_the_run_takes_the_place_of_the_repeat() -> Outcome {
    let store = Fixture::new();
    let (queue, replace) = (store.numbers(), JobOptions::new().on_duplicate(OnDuplicate::Replace));
    queue.push_unique("k", &1, replace.clone())?;
    let claim = claim_now(&queue);
    queue.push_unique("k", &2, replace.clone())?;
    claim.repeat_after(DAY)?;
    assert_eq!(census(&queue), "1 ready, 1 completed");
    claim_now(&queue).repeat_after(DAY)?;
    queue.push_unique("k", &3, replace)?;
    assert_eq!(drain(&queue), [3]);
    Ok(())
}

#[test]
fn a_repeat_has_a_new_time_to_live_and_leaves_its_dependents_waiting() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with::<u32>("numbers", QueueOptions::new().expire_after(HOUR))?;
    let id = queue.push(&1)?;
    store.queue("later")?.push_with(&2_u32, JobOptions::new().after(&[id]))?;
    for _ in 0..3 {
        store.clock.advance(HOUR / 2);
        claim_now(&queue).repeat_after(MINUTE)?;
    }
    assert_eq!(census(&store.queue::<u32>("later")?), "1 waiting");
    Ok(())
}

#[test]
fn a_set_repeats_whole() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push_batch(&[1, 2, 3])?;
    let pool = store.pool(1).serve_many(&queue, Take::up_to(5), |_, work| {
        work.repeat_after(DAY);
        Ok(())
    });
    pool.start()?.wait_until_idle()?;
    assert_eq!(listed(&queue, State::Scheduled), [1, 2, 3]);
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn tasks_repeat_too() {
    on_each_executor(|store| async move {
        let queue = store.numbers();
        queue.push_async(&1).await?;
        queue.claim_async().await?.unwrap().repeat_after_async(NO_TIME).await?;
        queue.claim_async().await?.unwrap().repeat_with_async(NO_TIME, &2_u32).await?;
        let pool = store
            .async_pool(2)
            .serve(&queue, |number, work| async move { Ok(work.repeat_with(DAY, &(number + 1))?) });
        assert_eq!(pool.start()?.run_until_idle().await?.ending(), Ending::Idle);
        assert_eq!(listed(&queue, State::Scheduled), [3]);
        Ok(())
    });
}

#[test]
fn a_handler_cannot_repeat_its_job_with_a_payload_of_another_type() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (queue, answers) = (store.numbers(), log.clone());
    queue.push(&1)?;
    let repeat = move |_, work: &mut sledq::Work| {
        answers.post(work.repeat_with(DAY, &"text".to_owned()));
        Ok(())
    };
    store.pool(1).serve(&queue, repeat).start()?.wait_until_idle()?;
    assert!(matches!(log.next(), Err(sledq::Error::Invalid { .. })));
    assert_eq!(census(&queue), "1 completed");
    Ok(())
}
