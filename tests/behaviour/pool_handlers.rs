//! What a handler returns, asks and pushes.

use std::io;

use sledq::{Backoff, Failure, JobOptions, QueueOptions, State};

use crate::support::*;

#[test]
fn each_return_value_has_its_outcome() -> Outcome {
    let store = Fixture::new();
    let queue = store.queue_with("numbers", QueueOptions::new().backoff(Backoff::fixed(MINUTE)))?;
    let (ids, gate) = (queue.push_batch(&[0, 1, 2, 3, 4, 5_u32])?, Gate::new());
    let last = gate.clone();
    let pool = store.pool(1).serve(&queue, move |job, work| match job {
        0 => Ok(work.set_result("done")?),
        1 => Err(io::Error::other("no route"))?,
        2 => Err(Failure::retry_after(HOUR, "rate limited")),
        3 => Err(Failure::permanent("no such user")),
        4 => Err(Failure::snooze(DAY)),
        _ => {
            last.hold(job);
            Ok(())
        }
    });
    let _pool = pool.start()?;
    gate.arrival();

    let jobs = Vec::from_iter(ids.iter().map(|&id| store.stored(id)));
    let summary = jobs.iter().map(|job| (job.state(), job.attempts(), job.due(), job.last_error()));
    assert_eq!(
        Vec::from_iter(summary),
        [
            (State::Completed, 1, None, None),
            (State::Scheduled, 1, Some(start() + MINUTE), Some("no route")),
            (State::Scheduled, 1, Some(start() + HOUR), Some("rate limited")),
            (State::Failed, 1, None, Some("no such user")),
            (State::Scheduled, 0, Some(start() + DAY), None),
            (State::Running, 1, None, None),
        ]
    );
    assert_eq!(jobs[0].result::<String>()?.as_deref(), Some("done"));
    gate.let_through(1);
    Ok(())
}

#[test]
fn panics_and_errors_use_up_attempts_and_the_workers_live_on() -> Outcome {
    let store = Fixture::new();
    let options = QueueOptions::new().max_attempts(3).backoff(Backoff::fixed(NO_TIME));
    let (queue, gate) = (store.queue_with("numbers", options)?, Gate::new());
    let ids = queue.push_batch(&Vec::from_iter(0..10_u32))?;
    let held = gate.clone();
    let pool = store.pool(2).serve(&queue, move |job, work| match job {
        0..5 => panic!("attempt {}", work.attempt()),
        5..10 => Err(Failure::retry(format!("attempt {}", work.attempt()))),
        _ => {
            held.hold(job);
            Ok(())
        }
    });
    let pool = pool.start()?;

    for (job, id) in ids.into_iter().enumerate() {
        let failed = store.wait_for_job(id, WATCHDOG)?.unwrap();
        let error = if job < 5 { "the handler panicked: attempt 3" } else { "attempt 3" };
        assert_eq!((failed.state(), failed.attempts(), failed.last_error()), (State::Failed, 3, Some(error)));
    }
    queue.push_batch(&[10, 11])?;
    assert_eq!(sorted([gate.arrival(), gate.arrival()]), [10, 11]);
    gate.let_through(2);
    finish(pool);
    Ok(())
}

#[test]
fn others_finish_while_a_failing_job_backs_off() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let ids = queue.push_batch(&[1, 2, 3])?;
    let fail_first = |job, _: &mut sledq::Work| if job == 1 { Err(Failure::retry("down")) } else { Ok(()) };
    let _pool = store.pool(1).serve(&queue, fail_first).start()?;
    store.wait_for_job(ids[2], WATCHDOG)?;
    assert_eq!(census(&queue), "1 scheduled, 2 completed");

    store.clock.advance(SECOND);
    wait_until(|| store.stored(ids[0]).errors().len() == 2);
    Ok(())
}

#[test]
fn follow_ups_commit_with_the_ack_or_not_at_all() -> Outcome {
    let store = Fixture::new();
    let (queue, results) = (store.numbers(), store.queue::<u32>("results")?);
    queue.push_with(&0, JobOptions::new().backoff(Backoff::fixed(NO_TIME)))?;
    let next = results.clone();
    let pool = store.pool(1).serve(&queue, move |_, work| {
        work.push(&next, &work.attempt())?;
        work.push_unique(&next, "once", &(10 * work.attempt()), JobOptions::new())?;
        work.push_unique(&next, "once", &99, JobOptions::new())?;
        if work.attempt() < 3 { Err(Failure::retry("not yet")) } else { Ok(()) }
    });
    finish(pool.start()?);
    assert_eq!(drain(&results), [3, 30]);
    Ok(())
}

#[test]
fn an_ack_that_cannot_be_stored_is_reported_and_retried() -> Outcome {
    let store = Fixture::new();
    let (queue, closed, errors) = (store.numbers(), store.queue::<u32>("closed")?, Mailbox::new());
    closed.close();
    queue.push(&1)?;
    let reports = errors.clone();
    let pool = store.pool(1).on_error(move |error| reports.post(error.clone()));
    let pool = pool.serve(&queue, move |job, work| Ok(work.push(&closed, &job)?)).start()?;

    assert!(matches!(errors.next(), sledq::Error::Closed { .. }));
    pool.shutdown()?;
    assert_eq!(census(&queue), "1 scheduled");
    Ok(())
}

#[test]
fn a_handler_learns_that_it_was_cancelled_and_stores_nothing() -> Outcome {
    let store = Fixture::new();
    let (queue, gate, answers) = (store.numbers(), Gate::new(), Mailbox::new());
    let id = queue.push(&1)?;
    let (next, held, asked) = (queue.clone(), gate.clone(), answers.clone());
    let pool = store.pool(1).serve(&queue, move |job, work| {
        asked.post(work.is_cancelled());
        held.hold(job);
        asked.post(work.is_cancelled() && work.should_stop());
        Ok(work.push(&next, &2)?)
    });
    let pool = pool.start()?;
    gate.arrival();
    assert!(store.cancel(id)?);
    gate.let_through(1);
    finish(pool);
    assert_eq!(answers.take_all(), [false, true]);
    assert_eq!(census(&queue), "1 cancelled");
    Ok(())
}

#[test]
fn a_handler_learns_that_its_time_is_up() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let id = queue.push_with(&1, JobOptions::new().time_limit(MINUTE).max_attempts(1))?;
    let clock = store.clock.clone();
    let pool = store.pool(1).serve(&queue, move |_, work| {
        let mut seconds = 0;
        while !work.is_timed_out() {
            clock.advance(SECOND);
            seconds += 1;
        }
        Err(Failure::retry(format!("gave up after {seconds} s")))
    });
    finish(pool.start()?);
    assert_eq!(errors_of(&store.stored(id)), ["past its time limit: gave up after 60 s"]);
    Ok(())
}

#[test]
fn progress_and_heartbeats_show_while_a_handler_runs() -> Outcome {
    let store = Fixture::new();
    let (queue, gate) = (store.numbers(), Gate::new());
    let id = queue.push(&1)?;
    let (clock, held) = (store.clock.clone(), gate.clone());
    let pool = store.pool(2).serve(&queue, move |job, work| {
        clock.advance(MINUTE);
        work.report_progress(3, 10)?;
        held.hold(job);
        Ok(())
    });
    let pool = pool.start()?;
    gate.arrival();

    assert_eq!(store.stored(id).progress().map(|progress| (progress.done, progress.total)), Some((3, 10)));
    let workers = sorted(pool.workers().iter().map(|worker| (worker.job(), worker.last_heartbeat())));
    assert_eq!(workers, [(None, start()), (Some(id), start() + MINUTE)]);
    gate.let_through(1);
    Ok(())
}

#[test]
fn a_worker_outlives_a_panic_whose_value_panics_when_it_is_dropped() -> Outcome {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(Bomb));
        }
    }
    let (store, in_the_handler) = (Fixture::new(), Bomb);
    store.numbers().push_with(&1, JobOptions::new().max_attempts(1)).and(store.numbers().push(&2))?;
    let handler = move |job, _: &mut sledq::Work| {
        let _ = &in_the_handler;
        if job == 1 { std::panic::resume_unwind(Box::new(Bomb)) } else { Ok(()) }
    };
    finish(store.pool(1).serve(&store.numbers(), handler).start()?);
    assert_eq!(census(&store.numbers()), "1 completed, 1 failed");
    Ok(())
}
