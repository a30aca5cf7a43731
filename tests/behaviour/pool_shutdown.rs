//! How a pool ends.

use sledq::{Error, Failure, PersistentQueue, QueueOptions, State};
use tempfile::tempdir;

use crate::support::*;

#[test]
fn it_runs_until_jobs_and_their_follow_ups_are_finished() -> Outcome {
    let store = Fixture::new();
    let (ping, pong) = (store.queue::<u32>("ping")?, store.queue::<u32>("pong")?);
    let pass_to = |next: PersistentQueue<u32>| {
        move |left: u32, work: &mut sledq::Work| {
            Ok(left.checked_sub(1).map_or(Ok(()), |left| work.push(&next, &left))?)
        }
    };
    ping.push(&199)?;
    finish(store.pool(4).serve(&ping, pass_to(pong.clone())).serve(&pong, pass_to(ping.clone())).start()?);
    assert_eq!([census(&ping), census(&pong)], ["100 completed"; 2]);
    assert!(!ping.is_closed());
    Ok(())
}

#[test]
fn it_outlasts_an_empty_queue_and_ends_with_a_closed_one() -> Outcome {
    let store = Fixture::new();
    let queue = store.numbers();
    let pool = store.pool(3).serve(&queue, |_, _| Ok(())).start()?;
    let waiter = spawn(move || pool.wait());
    for job in 0..3 {
        assert_eq!(store.wait_for_job(queue.push(&job)?, WATCHDOG)?.unwrap().state(), State::Completed);
    }
    queue.close();
    assert_eq!(waiter.join()?.unfinished(), []);
    Ok(())
}

#[test]
fn a_handler_runs_for_ten_leases_and_through_the_start_of_a_shutdown() -> Outcome {
    let store = Fixture::new();
    let (queue, gate) = (store.queue_with("numbers", QueueOptions::new().lease(MINUTE))?, Gate::new());
    let (id, held) = (queue.push(&1)?, gate.clone());
    let pool = store.pool(2).serve(&queue, move |job, work| {
        held.hold(job);
        Ok(work.set_result(&work.is_shutting_down())?)
    });
    let pool = pool.start()?;
    gate.arrival();
    for lease in 1..=10 {
        store.clock.advance(MINUTE);
        assert!(queue.try_claim()?.is_none());
        if lease == 5 {
            pool.stopper().stop();
        }
    }
    queue.push(&2)?;
    gate.let_through(1);

    assert_eq!(pool.wait()?.unfinished(), []);
    assert_eq!((store.stored(id).attempts(), store.stored(id).result()?), (1, Some(true)));
    assert_eq!(census(&queue), "1 ready, 1 completed");
    Ok(())
}

#[test]
fn a_shutdown_stores_a_late_failure_and_names_the_job_that_hangs() -> Outcome {
    const FAILS_LATE: u32 = 1;
    const HANGS: u32 = 2;
    let mut store = Fixture::new();
    let (queue, full, gate) = (store.numbers(), store.sized_queue::<u32>("full", 1)?, Gate::new());
    let ids = queue.push_batch(&[FAILS_LATE, HANGS])?;
    full.push(&0)?;
    let sender = blocked(&full, |full| full.push(&0));

    let held = gate.clone();
    let pool = store.pool(3).shutdown_timeout(2 * SECOND).serve(&queue, move |job, work| {
        match job {
            HANGS => held.hold(job),
            _ => wait_until(|| work.is_shutting_down()),
        }
        Err(Failure::permanent("too late"))
    });
    let pool = pool.start()?;
    wait_until(|| pool.workers().iter().filter_map(|worker| worker.job()).count() == 2);

    assert_eq!(pool.shutdown()?.unfinished(), [ids[1]]);
    store.reopen();
    assert_fails!(sender.join(), Error::StoreClosed);
    assert_eq!(errors_of(&store.stored(ids[0])), ["too late"]);
    assert_eq!(drain(&store.numbers()), [HANGS]);
    gate.let_through(1);
    Ok(())
}

#[test]
fn closing_the_store_ends_the_pool_with_that_error() -> Outcome {
    let store = Fixture::new();
    let pool = store.pool(2).serve(&store.numbers(), |_, _| Ok(())).start()?;
    store.close()?;
    assert_fails!(spawn(move || pool.wait()).join(), Error::StoreClosed);
    Ok(())
}

#[test]
fn a_dropped_pool_lets_go_of_the_store() -> Outcome {
    let dir = tempdir()?;
    for round in 0..20 {
        let queue = PersistentQueue::<u32>::open(dir.path())?;
        assert_eq!(queue.counts().completed, round);
        let (id, captured) = (queue.push(&1)?, queue.clone());
        let pool = queue.store().pool(4).serve(&queue, move |_, work| Ok(work.set_result(captured.name())?));
        let _pool = pool.start()?;
        queue.store().wait_for_job(id, WATCHDOG)?;
    }
    Ok(())
}

#[test]
fn the_end_of_a_pool_tells_success_from_failure_and_from_a_stop() -> Outcome {
    use sledq::Ending::{Finished, Stopped};
    let end = |pool: sledq::Pool| {
        spawn(move || pool.wait_until_finished()).join().map(|end| (end.ending(), end.failed()))
    };
    let (store, gate) = (Fixture::new(), Gate::new());
    let queue = store.numbers();
    queue.push_batch(&[1, 2])?;
    assert_eq!(end(store.pool(4).serve(&queue, |_, _| Ok(())).start()?)?, (Finished, 0));

    queue.push(&1).and(queue.push_with(&2, sledq::JobOptions::new().max_attempts(1)))?;
    let fail = |job, _: &mut sledq::Work| {
        Err(if job == 1 { sledq::Failure::permanent("no") } else { sledq::Failure::retry("no") })
    };
    assert_eq!(end(store.pool(4).serve(&queue, fail).start()?)?, (Finished, 2));

    queue.push_batch(&[0; 100])?;
    let stops: [&dyn Fn(&sledq::Pool); 2] = [&|pool| pool.stopper().stop(), &|_| queue.stop()];
    for stop in stops {
        let pool = store.pool(1).serve(&queue, gate.handler()).start()?;
        gate.arrival();
        stop(&pool);
        gate.let_through(1);
        assert_eq!(end(pool)?, (Stopped, 0));
    }
    Ok(())
}
