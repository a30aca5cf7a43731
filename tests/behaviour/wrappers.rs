//! One wrapper around all of a pool's handlers, and what it can know of a job.

use sledq::{Failure, JobOptions, QueueOptions, State};

use crate::support::*;

#[test]
fn wrappers_nest_and_have_the_last_word() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (numbers, words) = (store.numbers(), store.queue::<String>("words")?);
    numbers.push(&1)?;
    words.push(&"one".to_owned())?;
    let (outer, inner) = (log.clone(), log.clone());
    let pool = store.pool(1).serve(&numbers, |_, _| Ok(())).around(move |work, next| {
        let outcome = next(work);
        outer.post(format!("outer {} {}", work.queue(), outcome.is_ok()));
        outcome
    });
    let pool = pool.serve(&words, |_, _| Err(Failure::retry("busy"))).around(move |work, next| {
        inner.post(format!("inner {}", work.queue()));
        next(work).map_err(|failure| Failure::permanent(format_args!("wrapped: {failure}")))
    });
    finish(pool.start()?);
    assert_eq!(log.take_all(), ["inner numbers", "outer numbers true", "inner words", "outer words false"]);
    assert_eq!(words.jobs(State::Failed).next().unwrap()?.last_error(), Some("wrapped: busy"));
    Ok(())
}

#[test]
fn a_wrapper_cannot_ack_a_job_that_was_never_read() -> Outcome {
    let store = Fixture::new();
    store.queue("numbers")?.push(&"text".to_owned())?;
    let pool = store.pool(1).on_error(|_| {}).serve(&store.numbers(), |_, _| Ok(()));
    finish(pool.around(|work, next| next(work).or(Ok(()))).start()?);
    assert_eq!(census(&store.numbers()), "1 failed");
    Ok(())
}

#[test]
fn work_tells_of_its_job_and_has_its_queues_time_limit() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let queue = store.queue_with::<u32>("numbers", QueueOptions::new().time_limit(MINUTE).max_attempts(3))?;
    queue.push(&1)?;
    queue.push_with(&2, JobOptions::new().time_limit(DAY).max_attempts(1))?;
    let (clock, seen) = (store.clock.clone(), log.clone());
    let pool = store.pool(1).serve(&queue, move |_, work| {
        clock.advance(MINUTE);
        seen.post((work.is_timed_out(), work.attempts_left(), work.pushed_at()));
        Ok(())
    });
    finish(pool.start()?);
    assert_eq!(log.take_all(), [(true, 2, start()), (false, 0, start())]);
    queue.push(&3)?;
    assert_eq!(claim_now(&queue).time_limit(), Some(MINUTE));
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn an_async_wrapper_sees_each_job_and_its_outcome() {
    on_each_executor(|store| async move {
        let (queue, log) = (store.numbers(), Mailbox::new());
        queue.push_batch(&[1, 2])?;
        let seen = log.clone();
        let pool = store.async_pool(1).around(move |work, next| {
            let seen = seen.clone();
            async move {
                let outcome = next.await;
                let stops =
                    work.should_stop().await || work.is_cancelled().await || work.is_shutting_down().await;
                seen.post((
                    work.queue().to_owned(),
                    work.attempts_left(),
                    work.pushed_at(),
                    stops,
                    outcome.is_ok(),
                ));
                outcome
            }
        });
        let pool = pool.serve(&queue, |number, _| async move {
            if number == 1 { Ok(()) } else { Err(Failure::permanent("no")) }
        });
        pool.start()?.run_until_finished().await?;
        assert_eq!(
            log.take_all(),
            [true, false].map(|is_ok| ("numbers".to_owned(), 9, start(), false, is_ok))
        );
        Ok(())
    });
}
