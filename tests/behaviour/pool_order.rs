//! Which queue a pool serves next, and with how many workers.

use sledq::{Error, Failure, PersistentQueue, ServeOptions, Work};

use crate::support::*;

/// A queue of `count` jobs whose payload is `job`.
fn filled(store: &Fixture, job: u32, count: usize) -> PersistentQueue<u32> {
    let queue = store.queue(&format!("queue {job}")).unwrap();
    queue.push_batch(&vec![job; count]).unwrap();
    queue
}

fn logging(log: &Mailbox<u32>) -> impl Fn(u32, &mut Work) -> Result<(), Failure> + use<> {
    let log = log.clone();
    move |job, _| {
        log.post(job);
        Ok(())
    }
}

#[test]
fn in_strict_order_a_new_paid_job_overtakes_the_free_ones() -> Outcome {
    let (store, gate) = (Fixture::new(), Gate::new());
    let (paid, free) = (filled(&store, 1, 0), filled(&store, 2, 2));
    let pool = store.pool(1).serve(&paid, gate.handler()).serve(&free, gate.handler()).start()?;
    assert_eq!(gate.arrival(), 2);
    assert_eq!(census(&free), "1 ready, 1 running", "it claims only what it can start");

    paid.push_batch(&[1, 1])?;
    gate.let_through(4);
    assert_eq!([(); 3].map(|()| gate.arrival()), [1, 1, 2]);
    finish(pool);
    Ok(())
}

#[test]
fn weights_share_out_the_claims() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (heavy, light) = (filled(&store, 1, 40), filled(&store, 2, 10));
    let pool = store.pool(1).serve_with(&heavy, ServeOptions::new().weight(4), logging(&log));
    finish(pool.serve(&light, logging(&log)).start()?);
    assert_eq!(
        Vec::from_iter(log.take_all().chunks(5).map(|round| sorted(round.to_vec()))),
        [[1, 1, 1, 1, 2]; 10]
    );
    Ok(())
}

#[test]
fn queues_take_fair_turns_if_asked() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (first, second) = (filled(&store, 1, 3), filled(&store, 2, 3));
    finish(store.pool(1).fair_turns().serve(&first, logging(&log)).serve(&second, logging(&log)).start()?);
    assert_eq!(log.take_all(), [1, 2, 1, 2, 1, 2]);
    Ok(())
}

#[test]
fn a_cap_leaves_workers_for_the_other_queues() -> Outcome {
    let (store, gate) = (Fixture::new(), Gate::new());
    let (capped, other) = (filled(&store, 1, 5), filled(&store, 2, 5));
    let pool = store.pool(3).serve_with(&capped, ServeOptions::new().max_workers(1), gate.handler());
    let pool = pool.serve(&other, gate.handler()).start()?;
    assert_eq!(sorted([(); 3].map(|()| gate.arrival())), [1, 2, 2]);
    gate.let_through(10);
    finish(pool);
    Ok(())
}

#[test]
fn a_feeder_waits_while_the_queue_that_it_feeds_is_full() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (feeder, other, fed) = (filled(&store, 1, 5), filled(&store, 2, 1), store.sized_queue("fed", 2)?);
    let next = fed.clone();
    let pool = store
        .pool(1)
        .serve_with(&feeder, ServeOptions::new().feeds(&fed), move |job, work| Ok(work.push(&next, &job)?))
        .serve(&other, logging(&log))
        .start()?;

    // In strict order, the second queue is reached only once the first is held back.
    log.next();
    assert_eq!([census(&feeder), census(&fed)], ["3 ready, 2 completed", "2 ready"]);
    assert_eq!([(); 5].map(|()| fed.pop_timeout(WATCHDOG).unwrap()), [Some(1); 5]);
    finish(pool);
    Ok(())
}

#[test]
fn a_paused_queue_is_passed_over_until_it_resumes() -> Outcome {
    let (store, log) = (Fixture::new(), Mailbox::new());
    let (paused, other) = (filled(&store, 1, 1), filled(&store, 2, 1));
    paused.pause()?;
    let _pool = store.pool(1).serve(&paused, logging(&log)).serve(&other, logging(&log)).start()?;
    assert_eq!(log.next(), 2);
    paused.resume()?;
    assert_eq!(log.next(), 1);
    Ok(())
}

#[test]
fn a_pool_that_could_never_work_is_refused() -> Outcome {
    let (store, other, log) = (Fixture::new(), Fixture::new(), Mailbox::new());
    let queue = store.sized_queue("numbers", 1)?;
    let serving = |options| store.pool(1).serve_with(&queue, options, logging(&log));
    for pool in [
        store.pool(1),
        store.pool(0).serve(&queue, logging(&log)),
        other.pool(1).serve(&queue, logging(&log)),
        serving(ServeOptions::new().weight(0)),
        serving(ServeOptions::new().max_workers(0)),
        serving(ServeOptions::new().feeds(&queue)),
        serving(ServeOptions::new()).serve(&queue, logging(&log)),
    ] {
        assert_fails!(pool.start(), Error::Invalid { .. });
    }
    Ok(())
}

#[test]
fn after_a_crash_the_last_attempts_of_its_jobs_run_one_at_a_time() -> Outcome {
    let program = Program::new(|path| {
        let queue =
            sledq::Store::open(path)?.queue_with("jobs", sledq::QueueOptions::new().max_attempts(2))?;
        queue.push_batch(&[1_u32, 2])?;
        let claims = queue.claim_batch(2)?;
        report_and_hang(claims.len())
    });
    let dir = tempfile::tempdir()?;
    program.start(dir.path()).report();

    let store = sledq::Store::open(dir.path())?;
    let (jobs, others, gate) = (store.queue::<u32>("jobs")?, store.queue::<u32>("others")?, Gate::new());
    others.push(&9)?;
    let pool = store.pool(2).serve(&jobs, gate.handler()).serve(&others, gate.handler()).start()?;
    // In strict order, the second worker reaches the other queue only if job 2 is held back.
    assert_eq!(sorted([gate.arrival(), gate.arrival()]), [1, 9]);
    gate.let_through(3);
    finish(pool);
    assert_eq!(jobs.counts().completed, 2);
    Ok(())
}
