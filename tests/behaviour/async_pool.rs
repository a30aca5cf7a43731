//! An async pool keeps the rules of a pool, without a thread for any handler.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use futures_util::TryStreamExt;
use sledq::{Ending, Error, Failure, JobOptions, QueueOptions, ServeOptions, State};
use tokio::sync::Barrier;

use crate::support::*;

#[test]
fn each_way_for_a_handler_to_end_is_stored() {
    on_each_executor(|store| async move {
        let (queue, next) = (store.queue_with("q", QueueOptions::new().max_attempts(1))?, store.numbers());
        let ids = queue.push_batch(&[1, 2, 3])?;
        store.queue("q")?.push(&"text".to_owned())?;
        let pool = store.async_pool(2).on_error(|_| {}).serve(&queue, move |number: u32, work| {
            let next = next.clone();
            async move {
                work.push(&next, &(10 * number))?;
                match number {
                    1 => Ok(work.set_result("one")?),
                    2 => Err(Failure::retry("two")),
                    _ => std::panic::resume_unwind(Box::new("three")),
                }
            }
        });
        let end = pool.start()?.run_until_finished().await?;
        assert_eq!((end.ending(), end.failed()), (Ending::Finished, 3));
        assert_eq!(store.stored(ids[0]).result::<String>()?.unwrap(), "one");
        assert!(store.stored(ids[2]).last_error().unwrap().contains("three"));
        assert_eq!(drain(&store.numbers()), [10]);
        Ok(())
    });
}

#[test]
fn very_many_handlers_run_at_once_on_one_thread() -> Outcome {
    let handlers = many(10_000);
    let (store, all_there, threads) =
        (Fixture::new(), Arc::new(Barrier::new(handlers as usize)), Mailbox::new());
    let (queue, seen) = (store.numbers(), threads.clone());
    queue.push_batch(&Vec::from_iter(0..handlers))?;
    let pool = store.async_pool(handlers as usize).serve(&queue, move |_, work| {
        let all_there = all_there.clone();
        seen.post(std::thread::current().id());
        async move {
            tokio::select! {
                _ = all_there.wait() => Ok(()),
                () = work.stop_requested() => Err(Failure::permanent("stopped")),
            }
        }
    });
    Task::new(pool.start()?.run_until_finished()).finish()?;
    assert_eq!(queue.stats()?.totals.completed, u64::from(handlers));
    assert!(threads.take_all().iter().all(|&thread| thread == std::thread::current().id()));
    Ok(())
}

#[test]
fn a_handler_awaits_its_cancellation_its_time_limit_and_the_shutdown() -> Outcome {
    for store in both_durabilities() {
        let (queue, reasons, started) = (store.numbers(), Mailbox::new(), Arc::new(AtomicU32::new(0)));
        let first = queue.push(&1)?;
        queue.push_with(&2, JobOptions::new().time_limit(MINUTE))?;
        queue.push(&3)?;
        let (told, count) = (reasons.clone(), started.clone());
        let pool = store.async_pool(3).serve(&queue, move |number, work| {
            let told = told.clone();
            count.fetch_add(1, SeqCst);
            async move {
                told.post(tokio::select! {
                    () = work.cancelled() => (number, "cancelled"),
                    () = work.timed_out() => (number, "timed out"),
                    () = work.shutting_down() => (number, "shutting down"),
                });
                Err(Failure::snooze(DAY))
            }
        });
        let pool = pool.start()?;
        let stopper = pool.stopper();
        let running = spawn(move || futures_executor::block_on(pool.run()));
        wait_until(|| started.load(SeqCst) == 3);
        store.cancel(first)?;
        assert_eq!(reasons.next(), (1, "cancelled"));
        store.clock.advance(MINUTE);
        assert_eq!(reasons.next(), (2, "timed out"));
        stopper.stop();
        assert_eq!(reasons.next(), (3, "shutting down"));
        assert_eq!(running.join()?.unfinished(), []);
    }
    Ok(())
}

#[test]
fn handlers_that_are_dropped_give_their_attempts_back() -> Outcome {
    for (store, is_by_timeout) in
        both_durabilities().into_iter().flat_map(|store| [(store, true), (Fixture::new(), false)])
    {
        let queue = store.numbers();
        let id = queue.push(&1)?;
        let pool = store.async_pool(2).serve(&queue, |_, _| pending()).shutdown_timeout(NO_TIME).start()?;
        let running =
            Task::new(pool.run()).until(|| pool.workers().iter().any(|worker| worker.job().is_some()));
        if is_by_timeout {
            pool.stopper().stop();
            assert_eq!(running.finish()?.unfinished(), [id]);
        } else {
            drop(running);
        }
        wait_until(|| queue.len() == 1);
        // One read, since a take that was under way may hold the job for a moment before it gives it back too.
        let mut job = store.stored(id);
        wait_until(|| {
            job = store.stored(id);
            job.state() == State::Ready
        });
        assert_eq!(job.attempts(), 0);
    }
    Ok(())
}

#[test]
fn no_job_is_running_once_a_stopped_pool_has_returned() -> Outcome {
    // More than one take holds, so that the stop meets a take that is under way.
    const JOBS: u32 = 200;
    for store in both_durabilities() {
        let queue = store.numbers();
        let ids = queue.push_batch(&Vec::from_iter(0..JOBS))?;
        let pool = store.async_pool(JOBS as usize).serve(&queue, |_, _| pending());
        let pool = pool.shutdown_timeout(NO_TIME).start()?;
        let running =
            Task::new(pool.run()).until(|| pool.workers().iter().any(|worker| worker.job().is_some()));
        pool.stopper().stop();
        assert!(running.finish()?.unfinished().contains(&ids[0]));
        assert_eq!(census(&queue), "200 ready");
        assert!(ids.iter().all(|&id| store.stored(id).attempts() == 0));
    }
    Ok(())
}

#[test]
fn a_queue_keeps_to_its_share_of_the_workers() {
    on_each_executor(|store| async move {
        let queue = store.numbers();
        queue.push_batch(&Vec::from_iter(0..30))?;
        let watched = queue.clone();
        let pool =
            store.async_pool(9).serve_with(&queue, ServeOptions::new().max_workers(2), move |_, work| {
                let running = watched.counts().running;
                async move {
                    work.report_progress(1, 2).await?;
                    if running <= 2 { Ok(()) } else { Err(Failure::permanent("too many")) }
                }
            });
        pool.start()?.run_until_finished().await?;
        assert_eq!(census(&queue), "30 completed");
        Ok(())
    });
}

#[test]
fn steps_are_not_done_twice_while_a_handler_waits_for_children() {
    on_each_executor(|store| async move {
        let (queue, charges) = (store.numbers(), Arc::new(AtomicU32::new(0)));
        let (parent, children) = (queue.push(&3)?, queue.clone());
        let pool = store.async_pool(1).serve(&queue, move |number, work| {
            let (children, charges) = (children.clone(), charges.clone());
            async move {
                if number == 0 {
                    return Ok(());
                }
                let charge =
                    work.step("charge", async { Ok::<_, Failure>(charges.fetch_add(1, SeqCst)) }).await?;
                let done = work.wait_for_children("ship", |work| {
                    Ok((0..number).try_for_each(|_| work.push(&children, &0))?)
                });
                let states: Vec<_> =
                    done.await?.map_ok(|job| job.state() == State::Completed).try_collect().await?;
                Ok(work.set_result(&(charge, states))?)
            }
        });
        pool.start()?.run_until_finished().await?;
        assert_eq!(store.stored(parent).result()?, Some((0_u32, vec![true; 3])));
        Ok(())
    });
}

#[test]
fn it_ends_with_its_store() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    queue.push(&1)?;
    let pool = store.async_pool(2).serve(&queue, |_, _| async { Ok(()) }).start()?;
    let running = Task::new(pool.run()).until(|| queue.is_finished());
    store.close()?;
    assert_fails!(running.finish(), Error::StoreClosed);
    Ok(())
}

#[test]
fn a_handler_past_its_time_limit_is_dropped_and_its_attempt_fails() -> Outcome {
    let store = Fixture::new();
    let (numbers, started) = (store.numbers(), Mailbox::new());
    let (id, log) = (
        numbers.push_with(&1, sledq::JobOptions::new().time_limit(SECOND).max_attempts(1))?,
        started.clone(),
    );
    let pool = store.async_pool(1).serve(&numbers, move |_, _| {
        log.post(());
        std::future::pending()
    });
    let pool = pool.start()?;
    let running = spawn(move || futures_executor::block_on(pool.run_until_finished()));
    started.next();
    store.clock.advance(SECOND);
    assert_eq!(running.join()?.failed(), 1);
    assert_eq!(errors_of(&store.stored(id)), ["past its time limit: the handler was dropped"]);
    Ok(())
}

#[test]
fn steps_of_one_name_are_numbered_as_they_are_made_and_not_as_they_are_polled() -> Outcome {
    let store = Fixture::new();
    let id = store.numbers().push(&1)?;
    let pool = store.async_pool(1).serve(&store.numbers(), |_, work| async move {
        let [first, second] =
            [1, 2].map(|card| work.step("charge", std::future::ready(Ok::<u32, Failure>(card))));
        second.await.and(first.await).map(drop)
    });
    futures_executor::block_on(pool.start()?.run_until_finished())?;
    assert_eq!([store.step_result(id, "charge")?, store.step_result(id, "charge#2")?], [Some(1), Some(2)]);
    Ok(())
}
